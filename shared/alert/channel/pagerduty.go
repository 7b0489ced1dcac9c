package channel

import (
	"cmp"
	"context"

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
		Message string `json:"message"`
		RunID   string `json:"run_id,omitempty"`
		Owner   string `json:"owner,omitempty"`
		Origin  string `json:"origin,omitempty"`
		Since   string `json:"since"`
		Rule    string `json:"rule"`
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
