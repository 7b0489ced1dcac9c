package channel

import (
	"cmp"
	"context"
	"net/url"

	"perch/shared/base/fault"
)

const pagerDutyEvents = "https://events.pagerduty.com/v2/enqueue"

var pagerDuty = Kind{
	Name: "pagerduty", Title: "PagerDuty", Pages: true,
	URLHint: "leave empty for " + pagerDutyEvents, DefaultURL: pagerDutyEvents,
	RecipientHint: "the routing key of an Events API v2 integration", SecretRecipient: true,
	check: checkPagerDuty,
	send:  sendPagerDuty,
}

type pagerDutyEvent struct {
	RoutingKey string           `json:"routing_key"`
	Action     string           `json:"event_action"`
	DedupKey   string           `json:"dedup_key"`
	Payload    pagerDutyPayload `json:"payload"`
	Links      []pagerDutyLink  `json:"links,omitempty"`
}

type pagerDutyPayload struct {
	Summary  string `json:"summary"`
	Source   string `json:"source"`
	Severity string `json:"severity"`
	Class    string `json:"class"`
	Details  struct {
		Message  string `json:"message"`
		KnownFix string `json:"known_fix,omitempty"`
		RunID    string `json:"run_id,omitempty"`
		Owner    string `json:"owner,omitempty"`
		Origin   string `json:"origin,omitempty"`
		Since    string `json:"since"`
		Rule     string `json:"rule"`
	} `json:"custom_details"`
}

type pagerDutyLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

var pagerDutySeverities = map[int]string{red: "error", grey: "error", amber: "warning"}

func checkPagerDuty(_ *Sender, to Target) error {
	if len(to.Recipient) != 32 {
		return fault.Invalid("recipient", "recipient for pagerduty must be an integration's routing key, which has 32 characters, not %d", len(to.Recipient))
	}
	return nil
}

func sendPagerDuty(ctx context.Context, s *Sender, to Target, m Message) error {
	a, c := m.Alerts[0], m.card()
	if a.Condition == WeeklyDigest {
		return sendPagerDutyChange(ctx, s, to, c)
	}
	event := pagerDutyEvent{RoutingKey: to.Recipient, Action: "trigger", Payload: pagerDutyPayload{
		Summary: fit(c.headline()+": "+oneLine(c.text), 1024, bytesOf, asIs), Source: fit(c.agent, 255, bytesOf, asIs),
		Severity: cmp.Or(pagerDutySeverities[c.color], "info"), Class: a.Condition,
	}}
	if a.Condition == Recovered {
		event.Action, event.Payload.Severity = "resolve", "info"
	} else if a.Severity == "critical" {
		event.Payload.Severity = a.Severity
	}
	details := &event.Payload.Details
	details.Message, details.Since, details.Rule = cut(c.text, 16000), Clock(c.since), c.rule
	details.KnownFix = printable(a.KnownFix)
	details.RunID, details.Owner, details.Origin = a.RunID, a.Owner, a.Origin.String()
	if c.url != "" {
		event.Links = []pagerDutyLink{{c.url, c.linkText}}
	}
	keys := a.Incidents
	if len(keys) == 0 {
		keys = []string{a.ID}
	}
	// Repeating an event with the same key changes nothing, so a retry starts over.
	for _, event.DedupKey = range keys {
		if err := s.postJSON(ctx, to, to.URL, event); err != nil {
			return err
		}
	}
	return nil
}

// pagerDutyChange is an event that PagerDuty lists with a service, and that notifies nobody.
type pagerDutyChange struct {
	RoutingKey string `json:"routing_key"`
	Payload    struct {
		Summary string `json:"summary"`
		Source  string `json:"source"`
		Details struct {
			Message string `json:"message"`
			Rule    string `json:"rule"`
		} `json:"custom_details"`
	} `json:"payload"`
	Links []pagerDutyLink `json:"links,omitempty"`
}

// sendPagerDutyChange posts to /v2/change/enqueue, beside the rule's /v2/enqueue.
func sendPagerDutyChange(ctx context.Context, s *Sender, to Target, c card) error {
	address, err := url.Parse(to.URL)
	if err != nil {
		return err
	}
	change := pagerDutyChange{RoutingKey: to.Recipient}
	change.Payload.Summary, change.Payload.Source = fit(c.headline()+": "+oneLine(c.text), 1024, bytesOf, asIs), "Perch"
	change.Payload.Details.Message, change.Payload.Details.Rule = c.text, c.rule
	if c.url != "" {
		change.Links = []pagerDutyLink{{Href: c.url, Text: c.linkText}}
	}
	return s.postJSON(ctx, to, address.JoinPath("..", "change", "enqueue").String(), change)
}
