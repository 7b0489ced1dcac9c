package fleet

import (
	"cmp"
	"context"
	"slices"

	"perch/shared/store/table"
)

// derive returns the fleet's own writes for consecutive changes of one run, of
// which there is at least one, and for the outboxes taken along with them. last
// means that none is queued behind them. What it does to runs it writes at once,
// as doing so twice changes nothing.
func (s *Service) derive(ctx context.Context, state *agentState, changes []Change, last bool, o Observer) ([]table.Op, error) {
	var errs []Event
	for _, c := range changes {
		if c.Fingerprint != "" {
			errs = append(errs, Event{Kind: KindError, At: c.At, AgentID: c.AgentID, AgentName: c.AgentName, Message: c.Message, Severity: c.Severity, Fingerprint: c.Fingerprint})
		}
	}
	ops, err := s.regroup(ctx, state.agent.Workspace, errs)
	succeeded := slices.ContainsFunc(changes, Change.succeeded)
	if err != nil || (!last && !succeeded) {
		return ops, err
	}

	sum := state.summary
	for i, c := range changes {
		if c.RunID == "" || (i > 0 && changes[i-1].RunID == c.RunID) {
			continue
		}
		// Others are taken along only with a success, and each is one.
		filed, err := s.takeIn(ctx, state, &sum, c.RunID, succeeded, o)
		if err != nil {
			return nil, err
		}
		ops = append(ops, filed...)
	}
	if len(ops) == 0 && onlyUsage(changes) && state.summaryHolds(s.now()) {
		// As with any steady report, the sweep brings the summary up to date. This changes the Version that open pages watch.
		count, err := s.recount(ctx, state.agent.ref(), summary{}, summary{})
		return []table.Op{count}, err
	}
	summarized, err := s.summarize(ctx, state, sum, true)
	return append(ops, summarized...), err
}

// succeeded reports whether the change is a run's own word that it has succeeded.
func (c Change) succeeded() bool {
	return c.Kind == ChangeStatus && c.Outcome == OutcomeSucceeded && c.State == Completed && c.Author == ""
}

// takeIn files a run as it now is, counts it in sum, and draws what follows for
// it and its siblings.
func (s *Service) takeIn(ctx context.Context, state *agentState, sum *summary, runID string, succeeded bool, o Observer) ([]table.Op, error) {
	run, err := s.runOf(ctx, state, runID)
	if err != nil || !run.item.Exists() {
		return nil, err
	}
	state.include(run)
	if err := s.armWatches(ctx, state.agent, run, o); err != nil {
		return nil, err
	}
	if succeeded {
		this := success{Started: run.StartedAt, Ended: cmp.Or(run.EndedAt, run.LastSeen)}
		if !this.Started.Before(sum.Success.Started) || !this.Ended.Before(sum.Success.Ended) { // a later one may be drained first
			sum.Success = this
		}
		if err := s.makeUpFor(ctx, state.agent, this); err != nil {
			return nil, err
		}
	}
	filed, err := s.file(ctx, state, run.Run)
	if err != nil {
		return nil, err
	}
	sum.Runs = filed.recounted(sum.Runs)
	// A success can be drained before a trouble that came earlier.
	if sum.Success.makesUpFor(filed.is.Trouble) {
		err = s.noteMadeUp(ctx, state.agent, troubledRun{RunID: run.ID, Trouble: filed.is.Trouble})
	}
	return filed.ops, err
}

// runOf returns a run of an agent, from what was read of the agent if possible.
func (s *Service) runOf(ctx context.Context, state *agentState, runID string) (storedRun, error) {
	if run, read := state.find(runID); read {
		return run, nil
	}
	run, item, err := table.Load[Run](ctx, s.table, state.agent.ref().runKey(runID))
	return storedRun{run, item}, err
}

// armWatches brings the sweep's visit forward if a watch comes before it.
func (s *Service) armWatches(ctx context.Context, agent Agent, run storedRun, o Observer) error {
	if !run.canFallSilent() {
		return nil
	}
	watches, err := o.Watches(ctx, agent, run.Run)
	if next := run.nextWatch(watches); err != nil || next.IsZero() || !next.Before(run.item.Due.At) {
		return err
	}
	_, err = s.updateRuns(ctx, agent, []Run{run.Run}, Run.canFallSilent, func(e *edit) { e.visitBy(e.run.nextWatch(watches)) })
	return err
}
