package connector_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
	"perch/shared/gateway/upstream/upstreamtest"
)

func TestUnderAStoppedWrapperNoCallRunsWhateverRunItNames(t *testing.T) {
	r := newRig(t)
	r.addUpstream("team", upstreamtest.NewMock(t, "count").URL)
	r.Settings(sampleServer(r.Machine, "notes"))
	job, other := r.perch.Register("job"), r.perch.Register("other")
	for _, run := range []string{"wrapped", "sibling"} {
		r.perch.Status(job, run, fleet.Running, "")
	}
	r.Env = append(r.Env, "PERCH_AGENT_NAME=job", "PERCH_RUN_ID=wrapped")
	s := r.connect(clientOptions{})
	call := func(server, agentID, runID string) string {
		return fmt.Sprintf(`{"server":%q,"tool":"count","agent_id":%q,"run_id":%q}`, server, agentID, runID)
	}
	r.stop("job", "sibling")
	for _, server := range []string{"team", "notes"} {
		s.refused("call_mcp_tool", call(server, job, "sibling"), "enough for today")
		s.ok("call_mcp_tool", call(server, "", ""))
	}
	r.stop("job", "wrapped")
	for _, server := range []string{"team", "notes"} {
		s.refused("call_mcp_tool", call(server, "", "another"), "enough for today")
		s.refused("call_mcp_tool", call(server, other, "another"), "enough for today")
	}
}

func TestTheModelCannotLeaveItsStoppedRunUntilThatHasEnded(t *testing.T) {
	r := newRig(t)
	r.Settings(sampleServer(r.Machine, "notes"))
	s := r.connect(clientOptions{})
	say := func(agent v1.Registered, runID string, state fleet.State) {
		s.ok("post_status", fmt.Sprintf(`{"agent_id":%q,"run_id":%q,"state":%q}`, agent.ID, runID, state))
	}
	agent := decode[v1.Registered](s.ok("register_agent", `{"name":"helper"}`))
	say(agent, "its-own-id", fleet.Running)
	r.stop("helper", "its-own-id")
	s.refused("list_files", `{}`, "enough for today")

	s.ok("register_agent", `{"name":"helper"}`, "its-own-id")
	s.ok("register_agent", `{"name":"renamed"}`, "its-own-id")
	say(agent, "invented", fleet.Running)
	s.refused("notes__count", `{}`, "enough for today")
	s.refused("call_mcp_tool", `{"server":"notes","tool":"count","run_id":"invented"}`, "enough for today")

	say(agent, "its-own-id", fleet.Stopped)
	s.ok("register_agent", `{"name":"helper"}`)
	s.ok("notes__count", `{}`, "1")
}

func TestRegisteringDoesNotEscapeTheStopOfTheConnectorsOwnRun(t *testing.T) {
	r := newRig(t)
	s := r.connect(clientOptions{})
	s.ok("list_files", `{}`)
	r.stop("project", "")
	s.ok("register_agent", `{"name":"fresh"}`, r.runs("project")[0].RunID)
	s.refused("list_files", `{}`, "enough for today")
}

// leanBytes is 2,000 tokens at 4 bytes each, which is fewer than tokenizers get of these definitions.
const leanBytes = 8000

func TestTheLeanListIsSmallAndItsInstructionsNameNoOtherTool(t *testing.T) {
	r := newRig(t)
	r.Write(".perch/workflows/look.yml", "steps:\n  - tool: list_embedding_sources\n  - tool: list_files\n")
	s := r.connect(clientOptions{args: []string{"--lean"}})
	s.lists("register_agent", "post_status", "search_embeddings", "call_mcp_tool", "run_workflow", "-read_file", "-spawn_product_manager")
	s.ok("run_workflow", `{"name":"look"}`)

	lean := must(s.ListTools(t.Context(), nil)).Tools
	size := len(must(json.Marshal(lean)))
	t.Logf("%d tools take %d bytes", len(lean), size)
	if size > leanBytes {
		t.Errorf("the lean list has %d bytes", size)
	}
	told := s.InitializeResult().Instructions
	var listed []string
	for _, tool := range lean {
		listed, told = append(listed, tool.Name), told+" "+tool.Description
	}
	all := must(r.connect(clientOptions{}).ListTools(t.Context(), nil)).Tools
	if len(all) <= len(vocab.OwnTools) {
		t.Errorf("without the flag there are only %d tools", len(all))
	}
	for _, tool := range all {
		if strings.Contains(tool.Name, "_") && strings.Contains(told, tool.Name) && !slices.Contains(listed, tool.Name) {
			t.Errorf("the model is told of %s, which is not listed", tool.Name)
		}
	}
}
