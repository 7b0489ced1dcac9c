package mcp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/mcp/tool"
)

func TestReportsWithNoRunIDFollowTheirSessionOrHeader(t *testing.T) {
	p := apptest.Start(t)
	sessions := []apptest.Session{
		p.Connect(p.Agent, apptest.Connection{Revision: "2025-06-18"}),
		p.Connect(p.Agent, apptest.Connection{Revision: "2025-06-18"}),
		p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Run": {"from-header"}}}),
	}
	var given []v1.Registered
	for _, s := range sessions {
		given = append(given, apptest.Call[v1.Registered](s, "register_agent", `{"name":"worker"}`))
	}
	agent := fmt.Sprintf(`{"agent_id":%q,"state":"running"}`, given[0].ID)
	for i, s := range sessions {
		if got := apptest.Call[v1.Receipt](s, "post_status", agent); got.RunID != given[i].RunID {
			t.Errorf("client %d reported to run %s, not %s", i, got.RunID, given[i].RunID)
		}
	}
	apptest.Call[v1.StopRequested](sessions[0], "stop_agent", fmt.Sprintf(`{"agent_id":%q,"run_id":%q}`, given[1].ID, given[1].RunID))
	for i, s := range sessions {
		if got := apptest.Call[v1.Signal](s, "check_stop_signal", agent); got.StopRequested != (i == 1) {
			t.Errorf("client %d: %+v", i, got)
		}
	}
}

func TestAgentToolsRefuseWithACauseAndChangeNothing(t *testing.T) {
	p := apptest.Start(t)
	s, id := p.Connect(p.Agent, apptest.Connection{}), p.Register("worker")
	before := apptest.StoredRecords(p, "")
	for _, c := range [][3]string{
		{"register_agent", `{"name":" "}`, "Agent name is required"},
		{"register_agent", `{}`, "name is required"},
		{"register_agent", `{"name":[]}`, "name must be a string"},
		{"register_agent", `{"name":"x","schedule":"daily"}`, "schedule is not a cron line"},
		{"post_status", `{"agent_id":"$ID","state":"busy"}`, `Invalid state 'busy'. Valid: [\"starting\", \"running\"`},
		{"post_status", `{"agent_id":"nobody","state":"running"}`, "Agent not found"},
		{"post_status", `{"agent_id":"$ID","state":"running","expect_within_seconds":0}`, "expect_within_seconds must be at least 1"},
		{"post_status", `{"agent_id":"$ID","state":"running","expect_within_seconds":1e40}`, "expect_within_seconds"},
		{"post_error", `{"agent_id":"$ID","message":"\n"}`, "Error message is required"},
		{"post_error", `{"agent_id":"$ID","message":"x","severity":"fatal"}`, "Invalid severity 'fatal'"},
		{"post_tool_call", `{"agent_id":"$ID","tool_name":" "}`, "tool_name is required"},
		{"post_tool_call", `{"agent_id":"$ID","tool_name":"x","duration_ms":"lots"}`, "duration_ms must be a whole number"},
		{"list_agents", `{"limit":101}`, "limit must be at most 100"},
		{"list_agents", `{"cursor":"?"}`, "cursor"},
		{"get_agent_activity", `{"agent_id":"$ID","run_id":"never"}`, "Run not found"},
		{"stop_agent", `{"agent_id":"$ID"}`, "Agent is in 'offline' state and cannot be stopped"},
		{"check_stop_signal", `{"agent_id":"nobody"}`, "Agent not found"},
	} {
		if text, failed := s.Try(c[0], strings.ReplaceAll(c[1], "$ID", id)); !failed || !strings.HasPrefix(text, `{"error":`) || !strings.Contains(text, c[2]) {
			t.Errorf("%s %s: failed %v, %s", c[0], c[1], failed, text)
		}
	}
	apptest.ExpectUnchanged(t, before, apptest.StoredRecords(p, ""))
}

func TestMCPKeepsNoStreamAndNoSession(t *testing.T) {
	a := apptest.Start(t)
	if get := a.Do(a.Agent, "GET //mcp", nil, "Accept", "text/event-stream").Expect(http.StatusMethodNotAllowed); get.Header.Get("Allow") != "POST" {
		t.Errorf("Allow: %q", get.Header.Get("Allow"))
	}
	hello := a.Do(a.Agent, "POST //mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"curl","version":"1"}}}`)
	session := hello.Expect(http.StatusOK).Header.Get("Mcp-Session-Id")
	if session == "" {
		t.Error("initialize gave no session id")
	}
	b := apptest.Start(t, a.Beside)
	for _, id := range []string{session, "leftover-1", ""} {
		b.Do(a.Agent, "POST //mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, "Mcp-Session-Id", id, "Content-Type", "text/plain").Expect(http.StatusOK, "post_status")
	}
	b.Do(a.Agent, "POST //mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`).Expect(http.StatusAccepted)
}

func TestNumbersAndObjectsMayArriveAsStrings(t *testing.T) {
	p := apptest.Start(t)
	s, id := p.Connect(p.Agent, apptest.Connection{}), p.Register("worker")
	apptest.Call[v1.Receipt](s, "post_tool_call", `{"agent_id":"`+id+`","tool_name":"007","duration_ms":"40"}`)
	apptest.Call[v1.Receipt](s, "post_status", `{"agent_id":"`+id+`","state":"running","message":"{}","metadata":"{\"rows\":12}"}`)
	if calls := apptest.Get[[]rest.ToolCallEvent](p, "/agents/"+id+"/tool-calls"); calls[0].ToolName != "007" || *calls[0].DurationMS != 40 {
		t.Errorf("stored %+v", calls)
	}
	p.Do(p.Agent, "GET /agents/"+id+"/activity", nil).Expect(http.StatusOK, `"message":"{}"`, `"metadata":{"rows":12}`)
}

func TestEveryToolHasASchemaThatStrictClientsAccept(t *testing.T) {
	p := apptest.Start(t)
	var check func(path string, s *tool.Schema)
	check = func(path string, s *tool.Schema) {
		if s.Type == "array" && s.Items == nil {
			t.Errorf("%s is an array with no items", path)
		} else if s.Items != nil {
			check(path+"[]", s.Items)
		}
		for name, property := range s.Properties {
			check(path+"."+name, property)
		}
	}
	listed := apptest.Must(p.Connect(p.Agent, apptest.Connection{}).ListTools(t.Context(), nil)).Tools
	if len(listed) < 8 {
		t.Fatalf("%d tools", len(listed))
	}
	for _, listed := range listed {
		// A list of types, a bare true or an alternative would not decode.
		var schema tool.Schema
		strict := json.NewDecoder(strings.NewReader(string(apptest.Must(json.Marshal(listed.InputSchema)))))
		strict.DisallowUnknownFields()
		if err := strict.Decode(&schema); err != nil || schema.Type != "object" || listed.Description == "" || listed.Annotations == nil || listed.OutputSchema != nil {
			t.Errorf("%s: %v, %+v", listed.Name, err, listed)
		}
		check(listed.Name, &schema)
	}
}

func FuzzMCPRequest(f *testing.F) {
	for _, seed := range []string{
		``, `{`, `null`, `[]`, `[{"jsonrpc":"2.0","id":1,"method":"ping"}]`, "\xff", `{"jsonrpc":"2.0","id":{},"method":7}`,
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":null}`, `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"nothing"}}`, `{"jsonrpc":"2.0","id":1,"result":{}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_agents","arguments":[1]}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"%"}}`, `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":""}}`,
	} {
		f.Add(seed)
	}
	p := apptest.Start(f)
	f.Fuzz(func(t *testing.T, body string) {
		here := *p
		here.T = t
		reply := here.Do(p.Viewer, "POST //mcp", body)
		if reply.Status >= 500 || (reply.Status != http.StatusAccepted && !json.Valid(reply.Body)) {
			t.Errorf("status %d: %s", reply.Status, reply.Body)
		}
	})
}
