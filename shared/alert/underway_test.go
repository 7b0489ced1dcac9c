package alert_test

import (
	"testing"
	"time"

	"perch/shared/fleet"
)

func TestANewOrEditedRuleAppliesToWaitsUnderWay(t *testing.T) {
	w := newWorld(t)
	w.report("shop/s1", wait(fleet.WaitTurn))
	w.pass(9 * time.Minute)
	w.report("shop/s1", wait(fleet.WaitTurn))
	w.pass(time.Minute)
	overdue := w.rule("generic", `"condition":"agent_waiting","after_seconds":120`)
	shortened := w.rule("generic", `"condition":"agent_waiting","after_seconds":3600`)
	lengthened := w.rule("generic", `"condition":"agent_waiting","after_seconds":660`)
	narrowed := w.rule("generic", `"condition":"agent_waiting","after_seconds":660`)
	w.pass(0)
	overdue.got(`Waiting for your next prompt: Bash|"since":"2027-01-04T12:00:00Z"`)

	shortened.edit(`"after_seconds":300`)
	shortened.got(`"agent_waiting"`)
	lengthened.edit(`"after_seconds":1200`)
	narrowed.edit(`"permission_only":true`)
	w.pass(10*time.Minute - time.Second)
	lengthened.got()
	w.pass(time.Second)
	lengthened.got(`"agent_waiting"`)
	narrowed.got()
	narrowed.edit(`"permission_only":false`)
	narrowed.got(`"agent_waiting"`)
	overdue.got()
}

func TestANewOrEditedRuleAppliesToBudgetsUnderWay(t *testing.T) {
	w := newWorld(t)
	spent := fleet.Report{Kind: fleet.KindUsage, Usage: fleet.Usage{CostUSD: 3}}
	id := w.report("shop/live", spent).AgentID
	w.report("shop/ended", spent)
	w.report("shop/ended", status(fleet.Completed))
	stopped := func() bool {
		run, err := w.fleet.Run(t.Context(), ws, id, "live")
		w.must(err)
		return run.Stop.InForce()
	}
	h := w.rule("generic", `"condition":"budget_exceeded","max_cost_usd":5`)
	w.pass(0)
	h.got()
	h.edit(`"max_cost_usd":2`)
	h.got(`"run_id":"live"|past its budget of $2.00`)
	w.equal(stopped(), "false")
	h.edit(`"stop_run":true`)
	h.got("is being asked to stop")
	w.equal(stopped(), "true")

	// Another rule's edit does not undo a person's cancellation.
	_, err := w.fleet.CancelStop(t.Context(), admin, id, "live")
	w.must(err)
	w.rule("generic", `"condition":"agent_silent"`)
	w.pass(0)
	h.got()
	w.equal(stopped(), "false")
}
