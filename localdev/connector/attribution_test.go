package connector_test

import (
	"fmt"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/gateway/upstream/upstreamtest"
)

func TestALocalCallGoesToTheAgentThatItNames(t *testing.T) {
	r := newRig(t)
	r.Settings(sampleServer(r.Machine, "notes"))
	s := r.connect(clientOptions{})
	call := func(agent v1.Registered) string {
		return fmt.Sprintf(`{"server":"notes","tool":"count","agent_id":%q,"run_id":%q}`, agent.ID, agent.RunID)
	}
	first := decode[v1.Registered](s.ok("register_agent", `{"name":"first"}`))
	second := decode[v1.Registered](s.ok("register_agent", `{"name":"second"}`))
	s.ok("call_mcp_tool", call(first), "1")
	r.stop("first", "")
	s.refused("call_mcp_tool", call(first), "enough for today")
	r.connect(clientOptions{}).refused("call_mcp_tool", call(first), "enough for today")
	s.ok("call_mcp_tool", call(second), "2")
	equal(t, "the second agent's calls", r.calls("second"), "notes__count")
}

func TestReadsOfDifferentResourcesAreNoLoop(t *testing.T) {
	r := newRig(t)
	r.Settings(sampleServer(r.Machine, "notes"))
	s := r.connect(clientOptions{})
	read := func(day int) fleet.Health {
		must(s.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: fmt.Sprint("notes://days/", day)}))
		return r.runs("project")[0].Health
	}
	for day := range 6 {
		equal(t, "health", read(day), fleet.Working)
	}
	for range 5 {
		read(1)
	}
	equal(t, "health after one read, repeated", read(1), fleet.Looping)
}

func TestASubagentsCallsAreNestedUnderIt(t *testing.T) {
	r := newRig(t)
	r.addUpstream("team", upstreamtest.NewMock(t, "tally").URL)
	r.Settings(sampleServer(r.Machine, "notes"))
	s := r.connect(clientOptions{})
	tools := []string{"team__tally", "notes__count", "list_files"}
	for _, name := range tools {
		r.Pipe(fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"s1","cwd":%q,"agent_id":"child","agent_type":"Explore",
			"tool_name":"mcp__perch__%s","tool_use_id":%[2]q,"tool_input":{}}`, r.Project, name), "hook", "claude").Expect(0)
		s.ok(name, `{}`)
	}
	calls := apptest.Get[[]rest.ToolCallEvent](r.perch, "/agents/"+r.agentID("project")+"/tool-calls")
	equal(t, "calls", len(calls), len(tools))
	for _, call := range calls {
		if call.ParentSpanID == nil || *call.ParentSpanID != "child" {
			t.Errorf("%s is not under the subagent", call.ToolName)
		}
	}
}

func TestAKeyListsThePartOfAPackageThatItMayCall(t *testing.T) {
	r := packageRig(t, "")
	r.Settings("packages: [{name: weather-mcp, registry: npm}, {name: tricky-mcp, registry: npm}]")
	r.Env = append(r.Env, "PERCH_CATALOG_SESSIONS=1")
	key := must(r.perch.Access.Authenticate(t.Context(), access.KeyProof(r.perch.Agent), access.Read))
	r.perch.Do(r.perch.Admin, "PUT /gateway/policy/keys/"+key.ID, `{"allow":["io.example/weather__cou*"]}`).Expect(200)
	s := r.connect(clientOptions{})
	s.ok("list_mcp_tools", `{"server":"io.example/weather"}`, "Tally the calls")
	s.ok("call_mcp_tool", packageCall("weather", "count"), "1")
	s.refused("call_mcp_tool", packageCall("tricky", "count"), "policy")
	s.ok("call_mcp_tool", packageCall("weather", "count"), "2") // the refused call did not end it
}

func TestAModelsReportBringsMessagesUnlessHooksShowThem(t *testing.T) {
	r := newRig(t)
	s := r.connect(clientOptions{})
	send := func(agentID, runID string) {
		r.perch.Do(r.perch.Admin, "POST /agents/"+agentID+"/messages", rest.NewMessage{RunID: runID, Text: "Use staging"}).Expect(201)
	}
	own := decode[v1.Registered](s.ok("register_agent", `{"name":"unhooked"}`))
	status := fmt.Sprintf(`{"agent_id":%q,"state":"running"}`, own.ID)
	s.ok("post_status", status)
	send(own.ID, own.RunID)
	s.ok("post_status", status, "Use staging")

	project := r.perch.Register("project")
	status = fmt.Sprintf(`{"agent_id":%q,"state":"running"}`, project)
	r.perch.Status(project, "s1", fleet.Running, "")
	r.Pipe(fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"s1","cwd":%q,
		"tool_name":"mcp__perch__post_status","tool_use_id":"t1","tool_input":%s}`, r.Project, status), "hook", "claude").Expect(0)
	send(project, "s1")
	receipt := decode[v1.Receipt](s.ok("post_status", status))
	equal(t, "messages that wait for the hook", receipt.MessagesWaiting, 1)
}
