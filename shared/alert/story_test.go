package alert_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

// alertRuleTo makes a rule, with more fields as JSON, that sends to a receiver of its own.
func alertRuleTo(p *apptest.Perch, kind, condition, more string) (rest.Rule, *channeltest.Receiver) {
	p.T.Helper()
	receiver := channeltest.New(p.T, kind)
	body := fmt.Sprintf(`{"name":"rule","channel_type":%q,"condition":%q,"webhook_url":%q,"recipient":%q%s}`, kind, condition, receiver.URL, receiver.Recipient, more)
	return apptest.Decode[rest.Rule](p.Do(p.Admin, "POST /alerts", body)), receiver
}

// expectAlerts checks the conditions that a generic receiver has been sent.
func expectAlerts(p *apptest.Perch, receiver *channeltest.Receiver, want ...string) {
	p.T.Helper()
	var got []string
	for _, body := range channeltest.Bodies[struct{ Condition string }](p.T, receiver) {
		got = append(got, body.Condition)
	}
	if !slices.Equal(got, want) {
		p.T.Fatalf("at %s the receiver has %q, want %q", p.Now().Format(time.DateTime), got, want)
	}
}

func TestAnAgentsTextReachesEveryChannelAndNoURLIsEverShown(t *testing.T) {
	var log bytes.Buffer // the handler takes a lock
	p := apptest.Start(t, func(o *app.Options) {
		o.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	receivers := map[string]*channeltest.Receiver{}
	var shown []byte
	for _, kind := range []string{"discord", "slack", "teams", "telegram", "ntfy", "pagerduty", "generic"} {
		rule, receiver := alertRuleTo(p, kind, "agent_error", "")
		receivers[kind] = receiver
		receiver.Revoke(1)
		receiver.Fail(1, http.StatusBadGateway)
		shown = append(shown, p.Do(p.Admin, "POST /alerts/"+rule.ID+"/test", nil).Expect(http.StatusOK, `"delivered":false`).Body...)
	}
	p.Do(p.Agent, "POST /errors", `{"agent":"etl","message":"@everyone <!channel> `+strings.Repeat("é&", 4000)+`"}`).Expect(http.StatusOK)
	p.Advance(5 * time.Second)
	for kind, receiver := range receivers {
		if posts := receiver.Accepted(); len(posts) != 1 || !strings.Contains(posts[0].Body, "etl") || !strings.Contains(posts[0].Body, p.URL+"/agents/") {
			t.Fatalf("%s accepted %.500v", kind, posts)
		}
	}
	if discord, slack := receivers["discord"].Accepted()[0].Body, receivers["slack"].Accepted()[0].Body; !strings.Contains(discord, `"allowed_mentions":{"parse":[]}`) || strings.Contains(slack, "!channel>") {
		t.Errorf("Discord got %.300s and Slack %.300s", discord, slack)
	}
	for _, delivery := range apptest.Get[[]rest.Delivery](p, "/alerts/history") {
		if delivery.Status != "sent_retry" || len(delivery.Attempts) != 2 || !strings.Contains(delivery.Attempts[0].Error, "502") {
			t.Errorf("%s after %+v", delivery.Status, delivery.Attempts)
		}
	}
	for _, path := range []string{"/alerts", "/alerts/history", "/audit"} {
		shown = append(shown, p.Do(p.Admin, "GET "+path, nil).Body...)
	}
	if all := string(shown) + log.String(); strings.Contains(all, channeltest.Token) || strings.Contains(all, "whsec_") {
		t.Errorf("a secret is shown in %s", all)
	}
}

func TestFortySilentAgentsAreOneMessageThatOutlastsARateLimit(t *testing.T) {
	p := apptest.Start(t)
	_, discord := alertRuleTo(p, "discord", "agent_silent", "")
	for i := range 40 {
		p.Status(p.Register(fmt.Sprint("etl-", i)), "", fleet.Running, "")
	}
	discord.Throttle(2, 1.5)
	p.Advance(5 * time.Minute)
	for requests := 1; requests <= 2; requests++ {
		if p.Advance(1499 * time.Millisecond); discord.Requests() != requests {
			t.Fatalf("%d requests before Retry-After has passed, want %d", discord.Requests(), requests)
		}
		p.Advance(time.Millisecond)
	}
	if posts := discord.Accepted(); len(posts) != 1 || !strings.Contains(posts[0].Body, "40 agents") {
		t.Errorf("Discord accepted %v", posts)
	}
}

func TestAfterPerchsOwnOutageARunGetsOneMoreInterval(t *testing.T) {
	p := apptest.Start(t, func(o *app.Options) { o.Tick = 30 * time.Second })
	_, receiver := alertRuleTo(p, "generic", "agent_silent", "")
	report := func(agent string) {
		p.Do(p.Agent, "POST /status", `{"agent":"`+agent+`","state":"running","expect_within_seconds":60}`).Expect(http.StatusOK)
	}
	report("survivor")
	report("casualty")
	p.RunJobs()
	p.Advance(10 * time.Minute)
	p.Advance(59 * time.Second)
	expectAlerts(p, receiver)
	report("survivor")
	p.Advance(time.Second)
	expectAlerts(p, receiver, "agent_silent")
	p.Do(p.Admin, "GET /alerts/history", nil).Expect(http.StatusOK, "casualty")
}

func TestAScheduledRunIsAwaitedOnceEachDay(t *testing.T) {
	p := apptest.Start(t) // at 10:00 in Berlin
	_, receiver := alertRuleTo(p, "generic", "agent_silent", "")
	p.Do(p.Agent, "POST /agents/register", `{"name":"nightly","schedule":"0 11 * * *","timezone":"Europe/Berlin","grace_seconds":600}`).Expect(http.StatusCreated)
	run := func() { p.Do(p.Agent, "POST /status", `{"agent":"nightly","state":"completed"}`).Expect(http.StatusOK) }
	p.Advance(time.Hour + 9*time.Minute)
	run()
	p.Advance(time.Minute)
	p.Advance(24*time.Hour - time.Second)
	expectAlerts(p, receiver)
	p.Advance(time.Second)
	p.Do(p.Agent, "GET /agents?health=silent", nil).Expect(http.StatusOK, "nightly")
	p.Do(p.Admin, "GET /alerts/history", nil).Expect(http.StatusOK, "2077-03-02 11:00 (Europe/Berlin)")
	p.Advance(24 * time.Hour)
	expectAlerts(p, receiver, "agent_silent")
	run()
	p.RunJobs()
	expectAlerts(p, receiver, "agent_silent", "agent_recovered")
}

func TestTwoInstancesAndARestartPageOnceAndResolveOnce(t *testing.T) {
	p := apptest.Start(t)
	_, pager := alertRuleTo(p, "pagerduty", "agent_silent", "")
	id := p.Register("nightly")
	p.Status(id, "", fleet.Running, "")
	p.RunJobs()
	p.Clock.Add(5 * time.Minute)
	var jobs sync.WaitGroup
	for _, instance := range []*apptest.Perch{p, apptest.Start(t, p.Beside)} {
		jobs.Go(func() { instance.RunJobs() })
	}
	jobs.Wait()
	restarted := apptest.Start(t, p.Beside)
	p.Clock.Add(time.Hour)
	restarted.RunJobs()
	restarted.Status(id, "", fleet.Running, "")
	restarted.RunJobs()
	events := channeltest.Bodies[struct {
		Action string `json:"event_action"`
		Key    string `json:"dedup_key"`
	}](t, pager)
	if len(events) != 2 || events[0].Action != "trigger" || events[1].Action != "resolve" || events[0].Key != events[1].Key {
		t.Errorf("PagerDuty got %+v", events)
	}
}

func TestARuleIsEditedMutedAndItsGivenUpAlertSentAgain(t *testing.T) {
	p := apptest.Start(t)
	rule, receiver := alertRuleTo(p, "generic", "agent_error", "")
	at := "/alerts/" + rule.ID
	fail := func(agent string) {
		p.Do(p.Agent, "POST /errors", `{"agent":"`+agent+`","message":"no rows"}`).Expect(http.StatusOK)
		p.RunJobs()
	}
	if rotated := apptest.Decode[rest.Rule](p.Do(p.Admin, "POST "+at+"/secret", nil)); !strings.HasPrefix(rule.Secret, "whsec_") || !strings.HasPrefix(rotated.Secret, "whsec_") || rotated.Secret == rule.Secret {
		t.Errorf("the secret went from %q to %q", rule.Secret, rotated.Secret)
	}
	p.Do(p.Admin, "PATCH "+at, alert.Fields{Enabled: new(false)}).Expect(http.StatusOK, `"enabled":false`)
	fail("while-disabled")
	p.Do(p.Admin, "PATCH "+at, `{"enabled":true,"agent_pattern":"etl-*","muted_until":"2077-03-01T11:00:00+01:00"}`).Expect(http.StatusOK)
	p.Do(p.Viewer, "GET "+at, nil).Expect(http.StatusOK, `"muted_until":"2077-03-01T10:00:00Z"`, `"name":"rule"`)
	fail("web")
	fail("etl-1")
	receiver.Revoke(1)
	if p.Advance(time.Hour - time.Second); receiver.Requests() != 0 {
		t.Error("a muted rule sent something")
	}
	p.Advance(time.Second)
	givenUp := apptest.Get[[]rest.Delivery](p, "/alerts/history?given_up=true")
	if len(givenUp) != 1 || *givenUp[0].AgentName != "etl-1" || !strings.HasPrefix(givenUp[0].Status, "failed_") {
		t.Fatalf("given up: %+v", givenUp)
	}
	resend := "POST /alerts/history/" + givenUp[0].ID + "/resend"
	p.Do(p.Admin, resend, nil).Expect(http.StatusNoContent)
	p.RunJobs()
	expectAlerts(p, receiver, "agent_errored")
	p.Do(p.Admin, resend, nil).Expect(http.StatusConflict)
	p.Do(p.Admin, "POST "+at+"/test", nil).Expect(http.StatusOK, `{"delivered":true}`)
}

func TestARuleThatCannotWorkIsRefusedWhenSaved(t *testing.T) {
	p, receiver := apptest.Start(t), channeltest.New(t, "discord")
	rule := func(more string) string {
		return `{"name":"r","condition":"agent_silent","webhook_url":"` + receiver.URL + `"` + more + `}`
	}
	for more, cause := range map[string]string{
		`,"channel_type":"discrod"`: "Invalid channel_type",
		`,"agent_id":"etl"`:         "agent_pattern",
		`,"silence_minutes":0`:      "silence_minutes must be from 1",
		`,"silence_minutes":"x"`:    "silence_minutes must be a whole number",
		`,"muted_until":"tomorrow"`: "muted_until",
		`,"webhook_url":"hooks/x"`:  "must start with https://",
		`,"channel_type":"email","webhook_url":"","recipient":"ops@example.com"`: "PERCH_",
	} {
		p.Do(p.Admin, "POST /alerts", rule(more)).Expect(http.StatusBadRequest, cause)
	}
	guarded := apptest.Start(t, func(o *app.Options) { o.Settings.AllowHosts = nil })
	if refusal := guarded.Do(guarded.Admin, "POST /alerts", rule("")).Expect(http.StatusBadRequest, "PERCH_ALLOW_HOSTS"); bytes.Contains(refusal.Body, []byte(channeltest.Token)) {
		t.Errorf("the refusal shows the URL: %s", refusal.Body)
	}
	if saved := apptest.Get[[]rest.Rule](p, "/alerts"); len(saved) > 0 {
		t.Errorf("saved %+v", saved)
	}
}
