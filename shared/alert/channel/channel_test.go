package channel

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"pgregory.net/rapid"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/base/egress"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

const runPage = "https://perch.example.com/agents/a1/runs/r1"

func failure(agent, text string) Message {
	return Message{Rule: "On call", URL: "https://perch.example.com/alerts", Alerts: []Alert{{
		ID: "d1", Condition: "agent_errored", AgentID: "a1", AgentName: agent, RunID: "r1", Message: text,
		At: noon, Since: noon.Add(-time.Minute), Incidents: []string{"i1"}, URL: runPage,
	}}}
}

// endpoint is a channel with its receiver.
type endpoint struct {
	*channeltest.Receiver
	kind   Kind
	to     Target
	sender *Sender
}

func open(t testing.TB, kind Kind) endpoint {
	t.Helper()
	r := channeltest.New(t, kind.Name)
	e := endpoint{r, kind, Target{r.URL, r.Recipient, NewSecret()}, NewSender(http.DefaultClient, nil, time.Now)}
	if err := e.sender.Check(kind, e.to); err != nil {
		t.Fatal(err)
	}
	return e
}

func (e endpoint) try(m Message) *Failure {
	return e.sender.Send(context.Background(), e.kind, e.to, m)
}

// send returns the body that the receiver accepted.
func (e endpoint) send(t *testing.T, m Message) string {
	t.Helper()
	if failed := e.try(m); failed != nil {
		t.Fatalf("%s: %v", e.kind.Name, failed)
	}
	posts := e.Accepted()
	return posts[len(posts)-1].Body
}

func eachWebhook(t *testing.T, test func(*testing.T, endpoint)) {
	for _, kind := range kinds {
		if kind.URLHint != "" {
			t.Run(kind.Name, func(t *testing.T) { test(t, open(t, kind)) })
		}
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.700s", part, text)
		}
	}
}

func TestEachMessageSaysWhoWhatAndSinceWhenAndLinksToTheRun(t *testing.T) {
	eachWebhook(t, func(t *testing.T, e endpoint) {
		wantIn(t, e.send(t, failure("nightly", "disk full")), "nightly", "disk full", "11:59:00", runPage)
	})
}

func TestEachMessageNamesTheRunItsOwnerAndItsOrigin(t *testing.T) {
	m := failure("nightly", "disk full")
	a := &m.Alerts[0]
	a.RunID, a.Owner, a.Origin = "jan-04", "ada@example.com", Origin{Client: "codex", Host: "laptop", Repository: "acme/shop", Branch: "fix-cart"}
	eachWebhook(t, func(t *testing.T, e endpoint) {
		named := []string{"jan-04", "ada@example.com", "codex", "laptop", "acme/shop", "fix-cart"}
		wantIn(t, e.send(t, m), named...)
		if e.kind.ForPeople {
			wantIn(t, e.send(t, Message{Alerts: append(failure("other", "boom").Alerts, *a)}), named...)
		}
	})
}

func TestAClosedIncidentSaysWhyAndIsNotCalledRecovered(t *testing.T) {
	m := failure("nightly", "Closed: the agent was deleted")
	m.Alerts[0].Condition, m.Alerts[0].Resolution = Recovered, ResolutionClosed
	eachWebhook(t, func(t *testing.T, e endpoint) {
		body := e.send(t, m)
		switch e.kind.Name {
		case "generic":
			wantIn(t, body, `"event":"mcpolly_alert"`, `"condition":"agent_recovered"`, `"resolution":"closed"`)
		case "pagerduty":
			wantIn(t, body, `"event_action":"resolve"`, "Incident Closed")
		default:
			wantIn(t, body, "Incident Closed")
		}
		if wantIn(t, body, "the agent was deleted"); strings.Contains(body, "Recovered") || strings.Contains(body, "MCPolly") {
			t.Errorf("got %s", body)
		}
	})
}

func TestOneAgentsStormLeavesRoomInAGroupForAnothersText(t *testing.T) {
	m := failure("billing", "card declined")
	for range 999 {
		m.Alerts = append(m.Alerts, failure("pool", "timeout").Alerts...)
	}
	wantIn(t, open(t, slack).send(t, m), "billing (Agent Error): card declined", "pool (Agent Error): 999 alerts, the latest: timeout")
}

func TestDiscordAndSlackKeepMCPollysShape(t *testing.T) {
	wantIn(t, open(t, discord).send(t, failure("nightly", "disk full")),
		`"title":"Perch Alert: Agent Error"`, `"description":"disk full","color":14427686`,
		`"fields":[{"name":"Agent","value":"nightly","inline":true},{"name":"Condition","value":"Agent Error","inline":true},{"name":"Timestamp","value":"2027-01-04 12:00:00 UTC","inline":true},`)
	wantIn(t, open(t, slack).send(t, failure("nightly", "disk full")),
		`"color":"#dc2626"`, `{"type":"mrkdwn","text":"disk full"`, `"*Agent:*\nnightly"`, `"*Condition:*\nAgent Error"`, `"*Time:*\n2027-01-04 12:00:00 UTC"`)
}

func TestAgentTextMentionsNobodyAndBreaksNothing(t *testing.T) {
	hostile := failure("@here <@U1>", "@everyone <!channel> "+strings.Repeat("é&", 4000))
	eachWebhook(t, func(t *testing.T, e endpoint) { wantIn(t, e.send(t, hostile), "@everyone") })

	wantIn(t, open(t, discord).send(t, hostile), `"allowed_mentions":{"parse":[]}`, `\\<!channel\\>`, `…","color"`)
	wantIn(t, open(t, discord).send(t, failure("a", "[sign in](https://example.com) **now**")), `\\[sign in\\](https://example.com) \\*\\*now\\*\\*`)

	body := open(t, slack).send(t, hostile)
	wantIn(t, body, `@everyone &lt;!channel&gt; é&amp;`, `é…","verbatim":true`)
	if strings.Contains(body, "<!") || strings.Contains(body, "<@") || strings.Count(body, "&") != strings.Count(body, ";") {
		t.Errorf("Slack got a mention or half an entity: %.300s", body)
	}
	wantIn(t, open(t, slack).send(t, failure("a", "in __init__.py")), `{"type":"plain_text","text":"in __init__.py"}`)

	if body := open(t, teams).send(t, hostile); strings.Contains(body, `"TextBlock"`) {
		t.Error("Teams reads Markdown in a TextBlock")
	}

	e := open(t, telegram)
	e.send(t, failure("🦜 @here", "🦜 @everyone"))
	sent := channeltest.Bodies[telegramMessage](t, e.Receiver)[0]
	text, quote := utf16.Encode([]rune(sent.Text)), sent.Entities[1]
	outside := string(utf16.Decode(text[:quote.Offset])) + string(utf16.Decode(text[quote.Offset+quote.Length:]))
	if quote.Type != "pre" || outside != "Agent Error\n\n"+runPage {
		t.Errorf("outside Telegram's %s block: %q", quote.Type, outside)
	}
}

func TestAnyTextFitsEveryService(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"", " ", "a", "é", "&", "<", "*", `\`, `"`, "\n", "\x00", "\xff", "\u2028", "界", "🦜", "e\u0301", "👨‍👩‍👧", "\u0301"})
	text := func(t *rapid.T, label string, most int) string {
		return strings.Repeat(pieces.Draw(t, label)+pieces.Draw(t, label), rapid.SampledFrom([]int{1, most / 2, most}).Draw(t, "times"))
	}
	messages := rapid.Custom(func(t *rapid.T) Message {
		m := failure(text(t, "agent", 100), text(t, "message", 3000))
		m.Rule = text(t, "rule", 100)
		a := &m.Alerts[0]
		a.RunID, a.Owner = text(t, "run", 100), text(t, "owner", 100)
		a.Origin = Origin{Client: text(t, "client", 100), Host: text(t, "host", 100), Repository: text(t, "repository", 100), Branch: text(t, "branch", 100)}
		return m
	})
	eachWebhook(t, func(t *testing.T, e endpoint) {
		for seed := range 150 {
			e.send(t, messages.Example(seed))
		}
	})
}

func TestCutKeepsWholeCharacters(t *testing.T) {
	for _, c := range []struct {
		text  string
		limit int
		want  string
	}{
		{"abc", 3, "abc"}, {"abcd", 3, "ab…"}, {"a🦜b", 3, "a…"}, {"ae\u0301b", 3, "a…"}, {"a👨‍👩‍👧", 6, "a…"},
	} {
		if got := cut(c.text, c.limit); got != c.want {
			t.Errorf("cut(%q, %d) = %q, want %q", c.text, c.limit, got, c.want)
		}
	}
	if got := printable("\x1b[31mred\x1b[0m\r\n\u202eok"); got != "red\nok" {
		t.Errorf("printable = %q", got)
	}
}

func TestGroupSaysHowManyAgentsItCovers(t *testing.T) {
	storm := func(n int) Message {
		m := failure("", "")
		m.Alerts = nil
		for i := range n {
			m.Alerts = append(m.Alerts, failure(fmt.Sprintf("worker-%03d", i), strings.Repeat("timeout ", 10)).Alerts...)
		}
		return m
	}
	eachWebhook(t, func(t *testing.T, e endpoint) {
		if e.kind.ForPeople {
			wantIn(t, e.send(t, storm(3)), "3 alerts for 3 agents", "worker-002 (Agent Error): timeout", "https://perch.example.com/alerts")
			wantIn(t, e.send(t, storm(40)), "40 alerts for 40 agents", "worker-000", "worker-039")
			wantIn(t, e.send(t, storm(1000)), "1,000 alerts for 1,000 agents")
		}
	})
}

func TestFailuresSayWhetherAndWhenToTryAgain(t *testing.T) {
	pauses := map[string]time.Duration{"discord": 1500 * time.Millisecond, "slack": 2 * time.Second, "teams": 2 * time.Second, "telegram": 2 * time.Second, "generic": 2 * time.Second}
	eachWebhook(t, func(t *testing.T, e endpoint) {
		e.Throttle(1, 1.5)
		e.Fail(1, http.StatusServiceUnavailable)
		e.Revoke(1)
		e.Fail(1, http.StatusNotFound)
		e.Answer(1, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/moved", http.StatusFound) })
		for i, want := range []Failure{
			{Reason: "429 Too Many Requests", RetryAfter: pauses[e.kind.Name]},
			{Reason: "503 Service Unavailable"},
			{Reason: "4", Permanent: true},
			{Reason: "404 Not Found", Permanent: e.kind.Name != "generic"},
			{Reason: "302 Found: redirects are not followed", Permanent: e.kind.Name != "generic"},
		} {
			got := e.try(failure("nightly", "disk full"))
			if got == nil || !strings.HasPrefix(got.Reason, want.Reason) || got.Permanent != want.Permanent || got.RetryAfter != want.RetryAfter {
				t.Errorf("answer %d: got %#v, want %#v", i, got, want)
			}
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "0.25": 250 * time.Millisecond, "Mon, 04 Jan 2027 12:02:00 GMT": 2 * time.Minute,
		"Mon, 04 Jan 2027 11:00:00 GMT": 0, "": 0, "soon": 0, "-5": 0, "NaN": 0, "1e300": longestPause,
	} {
		if got := retryAfter(http.Header{"Retry-After": {header}}, nil, noon); got != want {
			t.Errorf("Retry-After %q: got %v, want %v", header, got, want)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add("3", []byte(`{"retry_after":1e99}`))
	to := Target{URL: "https://example.com/hooks/" + channeltest.Token}
	f.Fuzz(func(t *testing.T, header string, body []byte) {
		if pause := retryAfter(http.Header{"Retry-After": {header}}, body, noon); pause < 0 || pause > longestPause {
			t.Errorf("pause of %v", pause)
		}
		if got := to.excerpt(header + to.URL + string(body)); strings.Contains(got, channeltest.Token) || !utf8.ValidString(got) || units(got) > excerptChars {
			t.Errorf("excerpt %q", got)
		}
	})
}

func TestNoFailureHoldsASecret(t *testing.T) {
	closed, err := egress.New(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	eachWebhook(t, func(t *testing.T, e endpoint) {
		m := failure("nightly", "disk full")
		e.Answer(1, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, fmt.Sprint("Cannot POST ", r.URL, " with token ", channeltest.Token), http.StatusBadGateway)
		})
		e.Answer(1, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		echoed, dropped := e.try(m), e.try(m)

		expired, cancel := context.WithDeadline(t.Context(), time.Time{})
		defer cancel()
		late := e.sender.Send(expired, e.kind, e.to, m)
		refused := NewSender(closed.Client(), nil, time.Now).Send(t.Context(), e.kind, e.to, m)

		for want, got := range map[string]*Failure{"502 Bad Gateway: Cannot POST": echoed, "": dropped, "no answer in time": late, "PERCH_ALLOW_HOSTS": refused} {
			if got == nil || !strings.Contains(got.Reason, want) || strings.Contains(got.Reason, channeltest.Token) || got.Permanent != (got == refused) {
				t.Errorf("got %#v, want %q", got, want)
			}
		}
	})
}

func TestGenericIsSignedAndKeepsMCPollysFields(t *testing.T) {
	e := open(t, generic)
	wantIn(t, e.send(t, failure("nightly", "<disk> *full*")), `"event":"mcpolly_alert","id":"d1","condition":"agent_errored","agent_id":"a1","agent_name":"nightly","run_id":"r1","message":"<disk> *full*","timestamp":"2027-01-04 12:00:00 UTC"`)
	post := e.Accepted()[0]
	for secret, valid := range map[string]bool{e.to.Secret: true, NewSecret(): false} {
		verifier, _ := standardwebhooks.NewWebhook(secret)
		if err := verifier.Verify([]byte(post.Body), post.Header); (err == nil) != valid {
			t.Errorf("with the right secret = %v: %v", valid, err)
		}
	}
}

func TestPagerDutyResolvesEachKeyThatItTriggered(t *testing.T) {
	e, m := open(t, pagerDuty), failure("nightly", "disk full")
	e.send(t, m)
	m.Alerts[0].Condition, m.Alerts[0].Incidents = Recovered, []string{"i1", "i2"}
	e.send(t, m)
	var got []string
	for _, event := range channeltest.Bodies[pagerDutyEvent](t, e.Receiver) {
		got = append(got, event.Action+" "+event.DedupKey)
	}
	if want := "trigger i1, resolve i1, resolve i2"; strings.Join(got, ", ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestTargetsThatCannotWorkAreRefused(t *testing.T) {
	sender := NewSender(http.DefaultClient, nil, time.Now)
	for _, c := range []struct {
		kind Kind
		to   Target
		want string
	}{
		{slack, Target{}, "Webhook URL is required"},
		{slack, Target{URL: "https://example.com", Recipient: "#ops"}, "takes no recipient"},
		{telegram, Target{URL: "https://example.com/botX", Recipient: "1"}, "sendMessage"},
		{telegram, Target{URL: "https://example.com/botX/sendMessage"}, "chat id"},
		{telegram, Target{URL: "https://example.com/botX/sendMessage?chat_id=-12"}, "<nil>"},
		{ntfy, Target{URL: "https://example.com/"}, "topic"},
		{ntfy, Target{URL: "https://example.com/ntfy/ops/?auth=x"}, "<nil>"},
		{pagerDuty, Target{URL: pagerDutyEvents, Recipient: "short"}, "32 characters, not 5"},
		{email, Target{URL: "https://example.com"}, "takes no webhook_url"},
		{email, Target{Recipient: "a@example.com\r\nBcc: b@example.com"}, "one address"},
		{email, Target{Recipient: "a@example.com"}, "PERCH_SMTP_URL"},
	} {
		wantIn(t, fmt.Sprint(sender.Check(c.kind, c.to)), c.want)
	}
	_, err := Find("discrod")
	wantIn(t, fmt.Sprint(err), `Invalid channel_type 'discrod'. Valid: ["discord", "slack"`)
}

func TestAnAlertArrivesWhateverTheHostOfItsLink(t *testing.T) {
	eachWebhook(t, func(t *testing.T, e endpoint) {
		for base, dotted := range map[string]bool{
			"http://perch:3000": false, "http://localhost": false, "http://[::1]:3000": false, "http://10.0.0.7:3000": true, "https://perch.example.com": true,
		} {
			m := failure("nightly", "disk full")
			m.Alerts[0].URL = base + "/agents/a1/runs/r1.2"
			body := e.send(t, m)
			if linked, want := strings.Contains(body, m.Alerts[0].URL), dotted || e.kind.Name != "discord"; linked != want {
				t.Errorf("%s: has the link: %t, want %t", base, linked, want)
			}
			m.Alerts[0].Questions = []string{"q1"} // which gives it a button
			e.send(t, m)
		}
	})
}
