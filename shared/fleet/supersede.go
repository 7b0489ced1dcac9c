package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"perch/shared/store/table"
)

// A failed or silent run is superseded in two steps. When a run that began
// after the trouble succeeds, the drain notes that in the troubled run. The
// sweep then abandons it, once its alerts have fired and it has gone quiet.

// poolWait is how long after its trouble a run of a pool can be superseded.
// Sooner than that, a sibling's success is another worker's, and no retry.
const poolWait = time.Hour

// trouble is when a run failed or fell silent.
type trouble struct {
	At time.Time `json:"at"`
	// Pool is set if a sibling was heard between the run's start and then.
	Pool bool `json:"pool,omitempty"`
}

func (t trouble) equal(other trouble) bool { return t.At.Equal(other.At) && t.Pool == other.Pool }

// success is a run that succeeded.
type success struct {
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
}

// covers returns the time before which a trouble must lie for the success to make up for it.
func (s success) covers(pool bool) time.Time {
	if pool {
		return earlier(s.Started, s.Ended.Add(-poolWait+time.Nanosecond))
	}
	return s.Started
}

func (s success) makesUpFor(t trouble) bool {
	return !s.Started.IsZero() && !t.At.IsZero() && t.At.Before(s.covers(t.Pool))
}

// troubledAt is when the run failed or fell silent, or zero if it is neither or is settled.
func (r Run) troubledAt(health Health) time.Time {
	switch {
	case !r.open() && r.attention(health) == "":
		return time.Time{}
	case health == Failed:
		return r.failedAt()
	case health == Silent:
		return r.Deadline
	}
	return time.Time{}
}

// madeUpFor reports whether the run only waits to be superseded.
func (r Run) madeUpFor(health Health) bool {
	at := r.troubledAt(health)
	return !at.IsZero() && at.Equal(r.Internal.MadeUpFor)
}

// troubleOf returns the trouble that a success has yet to make up for, or zero.
func (s *Service) troubleOf(ctx context.Context, state *agentState, run Run, known trouble) (trouble, error) {
	health := run.Internal.Class.health()
	at := run.troubledAt(health)
	switch {
	case at.IsZero() || run.madeUpFor(health):
		return trouble{}, nil
	case at.Equal(known.At):
		return known, nil
	}
	overlaps := func(other storedRun) bool {
		return other.ID != run.ID && other.StartedAt.Before(at) && earlier(other.LastSeen, other.EndedAt).After(run.StartedAt)
	}
	if slices.ContainsFunc(state.runs, overlaps) {
		return trouble{At: at, Pool: true}, nil
	}
	// A sibling that began meanwhile may have been summarized away.
	begun, err := s.table.Query(ctx, table.Query{PK: state.agent.ref().runsPK(), Min: run.place(), Max: max(instant(at), run.place()), Limit: 2})
	return trouble{At: at, Pool: len(begun.Items) > 1}, err
}

// troubledRun is an item that lets a success find the runs that it makes up for, and no others.
type troubledRun struct {
	RunID   string  `json:"run_id"`
	Trouble trouble `json:"trouble"`
}

func troublePrefix(pool bool) string {
	if pool {
		return "pool#"
	}
	return "alone#"
}

func (t trouble) key(agent ref, runID string) table.Key {
	return table.Key{PK: agent.troublePK(), SK: troublePrefix(t.Pool) + instant(t.At) + table.Hash(runID)}
}

func moveTrouble(agent ref, runID string, from, to trouble) (ops []table.Op) {
	if !from.At.IsZero() {
		ops = append(ops, table.Remove(from.key(agent, runID)))
	}
	if !to.At.IsZero() {
		ops = append(ops, table.Overwrite(table.Item{Key: to.key(agent, runID)}.With(troubledRun{RunID: runID, Trouble: to})))
	}
	return ops
}

// makeUpFor notes a success in each run that it makes up for. Its cost follows
// the number of those, and doing it twice changes nothing.
func (s *Service) makeUpFor(ctx context.Context, agent Agent, by success) error {
	for _, pool := range []bool{false, true} {
		prefix := troublePrefix(pool)
		q := table.Query{PK: agent.ref().troublePK(), Min: prefix, Max: prefix + instant(by.covers(pool))}
		troubled, err := table.Records[troubledRun](ctx, s.table, q)
		if err != nil {
			return err
		}
		if err := s.noteMadeUp(ctx, agent, troubled...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) noteMadeUp(ctx context.Context, agent Agent, troubled ...troubledRun) error {
	return inParallel(troubled, func(t troubledRun) error {
		return s.updateIfThere(ctx, agent, t.RunID, func(e *edit) error {
			health := e.run.Health(e.now)
			if !e.run.troubledAt(health).Equal(t.Trouble.At) || e.run.madeUpFor(health) {
				return errUnchanged
			}
			e.run.Internal.MadeUpFor = t.Trouble.At
			e.announceFiling()
			e.visitBy(e.now)
			e.wake = true
			return nil
		})
	})
}

// quietAt is when the run counts as no longer heard from. One that said nothing
// after its failure may well have exited; any other gets its whole interval.
func (r Run) quietAt(agent Agent) time.Time {
	if !r.Live() || (r.failing() && !r.Internal.Outlived) {
		return r.LastSeen
	}
	return r.LastSeen.Add(cmp.Or(r.ExpectWithin(agent), DefaultExpectWithin))
}

// supersede abandons a run that a success has made up for, unless something is still due for it.
func (e *edit) supersede(watches []Watch) {
	run := &e.run
	unfired := run.canFallSilent() && !run.nextWatch(watches).IsZero()
	if !run.madeUpFor(run.Health(e.now)) || unfired || run.Stop.Pending() || e.now.Before(run.quietAt(e.agent)) {
		return
	}
	run.Superseded = true
	e.abandon("A later run succeeded")
}
