package alert_test

import (
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/fleet"
)

func TestEachSilenceRuleFiresAtItsOwnTimeAndRecoversOnce(t *testing.T) {
	w := newWorld(t)
	short := w.rule("generic", `"condition":"agent_silent","silence_minutes":2`)
	long := w.rule("generic", `"condition":"agent_offline","silence_minutes":40`)
	w.report("nightly/r1", status(fleet.Running))

	w.pass(2*time.Minute - time.Second)
	short.got()
	w.pass(time.Second)
	short.got(`"agent_silent"|Agent 'nightly' has been silent for over 2 minutes|"since":"2027-01-04T12:00:00Z"|/runs/r1"`)
	w.pass(37 * time.Minute)
	long.got()
	w.pass(time.Minute)
	long.got("silent for over 40 minutes")

	w.pass(time.Hour)
	w.report("nightly/r1", status(fleet.Running))
	short.got(`"agent_recovered"|Reporting again`)
	long.got(`"agent_recovered"`)

	w.pass(2 * time.Minute)
	short.got(`"agent_silent"`)
}

func TestARunsIntervalComesBeforeItsAgentsAndThatBeforeTheRules(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_silent"`)
	_, _, err := w.fleet.Register(t.Context(), access.System(ws, "test"), fleet.Registration{Name: "etl", Expectation: fleet.Expectation{ExpectSeconds: new(3600)}})
	w.must(err)
	w.report("etl/slow", status(fleet.Running))
	w.report("etl/quick", fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, ExpectSeconds: new(30)})
	w.pass(30 * time.Second)
	h.got(`"run_id":"quick"|over 30 seconds`)
	w.pass(59 * time.Minute)
	h.got()
	w.pass(30 * time.Second)
	h.got(`"run_id":"slow"|over 60 minutes`)
}

func TestRunsThatOweNoReportFireNoSilenceRule(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_silent"`)
	optedIn := w.rule("generic", `"condition":"agent_silent","include_interactive":true`)
	offline := w.rule("generic", `"condition":"agent_offline"`)
	_, _, err := w.fleet.Register(t.Context(), access.System(ws, "test"), fleet.Registration{Name: "idle"})
	w.must(err)
	for _, state := range []fleet.State{fleet.Completed, fleet.Offline, fleet.Errored, fleet.Paused, fleet.Awaiting} {
		w.report(string(state)+"/r", status(fleet.Running))
		w.report(string(state)+"/r", status(state))
	}
	w.report("session/r", fleet.Report{Kind: fleet.KindToolCall, Call: fleet.ToolCall{Name: "Read"}})
	w.pass(3 * time.Hour)
	h.got()
	optedIn.got(`"agent_name":"session"`)
	offline.got(`"condition":"agent_offline"|"agent_name":"offline"`)
}

func TestANewSilenceRuleCoversRunsThatAreAlreadyQuiet(t *testing.T) {
	w := newWorld(t)
	w.report("nightly/r1", status(fleet.Running))
	w.pass(3 * time.Minute)
	h := w.rule("generic", `"condition":"agent_silent","silence_minutes":10`)
	w.pass(0)
	h.got()
	h.edit(`"silence_minutes":2`)
	h.got("silent for over 2 minutes")
	h.edit(`"silence_minutes":30`)
	h.got(`"agent_recovered"|this rule was changed`)
}

func TestTwoSweepsAndARestartGiveOneFiringAndOneRecovery(t *testing.T) {
	w := newWorld(t)
	h := w.rule("pagerduty", `"condition":"agent_silent"`)
	w.report("nightly/r1", status(fleet.Running))
	w.clock = w.clock.Add(20 * time.Minute)
	var workers sync.WaitGroup
	for range 2 {
		w.restart()
		agents, alerts := w.fleet, w.alerts
		workers.Go(func() {
			if err := agents.Sweep(t.Context(), alerts); err != nil {
				t.Error(err)
			}
			if err := alerts.Job(t.Context(), nil); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	w.restart()
	w.pass(time.Minute)
	w.report("nightly/r1", status(fleet.Running))
	h.got(`"trigger"`, `"resolve"`)
	events := channeltest.Bodies[struct {
		Key string `json:"dedup_key"`
	}](t, h.Receiver)
	w.equal(events[1].Key, events[0].Key)
}

func TestALaterCompletedRunOrADeletionClosesTheIncident(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_silent"`)
	w.report("nightly/r1", status(fleet.Running))
	w.pass(20 * time.Minute)
	h.got(`"agent_silent"`)
	w.report("nightly/r2", status(fleet.Completed))
	h.got(`"agent_recovered"|"run_id":"r1"|A later run succeeded`)

	w.report("nightly/r3", status(fleet.Running))
	agent := w.report("nightly/r4", status(fleet.Running)).AgentID
	w.pass(20 * time.Minute)
	h.got(`"agent_silent"`, `"agent_silent"`)
	_, err := w.fleet.DeleteAgent(t.Context(), access.System(ws, "test"), agent)
	w.must(err)
	w.pass(0)
	h.got("the agent was deleted", "the agent was deleted")
}

func TestAScheduledRunThatNeverStartsIsAnAlertThatNamesTheZone(t *testing.T) {
	w := newWorld(t)
	w.clock = time.Date(2027, 3, 27, 7, 0, 0, 0, time.UTC)
	h := w.rule("generic", `"condition":"agent_silent"`)
	_, _, err := w.fleet.Register(t.Context(), access.System(ws, "test"), fleet.Registration{Name: "report", Expectation: fleet.Expectation{
		Cron: new("0 9 * * *"), Timezone: new("Europe/Berlin"), GraceSeconds: new(600),
	}})
	w.must(err)
	w.pass(time.Hour)
	w.report("report/sat", status(fleet.Completed))
	w.pass(time.Hour)
	w.pass(22*time.Hour + 9*time.Minute) // 07:09 UTC, on the day that the clocks go forward
	h.got()
	w.pass(time.Minute)
	h.got(`"agent_silent"|2027-03-28 09:00 (Europe/Berlin)`)
	w.report("report/sun", status(fleet.Starting))
	h.got(`"agent_recovered"`)
}
