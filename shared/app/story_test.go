package app_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

// agentsMainJob has an MCP client register, report, and obey a stop that a person asks for.
func agentsMainJob(t *testing.T, p *apptest.Perch, revision string) {
	name := "nightly " + revision
	s := p.Connect(p.Agent, apptest.Connection{Revision: revision})
	if got := s.InitializeResult(); got.ProtocolVersion != revision || !strings.Contains(got.Instructions, "register_agent") {
		t.Fatalf("connected with %+v", got)
	}
	agent := apptest.Call[v1.Registered](s, "register_agent", fmt.Sprintf(`{"name":%q,"description":"Builds the report"}`, name))
	with := func(more string) string {
		return fmt.Sprintf(`{"agent_id":%q,"run_id":%q%s}`, agent.ID, agent.RunID, more)
	}
	apptest.Call[v1.Receipt](s, "post_status", with(`,"state":"running","message":"Loaded 12 files"`))
	apptest.Call[v1.Receipt](s, "post_tool_call", with(`,"tool_name":"query","input_summary":"sales"`))
	apptest.Call[v1.Receipt](s, "post_error", with(`,"message":"One file is empty","severity":"warning"`))

	listed := apptest.Call[[]v1.Agent](s, "list_agents", fmt.Sprintf(`{"name":%q}`, name))
	if !agent.Created || len(listed) != 1 || listed[0].Health != fleet.Working || *listed[0].LastErrorMessage != "One file is empty" {
		t.Fatalf("registered %+v, listed %+v", agent, listed)
	}
	expectActivity(t, apptest.Call[[]v1.Activity](s, "get_agent_activity", with("")), "One file is empty", "query — sales", "Loaded 12 files")
	p.RunJobs()
	person := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
	person.Open("/").Expect("main", name, "Loaded 12 files")
	person.Open("/agents/"+agent.ID).Expect("main", "One file is empty").Submit("/agents/" + agent.ID + "/stop")

	if signal := apptest.Call[v1.Signal](s, "check_stop_signal", with("")); !signal.StopRequested || signal.Reason == "" || signal.RequestedAt == "" {
		t.Errorf("after the stop button: %+v", signal)
	}
	if receipt := apptest.Call[v1.Receipt](s, "post_status", with(`,"state":"stopped"`)); !receipt.StopRequested {
		t.Errorf("the answer to the stop got %+v", receipt)
	}
	p.Do(p.Viewer, "GET /agents/"+agent.ID+"/stop", nil).Expect(http.StatusOK, `"acknowledged"`)
	p.Do(p.Viewer, "GET /agents/"+agent.ID, nil).Expect(http.StatusOK, `"current_state":"stopped"`, `"health":"done"`)
}

func expectActivity(t *testing.T, events []v1.Activity, want ...string) {
	t.Helper()
	var got []string
	for _, event := range events {
		got = append(got, event.Message)
	}
	if !slices.Equal(got, want) {
		t.Errorf("activity %.200q, want %.200q", got, want)
	}
}

func TestAnAgentReportsAndAPersonSeesItOnEveryRevision(t *testing.T) {
	p := apptest.Start(t)
	for _, revision := range mcp.ValidProtocolVersions {
		agentsMainJob(t, p, revision)
	}
}
