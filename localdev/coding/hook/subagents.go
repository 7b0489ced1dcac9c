package hook

import (
	"cmp"
	"slices"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet/vocab"
)

// subagent is one that has not been reported yet.
type subagent struct {
	Type  string    `json:"type,omitempty"`
	Began time.Time `json:"began"`
	// Rested is when it was last presumed to have stopped working. An interrupted subagent has no event for its end.
	Rested  time.Time `json:"rested,omitzero"`
	Working bool      `json:"working"`
}

// subagentWorks takes any sign of a subagent at work, which may outlast the session's turn.
func (s *step) subagentWorks(e coding.Event) {
	if e.Subagent == "" || s.Ended {
		return
	}
	known := s.Subagents[e.Subagent]
	put(&s.Subagents, e.Subagent, subagent{Type: cmp.Or(known.Type, e.SubagentType), Began: cmp.Or(known.Began, s.now), Working: true})
	bounded(s.Subagents, maxOpen, func(each subagent) time.Time { return each.Began })
	if s.Waiting == vocab.WaitTurn {
		s.rest()
	}
}

// backgroundAsks reports whether a subagent that no call waits for needs a permission.
func (s *session) backgroundAsks() bool {
	for _, call := range s.Calls {
		if call.Delegates && call.Ended.IsZero() && call.Began.After(s.Prompted) {
			return false
		}
	}
	return s.Waiting == vocab.WaitPermission && s.Asker != ""
}

func (s *step) subagentRests(id string) {
	delete(s.Turns, id)
	if known := s.Subagents[id]; known.Working {
		known.Working, known.Rested = false, s.now
		s.Subagents[id] = known
	}
}

// restSubagents takes what the end of the session's turn says of its subagents.
// An interruption is taken to end them all: one that goes on shows that by its next call.
func (s *step) restSubagents(e coding.Event) {
	interrupted := e.Kind == coding.Idle && s.InTurn
	for id := range s.Subagents {
		if (e.Background != nil || interrupted) && !slices.Contains(e.Background, id) {
			s.subagentRests(id)
		}
	}
}

// endSubagent reports a subagent as a call, under which its own calls are nested.
func (s *step) endSubagent(id, kind string, outcome vocab.CallStatus) {
	known, seen := s.Subagents[id]
	delete(s.Subagents, id)
	delete(s.Turns, id)
	if seen {
		s.reportCall(v1.ToolCall{
			Name: "subagent", Input: optional(cmp.Or(kind, known.Type)), Status: outcome,
			DurationMS: millisBetween(known.Began, cmp.Or(known.Rested, s.now)), SpanID: id,
		}, "")
	}
}
