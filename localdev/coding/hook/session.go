package hook

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// maxOpen bounds a session's unfinished calls and subagents. A call that the user refuses never finishes.
const maxOpen = 64

// session is what the hooks of one session remember between events.
type session struct {
	ID      string `json:"id"`
	Project string `json:"project"`
	// Agent is a name. Wrapped is set under `perch run`, whose run it is to start
	// and end, and which gives an AgentID if it could learn one.
	Wrapped  bool   `json:"wrapped"`
	Agent    string `json:"agent"`
	AgentID  string `json:"agent_id"`
	RunID    string `json:"run_id"`
	Headless bool   `json:"headless"`

	// Client is the name of the hook that is being listened to.
	Client   string    `json:"client"`
	Heard    time.Time `json:"heard"`
	Prompted time.Time `json:"prompted"`
	// Warned is when the person was last told of trouble with their credential.
	Warned time.Time `json:"warned,omitzero"`
	Ended  bool      `json:"ended"`
	Failed bool      `json:"failed"`
	// Waiting is why the session waits for its person. Asker is the subagent
	// that needs a permission, if one does, and Asked is the call's input hash.
	Waiting vocab.WaitReason `json:"waiting"`
	Asker   string           `json:"asker"`
	Asked   string           `json:"asked"`
	// Stop says that the run was stopped and why. While it is set, tool calls are denied.
	Stop string `json:"stop"`
	// Open holds when each unfinished call and subagent began.
	Open map[string]time.Time `json:"open"`
}

// listensTo picks one of the hooks that see the same session: Cursor and VS Code run Claude Code's beside their own.
func (s *session) listensTo(client string, now time.Time) bool {
	if s.Client != "" && s.Client != client && now.Sub(s.Heard) < time.Minute {
		return false
	}
	s.Client = client
	return true
}

// step is one event's effect on its session.
type step struct {
	*session
	event coding.Event
	kept  kept
	now   time.Time
	// joined is set if the call that has ended went through the connector, which records it.
	joined  bool
	reports []v1.Report
}

func (s *step) apply() {
	e, first := s.event, s.Heard.IsZero()
	s.Heard = s.now
	switch e.Kind {
	case coding.SessionStart:
		// A start that arrives after the first prompt changes nothing.
		if !first && !s.Ended && !e.Resumed {
			break
		}
		s.Ended = false
		if s.Headless {
			s.status(vocab.Starting, "", "Session started")
		} else {
			s.status(vocab.Awaiting, vocab.WaitTurn, "Session started")
		}
	case coding.Prompt:
		s.Ended = false
		if !s.Wrapped && e.Typed {
			s.Stop, s.Prompted = "", s.now
			s.status(vocab.Running, "", cmp.Or(s.kept.prompt, "Working on a prompt"))
			s.reports[0].Resume = true
		}
	case coding.BeforeCall:
		s.beforeCall()
	case coding.AfterCall:
		s.afterCall()
	case coding.Permission:
		if e.Call.Tool != "" {
			s.askPermission(strings.TrimSpace("Needs permission for " + e.Call.Tool + " " + s.kept.subject))
		} else if s.Waiting == "" {
			s.askPermission("Needs an answer")
		}
	case coding.Idle:
		if s.Waiting == "" && !s.Failed {
			s.endTurn()
		}
	case coding.SubagentStart:
		s.begin(e.Subagent)
	case coding.SubagentEnd:
		if ms := s.finish(e.Subagent); ms != nil {
			s.call(v1.ToolCall{Name: "subagent", Input: optional(e.SubagentType), DurationMS: ms, SpanID: e.Subagent}, "")
		}
	case coding.TurnEnd:
		s.endTurn()
	case coding.SessionEnd:
		s.endSession()
	}
	if len(s.reports) == 0 {
		s.report(v1.Report{Kind: vocab.KindHeartbeat}) // its receipt brings any stop
	}
}

// callKey pairs the start of a call with its end, also where the client gives no id.
func (s *step) callKey() string {
	return text.Hash(cmp.Or(s.event.Call.ID, s.event.Call.Tool+s.kept.hash))
}

func (s *step) beforeCall() {
	e := s.event
	if s.Stop != "" {
		call := s.toolCall()
		call.Status, call.Refused, call.Output = vocab.CallError, true, optional(s.Stop)
		s.call(call, e.Call.ID)
		return
	}
	s.begin(s.callKey())
	if _, known := s.Open[e.Subagent]; !known {
		s.begin(e.Subagent)
	}
	// The one that waited has moved on. A subagent in the background leaves the session waiting.
	if s.Failed || s.Waiting != "" && e.Subagent == s.Asker {
		s.status(vocab.Running, "", "Working")
	}
}

func (s *step) afterCall() {
	e, call := s.event, s.toolCall()
	call.Status, call.Output, call.DurationMS = s.kept.outcome, optional(s.kept.output), s.finish(s.callKey())
	if e.Call.Millis != nil && *e.Call.Millis >= 0 && *e.Call.Millis < 1e12 {
		call.DurationMS = new(int64(*e.Call.Millis)) // the client's own leaves out the wait for permission
	}
	if s.Waiting == vocab.WaitPermission && e.Subagent == s.Asker && (s.Asked == "" || s.Asked == s.kept.hash) {
		s.status(vocab.Running, "", "Working")
	}
	// Perch itself records the calls that it serves or relays.
	known := s.joined || strings.HasPrefix(e.Call.Tool, vocab.ServerPrefix) || slices.Contains(vocab.ReportTools, vocab.ToolName(e.Call.Tool))
	if e.Call.Tool != "" && !known {
		s.call(call, e.Call.ID)
	}
}

func (s *step) toolCall() v1.ToolCall {
	e := s.event
	call := v1.ToolCall{Name: cmp.Or(e.Call.Tool, "unknown"), Input: optional(s.kept.subject), ParentSpanID: e.Subagent}
	if len(e.Call.ID) <= maxName {
		call.SpanID = e.Call.ID
	}
	if len(e.Call.Input) > 0 {
		call.InputHash = s.kept.hash
	}
	return call
}

func (s *step) askPermission(message string) {
	if s.Ended || s.Stop != "" {
		return
	}
	s.status(vocab.Awaiting, vocab.WaitPermission, message)
	s.Asker = s.event.Subagent
	// The answer to a question comes back as part of its input, which changes the hash.
	if s.event.Call.Tool != "" && !s.event.Call.Asks {
		s.Asked = s.kept.hash
	}
}

func (s *step) endTurn() {
	e := s.event
	switch {
	case s.Ended || s.Wrapped:
	case s.Stop != "":
		s.status(vocab.Stopped, "", s.Stop)
	case e.Failed:
		message := "The turn ended in an error"
		if errorKind.MatchString(e.Error) {
			message += ": " + e.Error
		}
		s.report(v1.Report{Kind: vocab.KindError, Message: message})
		s.Failed, s.Waiting = true, ""
	case s.Waiting != vocab.WaitTurn:
		s.status(vocab.Awaiting, vocab.WaitTurn, "Waiting for the next prompt")
	}
}

func (s *step) endSession() {
	state, message := vocab.Completed, "Session ended"
	switch {
	case s.Stop != "":
		state = vocab.Stopped
	case s.Failed:
		state, message = vocab.Errored, "" // the turn's error stays the reason
	case s.event.Failed:
		state, message = vocab.Errored, "The session ended in an error"
	}
	s.Ended, s.Open = true, nil
	if !s.Wrapped {
		s.status(state, "", message)
		s.reports[0].End = true
	}
}

func (s *step) begin(key string) {
	if key == "" {
		return
	}
	if s.Open == nil {
		s.Open = map[string]time.Time{}
	}
	s.Open[key] = s.now
	if len(s.Open) > maxOpen {
		delete(s.Open, slices.MinFunc(slices.Collect(maps.Keys(s.Open)), func(a, b string) int { return s.Open[a].Compare(s.Open[b]) }))
	}
}

// finish returns how many milliseconds ago key began, or nil if that was not seen.
func (s *step) finish(key string) *int64 {
	began, seen := s.Open[key]
	delete(s.Open, key)
	if !seen {
		return nil
	}
	return new(max(s.now.Sub(began).Milliseconds(), 0))
}

func (s *step) status(state vocab.State, why vocab.WaitReason, message string) {
	if s.Wrapped && why != vocab.WaitPermission && s.Waiting == "" {
		return
	}
	s.Waiting, s.Asker, s.Asked, s.Failed = why, "", "", false
	s.report(v1.Report{Kind: vocab.KindStatus, State: state, WaitReason: why, Message: message})
}

// call records a tool call. One with an id counts once, however many hooks tell of it.
func (s *step) call(call v1.ToolCall, id string) {
	r := v1.Report{Kind: vocab.KindToolCall, ToolCall: call}
	r.Background = s.Waiting != "" || s.Failed
	if id != "" {
		r.IdempotencyKey = "hook-" + text.Hash(s.ID, id, call.Name, call.InputHash)
	}
	s.report(r)
}

func (s *step) report(r v1.Report) {
	r.AgentID, r.Agent, r.RunID = s.AgentID, s.Agent, s.RunID
	r.At, r.Enforced = s.now.UTC(), true
	if r.Kind != vocab.KindHeartbeat {
		r.IdempotencyKey = cmp.Or(r.IdempotencyKey, "hook-"+rand.Text())
	}
	if !s.Wrapped {
		r.Interactive = new(!s.Headless)
	}
	s.reports = append(s.reports, r)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
