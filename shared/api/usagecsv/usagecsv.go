// Package usagecsv writes a usage report as CSV, once for the API, the
// dashboard and the command. It keeps names from acting in a spreadsheet.
package usagecsv

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strconv"
	"sync"

	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
)

// ContentType is that of a reply.
const ContentType = "text/csv; charset=utf-8"

// maxReplyBytes is what a reply of 6 MB can carry, once its quotes and line ends are escaped.
const maxReplyBytes = 5 << 20

var figureColumns = []string{
	"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd", "estimated_cost_usd", "total_cost_usd", "unpriced_tokens",
}

// FileName is what to save a report as.
func FileName(r v1.UsageReport) string { return "perch-usage-" + r.From + "-to-" + r.To + ".csv" }

// Encode returns a header and the report's rows.
func Encode(r v1.UsageReport) []byte {
	var out bytes.Buffer
	w := csv.NewWriter(&out)
	_ = w.Write(slices.Concat(r.By, figureColumns)) // a Buffer accepts every write
	for _, row := range r.Rows {
		var cells []string
		for _, dimension := range r.By {
			label := row.Label(dimension)
			if dimension != "day" && dimension != "month" {
				label = asText(label)
			}
			cells = append(cells, label)
		}
		_ = w.Write(append(cells,
			count(row.InputTokens), count(row.OutputTokens), count(row.CacheReadTokens), count(row.CacheWriteTokens),
			dollars(row.CostUSD), dollars(row.EstimatedCostUSD), dollars(row.TotalCostUSD), count(row.UnpricedTokens)))
	}
	w.Flush()
	return out.Bytes()
}

// Reply is Encode for a reply, which has a greatest size. It refuses what it cannot give whole.
func Reply(r v1.UsageReport) ([]byte, error) {
	data := Encode(r)
	if len(data) > maxReplyBytes {
		return nil, fault.Invalid("by", "This report is over %d MB as CSV; choose fewer days, add a filter or split it by less, or run `perch usage --csv`", maxReplyBytes>>20)
	}
	return data, nil
}

func count(n int64) string { return strconv.FormatInt(n, 10) }

// dollars leaves the cell empty where there is no cost, so that unpriced tokens never look free.
func dollars(amount float64) string {
	if amount == 0 {
		return ""
	}
	return strconv.FormatFloat(amount, 'f', -1, 64)
}

var (
	// formula matches where a formula could begin: at the start, or after what some locales take for the end of a cell.
	formula = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|[;\t\r\n])([\s\pZ"]*[=+\-@＝＋－＠])`) })
	// value matches what would be read as a number, a date or a truth value.
	value = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^([\d\s.,:/%$()+-]*\d[\d\s.,:/%()e+-]*|true|false)$`)
	})
)

// asText puts an apostrophe before whatever a spreadsheet would not show as it is written.
func asText(name string) string {
	name = formula().ReplaceAllString(name, "$1'$2")
	if value().MatchString(name) {
		return "'" + name
	}
	return name
}
