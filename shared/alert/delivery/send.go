package delivery

import (
	"context"
	"fmt"

	"perch/shared/alert/channel"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/base/urlpath"
)

func (s *Service) send(ctx context.Context, r Rule, alerts ...channel.Alert) *channel.Failure {
	to, err := r.Target(ctx)
	if err != nil { // tried again like any passing failure, as the key may be put back
		// template.yaml has an alarm that counts this message.
		s.log.ErrorContext(ctx, "alert not sent", "rule_id", r.ID, "err", err)
		if refusal, ok := fault.As(err); ok {
			return &channel.Failure{Reason: refusal.Message}
		}
		return &channel.Failure{Reason: "Perch failed to open the rule's secrets; its log says why"}
	}
	m := channel.Message{Rule: r.Name, Alerts: alerts, URL: s.config.PublicURL + "/alerts/history", InboxURL: s.config.PublicURL + ask.InboxPath}
	for i, a := range alerts {
		alerts[i].URL = s.config.PublicURL + PagePath(a)
	}
	return s.sender.Send(ctx, r.Kind, to, m)
}

// PagePath is the dashboard page that shows what an alert is about.
func PagePath(a channel.Alert) string {
	switch {
	case a.AgentDeleted:
		return "/alerts/history"
	case a.Page != "":
		return a.Page
	case a.AgentID == "":
		return "/alerts"
	case a.RunID == "":
		return "/agents/" + urlpath.Segment(a.AgentID)
	}
	return "/agents/" + urlpath.Segment(a.AgentID) + "/runs/" + urlpath.Segment(a.RunID)
}

// Test sends a test message, and returns how that went. It is tried once, and is not kept in history.
func (s *Service) Test(ctx context.Context, r Rule) Attempt {
	ctx, cancel := context.WithTimeout(ctx, sendWait)
	defer cancel()
	now := s.now().UTC()
	test := channel.Alert{
		ID: NewID(now), Condition: "test", AgentName: "Perch", At: now, Since: now,
		Message: fmt.Sprintf("This is a test of the rule '%s'. Nothing is wrong.", r.Name),
	}
	test.Incidents = []string{test.ID}
	failure := s.send(ctx, r, test)
	if failure == nil && r.Kind.Pages {
		test.Condition = channel.Recovered // or the test would go on paging
		failure = s.send(ctx, r, test)
	}
	if failure != nil {
		return Attempt{At: now, Error: failure.Reason}
	}
	return Attempt{At: now}
}

// SendNow is Test with a message of the caller's, which must be one that pages nobody.
func (s *Service) SendNow(ctx context.Context, r Rule, a channel.Alert) Attempt {
	ctx, cancel := context.WithTimeout(ctx, sendWait)
	defer cancel()
	if failure := s.send(ctx, r, a); failure != nil {
		return Attempt{At: a.At, Error: failure.Reason}
	}
	return Attempt{At: a.At}
}
