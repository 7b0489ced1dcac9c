package fleet

import (
	"context"
	"errors"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Run returns one run, with its message whole.
func (s *Service) Run(ctx context.Context, workspace, agentID, runID string) (RunView, error) {
	agent, err := s.Profile(ctx, workspace, agentID)
	if err != nil {
		return RunView{}, err
	}
	run, item, err := table.Load[Run](ctx, s.table, agent.ref().runKey(runID))
	if err == nil && !item.Exists() {
		err = errNoRun
	}
	if err != nil {
		return RunView{}, err
	}
	err = s.expand(ctx, agent.ref(), &run.Message)
	return run.view(agent, s.now()), err
}

// Runs lists an agent's runs, the latest to start first.
func (s *Service) Runs(ctx context.Context, workspace, agentID string, r paging.Request) (paging.Of[RunView], error) {
	agent, err := s.Profile(ctx, workspace, agentID)
	if err != nil {
		return paging.Of[RunView]{}, err
	}
	pointers, _ := paging.Items(ctx, s.table, r, table.Query{PK: agent.ref().runsPK(), Reverse: true})
	now := s.now()
	return paging.Take(r, s.pointedRuns(ctx, agent.ref(), pointers, r.Size()+1), storedRun.place, func(run storedRun) (RunView, bool, error) {
		return run.view(agent, now), true, nil
	})
}

// pointedRuns yields the runs that pointers name, reading batch at a time.
func (s *Service) pointedRuns(ctx context.Context, at ref, pointers iter.Seq2[table.Item, error], batch int) iter.Seq2[storedRun, error] {
	return inBatches(pointers, batch, func(pointers []table.Item) ([]storedRun, error) {
		var keys []table.Key
		for _, it := range pointers {
			pointer, err := table.Decode[marker](it) // an entry names its run in the same way
			if err != nil {
				return nil, err
			}
			// A marker that moves during a long read can be met twice.
			if key := at.runKey(pointer.RunID); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		return s.getRuns(ctx, keys)
	})
}

// inBatches yields what load makes of a sequence, size values at a time.
func inBatches[V, T any](values iter.Seq2[V, error], size int, load func([]V) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		var batch []V
		flush := func() bool {
			loaded, err := load(batch)
			if batch = nil; err != nil {
				yield(none, err)
				return false
			}
			return !slices.ContainsFunc(loaded, func(v T) bool { return !yield(v, nil) })
		}
		for v, err := range values {
			if err != nil {
				yield(none, err)
				return
			}
			batch = append(batch, v)
			if len(batch) == size && !flush() {
				return
			}
		}
		if len(batch) > 0 {
			flush()
		}
	}
}

// allRuns returns an agent's current runs, however many, and its latest.
func (s *Service) allRuns(ctx context.Context, state *agentState) ([]Run, error) {
	stored := state.runs
	if state.more {
		// Markers move while they are read, so they are all read before any run is.
		at := state.agent.ref()
		markers, err := table.Collect(table.All(ctx, s.table, table.Query{PK: at.key("").PK, Prefix: openPrefix}), 0)
		if err != nil {
			return nil, err
		}
		others, err := table.Collect(s.pointedRuns(ctx, at, withoutErrors(markers), 100), 0)
		if err != nil {
			return nil, err
		}
		stored = slices.Concat(stored, others)
	}
	var runs []Run
	seen := map[string]bool{}
	for _, run := range stored {
		if !seen[run.ID] {
			runs, seen[run.ID] = append(runs, run.Run), true
		}
	}
	return runs, nil
}

func withoutErrors[T any](values []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, v := range values {
			if !yield(v, nil) {
				return
			}
		}
	}
}

// parallelWrites bounds the runs of one agent that are changed at once.
const parallelWrites = 16

func inParallel[T any](values []T, do func(T) error) error {
	var work errgroup.Group
	work.SetLimit(parallelWrites)
	for _, v := range values {
		work.Go(func() error { return do(v) })
	}
	return work.Wait()
}

// addressed returns an agent and the run named, or all its runs if none is.
func (s *Service) addressed(ctx context.Context, workspace, agentID, runID string) (AgentView, []Run, error) {
	at, err := agentRef(workspace, agentID)
	if err != nil {
		return AgentView{}, nil, err
	}
	state, err := s.readAgent(ctx, at)
	if err != nil {
		return AgentView{}, nil, err
	}
	if runID != "" {
		run, err := s.Run(ctx, workspace, agentID, runID)
		return state.view(s.now()), []Run{run.Run}, err
	}
	runs, err := s.allRuns(ctx, state)
	return state.view(s.now()), runs, err
}

// updateRuns changes each of runs that still fits when it is read again, and
// returns those as changed. once is written with the first that changes.
func (s *Service) updateRuns(ctx context.Context, agent Agent, runs []Run, fits func(Run) bool, change func(*edit), once ...table.Op) ([]Run, error) {
	changed := make([]Run, len(runs))
	updateOne := func(i int, more ...table.Op) error {
		err := s.update(ctx, agent, runs[i].ID, func(e *edit) error {
			changed[i] = Run{}
			if !fits(e.run) {
				return errUnchanged
			}
			change(e)
			changed[i] = e.run
			e.ops = append(e.ops, more...)
			return nil
		})
		if errors.Is(err, errNoRun) {
			changed[i] = Run{}
			return nil
		}
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for i, run := range runs {
		switch {
		case !fits(run):
		case len(once) == 0:
			writes.Go(func() error { return updateOne(i) })
		default:
			if err := updateOne(i, once...); err != nil {
				return nil, err
			}
			if changed[i].ID != "" {
				once = nil
			}
		}
	}
	err := writes.Wait()
	return slices.DeleteFunc(changed, func(run Run) bool { return run.ID == "" }), err
}

func (s *Service) updateOpenRuns(ctx context.Context, agent Agent, fits func(Run) bool, change func(*edit)) error {
	_, runs, err := s.addressed(ctx, agent.Workspace, agent.ID, "")
	if err == nil {
		_, err = s.updateRuns(ctx, agent, runs, fits, change)
	}
	if errors.Is(err, errNoAgent) {
		return nil
	}
	return err
}
