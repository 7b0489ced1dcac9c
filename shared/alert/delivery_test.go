package alert_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

func TestAStormsFirstAlertGoesAtOnceAndTheRestAreGrouped(t *testing.T) {
	w := newWorld(t)
	chat, program := w.rule("slack", `"condition":"agent_error"`), w.rule("generic", `"condition":"agent_error"`)
	w.report("first/r", failure("boom"))
	chat.got("first")
	for i := range 120 {
		w.send(fmt.Sprintf("worker-%d/r%d", i/2, i), failure(strings.Repeat("very ", i%2)+"bad"))
	}
	w.pass(10*time.Second - time.Millisecond)
	chat.got()
	w.equal(len(program.Accepted()), "121")
	w.pass(time.Millisecond)
	chat.got("120 alerts for 60 agents")
	w.pass(time.Minute)
	chat.got()
	for _, e := range w.history() {
		w.equal(outcome(e), "sent")
	}
}

func TestARateLimitedStormIsOneMessageSentAfterTheFractionalDelay(t *testing.T) {
	w := newWorld(t)
	h := w.rule("discord", `"condition":"agent_silent"`)
	h.Throttle(2, 1.5)
	for i := range 40 {
		w.send(fmt.Sprintf("worker-%02d/r", i), status(fleet.Running))
	}
	w.pass(0)
	w.pass(5 * time.Minute)
	for attempts := 1; attempts <= 2; attempts++ {
		w.restart()
		w.pass(1499 * time.Millisecond)
		w.equal(h.Requests(), fmt.Sprint(attempts))
		w.pass(time.Millisecond)
	}
	h.got("40 alerts for 40 agents|worker-00|worker-39")
	w.equal(outcome(w.history()[39]), "sent on a retry")
}

// dying is a table that fails from its nth write of a settled delivery on.
type dying struct {
	table.Table
	n int
}

func (d *dying) Write(ctx context.Context, ops ...table.Op) error {
	if slices.ContainsFunc(ops, func(op table.Op) bool { return strings.HasPrefix(op.Item.SK, "Z#") }) {
		if d.n--; d.n <= 0 {
			return errors.New("died")
		}
	}
	return d.Table.Write(ctx, ops...)
}

func TestAGroupIsNotSentAgainAfterACrashPartWayThroughItsRecord(t *testing.T) {
	w := newWorld(t)
	h, store := w.rule("slack", `"condition":"agent_error"`), w.table
	for i := range 100 {
		w.send(fmt.Sprint("a", i, "/r"), failure("boom"))
	}
	w.table = &dying{store, 2}
	w.restart()
	w.refused(w.alerts.Job(t.Context(), nil), "died")
	w.table = store
	w.restart()
	w.pass(time.Minute)
	h.got("100 alerts")
	w.equal(slices.IndexFunc(w.history(), func(e delivery.Entry) bool { return outcome(e) != "sent" }), "-1")
}

func TestRetryAfterHoldsBackEveryAlertOfTheRule(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	h.Throttle(1, 120)
	w.report("a/r", failure("boom"))
	w.report("b/r", failure("boom"))
	w.pass(119 * time.Second)
	w.equal(h.Requests(), "1")
	w.pass(time.Second)
	h.got("boom", "boom")
}

func TestARecoveryWaitsForItsFiringAndNoOtherAlertDoes(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	var firstID string
	h.Answer(1, func(rw http.ResponseWriter, r *http.Request) {
		firstID = r.Header.Get("webhook-id")
		http.Error(rw, "no route to "+r.URL.Path, http.StatusBadGateway)
	})
	w.report("a/r", failure("boom"))
	w.report("a/r", status(fleet.Running))
	w.report("b/r", failure("bang"))
	h.got("bang")
	for _, e := range w.history() {
		if e.Alert.ID == firstID {
			w.equal(fmt.Sprint(e.State, " ", e.Attempts[0].Error, " ", e.NextAttempt.After(noon)), "pending 502 Bad Gateway: no route to … true")
		}
	}
	w.pass(2 * time.Second)
	h.got(`boom|"id":"`+firstID, `"agent_recovered"`)
}

func TestDeliveryBacksOffFor24HoursThenCanBeSentAgain(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	h.Fail(1000, http.StatusServiceUnavailable)
	w.report("a/r", failure("boom"))
	w.report("a/r", status(fleet.Running))
	for w.history()[1].State == delivery.Pending {
		w.clock = w.history()[1].NextAttempt
		w.must(w.alerts.Job(t.Context(), nil))
	}
	recovery, firing := w.history()[0], w.history()[1]
	w.equal(outcome(firing), "failed: 503 Service Unavailable")
	w.equal(len(firing.Attempts), fmt.Sprint(h.Requests()))
	pauses := map[time.Duration]bool{}
	for i, a := range firing.Attempts[1:] {
		pause, most := a.At.Sub(firing.Attempts[i].At), min(2*time.Second<<min(i, 10), 10*time.Minute)
		if pauses[pause] = true; pause > most || pause < most/2 {
			t.Errorf("pause %d is %v, want half to all of %v", i, pause, most)
		}
	}
	if took := w.now().Sub(noon); took < 24*time.Hour || took > 24*time.Hour+10*time.Minute || len(pauses) < 100 {
		t.Errorf("given up after %v, with %d different pauses", took, len(pauses))
	}
	w.equal(outcome(recovery), "failed: not sent, because the alert that it ends failed")
	w.equal(strings.Count(w.log.String(), `level=ERROR msg="alert delivery given up"`), "1")
	w.equal(strings.Contains(w.log.String(), channeltest.Token), "false")
	failed, err := w.alerts.Deliveries.History(t.Context(), admin, true, paging.Request{})
	w.must(err)
	w.equal(len(failed.Rows), "2")

	h.Heal()
	w.refused(w.alerts.Deliveries.Resend(t.Context(), access.System("other", "test"), firing.Alert.ID), "Delivery not found")
	w.must(w.alerts.Deliveries.Resend(t.Context(), access.System(ws, "test"), firing.Alert.ID))
	w.pass(0)
	h.got(firing.Alert.ID, recovery.Alert.ID)
	w.equal(outcome(w.history()[1]), "sent on a retry")
	w.refused(w.alerts.Deliveries.Resend(t.Context(), access.System(ws, "test"), firing.Alert.ID), "Only a failed delivery")
}

func TestAGroupGivesUpOnlyItsOldAlerts(t *testing.T) {
	w := newWorld(t)
	h := w.rule("discord", `"condition":"agent_error"`)
	h.Fail(1000, http.StatusInternalServerError)
	w.report("old/r", failure("boom"))
	for range 23 {
		w.pass(time.Hour)
	}
	w.pass(time.Second)
	w.report("young/r", failure("boom"))
	w.pass(time.Hour)
	h.Heal()
	w.pass(10 * time.Minute)
	h.got("young")
	young, old := w.history()[0], w.history()[1]
	w.equal(fmt.Sprint(young.State, " ", len(young.Attempts), " ", old.State, " ", len(old.Attempts)), "sent 2 failed 25")
}

func TestPerchsOwnLongOutageDoesNotUseUpAnAlertsAttempts(t *testing.T) {
	w := newWorld(t)
	h := w.rule("generic", `"condition":"agent_error"`)
	h.Fail(2, http.StatusServiceUnavailable)
	w.report("a/r", failure("boom"))
	w.pass(72 * time.Hour)
	w.pass(time.Minute)
	h.got("boom")
}

func TestADeletedWebhookFailsAtOnce(t *testing.T) {
	w := newWorld(t)
	h := w.rule("discord", `"condition":"agent_error"`)
	h.Revoke(1)
	w.report("a/r", failure("boom"))
	w.pass(time.Hour)
	w.equal(h.Requests(), "1")
	w.equal(outcome(w.history()[0]), `failed: 404 Not Found: {"message": "Unknown Webhook", "code": 10015}`)
}

func TestABacklogLeavesTheDueIndexAndGoesAtOnceToANewTarget(t *testing.T) {
	w := newWorld(t)
	h := w.rule("discord", `"condition":"agent_error"`)
	h.Throttle(1, 3600)
	for i := range 5 {
		w.report(fmt.Sprint("a", i, "/r"), failure("boom"))
	}
	due, err := table.Collect(table.DueItems(t.Context(), w.table, "delivery", w.now()), 0)
	w.must(err)
	w.equal(len(due), "0")
	h.Receiver = channeltest.New(t, "discord")
	h.edit(`"webhook_url":"` + h.URL + `"`)
	h.got("5 alerts for 5 agents")
}

func TestMutingOrDisablingHoldsBackRetriesButNoRecovery(t *testing.T) {
	for _, kind := range []string{"generic", "slack"} {
		for hold, release := range map[string]string{
			`"enabled":false`:                      `"enabled":true`,
			`"muted_until":"2027-02-01T00:00:00Z"`: `"muted_until":""`,
			`"muted_until":"2027-01-04T15:02:00Z"`: "",
		} {
			t.Run(kind+hold, func(t *testing.T) {
				w := newWorld(t)
				h := w.rule(kind, `"condition":"agent_error"`)
				w.report("told/r", failure("boom"))
				h.got("told")
				w.pass(time.Minute)
				h.Fail(1, http.StatusBadGateway)
				w.report("retried/r", failure("boom"))
				h.edit(hold)
				w.pass(time.Minute)
				w.report("retried/r", status(fleet.Running))
				w.pass(2 * time.Hour)
				w.equal(h.Requests(), "2")
				w.equal(w.history()[1].Held, "true")

				w.report("told/r", status(fleet.Running))
				h.got("told|No longer failing")
				w.pass(time.Hour - time.Second)
				h.got()
				if release == "" {
					w.pass(time.Second)
				} else {
					h.edit(release)
				}
				w.equal(h.alerted("agent_errored"), "[r r]")
				w.equal(h.alerted("agent_recovered"), "[r r]")
			})
		}
	}
}

func TestAHungReceiverDelaysNoOther(t *testing.T) {
	w := newWorld(t)
	hung, other := w.rule("generic", `"condition":"agent_error"`), w.rule("generic", `"condition":"agent_error"`)
	hung.Hang(1000)
	for i := range 20 {
		w.send(fmt.Sprint("a", i, "/r"), failure("boom"))
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	job := func() { done <- w.alerts.Job(ctx, nil) }
	go job()
	hung.Await(t, 16)
	other.Await(t, 20)
	w.send("late/r", failure("boom"))
	go job()
	other.Await(t, 21)
	stop()
	w.must(<-done)
	w.must(<-done)

	hung.Heal()
	w.pass(time.Minute)
	ids := map[string]bool{}
	for _, body := range channeltest.Bodies[channel.Webhook](t, hung.Receiver) {
		ids[body.ID] = true
	}
	w.equal(len(ids), "21")
}

func TestHistoryPagesNewestFirst(t *testing.T) {
	w := newWorld(t)
	w.rule("generic", `"condition":"agent_error"`)
	for i := range 5 {
		w.report(fmt.Sprint("a", i, "/r"), failure("boom"))
		w.pass(time.Second)
	}
	var names []string
	for req, more := (paging.Request{Limit: 2}), true; more; {
		found, err := w.alerts.Deliveries.History(t.Context(), admin, false, req)
		w.must(err)
		for _, e := range found.Rows {
			names = append(names, e.Alert.AgentName)
		}
		req.Cursor, more = found.Next, found.Next != ""
	}
	w.equal(names, "[a4 a3 a2 a1 a0]")
}

func outcome(e delivery.Entry) string {
	switch {
	case e.State == delivery.Failed:
		return "failed: " + e.Attempts[0].Error
	case len(e.Attempts) > 1:
		return string(e.State) + " on a retry"
	}
	return string(e.State)
}
