package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"perch/shared/store/table"
)

// runsTogether is how many finished runs of an agent one write rolls up. Most
// of what a visit costs is the rollups and the summary, which they then share.
const runsTogether = 25

// dueRuns is the runs that one sweep has queued and not yet visited, by agent.
type dueRuns struct {
	mu      sync.Mutex
	waiting map[ref][]table.Key
	// done are those that were rolled up together with another.
	done map[table.Key]bool
	// rolled has, for each workspace whose rollups the sweep has added to, one of its agents.
	rolled map[string]ref
}

func newDueRuns() *dueRuns {
	return &dueRuns{waiting: map[ref][]table.Key{}, done: map[table.Key]bool{}, rolled: map[string]ref{}}
}

func (d *dueRuns) add(key table.Key) {
	if key.SK != runSK {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting[refOf(key)] = append(d.waiting[refOf(key)], key)
}

// take returns the next runs of an agent, each of which it gives only once.
func (d *dueRuns) take(agent ref) []table.Key {
	d.mu.Lock()
	defer d.mu.Unlock()
	waiting := d.waiting[agent]
	n := min(len(waiting), runsTogether)
	d.waiting[agent] = waiting[n:]
	return waiting[:n]
}

// begin reports whether a run still needs its own visit, and takes it off the front of its agent's line.
func (d *dueRuns) begin(key table.Key) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if waiting := d.waiting[refOf(key)]; len(waiting) > 0 && waiting[0] == key {
		d.waiting[refOf(key)] = waiting[1:]
	}
	done := d.done[key]
	delete(d.done, key)
	return !done
}

func (d *dueRuns) finish(keys []table.Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range keys {
		d.done[key] = true
	}
}

func (d *dueRuns) noteRolled(agent ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rolled[agent.workspace] = agent
}

// onlyNeedsRolling reports whether the run is due, and so finished that time can bring it nothing new.
func (r storedRun) onlyNeedsRolling(now time.Time) bool {
	due := r.item.Due.Queue != "" && !r.item.Due.At.After(now)
	return due && r.Outcome() == OutcomeSucceeded && r.Internal.Told == Done && r.Stop.ID == "" && r.Dismissal.Of == "" && r.Internal.Staged == nil
}

// rollTogether visits a run that only needs rolling up, and in the same write
// the like among its agent's other due runs. It reports false if that write lost to another.
func (s *Service) rollTogether(ctx context.Context, agent Agent, first storedRun, due *dueRuns) (bool, error) {
	others, err := s.getRuns(ctx, due.take(agent.ref()))
	if err != nil {
		return false, err
	}
	var sum unrolled
	var ops []table.Op
	var keys []table.Key
	var runs []Run
	for i, run := range append([]storedRun{first}, others...) {
		if !run.onlyNeedsRolling(s.now()) || (i > 0 && run.ID == first.ID) {
			continue
		}
		if sum.batch.MaxOps()+len(ops) > table.MaxOps-2*rollOps {
			break
		}
		u, err := s.readUnrolled(ctx, agent, run.Run)
		if err != nil {
			return false, err
		}
		e := s.edit(agent, run)
		e.due = time.Time{}
		e.markRolled(u, &sum.batch)
		sum.activity, e.run.Error = sum.activity.Plus(u.activity), Preview{}
		ops, keys, runs = append(ops, e.finish()...), append(keys, run.item.Key), append(runs, run.Run)
	}

	rolled, err := sum.batch.Ops(ctx, s.table, agent.Workspace, agent.ID)
	if err != nil {
		return false, err
	}
	state, err := s.readCurrent(ctx, agent.ref())
	if err != nil {
		return false, err
	}
	for _, run := range runs {
		state.include(storedRun{Run: run})
	}
	next := state.summary
	next.Activity = next.Activity.Plus(sum.activity)
	summarized, err := s.summarize(ctx, state, next, len(rolled) > 0)
	if err != nil {
		return false, err
	}
	err = s.table.Write(ctx, slices.Concat(ops, rolled, summarized)...)
	if err == nil {
		due.finish(keys)
	}
	if errors.Is(err, table.ErrConflict) {
		return false, nil
	}
	return true, err
}
