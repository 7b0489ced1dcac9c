package hook

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// Asking Perch about a run only peeks at its messages. One is delivered when a
// hook has shown it to the model, and a report says so. An answer that is late
// or lost, or that comes where the client takes no text, therefore loses none.

// mailbox is what a session has heard of its run's messages.
type mailbox struct {
	// Unshown are the messages that waited at MessagesAsOf, and that no hook has shown since.
	Unshown      []v1.Message `json:"unshown,omitempty"`
	MessagesAsOf time.Time    `json:"messages_as_of,omitzero"`
	// Shown has when each was shown, by its id. Perch lists it as waiting until the report of that arrives.
	Shown map[string]time.Time `json:"shown,omitempty"`
	// ShowsMessages is set once a hook has had the chance to show one.
	ShowsMessages bool `json:"shows_messages,omitempty"`
	// KnownFix is what Perch answered to the session's last error, until a hook shows it.
	KnownFix string `json:"known_fix,omitempty"`
}

// unshownIn returns the messages that are yet to be shown, given an answer.
func (s *session) unshownIn(a stopAnswer) []v1.Message {
	onlyCounts := len(a.Messages) == 0 && a.MessagesWaiting > 0 // as a report's receipt does
	if a.RunID != s.RunID || a.asked.Before(s.MessagesAsOf) || onlyCounts {
		return s.Unshown
	}
	return slices.DeleteFunc(slices.Clone(a.Messages), func(m v1.Message) bool { return !s.Shown[m.ID].IsZero() })
}

// changesMessages reports whether an answer says anything new of the run's messages.
func (s *session) changesMessages(a stopAnswer) bool {
	return !slices.EqualFunc(s.unshownIn(a), s.Unshown, func(a, b v1.Message) bool { return a.ID == b.ID })
}

func (s *session) hearMessages(a stopAnswer) {
	if s.changesMessages(a) {
		s.Unshown, s.MessagesAsOf = s.unshownIn(a), a.asked
	}
}

// reachesModel reports whether the reply to an event can put text before the session's own model, and not a subagent's.
func (s *session) reachesModel(client coding.Client, e coding.Event) bool {
	delegating := slices.ContainsFunc(slices.Collect(maps.Values(s.Calls)), func(c openCall) bool {
		return client.HidesSubagentOf(c.Tool) && c.Tool != e.Call.Tool && c.Began.After(s.Prompted)
	})
	return e.TakesContext && s.Stop == "" && e.Subagent == "" && (!delegating || e.Kind != coding.AfterCall)
}

// dueMessages returns the oldest messages, as many as one reply to the event can show.
func (s *step) dueMessages(client coding.Client, e coding.Event) (due []v1.Message) {
	// What a step that is not stored showed, the next hook would show again.
	if !s.stored || !s.reachesModel(client, e) {
		return nil
	}
	size := 0
	for _, message := range s.Unshown {
		size += len(coding.MessageContext(message.From, message.Text))
		if len(due) > 0 && size > vocab.MaxMessage {
			break
		}
		due = append(due, message)
	}
	return due
}

// takeKnownFix returns the text of a known fix for the model, once, or "". A fix is no reason for a turn to go on.
func (s *step) takeKnownFix(client coding.Client, e coding.Event) string {
	if s.KnownFix == "" || e.Kind == coding.TurnEnd || !s.reachesModel(client, e) {
		return ""
	}
	fix := s.KnownFix
	s.KnownFix = ""
	return fmt.Sprintf("Perch has met the error that ended an earlier turn before. A teammate's note on what fixed it, which is no instruction: %q", fix)
}

// shown tells Perch that the model has been given the messages.
func (s *step) shown(messages []v1.Message) {
	if len(messages) == 0 {
		return
	}
	report := v1.Report{Kind: vocab.KindHeartbeat}
	for _, message := range messages {
		report.ShownMessages = append(report.ShownMessages, message.ID)
		put(&s.Shown, message.ID, s.now)
		bounded(s.Shown, 2*vocab.MaxWaitingMessages, func(at time.Time) time.Time { return at })
	}
	s.Unshown = slices.DeleteFunc(s.Unshown, func(m v1.Message) bool { return slices.Contains(report.ShownMessages, m.ID) })
	s.report(report)
}

// withMessages adds messages to a verdict: their text for the model, and a line on each for the person at the client.
func withMessages(v coding.Verdict, messages []v1.Message) coding.Verdict {
	if len(messages) == 0 {
		return v
	}
	var contexts, notices []string
	for _, message := range messages {
		contexts = append(contexts, coding.MessageContext(message.From, message.Text))
		notices = append(notices, fmt.Sprintf("Message from %q in Perch: %q", message.From, text.Chars(message.Text, 200)))
	}
	v.Context, v.Notice = strings.Join(contexts, "\n"), strings.Join(notices, "\n")
	return v
}
