package fleet

import (
	"context"
	"errors"
	"time"

	"perch/shared/store/table"
)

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
	// bytes is the size of the first measured ops.
	measured, bytes int
	// told is the run as the latest outbox item has it, and spent what it has used since.
	told  condition
	spent []Spent
	// due is when the sweep is to visit the run, and wake starts the sweep for it.
	due  time.Time
	wake bool
	// refile moves the run's marker to the front of its class.
	refile bool
	// observes is set for an Observation.
	observes bool
	// latest is the last event that was recorded, and pack those that have no op yet.
	latest Event
	pack   pack
	// marks are those among the ops.
	marks map[table.Key]mark
	// onTermEnd is the service's.
	onTermEnd func(workspace string, run RunRef) table.Op
}

func (s *Service) edit(agent Agent, run storedRun) *edit {
	return &edit{
		agent: agent, run: run.Run, was: run, now: s.now(), config: s.config,
		told: run.condition(run.Internal.Told), due: run.item.Due.At, onTermEnd: s.onTermEnd,
	}
}

// errUnchanged ends an update with nothing to write.
var errUnchanged = errors.New("unchanged")

// update changes a run that exists, as a report would.
func (s *Service) update(ctx context.Context, agent Agent, runID string, change func(*edit) error) error {
	release, err := s.writers.Take(ctx, Target{AgentID: agent.ID, RunID: runID})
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

// updateIfThere is update for a run that may have been deleted.
func (s *Service) updateIfThere(ctx context.Context, agent Agent, runID string, change func(*edit) error) error {
	if err := s.update(ctx, agent, runID, change); !errors.Is(err, errNoRun) {
		return err
	}
	return nil
}

// record adds an event to the run's history.
func (e *edit) record(event Event, at time.Time) Event {
	event.ID, event.At = newID(at), at
	event.AgentID, event.AgentName, event.RunID = e.agent.ID, e.agent.Name, e.run.ID
	if event.Usage != (Usage{}) {
		event.Announced = true
		e.noteSpent(event)
	}
	e.run.Internal.Events++
	e.run.Internal.Newest = later(e.run.Internal.Newest, at)
	e.latest = event
	e.store(event)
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
	c.OpenQuestions = r.Asking.Open
	c.Spent = e.takeSpent()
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

// finish returns the whole write. Its last op puts the run.
func (e *edit) finish() []table.Op {
	run := &e.run
	e.storePack()
	if !run.Live() {
		run.Messages = nil
	}
	for len(e.spent) > 0 {
		e.announce(Change{Kind: ChangeUsage})
	}
	if !run.Internal.Newest.After(later(run.Internal.Latest, run.LastSeen)) {
		run.Internal.Newest = time.Time{}
	}
	e.moveMarker()
	e.relist()
	if !e.was.item.Exists() {
		e.ops = append(e.ops, table.Overwrite(table.Item{Key: run.entryKey(e.agent.ref())}.With(entry{RunID: run.ID})))
	}
	e.planVisit()

	item := e.was.item
	item.Due = table.Due{}
	if !e.due.IsZero() {
		item.Due = table.Due{Queue: SweepQueue, At: e.due, Wake: e.wake}
	}
	return append(e.ops, table.Put(e.config.encode(item, run)))
}

// planVisit has the sweep come when time alone would next change the run.
func (e *edit) planVisit() {
	run := e.run
	visitIfAhead := func(at time.Time) {
		if at.After(e.now) {
			e.visitBy(at)
		}
	}
	if run.Live() && run.reported() != Waiting {
		visitIfAhead(run.Deadline)
	}
	if run.Stop.Pending() {
		e.visitBy(run.Stop.CreatedAt.Add(e.config.StopTimeout))
	}
	if !run.Live() && run.StopOutstanding(e.now) {
		visitIfAhead(run.lastCallAt())
	}
	if run.Internal.Class.attention() {
		visitIfAhead(run.agesAt())
	}
	if run.madeUpFor(run.Health(e.now)) {
		visitIfAhead(run.quietAt(e.agent))
	}
	if run.open() {
		e.visitBy(run.unheardFor(abandonAfter))
	}
}
