package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/store/table"
)

// MaxOpenQuestions is how many questions a run may have open at once.
const MaxOpenQuestions = 20

// Asking is what a run keeps of its questions. Package ask has the questions themselves.
type Asking struct {
	// Term is the id of the run's first question since it began, or last ended or
	// was stopped. Questions and approvals hold only during their own term.
	Term string         `json:"term"`
	Open []OpenQuestion `json:"open,omitempty"`
	// OwnState and OwnWait are what the run last said of itself. They come back
	// when no question is open.
	OwnState State      `json:"state,omitempty"`
	OwnWait  WaitReason `json:"wait,omitempty"`
}

// OpenQuestion is a question for which a run waits.
type OpenQuestion struct {
	ID string `json:"id"`
	// Reason is WaitAnswer or WaitPermission.
	Reason WaitReason `json:"for"`
	Since  time.Time  `json:"since"`
	Until  time.Time  `json:"until"`
	// EventID is the status event that has the question's text.
	EventID string `json:"event"`
}

// OnTermEnd adds a write to the end or stop of each run that has asked something. It is for the wiring.
func (s *Service) OnTermEnd(op func(workspace string, run RunRef) table.Op) { s.onTermEnd = op }

// RunOfQuestion returns the run that a question belongs to, and refuses one
// that a stop binds. It goes by the rules for a call, except that a question
// joins no run that has ended, unless its sender gives that run.
func (s *Service) RunOfQuestion(ctx context.Context, by access.Principal, from Sender, named Target) (Target, error) {
	call, err := s.RunOfCall(ctx, by, from, named)
	if err != nil || call.Refusal != nil {
		return Target{}, cmp.Or(err, call.Refusal)
	}
	t := call.Target
	if t.AgentID == "" || from.Target(named).RunID != "" {
		return t, nil
	}
	runs, err := s.RunsByRef(ctx, by.Workspace, RunRef{AgentID: t.AgentID, RunID: t.RunID})
	if err != nil || runs[0].Live() {
		return t, err
	}
	known, err := s.loadSession(ctx, by.Workspace, from.Session)
	if known.complete(from.Target(named)).RunID == "" {
		t.RunID = ""
	}
	return t, err
}

// OpenQuestion makes a run wait for an answer, and begins or reopens the run if
// need be. text goes on its timeline. with is given the run as it then is, and
// returns what to store in the same write. It is called again after a conflict;
// if it returns no writes, nothing is stored.
func (s *Service) OpenQuestion(ctx context.Context, by access.Principal, t Target, q OpenQuestion, text string, with func(RunView) ([]table.Op, error)) error {
	report := &Report{Target: t, Kind: KindStatus, State: Awaiting, WaitReason: q.Reason, Message: text, question: q}
	if err := report.prepare(); err != nil {
		return err
	}
	release, err := s.writers.Take(ctx, report.bare())
	if err != nil {
		return err
	}
	defer release()
	return table.Retry(ctx, func() error {
		found, err := s.locateOrRegister(ctx, by, report, nil)
		if err != nil {
			return err
		}
		if err := found.admit(by, report); err != nil {
			return err
		}
		if found.run.Stop.InForce() {
			return found.run.errStopped()
		}
		e := s.edit(found.agent, found.run)
		e.ops = found.guards
		report.route.tracked = found.tracked
		e.apply(by, report)
		ops, err := with(e.run.view(e.agent, e.now))
		if err != nil || len(ops) == 0 {
			return err
		}
		if e.run.Asking.unexpired(e.now) > MaxOpenQuestions {
			return fault.TooMany("This run already has %d open questions, which is the limit. Wait for an answer before asking more", MaxOpenQuestions)
		}
		return s.table.Write(ctx, append(e.finish(), ops...)...)
	})
}

// RequestOp returns the write that tells the Observer of a run's request to the admins.
func (s *Service) RequestOp(workspace string, run RunView, questionID, text string) table.Op {
	agent := Agent{Workspace: workspace, ID: run.AgentID, Name: run.AgentName}
	return agent.announce(Change{Kind: ChangeRequested, QuestionID: questionID, Preview: Preview{Text: text}, Owner: run.Owner, Origin: run.Origin}, s.now())
}

// QuestionUpdate is a change to one of a run's questions.
type QuestionUpdate struct {
	// Message, unless empty, closes the question, and goes on the run's timeline.
	Message string
	// Author names the person who answered, if one did.
	Author string
	// With is stored in the same write. If it is empty, nothing is stored.
	With []table.Op
}

// UpdateQuestion stores what decide makes of a run, on the condition that the
// run has not changed since. decide is called again after a conflict.
func (s *Service) UpdateQuestion(ctx context.Context, workspace string, of RunRef, id string, decide func(Run) (QuestionUpdate, error)) error {
	agent, err := s.Profile(ctx, workspace, of.AgentID)
	if err != nil {
		return err
	}
	return s.update(ctx, agent, of.RunID, func(e *edit) error {
		update, err := decide(e.run)
		if err != nil {
			return err
		}
		if len(update.With) == 0 {
			return errUnchanged
		}
		e.ops = append(e.ops, update.With...)
		if update.Message != "" {
			e.closeQuestion(id, update)
		}
		return nil
	})
}

// RunsByRef reads runs in one call. The result lines up with refs. A run that
// does not exist has no ID, and one whose agent was deleted no AgentID either.
func (s *Service) RunsByRef(ctx context.Context, workspace string, refs ...RunRef) ([]RunView, error) {
	var keys []table.Key
	place := map[table.Key]int{}
	for _, of := range refs {
		at := ref{workspace, of.AgentID}
		for _, key := range []table.Key{at.key(profileSK), at.runKey(of.RunID)} {
			if _, listed := place[key]; !listed {
				place[key] = len(keys)
				keys = append(keys, key)
			}
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read runs: %w", err)
	}
	runs := make([]RunView, len(refs))
	for i, of := range refs {
		at := ref{workspace, of.AgentID}
		agent, agentErr := table.Decode[Agent](items[place[at.key(profileSK)]])
		run, runErr := table.Decode[Run](items[place[at.runKey(of.RunID)]])
		if err := errors.Join(agentErr, runErr); err != nil {
			return nil, err
		}
		if agent.ID != "" {
			runs[i] = run.view(agent, s.now())
		}
	}
	return runs, nil
}

// QuestionTexts returns what an agent's timeline says of each of some questions.
func (s *Service) QuestionTexts(ctx context.Context, workspace, agentID string, questions []OpenQuestion) ([]string, error) {
	keys := make([]table.Key, len(questions))
	for i, q := range questions {
		keys[i] = ref{workspace, agentID}.eventKey(KindStatus, q.EventID)
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read questions: %w", err)
	}
	events, err := table.DecodeAll[Event](items)
	texts := make([]string, len(events))
	for i, event := range events {
		texts[i] = event.Message
	}
	return texts, err
}

func (a Asking) unexpired(now time.Time) (count int) {
	for _, q := range a.Open {
		if now.Before(q.Until) {
			count++
		}
	}
	return count
}

// lastExpiry is when the last of the open questions expires, or zero.
func (a Asking) lastExpiry() (last time.Time) {
	for _, q := range a.Open {
		last = later(last, q.Until)
	}
	return last
}

// addQuestion takes the event of a question, which leaves the run's own state as it is.
func (r *Run) addQuestion(q OpenQuestion, event Event) {
	if r.Asking.Term == "" {
		r.Asking.Term = q.ID
	}
	if r.State.Health() == Done {
		r.State = Running
	}
	if q.Reason == WaitPermission {
		// A hook or the gateway has told of a call. Telemetry would show each wait for it as a call that failed.
		r.Internal.Calls.Direct = true
	}
	q.Since, q.EventID = event.At, event.ID
	r.Asking.Open = append(slices.Clone(r.Asking.Open), q)
	r.Message, r.Dismissal = event.preview(), Dismissal{}
}

// showOwnState puts back what the run last said of itself.
func (r *Run) showOwnState() {
	if r.Asking.OwnState != "" {
		r.State, r.WaitReason = r.Asking.OwnState, r.Asking.OwnWait
		r.Asking.OwnState, r.Asking.OwnWait = "", ""
	}
}

// showWaiting keeps a run with an open question waiting, whatever it reports.
// Its repeated calls are then a way to wait, and no loop.
func (r *Run) showWaiting() {
	if len(r.Asking.Open) == 0 {
		return
	}
	r.Asking.OwnState, r.Asking.OwnWait = r.State, r.WaitReason
	r.State, r.WaitReason = Awaiting, r.Asking.Open[0].Reason
	r.Internal.Loop = loop{}
}

func (e *edit) closeQuestion(id string, update QuestionUpdate) {
	run := &e.run
	open := slices.DeleteFunc(slices.Clone(run.Asking.Open), func(q OpenQuestion) bool { return q.ID == id })
	if len(open) == len(run.Asking.Open) {
		return // the run's end or stop has closed it
	}
	run.showOwnState()
	run.Asking.Open = open
	if update.Author != "" && run.State == Awaiting && run.WaitReason != WaitTurn {
		run.backToWork() // it said that it was waiting, and this is what for
	}
	run.showWaiting()
	// The run owed no report while it waited, so its interval starts now.
	run.Internal.Excused = e.now
	run.setDeadline(e.agent)
	e.lapseDismissal()

	event := Event{Kind: KindStatus, State: run.State, WaitReason: run.WaitReason, Message: redact.Text(update.Message), Author: update.Author, QuestionID: id}
	event = e.record(event, e.arrival())
	run.Message = event.preview()
	e.announce(Change{Kind: ChangeStatus, Preview: event.preview(), EventID: event.ID, QuestionID: id})
}

// endTerm voids the questions and approvals of a run that ends or is stopped.
func (e *edit) endTerm() {
	run := &e.run
	if run.Asking.Term == "" {
		return
	}
	if len(run.Asking.Open) > 0 {
		run.Internal.Excused = e.now
		run.setDeadline(e.agent)
	}
	run.showOwnState()
	run.Asking = Asking{}
	if e.onTermEnd != nil {
		e.ops = append(e.ops, e.onTermEnd(e.agent.Workspace, RunRef{AgentID: e.agent.ID, RunID: run.ID}))
	}
}
