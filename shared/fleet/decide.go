package fleet

import (
	"time"

	"perch/shared/access"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/table"
)

// apply decides what a report does to its run.
func (e *edit) apply(by access.Principal, r *Report) Receipt {
	at := e.timeOf(r)
	if !e.was.item.Exists() {
		e.run = Run{ID: e.run.ID, State: Running, Owner: by.Owner, StartedAt: at, Interactive: r.Kind == KindToolCall || r.Kind == KindUsage}
		e.visitBy(e.now.Add(e.config.RollEvery))
	}
	run, event := &e.run, r.event()
	if event.Kind != KindHeartbeat {
		event = e.record(event, at)
	}
	run.Usage = run.Usage.Plus(event.Usage)
	if r.Enforced && !run.Enforced {
		run.Enforced = true
		if r.RunID != "" {
			owner := table.Item{Key: ownerKey(e.agent.Workspace, run.ID), Expires: e.now.Add(ownerKept)}
			e.ops = append(e.ops, table.Overwrite(owner.With(named{e.agent.ID})))
		}
	}
	if r.Resume && run.Stop.InForce() && at.After(run.Stop.CreatedAt) {
		e.liftStop()
	}
	asked := run.Stop.Pending()

	// Usage and heartbeats say nothing that a later event could overrule.
	current := !at.Before(run.Internal.Latest) || r.Kind == KindUsage || r.Kind == KindHeartbeat
	heard := current && (run.Live() || reopens(event))
	if heard {
		e.hear(r)
		e.follow(event, r.Background)
		if r.End || run.State.Health() == Done {
			e.end(at)
		}
	}
	if event.Call.Refused && run.Stop.InForce() {
		e.obeyStop()
	}
	e.announceReport(event, heard)
	return Receipt{AgentID: e.agent.ID, RunID: run.ID, EventID: event.ID, StopRequested: asked, Stop: run.Stop}
}

// timeOf is when a report happened. One with no time of its own is the run's
// newest, even if this instance's clock is behind the last writer's.
func (e *edit) timeOf(r *Report) time.Time {
	if r.At.IsZero() {
		if latest := e.run.Internal.Latest; e.now.Before(latest) {
			return latest.Add(time.Microsecond)
		}
		return e.now
	}
	return earlier(r.At.UTC().Truncate(time.Microsecond), later(e.now, e.run.Internal.Latest))
}

func reopens(event Event) bool {
	return event.Kind == KindStatus || (event.Kind == KindError && event.Severity != SeverityWarning)
}

// hear counts the report as a sign of life.
func (e *edit) hear(r *Report) {
	run := &e.run
	if !run.Live() {
		run.EndedAt, run.FinishBy, run.Abandoned, run.Imported = time.Time{}, time.Time{}, false, false
	}
	if r.ExpectSeconds != nil {
		run.ExpectSeconds = *r.ExpectSeconds
	}
	if !r.FinishBy.IsZero() {
		run.FinishBy = r.FinishBy.UTC()
	}
	if r.Interactive != nil {
		run.Interactive = *r.Interactive
	}
	run.LastSeen, run.Internal.Excused = later(run.LastSeen, e.now), time.Time{}
	run.setDeadline(e.agent)
}

// follow moves the run's state to where an event says that it is.
func (e *edit) follow(event Event, background bool) {
	run := &e.run
	switch event.Kind {
	case KindStatus:
		run.State, run.Message, run.WaitReason, run.Stop.Interrupted = event.State, event.preview(), event.WaitReason, ""
		if event.State.Health() == Failed {
			run.Error = event.errorPreview()
		}
	case KindError:
		run.Error = event.errorPreview()
		if event.Severity != SeverityWarning {
			run.State, run.WaitReason = Error, ""
		} else if run.said().Health() == Failed {
			run.backToWork()
		}
	case KindToolCall:
		if background {
			return
		}
		if run.said().Health() != Working {
			run.backToWork()
		}
	default:
		return
	}
	run.Internal.Latest = event.At
	run.Internal.Loop.observe(event)
}

func (r *Run) backToWork() {
	r.WaitReason = ""
	if r.State == Stopping {
		r.Stop.Interrupted = Running
	} else {
		r.State = Running
	}
}

// end ends the run, which answers a pending stop request.
func (e *edit) end(at time.Time) {
	run := &e.run
	run.EndedAt = at
	if !e.was.Live() && e.was.State == run.State {
		run.EndedAt = e.was.EndedAt // it only said so again
	}
	run.Internal.Loop = loop{}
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
		e.announce(Change{Kind: ChangeHeard, Preview: run.Message})
		e.told, run.Internal.Told = told, told.health
	}
	change := Change{Preview: event.preview(), EventID: event.ID}
	switch {
	case event.Kind == KindError:
		change.Kind, change.Severity, change.Fingerprint, change.At = ChangeError, event.Severity, event.Fingerprint, event.At
	case e.untold() && (event.Kind == KindStatus || run.State != e.told.state):
		change.Kind = ChangeStatus
		if event.Kind == KindStatus && event.State.Health() == Failed {
			change.Severity, change.Fingerprint = SeverityError, errorgroup.Fingerprint(event.Message)
		}
	case e.untold():
		change.Kind = ChangeHealth
	case event.State.Health() == Failed && run.Error != e.was.Error && errorgroup.Fingerprint(event.Message) != errorgroup.Fingerprint(e.was.Error.Text):
		// A failed run that fails in a new way has news, though its state is the same.
		change.Kind, change.Severity, change.Fingerprint = ChangeStatus, SeverityError, errorgroup.Fingerprint(event.Message)
	case event.Usage != (Usage{}):
		change.Kind = ChangeUsage
	default:
		return
	}
	if event.Kind == KindToolCall {
		change.Tool = event.Call.Name
	}
	e.announce(change)
}
