package alert_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// team is a Perch with two members.
type team struct {
	*apptest.Perch
	ada, bob access.Principal
}

func newTeam(t *testing.T) team {
	t.Parallel()
	p := apptest.Start(t)
	return team{Perch: p, ada: p.Person(ws, "ada@example.com", access.Member).Principal, bob: p.Person(ws, "bob@example.com", access.Member).Principal}
}

// send stores a report of "agent/run", and leaves the jobs be.
func (p team) send(by access.Principal, who string, r fleet.Report) fleet.Receipt {
	r.AgentName, r.RunID, _ = strings.Cut(who, "/")
	return apptest.Must(p.Fleet.Report(p.T.Context(), by, r))
}

func cost(usd float64) fleet.Report {
	return fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{CostUSD: usd}}
}

// report is send with one run of the alerts job, and no time passing: all that a wake-up gives.
func (p team) report(by access.Principal, who string, r fleet.Report) fleet.Receipt {
	defer p.RunJobs("alerts")
	return p.send(by, who, r)
}

func (p team) edit(id, body string) {
	p.Do(p.Admin, "PATCH /alerts/"+id, body).Expect(http.StatusOK)
	p.RunJobs("alerts")
}

func (p team) run(who string) fleet.RunView {
	name, runID, _ := strings.Cut(who, "/")
	agent := apptest.Must(p.Fleet.ProfileByIDOrName(p.T.Context(), ws, name))
	return apptest.Must(p.Fleet.Run(p.T.Context(), ws, agent.ID, runID))
}

// expectStopped checks which of all the runs have a stop in force.
func (p team) expectStopped(want ...string) {
	p.T.Helper()
	var got []string
	for _, run := range apptest.Get[[]v1.Run](p.Perch, "/runs?limit=100") {
		who := run.AgentName + "/" + run.RunID
		if p.run(who).Stop.InForce() {
			got = append(got, who)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		p.T.Fatalf("%q are stopped, want %q", got, want)
	}
}

// expectMessages checks how the messages that a generic receiver has been sent begin.
func (p team) expectMessages(receiver *channeltest.Receiver, want ...string) []channel.Webhook {
	p.T.Helper()
	got := channeltest.Bodies[channel.Webhook](p.T, receiver)
	if !slices.EqualFunc(got, want, func(w channel.Webhook, start string) bool { return strings.HasPrefix(w.Message, start) }) {
		p.T.Fatalf("got %+v, want %q", got, want)
	}
	return got
}

func TestADailyBudgetForEachPersonAlertsOnceAndStopsTheirRunsUntilMidnight(t *testing.T) {
	p := newTeam(t)
	_, receiver := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"day","each":"person","max_cost_usd":10,"stop_run":true`)
	p.report(p.ada, "coder/idle", fleet.Report{Kind: fleet.KindStatus, State: fleet.Awaiting, WaitReason: fleet.WaitTurn})
	p.report(p.bob, "coder/bobs", cost(10))
	p.report(admin, "etl/unowned", cost(50))
	p.report(p.ada, "coder/done", fleet.Report{Kind: fleet.KindStatus, State: fleet.Completed, Usage: fleet.Usage{CostUSD: 6}})
	p.expectMessages(receiver)

	p.report(p.ada, "writer/busy", fleet.Report{Kind: fleet.KindUsage, Priced: true, Usage: fleet.Usage{InputTokens: 9, EstimatedUSD: 4.5}})
	sent := p.expectMessages(receiver, "ada@example.com: $6.00 + $4.50 estimated used on 1 March 2077 (UTC), past the daily budget of $10.00. Runs are stopped until 2077-03-02 00:00:00 UTC")
	if want := p.URL + "/usage?from=2077-03-01&person=ada%40example.com&to=2077-03-01"; sent[0].URL != want || sent[0].Subject != "ada@example.com" {
		t.Errorf("got %+v", sent[0])
	}
	p.expectStopped("coder/idle", "writer/busy")

	// A new run, a run that comes back, a prompt and a cancellation all meet the budget.
	p.report(p.ada, "coder/new", status(fleet.Starting))
	p.report(p.ada, "coder/done", status(fleet.Running))
	p.Clock.Add(time.Second)
	p.report(p.ada, "writer/busy", fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, Resume: true, Usage: fleet.Usage{CostUSD: 1}})
	apptest.Must(p.Fleet.CancelStop(t.Context(), p.ada, p.run("coder/idle").AgentID, "idle"))
	p.report(p.ada, "coder/new", fleet.Report{Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: "Bash", Refused: true}})
	p.expectStopped("coder/done", "coder/idle", "coder/new", "writer/busy")

	p.Advance(15*time.Hour - 2*time.Second)
	p.expectStopped("coder/done", "coder/idle", "coder/new", "writer/busy")
	if idle := p.run("coder/idle"); idle.Attention != "" {
		t.Errorf("a session that only waits for a prompt needs attention: %+v", idle)
	}
	p.Advance(time.Second)
	p.expectStopped()
	if run := p.run("coder/new"); run.Live() {
		t.Errorf("a run that ended hours ago was revived, and would go silent: %+v", run)
	}
	p.report(p.ada, "writer/busy", cost(10))
	p.expectMessages(receiver, "ada")
	p.report(p.ada, "writer/busy", cost(0.01))
	p.expectMessages(receiver, "ada", "ada@example.com: $10.01 used on 2 March")
}

func TestChangingABudgetLetsWorkGoOnUnlessAnotherOrAPersonStopsIt(t *testing.T) {
	for name, terms := range map[string]string{"run": "", "month": `,"period":"month"`} {
		t.Run(name, func(t *testing.T) {
			p := newTeam(t)
			p.report(admin, "etl/a", cost(6))
			p.report(admin, "etl/b", cost(6))
			apptest.Must(p.Fleet.RequestStop(t.Context(), p.ada, fleet.Stop{AgentID: p.run("etl/b").AgentID, RunID: "b"}))
			// A budget counts what was spent before it was made.
			rule, _ := alertRuleTo(p.Perch, "generic", "budget_exceeded", terms+`,"max_cost_usd":5,"stop_run":true`)
			p.RunJobs()
			p.expectStopped("etl/a", "etl/b")

			for _, edit := range []struct{ off, on string }{
				{`{"max_cost_usd":20}`, `{"max_cost_usd":4}`}, {`{"enabled":false}`, `{"enabled":true,"max_cost_usd":3}`}, {`{"stop_run":false}`, `{"stop_run":true,"max_cost_usd":2}`},
			} {
				p.edit(rule.ID, edit.off)
				p.expectStopped("etl/b")
				if p.run("etl/b").Stop.Budget || p.run("etl/a").State != fleet.Running {
					t.Errorf("after %s: %+v and %+v", edit.off, p.run("etl/a"), p.run("etl/b"))
				}
				p.edit(rule.ID, edit.on)
				p.RunJobs()
				p.expectStopped("etl/a", "etl/b")
			}

			other, _ := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"day","each":"agent","max_cost_usd":11,"stop_run":true`)
			p.Do(p.Admin, "DELETE /alerts/"+rule.ID, nil).Expect(http.StatusNoContent)
			p.RunJobs("alerts")
			p.expectStopped("etl/a", "etl/b")
			p.Do(p.Admin, "DELETE /alerts/"+other.ID, nil).Expect(http.StatusNoContent)
			p.RunJobs("alerts")
			p.expectStopped("etl/b")
		})
	}
}

func TestManySmallRunsAtOnceAlertOnceAndAtExactlyTheLimit(t *testing.T) {
	p := newTeam(t)
	_, receiver := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"month","max_cost_usd":0.4`)
	instances := []*apptest.Perch{p.Perch, apptest.Start(t, p.Beside)}
	var work sync.WaitGroup
	for agent := range 8 {
		work.Go(func() {
			for run := range 5 {
				p.send(admin, fmt.Sprint("agent-", agent, "/", run), fleet.Report{Kind: fleet.KindStatus, State: fleet.Completed, Usage: fleet.Usage{CostUSD: 0.01}})
				if err := instances[run%2].Job("alerts").Run(t.Context(), nil); err != nil {
					t.Error(err)
				}
			}
		})
	}
	work.Wait()
	p.RunJobs("alerts")
	p.expectMessages(receiver)
	p.report(admin, "last/1", cost(0.001))
	p.report(admin, "last/1", cost(1))
	p.Advance(2 * time.Minute)
	p.expectMessages(receiver, "The workspace: $0.401 used in March 2077 (UTC), past the monthly budget of $0.40")
	p.expectStopped()
}

func TestABudgetIsCheckedEvenIfTheJobDiesAfterCountingTheUsage(t *testing.T) {
	p := newTeam(t)
	_, receiver := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"day","max_tokens":100,"agent_pattern":"etl-*"`)
	p.Advance(2 * time.Minute)
	p.send(admin, "other/1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 500}})
	p.send(admin, "etl-a/1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{InputTokens: 101}})
	if err := p.Fleet.Drain(t.Context(), nil, p.Alerts, func([]table.Op) {}); err != nil {
		t.Fatal(err)
	}
	p.Advance(time.Minute)
	p.expectMessages(receiver, "Agents named etl-*: 101 tokens used on 1 March 2077 (UTC), past the daily budget of 100")
	p.Advance(time.Minute)
	if due := apptest.Must(table.Collect(table.DueItems(t.Context(), p.Table, "delivery", p.Now().AddDate(1, 0, 0)), 0)); len(due) > 0 {
		t.Errorf("these stay due: %v", due)
	}
}

// editedMeanwhile is an observer during whose first answer something else happens.
type editedMeanwhile struct {
	*alert.Service
	meanwhile func()
}

func (o editedMeanwhile) Effects(ctx context.Context, changes []fleet.Change) ([]table.Op, error) {
	defer o.meanwhile()
	return o.Service.Effects(ctx, changes)
}

func TestUsageThatIsCountedWhileABudgetIsMadeIsNotMissed(t *testing.T) {
	p := newTeam(t)
	p.report(admin, "etl/1", cost(6))
	late := p.send(admin, "export/1", cost(6))
	var receiver *channeltest.Receiver
	observer := editedMeanwhile{Service: p.Alerts, meanwhile: sync.OnceFunc(func() {
		_, receiver = alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"day","max_cost_usd":10`)
		// This takes the review alone, as the outbox is being drained.
		if err := p.Alerts.Job(t.Context(), []table.Key{{PK: ws + "#BUDGETS", SK: "REVIEW"}}); err != nil {
			t.Error(err)
		}
	})}
	if err := p.Fleet.DrainRun(t.Context(), ws, late.AgentID, "1", observer, func([]table.Op) {}); err != nil {
		t.Fatal(err)
	}
	p.Advance(time.Minute)
	p.expectMessages(receiver, "The workspace: $12.00")
}

func TestUsageThatArrivesLateCountsForItsOwnDayAndStopsNothing(t *testing.T) {
	p := newTeam(t)
	id := p.Register("etl")
	_, receiver := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"day","max_cost_usd":10,"stop_run":true,"agent_id":"`+id+`"`)
	late := cost(11)
	late.At = p.Now()
	p.Advance(24 * time.Hour)
	p.report(admin, "etl/1", late)
	p.expectMessages(receiver, "etl: $11.00 used on 1 March")
	p.expectStopped()
}

func TestUsageThatIsTakenBackLetsRunsGoOnAndAlertsNoMore(t *testing.T) {
	p := newTeam(t)
	_, receiver := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"day","max_cost_usd":10,"stop_run":true`)
	id := p.report(admin, "etl/1", cost(12)).AgentID
	p.expectStopped("etl/1")
	claim := table.Remove(table.Key{PK: ws + "#I#claim", SK: "MARK"})
	correction := fleet.Observation{AgentID: id, RunID: "1", First: status(fleet.Running), Reports: []fleet.Report{cost(-6)}, Claim: claim}
	if err := p.Fleet.Observe(t.Context(), admin, correction); err != nil {
		t.Fatal(err)
	}
	p.RunJobs("alerts")
	p.expectStopped()
	p.Advance(5 * time.Minute)
	for _, path := range []string{"/spend", "/stats?span=day", "/stats?span=week"} {
		p.Do(p.Admin, "GET "+path, nil).Expect(http.StatusOK, `"cost_usd":6`)
	}
	p.report(admin, "etl/1", cost(6))
	p.expectStopped("etl/1")
	p.expectMessages(receiver, "The workspace: $12.00")
}

func TestAMembersBudgetWatchesAndStopsOnlyTheirOwnRuns(t *testing.T) {
	p := newTeam(t)
	receiver := channeltest.New(t, "generic")
	f := fields(t, `"name":"Mine","condition":"budget_exceeded","channel_type":"generic","period":"day","each":"agent","max_cost_usd":1,"stop_run":true,"owner":"bob@example.com"`)
	f.URL = &receiver.URL
	if _, _, err := p.Alerts.CreateRule(t.Context(), p.ada, f); err == nil {
		t.Fatal("a member made a budget for another's runs")
	}
	f.Owner = nil
	if _, _, err := p.Alerts.CreateRule(t.Context(), p.ada, f); err != nil {
		t.Fatal(err)
	}
	p.report(p.bob, "coder/bobs", cost(5))
	p.report(admin, "coder/unowned", cost(5))
	p.report(p.ada, "coder/adas", cost(2))
	p.expectMessages(receiver, "coder, run by ada@example.com: $2.00")
	p.expectStopped("coder/adas")
	if seen := apptest.Must(p.Alerts.Budgets(t.Context(), p.bob)); len(seen) > 0 {
		t.Errorf("another member sees %+v", seen)
	}
	p.Do(p.Admin, "GET /budgets", nil).Expect(http.StatusOK, `"subject":"coder, run by ada@example.com"`, `"ends_at":"2077-03-02T00:00:00Z"`, `"share":2,"exceeded":true`)
	p.Do(p.Admin, "DELETE /people/"+p.ada.Owner.ID, nil).Expect(http.StatusNoContent)
	p.RunJobs("alerts")
	p.expectStopped()
}

func TestABudgetsTermsAreChecked(t *testing.T) {
	w := newWorld(t)
	for terms, problem := range map[string]string{
		`"condition":"budget_exceeded","max_tokens":1,"period":"week"`:              "month",
		`"condition":"budget_exceeded","max_tokens":1,"period":"day","each":"team"`: "person",
		`"condition":"budget_exceeded","max_tokens":1,"each":"agent"`:               "each needs a period",
		`"condition":"budget_exceeded","period":"day"`:                              "needs max_cost_usd or max_tokens",
		`"condition":"weekly_digest","period":"day"`:                                "period does not apply",
	} {
		_, _, err := w.alerts.CreateRule(t.Context(), admin, fields(t, `"name":"x",`+terms))
		w.refused(err, problem)
	}
}

func TestARunsBudgetCountsTheEstimateToo(t *testing.T) {
	p := newTeam(t)
	_, receiver := alertRuleTo(p.Perch, "generic", "budget_exceeded", `,"period":"run","max_cost_usd":5`)
	p.report(admin, "etl/1", fleet.Report{Kind: fleet.KindUsage, Priced: true, Usage: fleet.Usage{InputTokens: 30, CostUSD: 3, EstimatedUSD: 2.5, UnpricedTokens: 10}})
	p.expectMessages(receiver, "The run has cost $3.00 + $2.50 estimated + 10 unpriced tokens, past its budget of $5.00")
}
