package rest

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	v1 "perch/shared/api/v1"
	"perch/shared/base/input"
)

// reportBatch is the body of POST /reports. Each report is decoded apart, so
// that one that cannot be read does not cost the sender the others.
type reportBatch struct {
	// Reports are those that could be read.
	Reports    []v1.Report
	unreadable []unreadableReport
}

type unreadableReport struct {
	position int
	err      error
}

// Schema describes the body as it is sent.
func (reportBatch) Schema(registry huma.Registry) *huma.Schema {
	return registry.Schema(reflect.TypeFor[v1.Reports](), true, "")
}

func (b *reportBatch) decode(body []byte) error {
	var sent struct {
		Reports []json.RawMessage `json:"reports" maxItems:"100"`
	}
	if err := input.Decode("the body", body, &sent); err != nil {
		return err
	}
	for position, written := range sent.Reports {
		var report v1.Report
		if err := input.Decode("a report", written, &report); err != nil {
			b.unreadable = append(b.unreadable, unreadableReport{position, err})
		} else {
			b.Reports = append(b.Reports, report)
		}
	}
	return nil
}

// withUnreadable takes a result for each of Reports, and gives one for each report that was sent.
func (b reportBatch) withUnreadable(results []v1.ReportResult) v1.ReportResults {
	for _, report := range b.unreadable {
		results = slices.Insert(results, report.position, v1.ReportResult{Error: report.err.Error()})
	}
	return v1.ReportResults{Results: results}
}
