package fleet_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// coder is a Perch with one run, "s", of the agent "coder", which key began.
type coder struct {
	*apptest.Perch
	id, key string
}

func beginCoder(p *apptest.Perch, key string, first v1.Report) coder {
	c := coder{Perch: p, key: key}
	c.id = c.send(key, first).AgentID
	return c
}

func working(control v1.Control) v1.Report {
	return v1.Report{Kind: fleet.KindStatus, State: fleet.Running, Control: control}
}

var (
	attended = working(v1.Control{Interactive: new(true), Enforced: true})
	prompt   = working(v1.Control{Interactive: new(true), Enforced: true, Resume: true})
)

// send sends a report a second after whatever came last.
func (c coder) send(key string, r v1.Report, headers ...string) v1.Receipt {
	c.T.Helper()
	c.Clock.Add(time.Second)
	r.Agent, r.RunID = "coder", "s"
	return apptest.Decode[v1.ReportResults](c.Do(key, "POST /reports", v1.Reports{Reports: []v1.Report{r}}, headers...)).Results[0].Receipt
}

func (c coder) stop(key string) {
	c.T.Helper()
	c.Clock.Add(time.Second)
	c.Do(key, "POST /agents/"+c.id+"/stop", rest.StopOrder{RunID: "s"}).Expect(http.StatusOK)
}

func (c coder) stopForBudget() {
	c.Clock.Add(time.Second)
	apptest.Must(c.Fleet.RequestStop(c.T.Context(), access.System(access.DefaultWorkspace, "budget rule"), fleet.Stop{AgentID: c.id, RunID: "s", Budget: true}))
}

func (c coder) signal(key string) v1.Signal {
	c.T.Helper()
	return apptest.Decode[v1.Signal](c.Do(key, "GET "+v1.StopSignalPath("coder", "s"), nil))
}

func (c coder) wantStopped(want bool, when string) {
	c.T.Helper()
	if got := c.signal(c.key).StopInForce; got != want {
		c.T.Errorf("%s: a stop in force is %v, want %v", when, got, want)
	}
}

func TestAPromptLiftsTheStopOfItsPersonsInteractiveRunAndSaysWho(t *testing.T) {
	p := apptest.Start(t)
	c := beginCoder(p, p.Person(access.DefaultWorkspace, "ana@example.com", access.Member).Key, attended)
	c.stop(p.Admin)
	if signal := c.signal(c.key); !signal.PromptLifts || signal.StoppedBy != "admin" || c.signal(p.Agent).PromptLifts {
		t.Errorf("the signal is %+v", signal)
	}
	c.send(c.key, v1.Report{Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "Bash", Refused: true}})
	c.send(c.key, prompt)
	c.wantStopped(false, "after the prompt")

	lift := func(e v1.Activity) bool {
		return e.Message == "Stop lifted by a new prompt" && e.Author == "ana@example.com"
	}
	if !slices.ContainsFunc(apptest.Get[[]v1.Activity](p, "/agents/"+c.id+"/activity?run_id=s"), lift) {
		t.Error("the lift is not on the timeline")
	}
	if entry := apptest.Get[[]access.AuditEntry](p, "/audit")[0]; entry.By != "ana@example.com" || !strings.HasPrefix(entry.Action, "lifted") {
		t.Errorf("the last audit entry is %+v", entry)
	}
	if run := apptest.Get[[]v1.Run](p, "/agents/"+c.id+"/runs")[0]; run.Health != fleet.Working {
		t.Errorf("the run is %s", run.Health)
	}
}

func TestNoPromptLiftsTheStopOfARunThatNobodyWasSaidToBeAt(t *testing.T) {
	for name, first := range map[string]v1.Report{
		"unattended":           working(v1.Control{Interactive: new(false)}),
		"unsaid":               working(v1.Control{}),
		"began with tool call": {Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "Bash"}},
	} {
		p := apptest.Start(t)
		c := beginCoder(p, p.Agent, first)
		c.stop(p.Admin)
		for _, r := range []v1.Report{{Kind: fleet.KindHeartbeat, Control: v1.Control{Resume: true}}, prompt, attended, prompt} {
			c.send(c.key, r)
		}
		c.stopAgain(p.Agent)
		c.send(c.key, prompt)
		c.wantStopped(true, name)
	}
}

func TestOnlyTheKeyThatBeganAnUnownedRunLiftsItsStop(t *testing.T) {
	p := apptest.Start(t)
	c := beginCoder(p, p.Agent, attended)
	c.stop(p.Admin)
	c.send(p.Key(access.DefaultWorkspace, access.Agent), prompt)
	c.send(p.Person(access.DefaultWorkspace, "ben@example.com", access.Member).Key, prompt)
	c.send(c.key, working(v1.Control{Interactive: new(false), Resume: true}))
	c.wantStopped(true, "after others' prompts")
	c.send(c.key, prompt)
	c.wantStopped(false, "after its own")
}

func TestNoPromptLiftsABudgetsStopWhicheverStopCameFirst(t *testing.T) {
	for name, stop := range map[string]func(coder){
		"alone":                func(c coder) { c.stopForBudget() },
		"after a pending stop": func(c coder) { c.stop(c.Admin); c.stopForBudget() },
		"after an obeyed stop": func(c coder) {
			c.stop(c.Admin)
			c.send(c.key, v1.Report{Kind: fleet.KindStatus, State: fleet.Stopped})
			c.stopForBudget()
		},
		"replaced by the agent's own": func(c coder) { c.stopForBudget(); c.stopAgain(c.key) },
	} {
		p := apptest.Start(t)
		c := beginCoder(p, p.Agent, attended)
		stop(c)
		if c.send(c.key, prompt).PromptLifts {
			t.Errorf("%s: a prompt is said to lift it", name)
		}
		c.wantStopped(true, name)
		p.Do(p.Admin, "DELETE /agents/"+c.id+"/stop?run_id=s", nil).Expect(http.StatusOK)
		c.wantStopped(false, name+", cancelled")
	}
}

// stopAgain replaces the run's stop, which it first lets expire.
func (c coder) stopAgain(key string) {
	c.T.Helper()
	c.Advance(10 * time.Minute)
	c.stop(key)
}

func TestAMemberCannotTakeOverAnAdminsStopToCancelIt(t *testing.T) {
	p := apptest.Start(t)
	ben := p.Person(access.DefaultWorkspace, "ben@example.com", access.Member)
	c := beginCoder(p, p.Agent, attended)
	c.stop(p.Admin)
	c.stopAgain(ben.Key)
	if _, err := p.Fleet.CancelStop(t.Context(), ben.Principal, c.id, "s"); err == nil {
		t.Error("the cancellation was taken")
	}
	c.wantStopped(true, "afterwards")
}

func TestAPromptFromBeforeTheStopLiftsNothing(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		p := apptest.Start(t)
		c := coder{Perch: p, key: p.Agent}
		// typed returns a way to send a prompt of this instant, as if it were sent at once.
		typed := func(key string) func() {
			r := prompt
			r.At, r.IdempotencyKey = p.Now().Add(skew+time.Second), key
			return func() { c.id = c.send(c.key, r, v1.SentAtHeader, r.At.Format(time.RFC3339Nano)).AgentID }
		}
		replayed := typed("")
		replayed()
		repeated := typed("once")
		repeated()
		delayed := typed("")
		p.Clock.Add(time.Second)
		c.stop(p.Admin)

		p.Clock.Add(10 * time.Second)
		delayed()
		c.wantStopped(true, "after one that was long on its way")
		repeated()
		c.wantStopped(true, "after a repeat")
		p.Clock.Add(time.Hour)
		replayed()
		c.wantStopped(true, "after a replay")
		typed("")()
		c.wantStopped(false, "after a new prompt")
	}
}

func TestAStatusDoesNotCarryARefusedRunIntoANewOne(t *testing.T) {
	p := apptest.Start(t)
	c := beginCoder(p, p.Agent, attended)
	c.stop(p.Admin)
	c.send(c.key, v1.Report{Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "Bash", Refused: true}})
	p.RunJobs()
	if receipt := p.Status(c.id, "", fleet.Running, ""); receipt.RunID != "s" || !receipt.StopInForce {
		t.Errorf("a status with no run got %+v", receipt)
	}
	p.Status(c.id, "", fleet.Stopped, "")
	if receipt := p.Status(c.id, "", fleet.Running, ""); receipt.RunID == "s" || receipt.StopInForce {
		t.Errorf("the agent's next execution got %+v", receipt)
	}
}

func TestTheHooksQuestionTakesOneTableCallOnceItsRunExists(t *testing.T) {
	p := startMetered(t)
	c := coder{Perch: p.Perch, key: p.Agent}
	ask := func(when string, want v1.Signal, calls int, units float64) {
		t.Helper()
		c.signal(c.key) // so that the key and the agent's name are known
		p.Take()
		got := c.signal(c.key)
		used := p.Take()
		if got.RunID != want.RunID || got.StopInForce != want.StopInForce || used.Calls != calls || used.Writes != 0 || used.ReadUnits != units {
			t.Errorf("%s: %+v for %+v", when, got, used)
		}
	}
	ask("with no agent", v1.Signal{}, 2, 2)
	p.Register("coder")
	ask("with no run", v1.Signal{}, 2, 3)
	c = beginCoder(p.Perch, p.Agent, attended)
	c.stop(p.Admin)
	ask("stopped", v1.Signal{RunID: "s", StopInForce: true}, 1, 2)
}

func TestPlacingACallTakesAtMostTwoTableCallsHoweverManyRunsItsKeyHas(t *testing.T) {
	p := startMetered(t)
	by := apptest.Must(p.Access.Authenticate(t.Context(), access.KeyProof(p.Agent), access.Report))
	id := p.Register("pool")
	place := func(what string, from fleet.Sender, calls int) {
		t.Helper()
		run := apptest.Must(p.Fleet.RunOfCall(t.Context(), by, from, fleet.Target{}))
		apptest.Must(p.Fleet.Report(t.Context(), by, fleet.Report{Target: run.Target, Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: "x"}}))
		apptest.Must(p.Fleet.RunOfCall(t.Context(), by, from, fleet.Target{}))
		p.Take()
		apptest.Must(p.Fleet.RunOfCall(t.Context(), by, from, fleet.Target{}))
		used := p.Take()
		t.Logf("%s: %d calls, %g read units", what, used.Calls, used.ReadUnits)
		if used.Calls != calls || used.ReadUnits > 7 {
			t.Errorf("%s took %+v", what, used)
		}
	}
	place("no run", fleet.Sender{}, 2)
	p.Status(id, "first", fleet.Running, "")
	place("one run", fleet.Sender{}, 2)
	for range 30 {
		p.Status(id, fleet.NewRunID(), fleet.Running, "")
	}
	place("many runs", fleet.Sender{}, 2)
	place("headers", fleet.Sender{Agent: "pool", Run: "first"}, 1)
	apptest.Must(p.Fleet.Bind(t.Context(), by, "session", id, "first"))
	place("a session", fleet.Sender{Session: "session"}, 2)
}

func TestARunsOriginHoldsNoCredentialWhoeverSendsIt(t *testing.T) {
	p := apptest.Start(t)
	first := attended
	first.Repository = "https://" + strings.Repeat("opaque", 50) + "@git.example/acme/shop.git"
	c := beginCoder(p, p.Agent, first)
	if got := apptest.Get[[]v1.Run](p, "/agents/"+c.id+"/runs")[0].Repository; got != "https://git.example/acme/shop.git" {
		t.Errorf("the repository is %q", got)
	}
}

func TestACallOfUnknownOutcomeIsNeitherASuccessNorAFailure(t *testing.T) {
	p := apptest.Start(t)
	c := beginCoder(p, p.Agent, v1.Report{Kind: fleet.KindError, Message: "Out of credit"})
	c.send(c.key, v1.Report{Kind: fleet.KindToolCall, ToolCall: v1.ToolCall{Name: "Bash", Status: fleet.CallUnknown}})
	p.Advance(5 * time.Minute)
	if run := apptest.Get[[]v1.Run](p, "/agents/"+c.id+"/runs")[0]; run.Health != fleet.Failed {
		t.Errorf("it made the failed run %s", run.Health)
	}
	periods := apptest.Get[[]rest.StatsPeriod](p, "/stats")
	if hour := periods[len(periods)-1]; hour.ToolCalls != 1 || hour.FailedToolCalls != 0 || hour.UnknownToolCalls != 1 {
		t.Errorf("it is counted as %+v", hour)
	}
}
