package cli_test

import (
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/web/webtest"
)

func TestOnePersonAnswersAScriptInTheDashboard(t *testing.T) {
	m := perchtest.New(t)
	perch := m.Serve()
	asking := perchtest.Begin(t, m.Command("ask", "--choice", "yes, all", "--choice", "no", "Migrate?"))
	page := "/inbox/" + path.Base(asking.Link("http://"))

	_, err := client.Post[v1.Question](t.Context(), perch.Admin, "/questions/"+path.Base(page)+"/answer", v1.Answer{Answer: "no"})
	if err == nil || !strings.Contains(err.Error(), "keeps for its commands") {
		t.Fatalf("the key on disk answers with %v", err)
	}
	own := strings.TrimSpace(m.Run("keys", "create", "--role", "admin", "--quiet").Expect(0).Stdout)
	webtest.Visitor(t, perch.URL).SignIn(own).Open(page).Submit(page+"/answer", "choice", "0")
	asking.Wait().Expect(0, "\nyes, all\n")
	if runs := apptest.Must(client.List[v1.Run](t.Context(), perch.Admin, "/agents/"+askerOf(t, perch.Admin)+"/runs")); len(runs) != 1 || runs[0].Outcome != fleet.OutcomeSucceeded {
		t.Errorf("the runs are %+v", runs)
	}
}

func askerOf(t *testing.T, perch *client.Client) string {
	return apptest.Must(client.List[v1.Question](t.Context(), perch, "/questions"))[0].AgentID
}

func TestAskWithNoAnswerFailsAndLeavesNothingOpen(t *testing.T) {
	p := apptest.Start(t)
	m := perchtest.New(t).Use(p.URL, p.Agent)
	id := p.Register("deploy")
	p.Status(id, "7", fleet.Running, "")

	inRun := m.Command("ask", "Go on?")
	inRun.Env = append(inRun.Env, "PERCH_AGENT_NAME=deploy", "PERCH_RUN_ID=7")
	asking := perchtest.Begin(t, inRun)
	asking.Link(p.URL)
	p.Do(p.Admin, "POST /agents/"+id+"/stop", `{"run_id":"7"}`).Expect(http.StatusOK)
	asking.Wait().Expect(3, "its run was stopped")

	interrupted := m.Command("ask", "Go on?")
	asking = perchtest.Begin(t, interrupted)
	question := "GET /questions/" + path.Base(asking.Link(p.URL))
	if err := interrupted.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	asking.Wait().Expect(1, "interrupted")
	p.Do(p.Admin, question, nil).Expect(http.StatusOK, "the command that asked has ended")
}
