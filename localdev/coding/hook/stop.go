package hook

import (
	"context"
	"fmt"
	"maps"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet/vocab"
)

const (
	// interruptEvery gives a client time to act on one interruption before it gets another.
	interruptEvery = 3 * time.Second
	interruptWait  = 200 * time.Millisecond
	// After maxRefusals in one stop, a model is taken to keep trying.
	maxRefusals = 3
)

// stopState is what a session has last heard of its run's stop.
type stopState struct {
	// Stop says that the run was stopped and why, or is "".
	Stop        string `json:"stop"`
	StopID      string `json:"stop_id,omitempty"`
	PromptLifts bool   `json:"prompt_lifts,omitempty"`
	// StopAsOf is when Perch was asked for that.
	StopAsOf time.Time `json:"stop_as_of,omitzero"`
	// Prompted is the time of the last typed prompt, and Lifted the id of the stop that it lifted. Perch may know of neither yet.
	Prompted time.Time `json:"prompted,omitzero"`
	Lifted   string    `json:"lifted,omitempty"`
	// Halted is set while Perch has the run as stopped.
	Halted      bool      `json:"halted,omitempty"`
	Refusals    int       `json:"refusals,omitempty"`
	Interrupted time.Time `json:"interrupted,omitzero"`
}

// stopAnswer is what Perch said of a run, to a question or a report that left at asked.
type stopAnswer struct {
	v1.Signal
	asked time.Time
	// reported is the report's own time, and zero for a question.
	reported time.Time
}

// changes reports whether an answer says anything new.
func (s *session) changes(a stopAnswer) bool { return s.changesStop(a) || s.changesMessages(a) }

// changesStop reports whether an answer says anything new of the stop. One that does
// not name the run is from no Perch, or from one that does not have the run yet.
func (s *session) changesStop(a stopAnswer) bool {
	switch {
	case a.RunID != s.RunID || a.asked.Before(s.StopAsOf):
		return false
	case !a.StopInForce:
		return s.Stop != ""
	}
	// Reports arrive in order, so the answer to one that follows a prompt knows of that prompt.
	lifted := a.reported.Before(s.Prompted)
	if a.reported.IsZero() {
		lifted = a.StopID == s.Lifted
	}
	return (!lifted || !a.PromptLifts) && (s.Stop == "" || a.StopID != s.StopID || a.PromptLifts != s.PromptLifts)
}

func (s *session) hear(a stopAnswer) {
	s.hearMessages(a)
	if !s.changesStop(a) {
		return
	}
	if a.StopInForce && a.StopID != s.StopID {
		s.Halted = false
	}
	s.Stop, s.StopID, s.PromptLifts, s.StopAsOf, s.Refusals = "", a.StopID, a.PromptLifts, a.asked, 0
	if a.StopInForce {
		s.Stop = fmt.Sprintf("This run was stopped in Perch: %q.", excerpt(a.Reason))
	}
	if a.StopID == s.Lifted {
		s.Lifted = "" // Perch did not lift it after all
	}
}

// liftedBy reports whether an event is a prompt that lifts the session's stop.
func (s *session) liftedBy(e coding.Event) bool { return s.Stop != "" && s.PromptLifts && s.typed(e) }

// lift lets the session go on at once. The prompt's report lifts the stop in Perch.
func (s *session) lift() { s.Stop, s.Lifted = "", s.StopID }

// refusal is what to tell the client at a gate, or "". Only the refusal of a call is for the model to read.
func (s *session) refusal(gate coding.Kind) string {
	switch {
	case s.Stop == "":
		return ""
	case gate == coding.BeforeCall && s.PromptLifts:
		return s.Stop + " Do not try other tools: tell the user, whose next prompt lets you go on."
	case gate == coding.BeforeCall:
		return s.Stop + " Do not try other tools: tell the user that the stop holds until it is cancelled there."
	case s.PromptLifts:
		return s.Stop + " The next prompt that you type lets it go on."
	}
	return s.Stop + " The stop holds until it is cancelled there."
}

// refuse takes an event at which the client is held back. A client that ends its turn there sends no event for that.
func (s *step) refuse(client coding.Client, e coding.Event, k kept) {
	switch e.Kind {
	case coding.BeforeCall:
		call := callOf(e, k).toolCall()
		call.Status, call.Refused, call.Output = vocab.CallError, true, optional(s.Stop)
		s.reportCall(call, e.Call.ID)
		if !client.EndsTurnAt(e.Call) {
			s.Refusals++
		}
		s.InTurn = s.InTurn || e.Subagent == ""
		s.Halted = true // which a refused call tells Perch
	case coding.AfterCall, coding.TurnEnd, coding.Other:
		s.take(e, k) // it has happened
	}
	s.halt()
}

// halt tells Perch, once, that the run has obeyed its stop. Under a wrapper that is the wrapper's to say.
func (s *step) halt() {
	if !s.Halted && !s.Wrapped {
		s.status(vocab.Stopped, "", s.Stop)
		s.Halted = true
	}
}

// interruption ends from outside the turn of a client whose hooks cannot. The zero one does nothing.
type interruption struct {
	client coding.Client
	coding.Interruption
}

// interruptionDue reports whether a stopped session works on. A client that an
// interruption ends gets one only if a command could be approved, or the model keeps trying.
func (s *session) interruptionDue(now time.Time) bool {
	client := coding.Named(s.Sender)
	reachable := s.Instance != coding.Instance{} && client.Interruptible()
	if s.Stop == "" || !s.busy() || !reachable || now.Sub(s.Interrupted) < interruptEvery {
		return false
	}
	if client.Holds() {
		return s.Instance.ExitsOnInterrupt && s.backgroundAsks()
	}
	return !s.Instance.ExitsOnInterrupt || s.awaitsApproval() || s.Refusals >= maxRefusals
}

// claimInterruption returns the interruption that is due, for the one process that is to carry it out.
func (s *step) claimInterruption() interruption {
	if !s.interruptionDue(s.now) {
		return interruption{}
	}
	due := coding.Interruption{Instance: s.Instance, Session: s.ID, Turns: maps.Clone(s.Turns), Message: s.refusal(coding.Prompt)}
	s.Interrupted = s.now
	if s.Instance.ExitsOnInterrupt {
		s.endSession(coding.Event{Kind: coding.SessionEnd})
	}
	return interruption{client: coding.Named(s.Sender), Interruption: due}
}

func (i interruption) carryOut(ctx context.Context) {
	if !i.client.Interruptible() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, interruptWait)
	defer cancel()
	_ = i.client.Interrupt(ctx, i.Interruption) // its calls are refused all the same, and the sender tries again
}
