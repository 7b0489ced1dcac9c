package hook

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// outcomeWait is how long a call whose hook did not tell its outcome waits for the transcript to.
const outcomeWait = 2 * time.Second

// openCall is a call between its start and its report.
type openCall struct {
	ID        string `json:"id,omitempty"`
	ParentID  string `json:"parent_id,omitempty"`
	Tool      string `json:"tool"`
	Subject   string `json:"subject,omitempty"`
	Hash      string `json:"hash,omitempty"`
	Subagent  string `json:"subagent,omitempty"`
	MCP       bool   `json:"mcp,omitempty"`
	Delegates bool   `json:"delegates,omitempty"`
	// Began is zero if the start was not seen.
	Began time.Time `json:"began,omitzero"`
	// Ended is set once a hook has told of the end, but not of the outcome.
	Ended  time.Time `json:"ended,omitzero"`
	Output string    `json:"output,omitempty"`
	// Reported is set if the transcript told of the end, whose hook may yet come.
	Reported bool `json:"reported,omitempty"`
}

func callOf(e coding.Event, k kept) openCall {
	c := openCall{ID: e.Call.ID, ParentID: e.Call.ParentID, Tool: e.Call.Tool, Subject: k.subject, Subagent: e.Subagent, MCP: e.Call.MCP, Delegates: e.Call.Delegates, Output: k.output}
	if len(e.Call.Input) > 0 {
		c.Hash = k.hash
	}
	return c
}

// key pairs the start of a call with its end, also where the client gives no id.
func (c openCall) key() string { return text.Hash(cmp.Or(c.ID, c.Tool+c.Hash)) }

func (s *step) open(c openCall) {
	put(&s.Calls, c.key(), c)
	bounded(s.Calls, maxOpen, func(c openCall) time.Time {
		if c.Reported {
			return c.Began.Add(-time.Hour) // these go first
		}
		return cmp.Or(c.Ended, c.Began)
	})
}

func (s *step) beforeCall(e coding.Event, k kept) {
	c := callOf(e, k)
	c.Began, s.Moved = s.now, s.now
	s.open(c)
	if c.MCP {
		s.notes.add(s.session, c, k.hash, s.now)
	}
	if e.Subagent != "" {
		s.subagentWorks(e)
	} else {
		s.InTurn, s.ModelError = true, ""
	}
	// Whoever waited or failed has moved on.
	if e.Subagent == s.Asker && (s.Waiting != "" || s.Failed) || s.Halted {
		s.status(vocab.Running, "", "Working")
	}
}

// afterCall takes the end of a call from its hook or, with no tool's name, from the transcript.
func (s *step) afterCall(e coding.Event, k kept) {
	c := callOf(e, k)
	started, seen := s.Calls[c.key()]
	fromTranscript := c.Tool == ""
	delete(s.Calls, c.key())
	switch {
	case started.Reported || fromTranscript && !seen:
		return
	case fromTranscript:
		started.Output = cmp.Or(started.Output, c.Output)
		c = started
	default:
		c.Began = started.Began
	}
	wasAsked := c.Subagent == s.Asker && (s.Asked == "" || s.Asked == c.Hash)
	if s.Waiting == vocab.WaitPermission && wasAsked && len(s.Questions) == 0 {
		s.status(vocab.Running, "", "Working")
	}
	if e.Call.Outcome == "" && e.Transcript != "" && c.ID != "" {
		c.Ended = s.now
		s.open(c)
		return
	}
	s.record(c, cmp.Or(e.Call.Outcome, vocab.CallUnknown), e.Call.Millis)
	if fromTranscript && c.Ended.IsZero() {
		s.open(openCall{ID: c.ID, Began: c.Began, Reported: true})
	}
}

// overdueCalls lists the calls whose outcome the transcript has not told in time, in the order of their ends.
func (s *session) overdueCalls(now time.Time) (overdue []openCall) {
	for _, c := range s.Calls {
		if !c.Ended.IsZero() && (now.Sub(c.Ended) >= outcomeWait || !s.busy()) {
			overdue = append(overdue, c)
		}
	}
	slices.SortFunc(overdue, func(a, b openCall) int { return a.Ended.Compare(b.Ended) })
	return overdue
}

func (s *step) expireCalls() {
	for _, c := range s.overdueCalls(s.now) {
		delete(s.Calls, c.key())
		s.record(c, vocab.CallUnknown, nil)
	}
}

// record reports a call that has ended, unless it is on record in another way.
func (s *step) record(c openCall, outcome vocab.CallStatus, millis *float64) {
	// Perch itself records the calls that it serves or relays, and a subagent has a row of its own.
	joined := c.MCP && s.notes.remove(s.ID, c)
	own := strings.HasPrefix(c.Tool, vocab.ServerPrefix) || slices.Contains(vocab.ReportTools, vocab.ToolName(c.Tool))
	if joined || own || c.Delegates && !outcome.Failed() {
		return
	}
	call := c.toolCall()
	call.Status, call.Output, call.DurationMS = outcome, optional(c.Output), millisBetween(c.Began, cmp.Or(c.Ended, s.now))
	if millis != nil && *millis >= 0 && *millis < 1e12 {
		call.DurationMS = new(int64(*millis)) // the client's own leaves out the wait for permission
	}
	s.reportCall(call, c.ID)
}

func (c openCall) toolCall() v1.ToolCall {
	call := v1.ToolCall{Name: cmp.Or(c.Tool, "unknown"), Input: optional(c.Subject), InputHash: c.Hash, ParentSpanID: c.Subagent}
	if len(c.ID) <= maxName {
		call.SpanID = c.ID
	}
	return call
}

// reportCall reports a tool call. One with an id counts once, however many hooks tell of it.
func (s *step) reportCall(call v1.ToolCall, id string) {
	r := v1.Report{Kind: vocab.KindToolCall, ToolCall: call}
	r.Background = s.Waiting != "" || s.Failed
	if id != "" {
		r.IdempotencyKey = "hook-" + text.Hash(s.ID, id, call.Name, call.InputHash)
	}
	s.report(r)
}

// millisBetween is nil if the start was not seen.
func millisBetween(began, ended time.Time) *int64 {
	if began.IsZero() {
		return nil
	}
	return new(max(ended.Sub(began).Milliseconds(), 0))
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
