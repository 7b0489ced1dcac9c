package channel

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"perch/shared/base/text"
)

var generic = Kind{
	Name: "generic", Title: "Webhook", Signed: true,
	URLHint: "https://example.com/perch-alerts",
	send:    sendGeneric,
}

// Webhook is the body that the generic channel posts.
type Webhook struct {
	Event     string    `json:"event"`
	ID        string    `json:"id"`
	Condition string    `json:"condition"`
	AgentID   string    `json:"agent_id"`
	AgentName string    `json:"agent_name"`
	RunID     string    `json:"run_id"`
	Message   string    `json:"message"`
	Timestamp string    `json:"timestamp"`
	Since     time.Time `json:"since"`
	URL       string    `json:"url"`
	Rule      string    `json:"rule"`
	Severity  string    `json:"severity,omitempty"`
	Incidents []string  `json:"incidents,omitempty"`
	Questions []string  `json:"questions,omitempty"`
	Repeats   int       `json:"repeats,omitempty"`
	KnownFix  string    `json:"known_fix,omitempty"`

	Resolution Resolution `json:"resolution,omitempty"`
	Owner      string     `json:"owner,omitempty"`
	Subject    string     `json:"subject,omitempty"`
	Origin
}

// NewSecret returns a signing secret in the form that Standard Webhooks libraries take.
func NewSecret() string {
	var key [32]byte
	rand.Read(key[:])
	return "whsec_" + base64.StdEncoding.EncodeToString(key[:])
}

func sendGeneric(ctx context.Context, s *Sender, to Target, m Message) error {
	a := m.Alerts[0]
	body := text.MustJSON(Webhook{
		Event: "mcpolly_alert", ID: a.ID, Condition: a.Condition, AgentID: a.AgentID, AgentName: a.AgentName, RunID: a.RunID,
		Message: a.Message, Timestamp: Clock(a.At), Since: a.Since, URL: a.URL, Rule: m.Rule,
		Severity: a.Severity, Incidents: a.Incidents, Questions: a.Questions, Repeats: a.Repeats, KnownFix: a.KnownFix,
		Resolution: a.Resolution, Owner: a.Owner, Subject: a.Subject, Origin: a.Origin,
	})
	signer, err := standardwebhooks.NewWebhook(to.Secret)
	if err != nil {
		return err
	}
	now := s.now()
	signature, err := signer.Sign(a.ID, now, body)
	if err != nil {
		return err
	}
	header := http.Header{}
	header.Set(standardwebhooks.HeaderWebhookID, a.ID)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	// A receiver of one's own answers 404 or 401 while it is being deployed, so only "gone" is final.
	gone := func(status int) bool { return status == http.StatusGone }
	return s.post(ctx, to, request{url: to.URL, body: body, header: header, final: gone})
}
