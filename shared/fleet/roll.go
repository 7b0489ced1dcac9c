package fleet

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

const (
	// rollEvents and rollOps bound what one visit rolls up.
	rollEvents = 5000
	rollOps    = 32
	// maxIndexLag is when an event that the index still lacks must have expired.
	maxIndexLag = time.Hour
)

// unrolled is a run's events that the rollups lack, added up.
type unrolled struct {
	batch    rollup.Batch
	activity rollup.Hours
	// through is the number of the last event in it; more is set if others wait.
	through int64
	more    bool
	// hasStaged is set if the event that the run has staged is among them.
	hasStaged bool
}

func (u *unrolled) add(e Event) {
	u.activity = u.activity.Plus(rollup.One(e.At))
	if e.Usage != (Usage{}) {
		u.batch.Used(e.At, e.Model, e.Usage)
		if !e.Announced {
			u.batch.UsedDaily(e.At, e.Model, e.Usage)
		}
	}
	if e.IsError() {
		u.batch.Erred(e.At)
	}
	if e.Kind == KindToolCall {
		u.batch.Called(e.At, e.Call.Name, e.Call.DurationMS, e.Call.Status)
	}
}

// readUnrolled reads on from the last event that was rolled up. The index can
// lag, so it stops at a gap in the events' numbers.
func (s *Service) readUnrolled(ctx context.Context, agent Agent, run Run) (*unrolled, error) {
	u := &unrolled{through: run.Internal.Rolled}
	if u.through == run.Internal.Events {
		return u, nil
	}
	indexed := s.now().Sub(run.LastSeen) > maxIndexLag
	q := table.Query{Index: table.ByA, PK: agent.ref().runPK(run.ID), Min: ordinal(u.through + 1), Max: ordinal(run.Internal.Events)}
	for it, err := range table.All(ctx, s.table, q) {
		if err != nil {
			return nil, err
		}
		events, err := eventsIn(it)
		if err != nil {
			return nil, err
		}
		last, err := strconv.ParseInt(it.A.SK, 10, 64)
		if err != nil {
			return nil, err
		}
		for i, event := range events {
			number := last - int64(len(events)-1-i)
			if number <= u.through {
				continue
			}
			if number != u.through+1 && !indexed && s.now().Sub(event.At) < 24*time.Hour {
				return u, nil
			}
			u.add(event)
			u.through = number
			u.hasStaged = u.hasStaged || (run.Internal.Staged != nil && run.Internal.Staged.Number == number)
			if number-run.Internal.Rolled >= rollEvents || u.batch.MaxOps() >= rollOps {
				u.more = true
				return u, nil
			}
		}
	}
	if indexed {
		u.through = run.Internal.Events
	}
	return u, nil
}

// rollUp adds to a visit the writes that keep rollups and the summary current.
func (s *Service) rollUp(ctx context.Context, e *edit, u *unrolled, due *dueRuns) error {
	run := &e.run
	// A run with a short deadline is visited often. If that brought no news, its
	// events wait their turn, which keeps the visit to one item.
	turn := time.Unix(run.Internal.CaughtUp, 0).Add(e.config.RollEvery)
	if e.now.Before(turn) && run.Live() && len(e.ops) == 0 && !run.aged(e.now) {
		e.visitBy(turn)
		return nil
	}
	var batch rollup.Batch
	active := e.markRolled(u, &batch)
	rolled, err := batch.Ops(ctx, s.table, e.agent.Workspace, e.agent.ID)
	if err != nil {
		return err
	}

	state, err := s.readAgent(ctx, e.agent.ref())
	if err != nil {
		return err
	}
	if _, read := state.find(run.ID); active && !read {
		e.refile = true
	}
	if run.aged(e.now) && run.LastSeen.Before(state.lastSeen()) {
		run.Internal.AgedOut = true
	}
	state.include(storedRun{Run: *run})
	sum := state.summary
	sum.Activity = sum.Activity.Plus(u.activity)
	summarized, err := s.summarize(ctx, state, sum, false)
	if err != nil {
		return err
	}
	if len(rolled) > 0 {
		due.noteRolled(e.agent.ref())
	}
	e.ops = append(append(e.ops, rolled...), summarized...)
	if !run.failing() {
		run.Error = Preview{}
	}
	return nil
}

// announceRolled changes the Version of each workspace whose rollups a finished
// sweep has added to, for the pages that are open. Once is cheaper than with each run.
func (s *Service) announceRolled(ctx context.Context, due *dueRuns) error {
	var writes errgroup.Group
	writes.SetLimit(visitsAtOnce)
	for _, agent := range due.rolled {
		writes.Go(func() error {
			return table.Retry(ctx, func() error {
				count, err := s.recount(ctx, agent, summary{}, summary{})
				if err != nil {
					return err
				}
				return s.table.Write(ctx, count)
			})
		})
	}
	return writes.Wait()
}

// markRolled adds to a batch what the rollups lack of the run, and notes in the
// run that they have it. It reports whether the run is live, and had new events.
func (e *edit) markRolled(u *unrolled, batch *rollup.Batch) (active bool) {
	run := &e.run
	if u.through == run.Internal.Events {
		run.Internal.CaughtUp = e.now.Unix()
	}
	counted := run.asCounted(e.now)
	batch.Include(&u.batch)
	batch.Concluded(run.firstStart(), run.Internal.Counted, counted)
	// A run that has been active is likely to go on, and looking again in a
	// while is cheaper than having its next report ask for that.
	active = run.Live() && u.through > run.Internal.Rolled
	if active || u.through < run.Internal.Events {
		e.visitBy(e.now.Add(e.config.RollEvery))
	}
	if u.more {
		e.visitBy(e.now)
	}
	run.Internal.Rolled, run.Internal.Counted = u.through, counted
	return active
}

// rollUpRest adds to the rollups what they lack of a deleted agent's run, so
// that the workspace keeps the spend of its last minutes too.
func (s *Service) rollUpRest(ctx context.Context, key table.Key) error {
	at := refOf(key)
	for more := true; more; {
		err := table.Retry(ctx, func() error {
			more = false
			run, item, err := table.Load[Run](ctx, s.table, key)
			if err != nil || run.Internal.Rolled == run.Internal.Events {
				return err
			}
			u, err := s.readUnrolled(ctx, Agent{Workspace: at.workspace, ID: at.id}, run)
			if err != nil {
				return err
			}
			counted := run.asCounted(s.now())
			u.batch.Concluded(run.firstStart(), run.Internal.Counted, counted)
			ops, err := u.batch.Ops(ctx, s.table, at.workspace, at.id)
			if err != nil {
				return err
			}
			run.Internal.Rolled, run.Internal.Counted, more = u.through, counted, u.more
			return s.table.Write(ctx, append(ops, table.Put(item.With(run)))...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// asCounted is how the run counts in the rollups, for now.
func (r Run) asCounted(now time.Time) rollup.Outcome {
	o := rollup.Outcome{Result: rollup.Unfinished, Ended: r.Outcome()}
	switch health := r.Health(now); {
	case r.failing() || (health == Silent && !r.Interactive):
		o.Result = rollup.Failed
	case health == Done:
		o.Result = rollup.Finished
	}
	if r.failing() || (!r.Live() && !r.Abandoned) {
		o.Timed, o.MS = true, r.Duration().Milliseconds()
	}
	return o
}
