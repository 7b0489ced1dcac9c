package mcp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
	"perch/shared/store/paging"
)

func TestAToolKeepsAllOfAReportThatItsRouteKeeps(t *testing.T) {
	said := v1.Report{
		RunID: "r", At: apptest.Epoch.Add(-time.Minute), Metadata: json.RawMessage(`{"shard":3}`), Usage: v1.Usage{Model: "small", InputTokens: 7, CostUSD: 0.5},
		State: fleet.Awaiting, WaitReason: fleet.WaitPermission, Message: "Disk full", Severity: fleet.SeverityCritical, StackTrace: "load.py:7",
		ToolCall: v1.ToolCall{Name: "sql", Input: new("in"), Output: new("out"), InputHash: "h", DurationMS: new(int64(4)), Status: fleet.CallTimeout, SpanID: "s", ParentSpanID: "p"},
		Control:  v1.Control{End: true}, // which only POST /reports takes
	}
	for _, c := range []struct {
		tool, route string
		want        fleet.Event
	}{
		{"post_status", "POST /status", fleet.Event{Kind: fleet.KindStatus, State: fleet.Awaiting, WaitReason: fleet.WaitPermission, Message: "Disk full"}},
		{"post_error", "POST /errors", fleet.Event{Kind: fleet.KindError, Severity: fleet.SeverityCritical, Message: "Disk full", StackTrace: "load.py:7"}},
		{"post_tool_call", "POST /tool-calls", fleet.Event{Kind: fleet.KindToolCall, Call: fleet.ToolCall(said.ToolCall)}},
	} {
		c.want.RunID, c.want.At, c.want.Metadata = "r", said.At, said.Metadata
		c.want.Model, c.want.Usage = "small", fleet.Usage{InputTokens: 7, CostUSD: 0.5}
		p := apptest.Start(t)
		for face, send := range map[string]func(){
			c.tool:  func() { apptest.Call[v1.Receipt](p.Connect(p.Agent, apptest.Connection{}), c.tool, said) },
			c.route: func() { p.Do(p.Agent, c.route, said).Expect(http.StatusOK) },
		} {
			said.AgentID = p.Register(face)
			send()
			events := apptest.Must(p.Fleet.Events(t.Context(), access.System(access.DefaultWorkspace, "test"), said.AgentID, paging.Request{})).Rows
			if diff := cmp.Diff([]fleet.Event{c.want}, events, cmpopts.IgnoreFields(fleet.Event{}, "ID", "AgentID", "AgentName", "Fingerprint", "Announced")); diff != "" {
				t.Errorf("%s: %s", face, diff)
			}
			if run := apptest.Must(p.Fleet.Run(t.Context(), access.DefaultWorkspace, said.AgentID, "r")); !run.Live() {
				t.Errorf("%s ended the run", face)
			}
		}
	}
}

func TestACallsStatusIsTakenInAnyCase(t *testing.T) {
	p := apptest.Start(t)
	call := v1.Report{RunID: "r", ToolCall: v1.ToolCall{Name: "sql", Status: "SUCCESS"}}
	call.AgentID = p.Register("etl")
	apptest.Call[v1.Receipt](p.Connect(p.Agent, apptest.Connection{}), "post_tool_call", call)
	p.Do(p.Agent, "POST /tool-calls", call).Expect(http.StatusOK)
	call.Kind = fleet.KindToolCall
	p.Do(p.Agent, "POST /reports", map[string][]v1.Report{"reports": {call}}).Expect(http.StatusOK)

	var statuses []fleet.CallStatus
	for _, event := range apptest.Must(p.Fleet.Events(t.Context(), access.System(access.DefaultWorkspace, "test"), call.AgentID, paging.Request{})).Rows {
		statuses = append(statuses, event.Call.Status)
	}
	if diff := cmp.Diff([]fleet.CallStatus{fleet.CallSuccess, fleet.CallSuccess, fleet.CallSuccess}, statuses); diff != "" {
		t.Error(diff)
	}
}

func TestTheListOfOwnToolsIsWhatPerchServes(t *testing.T) {
	var served []string
	for _, tool := range apptest.Start(t).Tools.Tools {
		served = append(served, tool.Name)
	}
	listed := slices.Concat(vocab.OwnTools, []string{"call_mcp_tool"})
	if diff := cmp.Diff(slices.Sorted(slices.Values(served)), slices.Sorted(slices.Values(listed))); diff != "" {
		t.Error(diff)
	}
}

func TestEveryWayToReportReadsTheSameSpellings(t *testing.T) {
	p := apptest.Start(t)
	at := apptest.Epoch.Add(-time.Minute)
	for face, send := range map[string]func(report json.RawMessage){
		"tool": func(r json.RawMessage) {
			apptest.Call[v1.Receipt](p.Connect(p.Agent, apptest.Connection{}), "post_tool_call", r)
		},
		"route": func(r json.RawMessage) { p.Do(p.Agent, "POST /tool-calls", string(r)).Expect(http.StatusOK) },
		"batch": func(r json.RawMessage) {
			p.Do(p.Agent, "POST /reports", `{"reports":[`+string(r)+`]}`).Expect(http.StatusOK)
		},
	} {
		id := p.Register(face)
		send(fmt.Appendf(nil, `{"kind":"tool_call","agent_id":%q,"run_id":4711,"tool_name":"sql","duration_ms":12.7,"span_id":3,"at":%q,
			"metadata":[1,"two"],"usage":{"input_tokens":"120","output_tokens":7.5,"cost_usd":"0.02"}}`, strings.ToUpper(id), v1.TimestampOf(at)))
		want := fleet.Event{
			Kind: fleet.KindToolCall, RunID: "4711", At: at, Metadata: json.RawMessage(`[1,"two"]`),
			Call:  fleet.ToolCall{Name: "sql", DurationMS: new(int64(13)), SpanID: "3", Status: fleet.CallSuccess},
			Usage: fleet.Usage{InputTokens: 120, OutputTokens: 8, CostUSD: 0.02},
		}
		events := apptest.Must(p.Fleet.Events(t.Context(), access.System(access.DefaultWorkspace, "test"), id, paging.Request{})).Rows
		if diff := cmp.Diff([]fleet.Event{want}, events, cmpopts.IgnoreFields(fleet.Event{}, "ID", "AgentID", "AgentName", "Announced")); diff != "" {
			t.Errorf("%s: %s", face, diff)
		}
	}
}
