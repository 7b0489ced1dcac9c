package hook

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// step is one change of a session, and the reports that it calls for.
type step struct {
	*session
	now     time.Time
	notes   *noteFile
	reports []v1.Report
	// stored is unset if the lock could not be had, so that the change will be forgotten.
	stored bool
}

// takeHook takes a hook's event, after the news that came before it. It returns
// why the event is refused, or else the messages that its reply is to show.
func (s *step) takeHook(client coding.Client, e coding.Event, k kept, before news) (refusal string, messages []v1.Message) {
	first := s.Heard.IsZero()
	s.Heard = s.now
	s.Instance = cmp.Or(e.Instance, s.Instance)
	if e.Kind == coding.SessionStart && e.Resumed {
		s.Headless = false
	}
	s.Headless = s.Headless || e.Unattended
	s.watch(e)
	s.takeNews(before)
	if e.Turn != "" {
		put(&s.Turns, e.Subagent, e.Turn)
	}

	if s.liftedBy(e) {
		s.lift()
	}
	if client.Gates(e.Kind) {
		refusal = s.refusal(e.Kind)
	}
	s.ShowsMessages = s.ShowsMessages || e.TakesContext
	messages = s.dueMessages(client, e)
	switch {
	case e.Kind == coding.TurnEnd && len(messages) > 0: // they keep the turn going
	case e.Kind == coding.SessionStart:
		// A start that arrives after the first prompt changes nothing.
		if first || s.Ended || e.Resumed {
			s.startSession()
		}
	case refusal != "":
		s.refuse(client, e, k)
	default:
		s.take(e, k)
	}
	s.expireCalls()
	if len(s.reports) == 0 {
		s.report(v1.Report{Kind: vocab.KindHeartbeat}) // a sign of life, whose receipt brings any stop
	}
	return refusal, messages
}

// take takes an event of a hook or of the client's files.
func (s *step) take(e coding.Event, k kept) {
	s.count(e.Usage)
	for _, prompt := range e.Scheduled {
		put(&s.Scheduled, s.promptDigest(prompt), s.now)
		bounded(s.Scheduled, maxOpen, func(told time.Time) time.Time { return told })
	}
	if e.Opens != "" && s.busy() {
		put(&s.Questions, e.Opens, s.now)
		bounded(s.Questions, maxOpen, func(asked time.Time) time.Time { return asked })
	}
	delete(s.Questions, e.Closes)
	switch e.Kind {
	case coding.Prompt:
		s.prompt(e, k)
	case coding.BeforeCall:
		s.beforeCall(e, k)
	case coding.AfterCall:
		s.afterCall(e, k)
	case coding.Permission:
		s.askPermission(e, k)
	case coding.Answered:
		if s.Waiting == vocab.WaitPermission && !s.overtaken(e) && len(s.Questions) == 0 {
			s.status(vocab.Running, "", "Working")
		}
	case coding.ModelError:
		if e.Subagent == "" && s.InTurn && !s.overtaken(e) {
			s.ModelError = cmp.Or(e.Error, "unknown")
		}
	case coding.SubagentStart:
		s.subagentWorks(e)
	case coding.SubagentEnd:
		outcome := vocab.CallSuccess
		if e.Failed {
			outcome = vocab.CallError
		}
		s.endSubagent(e.Subagent, e.SubagentType, outcome)
		s.rest()
	case coding.TurnEnd, coding.Idle:
		s.endTurn(e)
	case coding.SessionEnd:
		s.endSession(e)
	}
}

// overtaken reports whether the session has moved on since an event that a file tells of late.
func (s *step) overtaken(e coding.Event) bool { return !e.At.IsZero() && e.At.Before(s.Moved) }

func (s *step) startSession() {
	s.Ended, s.InTurn, s.Moved = false, false, s.now
	if s.Headless {
		s.status(vocab.Starting, "", "Session started")
	} else {
		s.status(vocab.Awaiting, vocab.WaitTurn, "Session started")
	}
}

func (s *step) prompt(e coding.Event, k kept) {
	if e.Subagent != "" {
		s.subagentWorks(e)
		return
	}
	s.Ended, s.InTurn, s.Moved, s.ModelError = false, true, s.now, ""
	if s.Stop != "" {
		return // the client cannot refuse a prompt, so the run stays stopped until it asks for a call
	}
	s.status(vocab.Running, "", cmp.Or(k.prompt, "Working on a prompt"))
	if s.typed(e) {
		s.reports[len(s.reports)-1].Resume = true
		s.Prompted = s.now
	}
}

// typed reports whether an event is a prompt of a person who is at the session.
func (s *session) typed(e coding.Event) bool {
	_, scheduled := s.Scheduled[s.promptDigest(e.Prompt)]
	return e.Kind == coding.Prompt && e.Typed && !scheduled && !s.Headless && !s.Wrapped
}

// promptDigest goes by a prompt's start, as a client may list only that of one that it has scheduled.
func (s *session) promptDigest(prompt string) string {
	return text.Hash(s.ID, text.FirstChars(strings.TrimSpace(prompt), 200))
}

func (s *step) askPermission(e coding.Event, k kept) {
	if s.Ended || s.Stop != "" {
		return
	}
	switch {
	case e.Call.Tool != "":
		s.status(vocab.Awaiting, vocab.WaitPermission, strings.TrimSpace("Needs permission for "+e.Call.Tool+" "+k.subject))
		s.Asker = e.Subagent
		if !e.Call.Asks {
			s.Asked = k.hash
		}
	case s.Waiting == "":
		s.status(vocab.Awaiting, vocab.WaitPermission, "Needs an answer")
		s.Asker = e.Subagent
	}
}

func (s *step) endTurn(e coding.Event) {
	switch {
	case s.Ended || s.overtaken(e):
		return
	case e.Subagent != "":
		s.subagentRests(e.Subagent)
	default:
		s.restSubagents(e)
		s.failTurn(e)
		s.InTurn = false
		delete(s.Turns, "")
	}
	if !s.busy() {
		s.Questions = nil
	}
	s.rest()
}

// failTurn reports the error that ends a turn, if one does. A client may tell of one twice, or only in its transcript.
func (s *step) failTurn(e coding.Event) {
	kind := cmp.Or(e.Error, s.ModelError)
	failed := e.Failed || s.ModelError != "" && e.Kind != coding.TurnEnd
	s.ModelError = ""
	if !failed || s.Failed || s.Wrapped || s.Stop != "" {
		return
	}
	message := "The turn ended in an error"
	if isErrorKind(kind) {
		message += ": " + kind
	}
	s.report(v1.Report{Kind: vocab.KindError, Message: message})
	s.Failed, s.Waiting = true, ""
}

// rest reports the state of a session that may be between turns.
func (s *step) rest() {
	askerWaits := s.Waiting == vocab.WaitPermission && s.Subagents[s.Asker].Working
	switch {
	case s.Ended || askerWaits:
	case s.InTurn:
		if s.Asker != "" {
			s.status(vocab.Running, "", "Working")
		}
	case s.Stop != "":
		s.halt()
	case s.Failed:
	case s.busy():
		if s.Waiting != "" {
			s.status(vocab.Running, "", "A subagent is working")
		}
	case s.Waiting != vocab.WaitTurn:
		s.status(vocab.Awaiting, vocab.WaitTurn, "Waiting for the next prompt")
	}
}

func (s *step) endSession(e coding.Event) {
	if s.ModelError != "" {
		s.failTurn(e)
	}
	for id := range s.Subagents {
		s.endSubagent(id, "", vocab.CallUnknown)
	}
	s.InTurn, s.Turns = false, nil
	s.expireCalls()
	s.Ended, s.Calls, s.Questions, s.Unshown = true, nil, nil, nil
	if s.Wrapped {
		return
	}
	state, message := vocab.Completed, "Session ended"
	switch {
	case s.Stop != "":
		state, message = vocab.Stopped, s.Stop
	case s.Failed:
		state, message = vocab.Errored, "" // the turn's error stays the reason
	case e.Failed:
		state, message = vocab.Errored, "The session ended in an error"
	}
	s.status(state, "", message)
	s.reports[len(s.reports)-1].End = true
}

// status reports a state. Under a wrapper, which owns the run's state, only a wait for permission and its end are told.
func (s *step) status(state vocab.State, why vocab.WaitReason, message string) {
	if s.Wrapped && why != vocab.WaitPermission {
		if s.Waiting == "" {
			return
		}
		state, why, message = vocab.Running, "", "Working"
	}
	s.Waiting, s.Asker, s.Asked, s.Failed, s.Halted = why, "", "", false, false
	s.report(v1.Report{Kind: vocab.KindStatus, State: state, WaitReason: why, Message: message})
}

func (s *step) report(r v1.Report) {
	r.AgentID, r.Agent, r.RunID, r.Origin = s.AgentID, s.Agent, s.RunID, s.Origin
	r.At, r.Enforced = s.now.UTC(), true
	if r.Kind != vocab.KindHeartbeat {
		r.IdempotencyKey = cmp.Or(r.IdempotencyKey, "hook-"+rand.Text())
	}
	if !s.Wrapped {
		r.Interactive = new(!s.Headless)
	}
	s.reports = append(s.reports, r)
}
