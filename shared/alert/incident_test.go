package alert_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/table/tabletest"
)

func TestRepeatsOfOneErrorAreCountedAndADifferentOneIsSent(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	w.report("etl/r1", failure("timeout after 30 s"))
	w.pass(time.Minute)
	w.send("etl/r1", failure("timeout after 31 s"))
	w.report("etl/r1", failure("timeout after 32 s"))
	h.got(`"agent_errored"|timeout after 30 s`)
	w.equal(w.history()[0].Repeats, "2")

	w.report("etl/r1", failure("disk full"))
	w.report("other/r1", failure("timeout after 30 s"))
	h.got("disk full", `"agent_name":"other"`)

	w.pass(4 * time.Minute)
	w.report("etl/r1", failure("timeout after 33 s"))
	h.got(`timeout after 33 s|"repeats":2`)

	w.report("etl/r1", status(fleet.Running))
	h.got(`"agent_recovered"|"run_id":"r1"|"resolution":"recovered"`)
}

// alerted returns the runs for which a rule has sent an alert of a condition, in order of their ids.
func (h *hook) alerted(condition string) (runs []string) {
	for _, e := range h.w.history() {
		if e.RuleID == h.id && e.Alert.Condition == condition && e.State == delivery.Sent {
			runs = append(runs, e.Alert.RunID)
		}
	}
	slices.Sort(runs)
	return runs
}

func TestEachRunOfAPoolThatFailsAlikeAlertsOnce(t *testing.T) {
	w := newWorld(t)
	program, chat := w.rule("generic", `"condition":"agent_error"`), w.rule("slack", `"condition":"agent_error"`)
	for range 2 {
		for i := range 10 {
			w.report(fmt.Sprint("pool/r", i), failure("no route to host"))
		}
	}
	const all = "[r0 r1 r2 r3 r4 r5 r6 r7 r8 r9]"
	w.equal(program.alerted("agent_errored"), all)
	w.pass(time.Minute)
	chat.got("r0")

	// Of those that wait for the end of the window, one recovers and one is given up.
	w.report("pool/r1", status(fleet.Running))
	w.report("pool/r2", status(fleet.Offline))
	chat.got("2 alerts|(Agent Error): no route to host [Run: r2]|(Incident Closed)")
	w.pass(4 * time.Minute)
	w.pass(10 * time.Second)
	w.equal(chat.alerted("agent_errored"), "[r0 r2 r3 r4 r5 r6 r7 r8 r9]")
	w.pass(time.Hour)
	w.equal(program.alerted("agent_errored"), all)
	w.equal(program.alerted("agent_recovered"), "[r1 r2]")
}

func TestARecoveryIsNeverTheLastWordOnARunThatStaysFailed(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	for range 3 {
		w.report("etl/r1", status(fleet.Running))
		w.report("etl/r1", failure("timeout"))
		w.pass(time.Minute)
	}
	h.got(`"agent_errored"`, `"agent_recovered"`)
	w.pass(2 * time.Minute)
	h.got(`"agent_errored"|"repeats":2`)
}

func TestPagerDutyIsPagedForEachErrorAndLeftWithNoneOpen(t *testing.T) {
	w := newWorld(t)
	h := w.rule("pagerduty", `"condition":"agent_error"`)
	w.report("etl/r1", failure("timeout"))
	w.report("etl/r1", fleet.Report{Kind: fleet.KindError, Message: "timeout", Severity: fleet.SeverityCritical})
	w.report("etl/r1", fleet.Report{Kind: fleet.KindStatus, State: fleet.Errored, Message: "disk full", End: true})
	h.got(`"severity":"error"`, `"severity":"critical"`, "disk full")
	w.pass(time.Hour)
	w.report("etl/r2", status(fleet.Completed))
	keys := w.history()[0].Alert.Incidents
	h.got(`"resolve"|`+keys[0], `"resolve"|`+keys[1], `"resolve"|`+keys[2])
}

func TestSeverityDecidesWhichRulesAnErrorReaches(t *testing.T) {
	w := newWorld(t)
	errors := w.rule("generic", `"condition":"agent_errored"`)
	critical := w.rule("generic", `"condition":"agent_error","min_severity":"critical"`)
	all := w.rule("generic", `"condition":"agent_error","min_severity":"warning"`)
	warnings := w.rule("generic", `"condition":"agent_warning"`)
	for _, severity := range fleet.Severities {
		w.report(string(severity)+"/r", fleet.Report{Kind: fleet.KindError, Message: "slow", Severity: severity})
	}
	errors.got(`"severity":"error"`, `"severity":"critical"`)
	critical.got(`"severity":"critical"`)
	all.got(`"agent_warning"`, `"agent_errored"`, `"agent_errored"`)
	warnings.got(`"agent_warning"`)
}

func TestStateRulesFireOnAChangeAndAnyStatusHidesNoError(t *testing.T) {
	w := newWorld(t)
	completed := w.rule("generic", `"condition":"agent_completed"`)
	anything := w.rule("generic", `"condition":"any_status"`)
	for _, r := range []fleet.Report{status(fleet.Starting), status(fleet.Running), status(fleet.Running), failure("boom"), status(fleet.Completed), status(fleet.Completed)} {
		w.send("etl/r1", r)
	}
	w.pass(0)
	completed.got(`"agent_completed"`)
	anything.got(`"agent_starting"`, `"agent_running"`, `"agent_errored"|boom`, `"agent_completed"`)
}

func TestRulesKeepToTheirAgents(t *testing.T) {
	w := newWorld(t)
	id := w.report("billing/r", status(fleet.Running)).AgentID
	one := w.rule("generic", `"condition":"agent_error","agent_id":"`+id+`"`)
	pattern := w.rule("generic", `"condition":"agent_error","agent_pattern":"etl-*"`)
	disabled := w.rule("generic", `"condition":"agent_error","enabled":false`)
	for _, name := range []string{"billing", "ETL-eu/orders", "my-etl-1"} {
		_, err := w.fleet.Report(t.Context(), access.System(ws, "test"), fleet.Report{Target: fleet.Target{AgentName: name}, Kind: fleet.KindError, Message: "boom"})
		w.must(err)
	}
	_, err := w.fleet.Report(t.Context(), access.System("other", "test"), fleet.Report{Target: fleet.Target{AgentName: "etl-1"}, Kind: fleet.KindError, Message: "boom"})
	w.must(err)
	w.pass(0)
	one.got("billing")
	pattern.got("ETL-eu/orders")
	disabled.got()
}

func wait(reason fleet.WaitReason) fleet.Report {
	return fleet.Report{Kind: fleet.KindStatus, State: fleet.Awaiting, WaitReason: reason, Message: "Bash"}
}

func TestWaitingFiresOnceForEachWaitOfEachRun(t *testing.T) {
	w := newWorld(t)
	phone := w.rule("ntfy", `"condition":"agent_waiting","after_seconds":30,"permission_only":true`)
	program := w.rule("generic", `"condition":"agent_waiting"`)

	w.report("shop/s1", wait(fleet.WaitPermission))
	w.pass(29 * time.Second)
	w.report("shop/s1", status(fleet.Running))
	w.report("shop/s1", wait(fleet.WaitTurn))
	w.pass(time.Minute)
	phone.got()
	program.got("Waiting for permission: Bash", `"agent_recovered"`, "Waiting for your next prompt")

	for _, run := range []string{"shop/s1", "shop/s2", "shop/s1"} {
		w.report(run, wait(fleet.WaitPermission))
		w.pass(30 * time.Second)
		w.report(run, wait(fleet.WaitPermission))
		w.pass(time.Minute)
		w.report(run, status(fleet.Running))
		w.pass(time.Minute)
		phone.got("Agent Waiting: shop|Waiting for permission: Bash")
	}
}

func TestLoopingFiresAndRecovers(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_looping"`)
	call := func(input string) {
		w.report("shop/s1", fleet.Report{Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: "Bash", Input: &input, Status: fleet.CallError}})
	}
	for range 8 {
		call("make")
	}
	h.got(`"agent_looping"|most recently Bash`)
	call("ls")
	h.got(`"agent_recovered"|No longer looping`)
}

func TestAnUnansweredStopFiresUntilTheRunEndsOrItIsCancelled(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"stop_ignored"`)
	w.report("etl/r1", status(fleet.Running))
	agent := w.report("etl/r2", status(fleet.Running)).AgentID
	_, err := w.fleet.RequestStop(t.Context(), access.System(ws, "test"), fleet.Stop{AgentID: agent})
	w.must(err)
	w.pass(5 * time.Minute)
	h.got(`"stop_ignored"`, `"stop_ignored"`)
	w.report("etl/r1", status(fleet.Running))
	h.got()
	w.report("etl/r1", status(fleet.Stopped))
	h.got(`"agent_recovered"|ended in the state 'stopped'`)
	_, err = w.fleet.CancelStop(t.Context(), access.System(ws, "test"), agent, "r2")
	w.must(err)
	w.pass(0)
	h.got("Closed: the stop was cancelled")
}

func TestABudgetFiresOnceAndCanStopTheRun(t *testing.T) {
	w := newWorld(t)
	cost := w.rule("generic", `"condition":"budget_exceeded","max_cost_usd":0.3,"stop_run":true`)
	tokens := w.rule("generic", `"condition":"budget_exceeded","max_tokens":1000`)
	spend := func(usd float64) fleet.Receipt {
		return w.report("shop/s1", fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{CostUSD: usd, InputTokens: 400}})
	}
	spend(0.1)
	spend(0.2)
	w.equal(spend(0).StopRequested, "false")
	cost.got()
	tokens.got("1,200 tokens, past its budget of 1,000")

	spend(0.05)
	cost.got(`"budget_exceeded"|cost $0.35 + 400 unpriced tokens, past its budget of $0.30, and is being asked to stop`)
	w.equal(spend(1).Stop.Reason, "The run has cost $0.35 + 400 unpriced tokens, past its budget of $0.30")
	w.report("shop/s1", status(fleet.Stopped))
	spend(1)
	cost.got()
	tokens.got()
}

func TestAMutedRuleSendsOnlyTheTroubleThatOutlastsTheMute(t *testing.T) {
	w := newWorld(t)
	const muted = `,"muted_until":"2027-01-04T14:00:00+01:00"`
	h := w.rule("generic", `"condition":"agent_error"`+muted)
	early := w.rule("generic", `"condition":"agent_error"`+muted)
	completed := w.rule("generic", `"condition":"agent_completed"`+muted)
	w.report("brief/r", failure("boom"))
	w.report("brief/r", status(fleet.Completed))
	w.report("lasting/r", failure("boom"))
	w.pass(59 * time.Minute)
	early.got()
	early.edit(`"muted_until":""`)
	early.got("lasting")
	h.got()
	w.pass(time.Minute)
	h.got(`lasting|"since":"2027-01-04T12:00:00Z"`)
	completed.got()

	h.edit(`"enabled":false`)
	w.report("lasting/r", status(fleet.Running))
	h.got(`"agent_recovered"`)
}

func TestAChangeThatMatchesNoRuleCostsNoWrite(t *testing.T) {
	w := newWorld(t)
	meter := tabletest.NewMeter(w.table)
	w.table = meter
	w.restart()
	w.rule("generic", `"condition":"agent_error","agent_pattern":"other"`)
	w.rule("generic", `"condition":"agent_silent"`)
	for _, kind := range []fleet.ChangeKind{fleet.ChangeError, fleet.ChangeStatus, fleet.ChangeHeard, fleet.ChangeUsage, fleet.ChangeAbandoned} {
		meter.Take()
		ops, err := w.alerts.Effects(t.Context(), []fleet.Change{{Kind: kind, Workspace: ws, AgentID: "a", AgentName: "etl", RunID: "r", Severity: fleet.SeverityError, Health: fleet.Failed}})
		w.must(err)
		used := meter.Take()
		w.equal(fmt.Sprint(kind, ": ", len(ops), used.Writes, used.Calls), string(kind)+": 0 0 1")
	}
}

func TestOnlyACancellationAndNoMessageEndsAnIgnoredStop(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"stop_ignored"`)
	agent := w.report("etl/r1", status(fleet.Running)).AgentID
	_, err := w.fleet.RequestStop(t.Context(), access.System(ws, "test"), fleet.Stop{AgentID: agent})
	w.must(err)
	w.pass(5 * time.Minute)
	h.got(`"stop_ignored"`)

	lookalike := status(fleet.Running)
	lookalike.Message = "Stop request cancelled"
	w.report("etl/r1", lookalike)
	w.pass(time.Minute)
	h.got()

	_, err = w.fleet.CancelStop(t.Context(), access.System(ws, "test"), agent, "r1")
	w.must(err)
	w.pass(0)
	h.got("Closed: the stop was cancelled")
}
