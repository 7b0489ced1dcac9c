package ask_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const workspace = access.DefaultWorkspace

// secret is a token of a shape that redaction knows.
var secret = "ghp_" + strings.Repeat("a1B2", 9)

// world is a Perch in which the agent etl has a working run, r, with no owner.
type world struct {
	*apptest.Perch
	agentID      string
	agent, admin access.Principal
}

func start(t *testing.T, adjust ...func(*app.Options)) *world {
	w := &world{Perch: apptest.Start(t, adjust...)}
	w.agent, w.admin = w.principal(w.Agent), w.principal(w.Admin)
	w.agentID = w.Register("etl")
	w.Status(w.agentID, "r", fleet.Running, "Loading")
	return w
}

func (w *world) principal(key string) access.Principal {
	return apptest.Must(w.Access.Authenticate(w.T.Context(), access.KeyProof(key), access.Read))
}

func (w *world) target() fleet.Target { return fleet.Target{AgentID: w.agentID, RunID: "r"} }

func (w *world) tryAsk(question string, choices ...string) apptest.Reply {
	return w.Do(w.Agent, "POST /questions", v1.NewQuestion{AgentID: w.agentID, RunID: "r", Question: question, Choices: choices})
}

func (w *world) ask(question string, choices ...string) v1.Question {
	w.T.Helper()
	return apptest.Decode[v1.Question](w.tryAsk(question, choices...))
}

func (w *world) answer(id, body string) apptest.Reply {
	return w.Do(w.Admin, "POST /questions/"+id+"/answer", body)
}

// collect reads a question as its asker.
func (w *world) collect(id string) v1.Question {
	w.T.Helper()
	return apptest.Decode[v1.Question](w.Do(w.Agent, "GET /questions/"+id, nil))
}

func heldCall(run fleet.Target, arguments string) ask.Request {
	return ask.Request{Kind: ask.KindCall, Run: run, Text: "Call drop on db?", Subject: "db__drop", Scope: "db__drop", Payload: []byte(arguments)}
}

func (w *world) hold(arguments string) ask.Question {
	return apptest.Must(w.Ask.Open(w.T.Context(), w.agent, heldCall(w.target(), arguments)))
}

func (w *world) stop() {
	w.Do(w.Admin, "POST /agents/"+w.agentID+"/stop", `{"run_id":"r"}`).Expect(http.StatusOK)
}

func (w *world) run() fleet.RunView {
	return apptest.Must(w.Fleet.Run(w.T.Context(), workspace, w.agentID, "r"))
}

func (w *world) expectRun(state fleet.State, health fleet.Health) {
	w.T.Helper()
	if run := w.run(); run.State != state || run.Health != health {
		w.T.Fatalf("the run is %s and %s, want %s and %s", run.State, run.Health, state, health)
	}
}

// expectKept checks how many items of each kind package ask has stored.
func (w *world) expectKept(want ...string) {
	w.T.Helper()
	counts := map[string]int{}
	for key := range apptest.StoredRecords(w.Perch, workspace+"#") {
		pk, sk, _ := strings.Cut(key, " ")
		if kind := app.RecordKinds.Of(table.Key{PK: pk, SK: sk}); kind.Owner == "ask" {
			counts[kind.Name]++
		}
	}
	var got []string
	for name, count := range counts {
		got = append(got, fmt.Sprint(count, " ", name))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		w.T.Errorf("stored: %q, want %q", got, want)
	}
}

// expectNowhere checks that no record holds a text in clear.
func (w *world) expectNowhere(text string) {
	w.T.Helper()
	for key, record := range apptest.StoredRecords(w.Perch, "") {
		if strings.Contains(record, text) {
			w.T.Errorf("%s holds %q", key, text)
		}
	}
}
