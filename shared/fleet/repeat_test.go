package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

func TestAnIdempotencyKeyIsRefusedForAReportThatSaysAnythingElse(t *testing.T) {
	p := apptest.Start(t)
	first := v1.Report{Agent: "etl", Metadata: json.RawMessage(`{"a":1,"b":2}`), Message: "Disk full", Severity: fleet.SeverityWarning, State: fleet.Awaiting, ToolCall: v1.ToolCall{Name: "sql"}}
	for name, c := range map[string]struct {
		route  string
		change func(*v1.Report)
		want   int
	}{
		"severity":    {"POST /errors", func(r *v1.Report) { r.Severity = fleet.SeverityCritical }, http.StatusConflict},
		"stack trace": {"POST /errors", func(r *v1.Report) { r.StackTrace = "load.py:7" }, http.StatusConflict},
		"wait reason": {"POST /status", func(r *v1.Report) { r.WaitReason = fleet.WaitPermission }, http.StatusConflict},
		"usage":       {"POST /status", func(r *v1.Report) { r.Usage.CostUSD = 2 }, http.StatusConflict},
		"metadata":    {"POST /status", func(r *v1.Report) { r.Metadata = json.RawMessage(`{"a":1}`) }, http.StatusConflict},
		"outcome":     {"POST /tool-calls", func(r *v1.Report) { r.Status = fleet.CallError }, http.StatusConflict},
		"output":      {"POST /tool-calls", func(r *v1.Report) { r.Output = new("3 rows") }, http.StatusConflict},
		"interval":    {"POST /status", func(r *v1.Report) { r.ExpectSeconds = new(5) }, http.StatusConflict},
		"key order":   {"POST /status", func(r *v1.Report) { r.Metadata = json.RawMessage(`{"b": 2, "a": 1}`) }, http.StatusOK},
		"nothing":     {"POST /errors", func(*v1.Report) {}, http.StatusOK},
		"time":        {"POST /errors", func(r *v1.Report) { r.At = apptest.Epoch.Add(-time.Second) }, http.StatusOK},
		"duration":    {"POST /tool-calls", func(r *v1.Report) { r.DurationMS = new(int64(9)) }, http.StatusOK},
	} {
		second := first
		c.change(&second)
		p.Do(p.Agent, c.route, first, "Idempotency-Key", name).Expect(http.StatusOK)
		if got := p.Do(p.Agent, c.route, second, "Idempotency-Key", name); got.Status != c.want {
			t.Errorf("with another %s: %d %s", name, got.Status, got.Body)
		}
	}
}

func TestAKeyThatFormat1StoredStillMatchesItsReport(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("etl")
	stored := table.Item{
		Key:  table.Key{PK: "default#I#" + table.Hash(id, "once"), SK: "MARK"},
		Data: fmt.Appendf(nil, `{"agent_id":%q,"run_id":"r","event_id":"first","digest":%q}`, id, table.Hash("r", "error", "", "Disk full", "", "", "")),
	}
	if err := p.Table.Write(t.Context(), table.Put(stored)); err != nil {
		t.Fatal(err)
	}
	report := v1.Report{AgentID: id, RunID: "r", Message: "Disk full"}
	p.Do(p.Agent, "POST /errors", report, "Idempotency-Key", "once").Expect(http.StatusOK, `"id":"first"`)
	report.Message = "Disk gone"
	p.Do(p.Agent, "POST /errors", report, "Idempotency-Key", "once").Expect(http.StatusConflict)
}
