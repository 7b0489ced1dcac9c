package fleet

import (
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/fleet/errorgroup"
	"perch/shared/fleet/vocab"
)

// apply decides what a report does to its run.
func (e *edit) apply(by access.Principal, r *Report) Receipt {
	at := e.timeOf(r)
	if e.run.StartedAt.IsZero() {
		e.run = Run{ID: e.run.ID, State: Running, Owner: by.Owner, StartedAt: at, Interactive: r.Kind == KindToolCall || r.Kind == KindUsage || r.route.gateway}
		e.run.Internal.Guessed = e.run.Interactive
		e.visitBy(e.now.Add(e.config.RollEvery))
	}
	e.liftByPrompt(by, r, at)
	before := e.run
	run := &e.run
	event, kept := run.metered(r)
	event.Fingerprint = run.fingerprintOf(event)
	if kept {
		event = e.record(event, at)
	}
	run.Usage, run.Origin = run.Usage.Plus(event.Usage), run.Origin.with(r.Origin)
	run.Enforced = run.Enforced || r.Enforced
	e.noteCredential(by, r)
	if r.author != "" {
		e.ops = append(e.ops, by.Audit(e.now, "set the status of", e.agent.auditSubject(run.ID)))
	}
	asked := run.Stop.Pending()

	// Usage and heartbeats say nothing that a later event could overrule.
	current := !at.Before(run.Internal.Latest) || r.Kind == KindUsage || r.Kind == KindHeartbeat
	// An observation's word on the run's state is newer than any before it, whichever clocks timed them.
	current = current || (r.observed && (r.Kind == KindStatus || r.End))
	heard := current && (run.Live() || run.reopenedBy(event))
	if heard {
		e.hear()
		e.takeExpectations(by, r)
		e.noteInteractive(r)
		run.showOwnState()
		e.follow(event, r)
		if r.End || run.State.Health() == Done {
			e.end(before, at, r.author)
		}
		run.showWaiting()
	}
	if r.End || event.State.Health() == Done {
		run.Stop.Unconfirmed = false
	}
	if event.Call.Refused && run.Stop.InForce() {
		e.obeyStop()
	}
	e.lapseDismissal()
	e.announceReport(event, heard)
	return Receipt{AgentID: e.agent.ID, RunID: run.ID, EventID: event.ID, fingerprint: event.Fingerprint, StopRequested: asked}.withSignalOf(*run, by, e.now)
}

// fingerprintOf names the error group of an event that tells of an error. A
// failing status that only restates the run's failure tells of none.
func (r Run) fingerprintOf(event Event) string {
	if !event.tellsOfError() {
		return ""
	}
	fingerprint := errorgroup.Fingerprint(event.Message)
	if event.Kind == KindStatus && r.failing() {
		failure := r.Failure()
		same := failure.Text == event.preview().Text || fingerprint == errorgroup.Fingerprint(failure.Text)
		if same || strings.TrimSpace(event.Message) == "" {
			return ""
		}
	}
	return fingerprint
}

// reopenedBy reports whether an event makes an ended run live again. One that
// Perch gave up on needs only to show that it is there.
func (r Run) reopenedBy(event Event) bool {
	if r.Abandoned && r.MayBeExecuting() {
		return event.Kind != KindUsage
	}
	return event.Kind == KindStatus || (event.Kind == KindError && event.Severity != SeverityWarning)
}

// hear counts the report as a sign of life.
func (e *edit) hear() {
	run := &e.run
	if !run.Live() {
		run.EndedAt, run.FinishBy = time.Time{}, time.Time{}
		run.Abandoned, run.Superseded, run.Imported = false, false, false
		run.Internal.Outcome, run.Internal.Presumed = "", false
	}
	run.LastSeen, run.Internal.Excused, run.Internal.AgedOut = later(run.LastSeen, e.now), time.Time{}, false
	run.setDeadline(e.agent)
}

// takeExpectations takes what a report says of when the run is next due.
func (e *edit) takeExpectations(by access.Principal, r *Report) {
	run := &e.run
	if r.ExpectSeconds != nil {
		run.ExpectSeconds = *r.ExpectSeconds
		if setterOf(by) != SetByAdmin && e.agent.outranks(run.ExpectSeconds) {
			run.ExpectSeconds = 0
		}
	}
	if !r.FinishBy.IsZero() {
		run.FinishBy = r.FinishBy.UTC()
	}
	run.setDeadline(e.agent)
}

// follow moves the run's state to where an event says that it is.
func (e *edit) follow(event Event, r *Report) {
	run := &e.run
	if run.failing() {
		run.Internal.FailedAt = run.failedAt() // format 1 has only the state, which may now change
		// A last status and the last of its usage are part of the failure.
		run.Internal.Outlived = run.Internal.Outlived || (event.Kind != KindUsage && event.State.Health() != Failed)
	}
	switch event.Kind {
	case KindStatus:
		if event.QuestionID != "" {
			run.addQuestion(r.question, event)
			return
		}
		run.State, run.Message, run.WaitReason, run.Stop.Interrupted = event.State, event.preview(), event.WaitReason, ""
		switch {
		case event.Fingerprint != "":
			run.fail(event)
		case event.State == Starting, event.State == Running, event.State == Completed && event.Author == "":
			run.forgetFailure()
		}
	case KindError:
		if event.Severity == SeverityWarning {
			run.Internal.Cause = run.Failure()
			run.Error = event.errorPreview()
		} else {
			run.State, run.WaitReason = Error, ""
			run.fail(event)
		}
	case KindToolCall:
		if r.Background || run.outranksCallOf(r) {
			return
		}
		// The call by which an agent reports its failure succeeds, too.
		if event.Call.Status == CallSuccess && !vocab.IsOwnTool(event.Call.Name) {
			run.forgetFailure()
		}
		if run.Internal.FailedAt.IsZero() && run.said().Health() != Working {
			run.backToWork()
		}
	default:
		return
	}
	run.Internal.Latest, run.Internal.LatestSent = event.At, r.sendersAt
	run.Internal.Loop.observe(event)
}

func (r *Run) fail(event Event) {
	r.forgetFailure()
	r.Error, r.Internal.FailedAt = event.errorPreview(), event.At
	if r.Dismissal.Of == Attention(Failed) {
		r.Dismissal = Dismissal{}
	}
}

func (r *Run) forgetFailure() {
	r.Internal.FailedAt, r.Internal.Outlived, r.Internal.Cause = time.Time{}, false, Preview{}
}

func (r *Run) backToWork() {
	r.WaitReason = ""
	if r.State == Stopping {
		r.Stop.Interrupted = Running
	} else {
		r.State = Running
	}
}

// end ends the run, which answers a pending stop request. before is the run as
// the report found it, and author whoever ends it by hand.
func (e *edit) end(before Run, at time.Time, author string) {
	run := &e.run
	e.endTerm()
	run.EndedAt = at
	switch health := before.Health(e.now); {
	case !before.Live() && (before.said() == run.State || run.State == Offline || author != "") && !before.Abandoned:
		run.EndedAt = before.EndedAt // it had ended already
		if run.State == Offline {
			run.Internal.Outcome = before.Outcome()
		}
	case author != "" && (health == Failed || health == Silent):
		run.EndedAt = later(before.Internal.Latest, before.StartedAt) // the wait for a person is no part of its duration
	}
	run.Internal.Loop = loop{}
	if author != "" {
		run.Internal.Presumed = before.MayBeExecuting()
		if run.State.Health() == Done {
			e.dismiss(author)
		}
	}
	if run.Stop.InForce() && before.MayBeExecuting() && author == "" {
		run.Stop.Finished = run.State != Stopped && run.State != Offline && !run.Stop.Forced
	}
	if run.Stop.Pending() {
		run.Stop.Status, run.Stop.ResolvedAt = StopAcknowledged, e.now
	}
	e.visitBy(e.now.Add(e.config.RollEvery))
}

// announceReport writes the outbox items, if any, that a report calls for.
func (e *edit) announceReport(event Event, heard bool) {
	run := &e.run
	if len(run.Internal.Quiet) > 0 && heard && run.Health(e.now) != Silent {
		// The report's own change follows, so this one leaves the state untold.
		told := e.told
		run.Internal.Quiet = nil
		e.announce(Change{Kind: ChangeHeard, Preview: run.Message, Author: event.Author})
		e.told, run.Internal.Told = told, told.health
	}
	change := Change{Preview: event.preview(), EventID: event.ID, Author: event.Author}
	switch {
	case event.Kind == KindError:
		change.Kind, change.Severity, change.Fingerprint, change.At = ChangeError, event.Severity, event.Fingerprint, event.At
	case event.Fingerprint != "":
		change.Kind, change.Severity, change.Fingerprint, change.At = ChangeStatus, SeverityError, event.Fingerprint, event.At
	case event.QuestionID != "":
		change.Kind, change.QuestionID = ChangeStatus, event.QuestionID
	case e.untold() && (event.Kind == KindStatus || run.State != e.told.state):
		change.Kind = ChangeStatus
	case e.untold():
		change.Kind = ChangeHealth
	default:
		return
	}
	if event.Kind == KindToolCall {
		change.Tool = event.Call.Name
	}
	e.announce(change)
}
