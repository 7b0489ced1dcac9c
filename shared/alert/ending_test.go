package alert_test

import (
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
)

func TestOnlyARunThatWorksAgainOrSucceedsHasRecovered(t *testing.T) {
	type step func(w *world, h *hook, agentID string)
	says := func(r fleet.Report) step { return func(w *world, _ *hook, _ string) { w.report("etl/r", r) } }
	ada := access.System(ws, "ada")
	dismissed := func(w *world, _ *hook, id string) { w.must(w.fleet.Dismiss(w.Context(), ada, id, "r")) }
	deleted := func(w *world, _ *hook, id string) {
		_, err := w.fleet.DeleteAgent(w.Context(), ada, id)
		w.must(err)
	}
	setByHand := func(state fleet.State) step {
		return func(w *world, _ *hook, id string) {
			_, err := w.fleet.SetStatus(w.Context(), ada, fleet.Report{Target: fleet.Target{AgentID: id, RunID: "r"}, State: state})
			w.must(err)
		}
	}
	troubles := map[string]step{
		"agent_silent":  func(w *world, _ *hook, _ string) { w.pass(20 * time.Minute) },
		"agent_error":   says(failure("boom")),
		"agent_waiting": says(wait(fleet.WaitPermission)),
		"stop_ignored": func(w *world, _ *hook, id string) {
			_, err := w.fleet.RequestStop(w.Context(), ada, fleet.Stop{AgentID: id})
			w.must(err)
			w.pass(5 * time.Minute)
		},
	}
	const recovered, closed = `"resolution":"recovered"|`, `"resolution":"closed"|`
	for _, c := range []struct {
		condition string
		end       step
		want      string
	}{
		{"agent_silent", says(status(fleet.Running)), recovered + "Reporting again"},
		{"agent_silent", says(status(fleet.Completed)), recovered + "'completed'"},
		{"agent_silent", says(failure("crashed")), closed + "the run has failed"},
		{"agent_silent", says(status(fleet.Offline)), closed + "'offline'"},
		{"agent_silent", says(status(fleet.Paused)), closed + "now waiting"},
		{"agent_silent", func(_ *world, h *hook, _ string) { h.edit(`"silence_minutes":60`) }, closed + "this rule was changed"},
		{"agent_silent", setByHand(fleet.Completed), closed + "ada set the run's status to 'completed'"},
		{"agent_silent", dismissed, closed + "Dismissed by ada"},
		{"agent_silent", deleted, closed + "the agent was deleted"},
		{"agent_error", says(status(fleet.Running)), recovered + "No longer failing"},
		{"agent_error", says(status(fleet.Completed)), recovered + "'completed'"},
		{"agent_error", says(status(fleet.Offline)), closed + "has failed|'offline'"},
		{"agent_error", says(status(fleet.Stopped)), closed + "has failed|'stopped'"},
		{"agent_error", setByHand(fleet.Completed), closed + "ada set"},
		{"agent_error", dismissed, closed + "Dismissed by ada"},
		{"agent_error", func(w *world, _ *hook, _ string) { w.pass(7 * 24 * time.Hour) }, closed + "Not heard from"},
		{"agent_waiting", says(status(fleet.Running)), recovered + "No longer waiting"},
		{"agent_waiting", says(failure("denied")), closed + "the run has failed"},
		{"agent_waiting", dismissed, closed + "Dismissed by ada"},
		{"stop_ignored", says(status(fleet.Completed)), closed + "finished anyway"},
	} {
		t.Run(c.condition+" "+c.want, func(t *testing.T) {
			w := newWorld(t)
			h := w.rule("generic", `"condition":"`+c.condition+`"`)
			id := w.report("etl/r", status(fleet.Running)).AgentID
			troubles[c.condition](w, h, id)
			h.got(`"run_id":"r"`)
			c.end(w, h, id)
			w.pass(0)
			h.got(`"agent_recovered"|` + c.want)
		})
	}
}

func TestARaisedSilenceRuleFiresAgainAtItsNewTimeAndLeavesOthersOpen(t *testing.T) {
	w := newWorld(t)
	raised, kept := w.rule("generic", `"condition":"agent_silent"`), w.rule("generic", `"condition":"agent_silent"`)
	w.report("etl/r", status(fleet.Running))
	w.pass(20 * time.Minute)
	raised.edit(`"silence_minutes":60`)
	raised.got(`"agent_silent"`, `"closed"`)
	w.pass(40 * time.Minute)
	raised.got("silent for over 60 minutes")
	kept.got(`"agent_silent"`)
}

func TestAnAlertThatWasDueGoesOutBeforeItsIncidentEnds(t *testing.T) {
	w := newWorld(t)
	program := w.rule("generic", `"condition":"agent_waiting","after_seconds":30`)
	phone := w.rule("ntfy", `"condition":"agent_waiting","after_seconds":30`)
	w.report("long/r", wait(fleet.WaitPermission))
	w.report("brief/r", wait(fleet.WaitPermission))
	w.clock = w.clock.Add(29 * time.Second)
	w.send("brief/r", status(fleet.Running))
	w.clock = w.clock.Add(time.Second)
	w.report("long/r", status(fleet.Running))
	program.got(`"agent_waiting"|long`, `"agent_recovered"|long`)
	phone.got()
}

func TestADismissedWaitIsNotRaisedAgainUntilTheNext(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_waiting"`)
	id := w.report("shop/s", wait(fleet.WaitPermission)).AgentID
	w.must(w.fleet.Dismiss(t.Context(), admin, id, "s"))
	h.edit(`"after_seconds":1`)
	w.pass(time.Minute)
	h.got(`"agent_waiting"`, "Dismissed")
	w.report("shop/s", status(fleet.Running))
	w.report("shop/s", wait(fleet.WaitPermission))
	w.pass(time.Second)
	h.got(`"agent_waiting"`)
}
