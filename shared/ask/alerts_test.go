package ask_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/alert/channel"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/fleet"
)

// rule adds a rule for waiting runs, with more fields if they are given.
func (w *world) rule(kind, more string) *channeltest.Receiver {
	receiver := channeltest.New(w.T, kind)
	body := fmt.Sprintf(`{"name":%q,"condition":"agent_waiting","channel_type":%q,"webhook_url":%q,"recipient":%q%s}`,
		fleet.NewRunID(), kind, receiver.URL, receiver.Recipient, more)
	w.Do(w.Admin, "POST /alerts", body).Expect(http.StatusCreated)
	return receiver
}

// expectAlerts checks the message and the path of all that a generic receiver has got.
func (w *world) expectAlerts(receiver *channeltest.Receiver, want ...string) {
	w.T.Helper()
	w.RunJobs()
	var got []string
	for _, alert := range channeltest.Bodies[channel.Webhook](w.T, receiver) {
		if alert.Resolution != "" {
			got = append(got, fmt.Sprintf("%s: %d", alert.Resolution, len(alert.Incidents)))
		} else {
			got = append(got, alert.Message+" "+strings.TrimPrefix(alert.URL, w.URL))
		}
	}
	if !slices.Equal(got, want) {
		w.T.Errorf("alerts: %q, want %q", got, want)
	}
}

func TestEachQuestionIsAlertedOnceAndAllAreResolved(t *testing.T) {
	w := start(t)
	receiver := w.rule("generic", `,"permission_only":true`)
	first := w.ask("First?")
	w.ask("First?")
	second := w.hold(`{"table":"users"}`)
	alerts := []string{"Waiting for an answer: First? /inbox/" + first.ID, "Waiting for permission: Call drop on db? /inbox/" + second.ID}
	w.expectAlerts(receiver, alerts...)
	w.answer(first.ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.Status(w.agentID, "r", fleet.Running, "")
	w.expectAlerts(receiver, alerts...)
	w.answer(second.ID, approve).Expect(http.StatusOK)
	w.expectAlerts(receiver, append(alerts, "recovered: 2")...)
}

func TestADelayedRuleTellsOnlyOfWhatIsStillOpen(t *testing.T) {
	w := start(t)
	receiver := w.rule("generic", `,"after_seconds":120`)
	w.Status(w.agentID, "r", fleet.Awaiting, "About to ask")
	quick := w.ask("Quick?")
	w.Advance(time.Minute)
	w.ask("Slow?")
	w.ask("Slower?")
	w.answer(quick.ID, `{"answer":"yes"}`).Expect(http.StatusOK)
	w.Advance(2*time.Minute - time.Second)
	w.expectAlerts(receiver)
	w.Advance(2 * time.Second)
	w.expectAlerts(receiver, "Waiting for 2 answers:\n• Slow?\n• Slower? /inbox")
}

func TestANewRuleTellsOfTheOpenQuestionOfAFailedRun(t *testing.T) {
	w := start(t)
	w.Status(w.agentID, "r", fleet.Error, "No disk")
	q := w.ask("Retry?")
	w.RunJobs()
	w.expectAlerts(w.rule("generic", ""), "Waiting for an answer: Retry? /inbox/"+q.ID)
}

func TestEveryChannelLinksToTheQuestionAndLeaksNoPayload(t *testing.T) {
	const public = "https://perch.example.com"
	w := start(t, func(o *app.Options) { o.Settings.PublicURL = public })
	links := map[string]string{
		"discord":   `"style":5,"label":"Answer in Perch","url":"%s"`,
		"slack":     `<%s|Answer in Perch>`,
		"teams":     `"title":"Answer in Perch","url":"%s"`,
		"telegram":  `"inline_keyboard":[[{"text":"Answer in Perch","url":"%s"}]]`,
		"ntfy":      `"action":"view","label":"Answer in Perch","url":"%s"`,
		"pagerduty": `"href":"%s","text":"Answer in Perch"`,
		"generic":   `"url":"%s"`,
	}
	receivers := map[string]*channeltest.Receiver{}
	for kind := range links {
		receivers[kind] = w.rule(kind, "")
	}
	q := apptest.Must(w.Ask.Open(t.Context(), w.agent, ask.Request{
		Kind: ask.KindPermission, Run: w.target(), Subject: "Bash", Text: "Run PRIVATE?", Payload: []byte("rm PRIVATE"),
	}))
	w.RunJobs()
	for kind, link := range links {
		posts := receivers[kind].Accepted()
		if len(posts) != 1 {
			t.Fatalf("%s got %d messages", kind, len(posts))
		}
		body := posts[0].Body
		if !strings.Contains(body, fmt.Sprintf(link, public+"/inbox/"+q.ID)) || !strings.Contains(body, "permission for Bash") || strings.Contains(body, "PRIVATE") {
			t.Errorf("%s got %s", kind, body)
		}
	}

	// Within ten seconds, a chat channel gets the next ones together.
	w.ask("First?")
	w.ask("Second?")
	w.Advance(10 * time.Second)
	if posts := receivers["ntfy"].Accepted(); len(posts) != 2 || !strings.Contains(posts[1].Body, fmt.Sprintf(links["ntfy"], public+"/inbox")) {
		t.Errorf("ntfy got %v", posts)
	}
}

func TestTelegramGetsNoButtonThatItWouldRefuse(t *testing.T) {
	w := start(t, func(o *app.Options) { o.Settings.PublicURL = "http://localhost:3000" })
	receiver := w.rule("telegram", "")
	q := w.ask("Go on?")
	w.RunJobs()
	if body := receiver.Accepted()[0].Body; strings.Contains(body, "inline_keyboard") || !strings.Contains(body, q.URL) {
		t.Errorf("got %s", body)
	}
}

func TestARequestForAServerIsAlertedOnceAndPagesNobody(t *testing.T) {
	w := start(t)
	receiver, pager := w.rule("generic", ""), w.rule("pagerduty", "")
	request := ask.Request{Kind: ask.KindServer, Run: w.target(), Subject: "io.test/weather", Text: "Use io.test/weather?"}
	q := apptest.Must(w.Ask.Open(t.Context(), w.agent, request))
	request.Run.RunID = "another"
	apptest.Must(w.Ask.Open(t.Context(), w.agent, request))
	w.expectAlerts(receiver, "Waiting for an admin: Use io.test/weather? /inbox/"+q.ID)
	if pages := pager.Accepted(); len(pages) > 0 {
		t.Errorf("the pager got %v", pages)
	}
}
