package hook

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"perch/localdev/client/retry"
	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
)

const (
	// openWait is how long a prompt that is on its way is waited for, so that it can be withdrawn.
	openWait = 10 * time.Second
	// Once a person has not come for personAway, Perch is asked every idlePoll and does not wait, which on AWS costs less.
	idlePoll = 5 * time.Second
	// An approval that may be older than approvalLasts, as after the machine has slept, is asked for again.
	approvalLasts = 15 * time.Minute
)

// Inbox is where a run's owner answers.
type Inbox interface {
	OpenPrompt(context.Context, v1.Prompt) (v1.Question, error)
	Question(ctx context.Context, id string) (v1.Question, error)
	WaitForAnswer(ctx context.Context, id string) (v1.Question, error)
	Withdraw(ctx context.Context, id, reason string) error
}

var (
	errUnanswered = errors.New("the prompt was closed with no answer")
	errLapsed     = errors.New("the approval is too old")
)

// relay puts one dialog of a client in the inbox, and waits for the answer. A nil one does nothing.
type relay struct {
	store    *Store
	in       Invocation
	settings Settings
	session  session
	// call is the one that the dialog is about. It is zero if that is not known.
	call  openCall
	claim *claim

	cancel  func()
	running sync.WaitGroup
}

// relays reports whether the session's dialogs go to Perch. An unattended client shows none.
func (s *session) relays(settings Settings) bool {
	return settings.Inbox != nil && !settings.SignedOut && s.ID != "" && !s.Headless && s.Stop == ""
}

// newRelay returns nil unless the event's dialog is to go to Perch, and no other hook has taken it.
func (s *Store) newRelay(in Invocation, client coding.Client, e coding.Event) *relay {
	known := load[session](s.sessionPath(e.Session))
	settings, _ := in.Settings(cmp.Or(known.Project, e.Dir)) // Handle reports a mistake in them
	if e.Dialog == nil || e.Unattended || !known.relays(settings) {
		return nil
	}
	r := &relay{store: s, in: in, settings: settings, session: known, cancel: func() {}}
	calls := known.callsLike(e)
	if len(calls) == 0 || client.EndsHold() { // another hook has changed the call, or the client tells when its dialog ends
		calls = []openCall{{}}
	}
	// The user's hook and the project's may both get a dialog, and two equal calls each have their own.
	for _, call := range calls {
		r.call, r.claim = call, s.spool(Destination(in.Getenv)).claim(known.ID+cmp.Or(call.ID, rand.Text()))
		if r.claim != nil {
			return r
		}
	}
	return nil
}

// callsLike lists the open calls that a dialog may be about, the latest first.
func (s *session) callsLike(e coding.Event) []openCall {
	hash := inputHash(s.ID, e.Call.Input)
	calls := slices.DeleteFunc(slices.Collect(maps.Values(s.Calls)), func(c openCall) bool {
		return c.ID == "" || c.Tool != e.Call.Tool || c.Hash != hash || c.Subagent != e.Subagent || !c.Ended.IsZero()
	})
	slices.SortFunc(calls, func(a, b openCall) int { return b.Began.Compare(a.Began) })
	return calls
}

// callEnded reports whether the call that the dialog is about has ended.
func (r *relay) callEnded(current session) bool {
	if r == nil || r.call.ID == "" || current.ID == "" {
		return false
	}
	_, open := current.Calls[r.call.key()]
	return !open
}

// start asks in the background. The channel gets the answer if one comes, and otherwise nothing.
func (r *relay) start(ctx context.Context, dialog *coding.Dialog) <-chan coding.Answer {
	if r == nil {
		return nil
	}
	ctx, r.cancel = context.WithCancel(ctx)
	answers := make(chan coding.Answer, 1)
	r.running.Go(func() {
		answer, err := r.ask(ctx, *dialog)
		for errors.Is(err, errLapsed) {
			answer, err = r.ask(ctx, *dialog)
		}
		if err == nil {
			answers <- answer
			return
		}
		if ctx.Err() == nil {
			r.giveUp(ctx, err)
		}
	})
	return answers
}

// giveUp leaves the dialog to the terminal.
func (r *relay) giveUp(ctx context.Context, cause error) {
	r.claim.withdraw(ctx, r.settings.Inbox, "it can now be answered only at the terminal")
	if !errors.Is(cause, errUnanswered) {
		_ = r.store.lose(losses{Refused: 1}, "a prompt could not be answered in Perch: "+cause.Error()) // there is nobody else to tell
	}
}

// end withdraws whatever is still open.
func (r *relay) end() {
	if r == nil {
		return
	}
	r.cancel()
	r.running.Wait()
	r.claim.withdraw(context.Background(), r.settings.Inbox, answeredAtTerminal)
	r.claim.release()
}

// ask opens all of a dialog's prompts, and returns once each is answered.
func (r *relay) ask(ctx context.Context, dialog coding.Dialog) (coding.Answer, error) {
	var questions []v1.Question
	began := r.wallClock()
	for _, prompt := range r.promptsOf(dialog) {
		q, err := r.open(ctx, prompt)
		if err != nil {
			return coding.Answer{}, err
		}
		questions = append(questions, q)
	}
	var answer coding.Answer
	var lastPending time.Time
	for _, q := range questions {
		var err error
		q, lastPending, err = r.await(ctx, q, began)
		if err != nil {
			return coding.Answer{}, err
		}
		if q.Status != v1.QuestionAnswered || q.Answer == nil || q.AnsweredBy == nil {
			return coding.Answer{}, errUnanswered
		}
		answer = coding.Answer{By: *q.AnsweredBy, Approved: q.Approved != nil && *q.Approved, Note: q.Note, Texts: append(answer.Texts, *q.Answer)}
	}
	if err := r.checkStillWanted(ctx); err != nil {
		return coding.Answer{}, err
	}
	if answer.Approved && r.wallClock().Sub(lastPending) > approvalLasts {
		return coding.Answer{}, errLapsed
	}
	return answer, nil
}

// wallClock goes on while the machine sleeps.
func (r *relay) wallClock() time.Time { return r.store.now().Round(0) }

func (r *relay) promptsOf(dialog coding.Dialog) (prompts []v1.Prompt) {
	if len(dialog.Questions) == 0 {
		line := fmt.Sprintf("%s asks to use %s", r.session.Origin.Client, dialog.Tool)
		if dialog.Dir != "" {
			line += " in " + dialog.Dir
		}
		return []v1.Prompt{{Question: line, Tool: dialog.Tool, Details: dialog.Details()}}
	}
	for i, question := range dialog.Questions {
		prompt := v1.Prompt{Question: question.Text, Choices: question.Choices, FreeText: true}
		if len(dialog.Questions) > 1 {
			prompt.Question = fmt.Sprintf("(%d of %d) %s", i+1, len(dialog.Questions), question.Text)
		}
		prompts = append(prompts, prompt)
	}
	return prompts
}

// persist waits out an outage for as long as the dialog is shown.
func persist(ctx context.Context, try func() error) error {
	return retry.Policy{MaxPause: maxBackoff}.Do(ctx, retry.Passing, try)
}

func (r *relay) open(ctx context.Context, prompt v1.Prompt) (q v1.Question, err error) {
	// A key of its own keeps the answer to an earlier, equal prompt from counting for this one.
	prompt.Agent, prompt.RunID, prompt.Key = r.session.Agent, r.session.RunID, rand.Text()
	prompt.ExpiresInSeconds = new(int(maxFollow.Seconds()))
	err = persist(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), openWait)
		defer cancel()
		q, err = r.settings.Inbox.OpenPrompt(ctx, prompt)
		return err
	})
	if err != nil {
		return q, err
	}
	return q, errors.Join(r.claim.opened(q.ID), ctx.Err())
}

// await returns a question once it is closed, and the last time at which it was still known to be pending.
func (r *relay) await(ctx context.Context, q v1.Question, began time.Time) (_ v1.Question, lastPending time.Time, err error) {
	id := q.ID
	for lastPending = began; q.Status == v1.QuestionPending; {
		asked := r.wallClock()
		read, pause := r.settings.Inbox.WaitForAnswer, time.Duration(0)
		if asked.Sub(began) > personAway {
			read, pause = r.settings.Inbox.Question, idlePoll
		}
		err := persist(ctx, func() (err error) {
			q, err = read(ctx, id)
			return err
		})
		if err != nil {
			return q, lastPending, err
		}
		if q.Status == v1.QuestionPending {
			lastPending = asked
			if !sleep(ctx, pause) {
				return q, lastPending, ctx.Err()
			}
		}
	}
	return q, lastPending, r.claim.closed(id)
}

// checkStillWanted refuses an answer if the run has been stopped since, or the user has turned answers off.
func (r *relay) checkStillWanted(ctx context.Context) error {
	var signal v1.Signal
	err := persist(ctx, func() (err error) {
		signal, err = r.settings.Ask(ctx, r.session.Agent, r.session.RunID)
		return err
	})
	if err != nil {
		return err
	}
	settings, _ := r.in.Settings(r.session.Project) // Handle reports a mistake in them
	if signal.StopInForce || !r.session.relays(settings) {
		return errUnanswered
	}
	return nil
}
