package channeltest

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

type service struct {
	path, recipient string
	judge           func(*http.Request, []byte) reply
	throttled       func(seconds float64) reply
	revoked         reply
}

var services = map[string]service{
	"discord": {
		path: "/api/webhooks/1234/" + Token, judge: judgeDiscord,
		throttled: func(s float64) reply {
			return reply{429, fmt.Sprintf(`{"message": "You are being rate limited.", "retry_after": %g, "global": false}`, s), whole(s)}
		},
		revoked: reply{status: 404, body: `{"message": "Unknown Webhook", "code": 10015}`},
	},
	"slack": {
		path: "/services/T01/B01/" + Token, judge: judgeSlack,
		throttled: func(s float64) reply { return reply{429, "rate_limited", whole(s)} },
		revoked:   reply{status: 404, body: "no_service"},
	},
	"teams": {
		path: "/workflows/1/triggers/manual/paths/invoke?api-version=1&sig=" + Token, judge: judgeTeams,
		throttled: func(s float64) reply { return reply{429, `{"error":{"code":"WorkflowRequestsThrottled"}}`, whole(s)} },
		revoked:   reply{status: 404, body: `{"error":{"code":"WorkflowNotFound"}}`},
	},
	"telegram": {
		path: "/bot1234:" + Token + "/sendMessage", recipient: "-1001234567890", judge: judgeTelegram,
		throttled: func(s float64) reply {
			return reply{status: 429, body: fmt.Sprintf(`{"ok":false,"error_code":429,"description":"Too Many Requests: retry after %[1]s","parameters":{"retry_after":%[1]s}}`, whole(s))}
		},
		revoked: reply{status: 401, body: `{"ok":false,"error_code":401,"description":"Unauthorized"}`},
	},
	"ntfy": {
		path: "/" + Token, judge: judgeNtfy,
		throttled: func(float64) reply {
			return reply{status: 429, body: `{"code":42901,"http":429,"error":"limit reached: too many requests"}`}
		},
		revoked: reply{status: 403, body: `{"code":40301,"http":403,"error":"forbidden"}`},
	},
	"pagerduty": {
		path: "/v2/enqueue", recipient: Token, judge: judgePagerDuty,
		throttled: func(float64) reply { return reply{status: 429, body: `{"status":"throttle exceeded"}`} },
		revoked:   reply{status: 400, body: "Invalid routing key"},
	},
	"generic": {
		path: "/hooks/" + Token, judge: judgeGeneric,
		throttled: func(s float64) reply { return reply{status: 429, retryAfter: whole(s)} },
		revoked:   reply{status: 410},
	},
}

func whole(seconds float64) string { return fmt.Sprint(math.Ceil(seconds)) }

func chars(text string) int { return len(utf16.Encode([]rune(text))) }

func within(text string, limit int) bool {
	return strings.TrimSpace(text) != "" && chars(text) <= limit
}

func decode(r *http.Request, body []byte, into any) bool {
	return r.Method == http.MethodPost && r.Header.Get("Content-Type") == "application/json" &&
		utf8.Valid(body) && json.Unmarshal(body, into) == nil
}

// dottedURL is what Discord takes as a link, and Telegram as a button's.
var dottedURL = regexp.MustCompile(`^https?://[^/.:]+\.[^/.:]`)

func judgeDiscord(r *http.Request, body []byte) reply {
	var m struct {
		Content string
		Embeds  []struct {
			Title, Description, URL string
			Fields                  []struct{ Name, Value string }
			Footer                  struct{ Text string }
		}
	}
	ok := decode(r, body, &m) && chars(m.Content) <= 2000 && len(m.Embeds) <= 10
	total := 0
	for _, e := range m.Embeds {
		ok = ok && chars(e.Title) <= 256 && chars(e.Description) <= 4096 && len(e.Fields) <= 25 &&
			chars(e.Footer.Text) <= 2048 && (e.URL == "" || dottedURL.MatchString(e.URL))
		total += chars(e.Title + e.Description + e.Footer.Text)
		for _, f := range e.Fields {
			ok = ok && within(f.Name, 256) && within(f.Value, 1024)
			total += chars(f.Name + f.Value)
		}
	}
	switch {
	case !ok || total > 6000:
		return reply{status: 400, body: `{"message": "Invalid Form Body", "code": 50035}`}
	case total == 0 && m.Content == "":
		return reply{status: 400, body: `{"message": "Cannot send an empty message", "code": 50006}`}
	case r.URL.Query().Get("wait") != "true":
		return reply{status: 204}
	}
	return reply{status: 200, body: `{"id": "1"}`}
}

func judgeSlack(r *http.Request, body []byte) reply {
	type text struct{ Type, Text string }
	var m struct {
		Attachments []struct {
			Blocks []struct {
				Type             string
				Text             *text
				Fields, Elements []text
			}
		}
	}
	if !decode(r, body, &m) {
		return reply{status: 400, body: "invalid_payload"}
	}
	ok := len(m.Attachments) > 0
	for _, a := range m.Attachments {
		for _, b := range a.Blocks {
			switch {
			case b.Type == "header":
				ok = ok && b.Text != nil && b.Text.Type == "plain_text" && within(b.Text.Text, 150)
			case b.Text != nil:
				ok = ok && within(b.Text.Text, 3000)
			}
			ok = ok && len(a.Blocks) <= 50 && len(b.Fields) <= 10 && len(b.Elements) <= 10 &&
				!slices.ContainsFunc(b.Fields, func(f text) bool { return !within(f.Text, 2000) }) &&
				!slices.ContainsFunc(b.Elements, func(e text) bool { return !within(e.Text, 3000) })
		}
	}
	if !ok {
		return reply{status: 400, body: "invalid_attachments"}
	}
	return reply{status: 200, body: "ok"}
}

func judgeTeams(r *http.Request, body []byte) reply {
	var m struct {
		Type        string
		Attachments []struct {
			ContentType string
			Content     struct{ Type, Version string }
		}
	}
	switch {
	case r.URL.Query().Get("sig") != Token:
		return reply{status: 401, body: `{"error":{"code":"AuthorizationFailed"}}`}
	case len(body) > 28_000:
		return reply{status: 413, body: `{"error":{"code":"RequestEntityTooLarge"}}`}
	case !decode(r, body, &m) || m.Type != "message" || len(m.Attachments) == 0 ||
		m.Attachments[0].ContentType != "application/vnd.microsoft.card.adaptive" ||
		m.Attachments[0].Content.Type != "AdaptiveCard" || m.Attachments[0].Content.Version == "":
		return reply{status: 400, body: `{"error":{"code":"TriggerInputSchemaMismatch"}}`}
	}
	return reply{status: 202}
}

func judgeTelegram(r *http.Request, body []byte) reply {
	bad := func(why string) reply {
		return reply{status: 400, body: `{"ok":false,"error_code":400,"description":"Bad Request: ` + why + `"}`}
	}
	var m struct {
		ChatID   string `json:"chat_id"`
		Text     string
		Entities []struct{ Offset, Length int }
		Markup   struct {
			Buttons [][]struct{ URL string } `json:"inline_keyboard"`
		} `json:"reply_markup"`
	}
	switch {
	case !decode(r, body, &m) || m.ChatID == "":
		return bad("chat_id is empty")
	case m.Text == "":
		return bad("message text is empty")
	case chars(m.Text) > 4096:
		return bad("message is too long")
	}
	for _, button := range slices.Concat(m.Markup.Buttons...) {
		if !dottedURL.MatchString(button.URL) {
			return bad("inline keyboard button URL is invalid: Wrong HTTP URL")
		}
	}
	for _, e := range m.Entities {
		if e.Offset+e.Length > chars(m.Text) {
			return bad("entity ends after the end of the text")
		}
	}
	return reply{status: 200, body: `{"ok":true,"result":{"message_id":1}}`}
}

var ntfyTopic = regexp.MustCompile(`^[-_A-Za-z0-9]{1,64}$`)

// judgeNtfy is a server without attachments, which a long message would become.
func judgeNtfy(r *http.Request, body []byte) reply {
	var m struct {
		Topic, Title, Message string
		Priority              int
	}
	switch {
	case len(body) > 8192:
		return reply{status: 413, body: `{"code":41303,"http":413,"error":"JSON body too large"}`}
	case r.URL.Path != "/" || !decode(r, body, &m) || !ntfyTopic.MatchString(m.Topic):
		return reply{status: 400, body: `{"code":40009,"http":400,"error":"invalid request: topic invalid"}`}
	case m.Priority < 0 || m.Priority > 5:
		return reply{status: 400, body: `{"code":40007,"http":400,"error":"invalid priority parameter"}`}
	case len(m.Title) > 1024:
		return reply{status: 400, body: `{"code":40057,"http":400,"error":"invalid request: title is too large"}`}
	case len(m.Message) > 4096:
		return reply{status: 400, body: `{"code":40014,"http":400,"error":"invalid request: attachments not allowed"}`}
	}
	return reply{status: 200, body: `{"id":"1","event":"message"}`}
}

func judgePagerDuty(r *http.Request, body []byte) reply {
	var e struct {
		RoutingKey string `json:"routing_key"`
		Action     string `json:"event_action"`
		DedupKey   string `json:"dedup_key"`
		Payload    struct{ Summary, Source, Severity string }
	}
	ok := len(body) <= 512_000 && decode(r, body, &e) && len(e.RoutingKey) == 32 && len(e.DedupKey) <= 255
	if r.URL.Path == "/v2/change/enqueue" {
		ok = ok && e.Action == "" && within(e.Payload.Summary, 1024)
	} else if e.Action == "trigger" {
		ok = ok && within(e.Payload.Summary, 1024) && e.Payload.Source != "" &&
			slices.Contains([]string{"critical", "error", "warning", "info"}, e.Payload.Severity)
	} else {
		ok = ok && e.DedupKey != "" && (e.Action == "resolve" || e.Action == "acknowledge")
	}
	if !ok {
		return reply{status: 400, body: `{"status":"invalid event","message":"Event object is invalid"}`}
	}
	return reply{status: 202, body: `{"status":"success","message":"Event processed"}`}
}

// judgeGeneric wants the headers of Standard Webhooks. Only a test that knows
// the secret can check the signature.
func judgeGeneric(r *http.Request, body []byte) reply {
	var m struct{ ID string }
	if !decode(r, body, &m) || m.ID != r.Header.Get("webhook-id") || m.ID == "" || strings.Contains(m.ID, ".") ||
		r.Header.Get("webhook-timestamp") == "" || !strings.HasPrefix(r.Header.Get("webhook-signature"), "v1,") {
		return reply{status: 400}
	}
	return reply{status: 204}
}
