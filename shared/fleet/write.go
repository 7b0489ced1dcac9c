package fleet

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/table"
)

// mark remembers that a report with an idempotency key was stored.
type mark struct {
	Receipt
	// Digest and Detail tell a repeat from another report that reuses the key.
	// Format 1 stored no Detail.
	Digest string `json:"digest"`
	Detail string `json:"detail,omitempty"`
}

func (m mark) matches(r *Report) bool {
	return m.Digest == r.digest() && (m.Detail == "" || m.Detail == r.detail())
}

func (r *Report) digest() string {
	return table.Hash(r.RunID, string(r.Kind), string(r.State), r.Message, r.Call.Name, valueOf(r.Call.Input), r.Call.InputHash)
}

// detail covers the rest of what a report says. It leaves out the time and the
// duration, which a sender may measure again when it repeats the report.
func (r *Report) detail() string {
	e := r.event()
	e.Call.DurationMS, e.Metadata = nil, text.CanonicalJSON(e.Metadata)
	return table.Hash(string(text.MustJSON(e)), strconv.Itoa(valueOf(r.ExpectSeconds)))
}

// Report is the one way in for what agents say: it reads, decides, and stores
// the outcome in one atomic write. When it returns no error, the report is
// durable.
func (s *Service) Report(ctx context.Context, by access.Principal, r Report) (Receipt, error) {
	if err := r.prepare(); err != nil {
		return Receipt{}, err
	}
	release, err := s.writers.take(ctx, r.Target)
	if err != nil {
		return Receipt{}, err
	}
	defer release()
	var receipt Receipt
	err = table.Retry(ctx, func() (err error) {
		receipt, err = s.tryReport(ctx, by, &r)
		return err
	})
	if err != nil {
		return Receipt{}, fmt.Errorf("store %s report: %w", r.Kind, err)
	}
	return receipt, nil
}

func (s *Service) tryReport(ctx context.Context, by access.Principal, r *Report) (Receipt, error) {
	found, err := s.locate(ctx, by.Workspace, r)
	if errors.Is(err, errUnregistered) {
		if _, _, err := s.register(ctx, by, r.AgentName, func(*Agent) {}); err != nil {
			return Receipt{}, err
		}
		found, err = s.locate(ctx, by.Workspace, r)
	}
	if err != nil {
		return Receipt{}, err
	}
	if found.mark.Exists() {
		return s.repeat(ctx, r, found)
	}
	e := s.edit(found.agent, found.run)
	e.ops = found.guards
	receipt := e.apply(by, r)
	if found.run.Stop.InForce() && !e.run.Stop.InForce() {
		e.ops = append(e.ops, by.Audit(e.now, "lifted, by a new prompt, the stop of", found.agent.auditSubject(e.run.ID)))
	}
	if r.author != "" {
		e.ops = append(e.ops, by.Audit(e.now, "set the status of", found.agent.auditSubject(r.RunID)))
	}
	if r.IdempotencyKey != "" {
		found.mark.Expires = e.now.Add(rememberFor)
		e.ops = append(e.ops, table.Put(found.mark.With(mark{Receipt: receipt, Digest: r.digest(), Detail: r.detail()})))
	}
	return receipt, s.table.Write(ctx, e.finish()...)
}

// repeat answers a report that was stored before, with the stop signal as it is now.
func (s *Service) repeat(ctx context.Context, r *Report, found located) (Receipt, error) {
	first, err := table.Decode[mark](found.mark)
	if err != nil {
		return Receipt{}, err
	}
	if !first.matches(r) {
		return Receipt{}, fault.Conflict("Idempotency-Key was already used for a different report of this agent")
	}
	run := found.run.Run
	if run.ID != first.RunID {
		if run, _, err = table.Load[Run](ctx, s.table, found.agent.ref().runKey(first.RunID)); err != nil {
			return Receipt{}, err
		}
	}
	first.Stop = run.Stop
	first.StopRequested = run.Stop.Pending() || (r.State == Stopped && run.Stop.Status == StopAcknowledged)
	return first.Receipt, nil
}

// storedRun is a run with the item that it was read from, which does not
// exist if the run is yet to begin.
type storedRun struct {
	Run
	item table.Item
}

func decodeRun(it table.Item) (storedRun, error) {
	run, err := table.Decode[Run](it)
	return storedRun{run, it}, err
}

// edit gathers a change to one run and all that must be written with it.
type edit struct {
	agent  Agent
	run    Run
	was    storedRun
	now    time.Time
	config Config
	ops    []table.Op
	// told is the run as the latest outbox item has it.
	told condition
	// due is when the sweep is to visit the run.
	due time.Time
}

func (s *Service) edit(agent Agent, run storedRun) *edit {
	return &edit{agent: agent, run: run.Run, was: run, now: s.now(), config: s.config, told: run.condition(run.Internal.Told), due: run.item.Due.At}
}

// errUnchanged ends an update with nothing to write.
var errUnchanged = errors.New("unchanged")

// update changes a run that exists, as a report would.
func (s *Service) update(ctx context.Context, agent Agent, runID string, change func(*edit) error) error {
	release, err := s.writers.take(ctx, Target{AgentID: agent.ID, RunID: runID})
	if err != nil {
		return err
	}
	defer release()
	return table.Retry(ctx, func() error {
		run, item, err := table.Load[Run](ctx, s.table, agent.ref().runKey(runID))
		if err != nil {
			return err
		}
		if !item.Exists() {
			return errNoRun
		}
		e := s.edit(agent, storedRun{run, item})
		if err := change(e); errors.Is(err, errUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		return s.table.Write(ctx, e.finish()...)
	})
}

// record adds an event to the run's history.
func (e *edit) record(event Event, at time.Time) Event {
	event.ID, event.At = newID(at), at
	event.AgentID, event.AgentName, event.RunID = e.agent.ID, e.agent.Name, e.run.ID
	if event.Kind == KindError {
		event.Fingerprint = errorgroup.Fingerprint(event.Message)
	}
	e.run.Internal.Events++
	e.ops = append(e.ops, table.Overwrite(event.item(e.agent.Workspace, ordinal(e.run.Internal.Events), e.now)))
	e.visitBy(e.now.Add(e.config.RollEvery))
	return event
}

// announce adds an outbox item, filled in with the run as it now is.
func (e *edit) announce(c Change) {
	r := &e.run
	r.Internal.Changes++
	c.RunID, c.Number, c.Interactive, c.Usage = r.ID, r.Internal.Changes, r.Interactive, r.Usage
	c.State, c.PreviousState, c.WaitReason = r.State, e.told.state, r.WaitReason
	c.Health, c.PreviousHealth, c.Ended = r.Health(e.now), e.told.health, !r.Live()
	c.LastSeen, c.StopInForce = r.LastSeen, r.Stop.InForce()
	c.Outcome, c.Owner, c.Origin = r.Outcome(), r.Owner, r.Origin
	e.told, r.Internal.Told = r.condition(c.Health), c.Health
	e.ops = append(e.ops, c.put(e.agent, ordinal(c.Number), e.now))
}

// untold reports whether the outbox has yet to hear of the run as it now is.
func (e *edit) untold() bool { return e.run.condition(e.run.Health(e.now)) != e.told }

// condition is the part of a run in which any difference is notable.
type condition struct {
	state         State
	health        Health
	wait          WaitReason
	live, stopped bool
}

func (r Run) condition(h Health) condition {
	return condition{state: r.State, health: h, wait: r.WaitReason, live: r.Live(), stopped: r.Stop.InForce()}
}

// visitBy makes the sweep come no later than at. A visit that is too early
// only finds that out, which is cheaper than moving it at every report.
func (e *edit) visitBy(at time.Time) { e.due = earlier(e.due, at) }

// finish returns the whole write.
func (e *edit) finish() []table.Op {
	r, agent := e.run, e.agent.ref()
	if r.Live() && r.said().Health() != Waiting && r.Deadline.After(e.now) {
		e.visitBy(r.Deadline)
	}
	if r.Stop.Pending() {
		e.visitBy(r.Stop.CreatedAt.Add(e.config.StopTimeout))
	}
	if r.open() {
		e.visitBy(r.abandonAt())
	}

	begun, pointer := !e.was.item.Exists(), runPointer{r.ID}
	if begun {
		e.ops = append(e.ops, table.Overwrite(table.Item{Key: table.Key{PK: agent.runsPK(), SK: r.place()}}.With(pointer)))
	}
	// The marker outlasts the run until a sweep has put its end in the summary.
	if begun || (r.open() && !e.was.open()) {
		e.ops = append(e.ops, table.Overwrite(table.Item{Key: agent.key(openPrefix + r.place())}.With(pointer)))
	}

	item := e.was.item.With(r)
	item.Due = (table.Due{})
	if !e.due.IsZero() {
		item.Due = table.Due{Queue: SweepQueue, At: e.due}
	}
	return append(e.ops, table.Put(item))
}
