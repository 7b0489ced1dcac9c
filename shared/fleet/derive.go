package fleet

import (
	"context"
	"slices"

	"perch/shared/fleet/errorgroup"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// derive returns the fleet's own writes for consecutive changes of one run, of
// which there is at least one. last means that none is queued behind them. What
// it does to other runs it writes at once, as doing so twice changes nothing.
func (s *Service) derive(ctx context.Context, state *agentState, changes []Change, last bool, o Observer) ([]table.Op, error) {
	var errs []Event
	for _, c := range changes {
		if c.Kind == ChangeError {
			errs = append(errs, Event{Kind: KindError, At: c.At, AgentID: c.AgentID, AgentName: c.AgentName, Message: c.Message, Severity: c.Severity, Fingerprint: c.Fingerprint})
		}
		if c.State == Completed && c.PreviousState != Completed && c.Kind == ChangeStatus {
			if err := s.abandonEarlier(ctx, state, c); err != nil {
				return nil, err
			}
		}
	}
	ops, err := s.regroup(ctx, state.agent.Workspace, errs, (*errorgroup.Group).Add)
	if err != nil {
		return nil, err
	}
	if !last {
		return ops, nil
	}
	if runID := changes[0].RunID; runID != "" {
		if err := s.armWatches(ctx, state, runID, o); err != nil {
			return nil, err
		}
	}
	summarized, err := s.summarize(ctx, state, rollup.Hours{}, true)
	return append(ops, summarized...), err
}

// runOf returns a run of an agent, from what was read of the agent if possible.
func (s *Service) runOf(ctx context.Context, state *agentState, runID string) (storedRun, error) {
	if i := slices.IndexFunc(state.runs, func(run storedRun) bool { return run.ID == runID }); i >= 0 {
		return state.runs[i], nil
	}
	run, item, err := table.Load[Run](ctx, s.table, state.agent.ref().runKey(runID))
	return storedRun{run, item}, err
}

// abandonEarlier gives up the silent and failed runs that a completed one has made up for.
func (s *Service) abandonEarlier(ctx context.Context, state *agentState, c Change) error {
	completed, err := s.runOf(ctx, state, c.RunID)
	if err != nil {
		return err
	}
	runs, err := s.allRuns(ctx, state)
	if err != nil {
		return err
	}
	_, err = s.updateRuns(ctx, state.agent, runs, func(run Run) bool {
		troubled := run.Health(c.At) == Silent || run.said().Health() == Failed
		return run.open() && troubled && run.ID != c.RunID && !run.StartedAt.After(completed.StartedAt) && !run.LastSeen.After(c.At)
	}, func(e *edit) { e.abandon("A later run completed") })
	return err
}

// armWatches brings the sweep's visit forward if a watch comes before it.
func (s *Service) armWatches(ctx context.Context, state *agentState, runID string, o Observer) error {
	run, err := s.runOf(ctx, state, runID)
	if err != nil || !run.item.Exists() || !run.canFallSilent() {
		return err
	}
	watches, err := o.Watches(ctx, state.agent, run.Run)
	if next := run.nextWatch(watches); err != nil || next.IsZero() || !next.Before(run.item.Due.At) {
		return err
	}
	_, err = s.updateRuns(ctx, state.agent, []Run{run.Run}, Run.canFallSilent, func(e *edit) { e.visitBy(e.run.nextWatch(watches)) })
	return err
}
