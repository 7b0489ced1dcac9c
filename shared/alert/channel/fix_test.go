package channel

import (
	"context"
	"strings"
	"testing"
)

func withFix(agent, text, fix string) Message {
	m := failure(agent, text)
	m.Alerts[0].KnownFix = fix
	return m
}

func TestALongErrorDoesNotCrowdOutItsFix(t *testing.T) {
	eachWebhook(t, func(t *testing.T, e endpoint) {
		long := strings.Repeat("é*<😀_", 800)
		wantIn(t, e.send(t, withFix("nightly", "disk full "+long, "Prune old builds")), "disk full", "Prune old builds")
		wantIn(t, e.send(t, withFix("nightly", "disk full "+long, "Prune old builds "+long)), "disk full", "Prune old builds")
		if body := e.send(t, failure("nightly", "disk full")); strings.Contains(strings.ToLower(body), "known") {
			t.Errorf("an error with no fix gives %s", body)
		}
	})
}

func TestAGroupOfAlertsTellsEachFixOnce(t *testing.T) {
	m := withFix("etl", "no rows", "Load the table first")
	for range 200 {
		m.Alerts = append(m.Alerts, withFix("nightly", "disk full", "Prune old builds").Alerts...)
	}
	eachWebhook(t, func(t *testing.T, e endpoint) {
		if !e.kind.ForPeople {
			return
		}
		body := e.send(t, m)
		wantIn(t, body, "Known fix for etl: Load the table first", "Known fix for nightly: Prune old builds")
		if n := strings.Count(body, "Prune old builds"); n != 1 {
			t.Errorf("the fix is told %d times", n)
		}
	})
}

type outbox struct {
	Mailer
	sent []Mail
}

func (o *outbox) Mail(_ context.Context, m Mail) error {
	o.sent = append(o.sent, m)
	return nil
}

func TestMailHasTheFix(t *testing.T) {
	var mail outbox
	sender := &Sender{mailer: &mail}
	if failed := sender.Send(t.Context(), email, Target{Recipient: "ops@example.com"}, withFix("nightly", "disk full", "Prune old builds")); failed != nil {
		t.Fatal(failed)
	}
	wantIn(t, mail.sent[0].Text, "disk full\n\nKnown fix: Prune old builds\n")
}
