// Package channel speaks to the services that alerts go to. A channel formats
// one message within its service's limits, sends it once, and says whether a
// failure is permanent. When to try again is left to delivery.
package channel

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"perch/shared/base/egress"
	"perch/shared/base/fault"
)

// kinds lists every channel, in the order that forms offer them.
var kinds = []Kind{discord, slack, teams, telegram, ntfy, email, pagerDuty, generic}

// Kind is one service.
type Kind struct {
	Name  string // as a rule's channel_type
	Title string
	// ForPeople is set where people read the messages, so that a storm must be
	// grouped. Programs get each alert by itself.
	ForPeople bool
	// Pages is set where the service keeps calling someone until it gets a recovery.
	Pages bool
	// Mails is set where the recipient is an e-mail address.
	Mails bool
	// URLHint and RecipientHint describe those parts of a Target. An empty one
	// means that the channel has no use for that part.
	URLHint, RecipientHint string
	// DefaultURL is used where a rule gives none.
	DefaultURL string
	// SecretRecipient means that the recipient is a credential.
	SecretRecipient bool
	// Signed means that the target needs a Secret.
	Signed bool

	// check, if set, refuses a target that the service could never accept.
	check func(*Sender, Target) error
	send  func(context.Context, *Sender, Target, Message) error
}

// Kinds returns every channel.
func Kinds() []Kind { return slices.Clone(kinds) }

// Find returns the channel of a name.
func Find(name string) (Kind, error) {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		if kind.Name == name {
			return kind, nil
		}
		names[i] = kind.Name
	}
	return Kind{}, fault.OneOf("channel_type", name, names)
}

// Target is where a rule's messages go. Any part of it may be a secret.
type Target struct {
	URL string `json:"url,omitempty"`
	// Recipient is an e-mail address, a chat id or a routing key.
	Recipient string `json:"recipient,omitempty"`
	// Secret signs the messages of a Signed channel.
	Secret string `json:"secret,omitempty"`
}

// Failure says why a message was not accepted. Its text holds no secret.
type Failure struct {
	Reason string
	// Permanent means that sending the same message again cannot succeed.
	Permanent bool
	// RetryAfter, unless zero, is how long the service asked to be left alone.
	RetryAfter time.Duration
}

func (f *Failure) Error() string { return f.Reason }

// Sender sends through any channel.
type Sender struct {
	client *http.Client
	mailer Mailer
	now    func() time.Time
}

// NewSender returns a sender that posts with client, which should be egress's.
// Without a mailer, the email channel is refused.
func NewSender(client *http.Client, mailer Mailer, now func() time.Time) *Sender {
	direct := *client
	// Following a redirect can turn the POST into a GET, whose 200 would pass for a delivery.
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Sender{client: &direct, mailer: mailer, now: now}
}

// Check refuses a target that lacks a part which the channel needs, or has one
// that it would ignore. Whether the URL may be reached is for egress to say.
func (s *Sender) Check(kind Kind, to Target) error {
	switch {
	case kind.URLHint != "" && to.URL == "":
		return fault.Invalid("webhook_url", "Webhook URL is required")
	case kind.URLHint == "" && to.URL != "":
		return fault.Invalid("webhook_url", "%s takes no webhook_url; give recipient: %s", kind.Name, kind.RecipientHint)
	case kind.RecipientHint == "" && to.Recipient != "":
		return fault.Invalid("recipient", "%s takes no recipient; its webhook_url says where alerts go", kind.Name)
	case kind.check != nil:
		return fault.First(fault.MaxChars("recipient", to.Recipient, 254), kind.check(s, to))
	}
	return nil
}

// Send makes one attempt, and returns nil if the service accepted the message.
// Only a channel that is ForPeople takes a message of several alerts.
func (s *Sender) Send(ctx context.Context, kind Kind, to Target, m Message) *Failure {
	err := kind.send(ctx, s, to, m)
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &Failure{Reason: "no answer in time"}
	}
	_, refused := errors.AsType[*egress.Refusal](err)
	return &Failure{Reason: to.excerpt(egress.Scrub(err).Error()), Permanent: refused}
}
