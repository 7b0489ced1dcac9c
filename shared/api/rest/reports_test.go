package rest_test

import (
	"net/http"
	"slices"
	"testing"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

func TestEveryRouteTakesItsRunFromHeadersUnlessItNamesOne(t *testing.T) {
	p := apptest.Start(t)
	headers := []string{"X-Perch-Agent", "etl", "X-Perch-Run", "from-header"}
	for _, c := range []struct{ request, body, run string }{
		{"POST /status", `{"state":"running"}`, "from-header"},
		{"POST /status", `{"state":"running","run_id":"named"}`, "named"},
		{"POST /reports", `{"reports":[{"kind":"heartbeat"}]}`, "from-header"},
		{"POST /reports", `{"reports":[{"kind":"heartbeat","run_id":"named"}]}`, "named"},
		{"POST /gateway/calls", `{"tool":"read_file"}`, "from-header"},
		{"GET /stop-signal", "", "from-header"},
		{"GET /stop-signal?run_id=named", "", "named"},
	} {
		p.Do(p.Agent, c.request, c.body, headers...).Expect(http.StatusOK, `"run_id":"`+c.run+`"`)
	}
}

func TestAReportsRouteIgnoresTheFieldsOfOtherKinds(t *testing.T) {
	p := apptest.Start(t)
	p.Do(p.Agent, "POST /errors", `{"agent":"etl","status":500,"end":"soon","finish_by":"noon","message":"HTTP failure"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /status", `{"agent":"etl","duration_ms":12.5,"state":"running"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /tool-calls", `{"agent":"etl","message":{},"tool_name":"sql"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /tool-calls", `{"agent":"etl","message":{},"tool_name":[]}`).Expect(http.StatusBadRequest, "tool_name must be a string")
	p.Do(p.Agent, "GET /agents/"+p.Register("etl")+"/activity", nil).Expect(http.StatusOK, "HTTP failure", "running", "sql")
}

func TestAnUnreadableReportCostsABatchOnlyThatReport(t *testing.T) {
	p := apptest.Start(t)
	results := apptest.Decode[v1.ReportResults](p.Do(p.Agent, "POST /reports", `{"reports":[
		{"kind":"status","agent":"etl","state":"running","at":"soon"},
		{"kind":"heartbeat","agent":"etl","run_id":1},
		7,
		{"kind":"heartbeat","agent":"etl","run_id":2}]}`).Expect(http.StatusOK)).Results
	var got []string
	for _, result := range results {
		got = append(got, result.Receipt.RunID+result.Error)
	}
	want := []string{`at must be an RFC 3339 time, such as 2027-01-31T09:00:00Z, or Unix time, not "soon"`, "1", "a report must be an object", "2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
