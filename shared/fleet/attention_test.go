package fleet_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// The fields of some reports.
const (
	says       = `"kind":"status","state":`
	works      = says + `"running"`
	completes  = says + `"completed"`
	fails      = `"kind":"error","severity":"critical","message":"disk is full"`
	heartbeat  = `"kind":"heartbeat"`
	goodCall   = `"kind":"tool_call","tool_name":"make"`
	everyThree = `,"expect_within_seconds":3`
)

// pool is one agent with runs that overlap.
type pool struct {
	*apptest.Perch
	id string
}

func newPool(t testing.TB) pool {
	p := apptest.Start(t)
	return pool{Perch: p, id: p.Register("worker")}
}

// send reports for a run, a tenth of a second after the last report.
func (p pool) send(run string, reports ...string) {
	p.T.Helper()
	for _, fields := range reports {
		p.Clock.Add(100 * time.Millisecond)
		p.Do(p.Agent, "POST /reports", fmt.Sprintf(`{"reports":[{"agent":"worker","run_id":%q,%s}]}`, run, fields)).Expect(http.StatusOK, `"ok"`)
	}
}

func (p pool) agent() v1.Agent { return apptest.Get[v1.Agent](p.Perch, "/agents/"+p.id) }

func (p pool) run(id string) fleet.RunView {
	return apptest.Must(p.Fleet.Run(p.T.Context(), "default", p.id, id))
}

// expect lets the jobs work, and checks the agent's health and the runs that
// need attention, each as "id reason", on every route that tells them.
func (p pool) expect(health fleet.Health, attention ...string) {
	p.T.Helper()
	p.RunJobs()
	p.RunJobs()
	var got []string
	for _, run := range apptest.Get[[]v1.Run](p.Perch, "/runs?attention=true&limit=100") {
		got = append(got, run.RunID+" "+string(run.Attention))
	}
	slices.Sort(got)
	agent, counts := p.agent(), apptest.Get[v1.Counts](p.Perch, "/counts")
	listed := apptest.Get[[]v1.Agent](p.Perch, "/agents?health="+string(health))
	if agent.Health != health || len(listed) != 1 || counts.Agents[health] != 1 {
		p.T.Errorf("the agent is %s, %d are listed as %s, and the counts are %v", agent.Health, len(listed), health, counts.Agents)
	}
	if !slices.Equal(got, attention) || agent.AttentionRuns != len(attention) || counts.NeedAttention != len(attention) {
		p.T.Errorf("attention: %q, counted as %d and %d; want %q", got, agent.AttentionRuns, counts.NeedAttention, attention)
	}
}

func (p pool) rule(fields string) *channeltest.Receiver {
	receiver := channeltest.New(p.T, "generic")
	p.Do(p.Admin, "POST /alerts", `{"name":"rule","channel_type":"generic","webhook_url":"`+receiver.URL+`",`+fields+`}`).Expect(http.StatusCreated)
	return receiver
}

func countSent(t testing.TB, receiver *channeltest.Receiver, condition string) (n int) {
	for _, body := range channeltest.Bodies[channel.Webhook](t, receiver) {
		if body.Condition == condition {
			n++
		}
	}
	return n
}

func TestRunsThatHangAllAlertThoughSiblingsComplete(t *testing.T) {
	p := newPool(t)
	receiver := p.rule(`"condition":"agent_silent"`)
	var want []string
	for i := range 10 {
		p.send(fmt.Sprint("hung-", i), works+everyThree)
		want = append(want, fmt.Sprint("hung-", i, " silent"))
	}
	for i := range 8 {
		p.Clock.Add(time.Second)
		p.send(fmt.Sprint("quick-", i), works, completes)
		p.RunJobs()
	}
	p.expect(fleet.Silent, want...)
	if fired, ended := countSent(t, receiver, "agent_silent"), countSent(t, receiver, channel.Recovered); fired != 10 || ended != 0 {
		t.Errorf("%d silence alerts, and %d ends of them", fired, ended)
	}
	// They are a pool, so it takes a success an hour later.
	p.Advance(time.Hour)
	p.expect(fleet.Silent, want...)
	p.send("later", completes)
	p.expect(fleet.Done)
	if run := p.run("hung-0"); run.Outcome() != fleet.OutcomeLost || !run.Stoppable() {
		t.Errorf("a superseded run is %s, and stoppable: %v", run.Outcome(), run.Stoppable())
	}
}

func TestARunIsSupersededOnlyOnceItsAlertsHaveFired(t *testing.T) {
	p := newPool(t)
	receiver := p.rule(`"condition":"agent_silent","silence_minutes":60`)
	p.send("monday", works)
	p.Advance(20 * time.Minute)
	p.send("retry", works, completes)
	p.expect(fleet.Silent, "monday silent")
	p.Advance(40 * time.Minute)
	p.expect(fleet.Done)
	bodies := channeltest.Bodies[channel.Webhook](t, receiver)
	if len(bodies) != 2 || bodies[0].Condition != "agent_silent" || bodies[1].Resolution != channel.ResolutionClosed {
		t.Errorf("sent %+v", bodies)
	}
}

func TestASuccessThatIsDrainedBeforeTheSweepStillSupersedes(t *testing.T) {
	p := newPool(t)
	p.send("monday", works)
	p.RunJobs("alerts")
	p.Clock.Add(16 * time.Minute)
	p.send("retry", completes)
	p.expect(fleet.Done)
}

func TestARunThatOverrunsStaysSilentAndStoppableWhileItIsHeard(t *testing.T) {
	p := newPool(t)
	p.send("long", fmt.Sprintf(`%s,"expect_within_seconds":30,"finish_by":%q`, works, p.Now().Add(2*time.Second).Format(time.RFC3339)))
	p.Advance(3 * time.Second)
	p.send("other", works, completes)
	p.expect(fleet.Silent, "long silent")
	p.Advance(20 * time.Second)
	p.send("long", heartbeat)
	p.Advance(20 * time.Second)
	p.expect(fleet.Silent, "long silent")

	p.Advance(10 * time.Second)
	p.expect(fleet.Done)
	p.Do(p.Admin, "POST /agents/"+p.id+"/stop", `{"run_id":"long"}`).Expect(http.StatusOK)
	p.Do(p.Agent, "POST /reports", `{"reports":[{"agent":"worker","run_id":"long",`+heartbeat+`}]}`).Expect(http.StatusOK, `"stop_requested":true`)
	if !p.run("long").Live() {
		t.Error("a run that was given up was heard, and is not live")
	}
}

func TestAFailureBesideASuccessNeedsAttention(t *testing.T) {
	p := newPool(t)
	p.send("a", works)
	p.send("b", works, completes)
	p.send("a", fails)
	p.expect(fleet.Failed, "a failed")
	// MCPolly's fields pass over a failed run once a newer has started.
	if agent := p.agent(); agent.CurrentState != fleet.Completed || *agent.RunID != "b" || *agent.HealthRunID != "a" {
		t.Errorf("got %+v", agent)
	}
}

func TestHealthIsRightBehindAnyNumberOfRuns(t *testing.T) {
	p := newPool(t)
	p.send("first", works)
	p.send("second", works)
	for i := range 110 {
		p.send(fmt.Sprint("idle-", i), says+`"waiting","wait_reason":"turn"`)
	}
	p.expect(fleet.Working)
	p.send("first", fails)
	if agent := p.agent(); agent.Health != fleet.Failed || agent.LastErrorMessage == nil || *agent.LastErrorMessage != "disk is full" {
		t.Errorf("before any job has run: %+v", agent)
	}
	p.expect(fleet.Failed, "first failed")
	p.send("first", completes)
	p.send("second", completes)
	p.expect(fleet.Waiting)
	if n := p.agent().LiveRuns; n != 110 {
		t.Errorf("%d live runs", n)
	}
	p.Do(p.Admin, "POST /agents/"+p.id+"/stop", `{}`).Expect(http.StatusOK)
	if !p.run("idle-0").Stop.Pending() {
		t.Error("a stop of all runs missed the oldest")
	}
}

func TestOnlyWorkRevivesAFailedRun(t *testing.T) {
	p := newPool(t)
	for after, want := range map[string]fleet.Health{
		goodCall + `,"status":"error"`:                            fleet.Failed,
		`"kind":"error","severity":"warning","message":"slow"`:    fleet.Failed,
		`"kind":"tool_call","tool_name":"mcp__perch__post_error"`: fleet.Failed,
		says + `"warning"`: fleet.Failed,
		says + `"waiting"`: fleet.Failed,
		says + `"errored"`: fleet.Failed,
		heartbeat:          fleet.Failed,
		goodCall:           fleet.Working,
		works:              fleet.Working,
		completes:          fleet.Done,
	} {
		p.send(after, fails, after)
		if run := p.run(after); run.Health != want || (want == fleet.Failed) != (run.Failure().Text == "disk is full") {
			t.Errorf("after %s the run is %s, for the reason %q", after, run.Health, run.Failure().Text)
		}
	}
}

func TestAFailedRunStaysFailedHoweverItEnds(t *testing.T) {
	for name, end := range map[string]func(pool){
		"offline":     func(p pool) { p.send("a", says+`"offline"`) },
		"session end": func(p pool) { p.send("a", says+`"errored","end":true`) },
		"by hand": func(p pool) {
			p.Clock.Add(time.Minute)
			p.Do(p.Admin, "PUT /agents/"+p.id+"/status", `{"state":"completed"}`).Expect(http.StatusOK)
		},
		"stopped": func(p pool) {
			p.Do(p.Admin, "POST /agents/"+p.id+"/stop", `{}`).Expect(http.StatusOK)
			p.send("a", says+`"stopped"`)
		},
		"refused": func(p pool) {
			p.Do(p.Admin, "POST /agents/"+p.id+"/stop", `{}`).Expect(http.StatusOK)
			p.send("a", goodCall+`,"status":"error","refused":true`)
		},
	} {
		p := newPool(t)
		p.send("a", works)
		p.Clock.Add(10 * time.Second)
		p.send("a", fails)
		end(p)
		p.Advance(5 * time.Minute)
		hours := apptest.Get[[]rest.StatsPeriod](p.Perch, "/stats")
		hour := hours[len(hours)-1]
		if outcome := p.run("a").Outcome(); outcome != fleet.OutcomeFailed || hour.Runs != 1 || hour.FailedRuns != 1 || hour.MeanRunMS/1000 != 10 {
			t.Errorf("%s: the outcome is %q, and the charts have %+v", name, outcome, hour)
		}
	}
}

func TestOutcomesOfRunsThatDidNotFail(t *testing.T) {
	p := newPool(t)
	p.send("completed", completes, says+`"offline"`)
	p.send("recovered", fails, completes)
	p.send("offline", works, says+`"offline"`)
	p.send("stopped", works, says+`"stopped"`)
	p.send("unheard", works)
	p.Advance(7 * 24 * time.Hour)
	for id, want := range map[string]fleet.Outcome{"completed": "succeeded", "recovered": "succeeded", "offline": "stopped", "stopped": "stopped", "unheard": "lost"} {
		if got := p.run(id).Outcome(); got != want {
			t.Errorf("%s: %q, want %q", id, got, want)
		}
	}
}

func TestAStateThatRestatesAnErrorIsNoSecondError(t *testing.T) {
	p := newPool(t)
	receiver := p.rule(`"condition":"agent_error"`)
	p.send("a", fails, says+`"errored"`, says+`"errored","message":"disk is full"`)
	p.expect(fleet.Failed, "a failed")
	groups := apptest.Get[[]rest.ErrorGroup](p.Perch, "/errors/groups")
	if len(receiver.Accepted()) != 1 || len(groups) != 1 || groups[0].Count != 1 || *p.agent().LastErrorMessage != "disk is full" {
		t.Errorf("sent %+v, with the groups %+v", receiver.Accepted(), groups)
	}
}

func TestAttentionEndsAfterADayExceptForTheLatestRun(t *testing.T) {
	p := newPool(t)
	p.send("asks", says+`"waiting"`)
	p.send("old", fails)
	p.Advance(23 * time.Hour)
	p.expect(fleet.Failed, "asks waiting", "old failed")
	p.Advance(time.Hour)
	p.expect(fleet.Failed, "old failed")
	p.Advance(30 * 24 * time.Hour)
	p.expect(fleet.Failed, "old failed")
	p.send("new", works)
	p.expect(fleet.Working)
}

func TestADismissalLastsUntilTheNextTrouble(t *testing.T) {
	p := newPool(t)
	receiver := p.rule(`"condition":"agent_error"`)
	dismiss := func(run string) {
		p.Do(p.Admin, "POST /agents/"+p.id+"/dismiss", `{"run_id":"`+run+`"}`).Expect(http.StatusNoContent)
	}
	p.send("a", fails)
	p.send("b", says+`"waiting"`)
	p.expect(fleet.Failed, "a failed", "b waiting")
	dismiss("a")
	p.send("a", heartbeat)
	p.expect(fleet.Waiting, "b waiting")
	if bodies := channeltest.Bodies[channel.Webhook](t, receiver); len(bodies) != 2 || bodies[1].Resolution != channel.ResolutionClosed {
		t.Errorf("sent %+v", bodies)
	}
	dismiss("b")
	p.expect(fleet.Waiting)
	p.send("a", `"kind":"error","message":"no rows"`)
	p.send("b", works, says+`"waiting"`)
	p.expect(fleet.Failed, "a failed", "b waiting")
}

func TestAMissedScheduleIsCountedAndCanBeDismissed(t *testing.T) {
	p := newPool(t)
	p.Do(p.Admin, "PATCH /agents/"+p.id, `{"schedule":"30 9 * * *"}`).Expect(http.StatusOK)
	p.Advance(time.Hour)
	p.Do(p.Viewer, "GET /counts", nil).Expect(http.StatusOK, `"need_attention":1`, `"missed_schedules":1`, `"silent":1`)
	p.Do(p.Admin, "POST /agents/"+p.id+"/dismiss", `{}`).Expect(http.StatusNoContent)
	p.expect(fleet.Done)
	p.Do(p.Admin, "POST /agents/"+p.id+"/dismiss", `{}`).Expect(http.StatusBadRequest, "run_id is required")
}

func TestARunThatIgnoresAStopNeedsAttentionAndFinishesAnyway(t *testing.T) {
	p := newPool(t)
	p.send("a", works)
	p.Do(p.Admin, "POST /agents/"+p.id+"/stop", `{}`).Expect(http.StatusOK)
	p.Advance(5 * time.Minute)
	p.expect(fleet.Working, "a stop_ignored")
	p.send("a", completes)
	p.expect(fleet.Done)
	p.Do(p.Viewer, "GET /agents/"+p.id+"/stop", nil).Expect(http.StatusOK, `"finished_anyway":true`)
}

func TestAStatusSetByHandIsForTheRunShown(t *testing.T) {
	p := newPool(t)
	set := func(state string) string {
		return apptest.Decode[v1.Receipt](p.Do(p.Admin, "PUT /agents/"+p.id+"/status", `{"state":"`+state+`"}`)).RunID
	}
	p.send("hung", works+everyThree)
	p.Advance(time.Minute)
	p.send("sibling", works)
	if got := set("completed"); got != "hung" || !p.run("sibling").Live() || !p.run("hung").Stoppable() {
		t.Errorf("closed %s", got)
	}
	p.send("sibling", completes)
	if got := set("offline"); got != "sibling" {
		t.Errorf("with no live run, the status went to %s", got)
	}
	p.expect(fleet.Done)
}

func TestCountsForgetADeletedAgentsRuns(t *testing.T) {
	p := newPool(t)
	p.send("a", fails)
	p.RunJobs()
	p.Do(p.Admin, "DELETE /agents/"+p.id, nil).Expect(http.StatusNoContent)
	p.Do(p.Viewer, "GET /counts", nil).Expect(http.StatusOK, `"need_attention":0`, `"live_runs":{}`)
	p.Do(p.Viewer, "GET /runs", nil).Expect(http.StatusOK, "[]")
}

func TestANewRuleAppliesToEveryWaitUnderWayThatIsNotDismissed(t *testing.T) {
	p := newPool(t)
	for i := range 31 {
		p.send(fmt.Sprint("asks-", i), says+`"waiting"`)
	}
	p.Do(p.Admin, "POST /agents/"+p.id+"/dismiss", `{"run_id":"asks-7"}`).Expect(http.StatusNoContent)
	p.Advance(time.Minute)
	receiver := p.rule(`"condition":"agent_waiting"`)
	p.Advance(10 * time.Minute)
	p.Advance(time.Minute)
	if n := countSent(t, receiver, "agent_waiting"); n != 30 {
		t.Errorf("%d alerts", n)
	}
}

func TestADismissedSilenceRaisesNoLaterAlert(t *testing.T) {
	p := newPool(t)
	receiver := p.rule(`"condition":"agent_silent","silence_minutes":30`)
	pass := func(minutes int) {
		for range minutes {
			p.Advance(time.Minute)
		}
	}
	p.send("a", works)
	pass(20)
	p.Do(p.Admin, "POST /agents/"+p.id+"/dismiss", `{"run_id":"a"}`).Expect(http.StatusNoContent)
	pass(15)
	p.send("a", works)
	pass(1)
	if bodies := channeltest.Bodies[channel.Webhook](t, receiver); len(bodies) != 0 {
		t.Errorf("sent %+v", bodies)
	}
	pass(30)
	if n := countSent(t, receiver, "agent_silent"); n != 1 {
		t.Errorf("%d alerts of its next silence", n)
	}
}
