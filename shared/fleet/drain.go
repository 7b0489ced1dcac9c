package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"perch/shared/fleet/errorgroup"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// Drain empties the outbox: it brings summaries and error groups up to date
// and commits the observer's effects. Any number may run at once. woken are
// keys that were just written, which the due index may not show yet.
func (s *Service) Drain(ctx context.Context, woken []table.Key, o Observer) error {
	release, err := s.drains.take(ctx, struct{}{})
	if err != nil {
		return err
	}
	defer release()
	woken = slices.DeleteFunc(slices.Clone(woken), func(key table.Key) bool { return RecordKinds.Of(key).Queue != OutboxQueue })
	// An item is due when it is written, whatever its writer's clock said.
	err = s.eachDue(ctx, OutboxQueue, s.now().AddDate(1, 0, 0), woken, func(key table.Key) error {
		return s.drainOutbox(ctx, key.PK, o)
	})
	if err != nil {
		return fmt.Errorf("drain outbox: %w", err)
	}
	return nil
}

// drainOutbox handles one run's items in order. Each is read consistently and
// deleted on the condition that it is still there, so none takes effect twice.
func (s *Service) drainOutbox(ctx context.Context, pk string, o Observer) error {
	q := table.Query{PK: pk, Prefix: outboxPrefix, Limit: 100}
	for more := true; more && timeLeft(ctx); {
		found, err := s.table.Query(ctx, q)
		if err != nil {
			return err
		}
		for i, item := range found.Items {
			retried := false
			err := table.Retry(ctx, func() error {
				if retried {
					if again, err := s.table.Get(ctx, item.Key); err != nil || !again[0].Exists() {
						return err // another worker has dealt with it
					}
				}
				retried = true
				return s.drainItem(ctx, item, i == len(found.Items)-1, o)
			})
			if err != nil {
				return err
			}
		}
		more = found.Next != ""
	}
	return nil
}

// drainItem commits one change. The last of a batch also summarizes the agent,
// from its runs as they are now, which covers the changes before it.
func (s *Service) drainItem(ctx context.Context, item table.Item, last bool, o Observer) error {
	at := refOf(item.Key)
	c, err := table.Decode[Change](item)
	if err != nil {
		return err
	}
	state, err := s.readAgent(ctx, at)
	gone := errors.Is(err, errNoAgent)
	if gone && c.Kind != ChangeDeleted {
		return s.table.Write(ctx, table.Delete(item))
	}
	if err != nil && !gone {
		return err
	}

	whole := c.Preview
	if err := s.expand(ctx, at, &whole); err != nil {
		return err
	}
	c.Workspace, c.AgentID, c.ID, c.Message = at.workspace, at.id, table.Hash(item.PK, item.SK, item.Version), whole.Text
	ops, err := o.Effects(ctx, c)
	if err != nil {
		return err
	}
	if !gone {
		own, err := s.derive(ctx, state, c, last, o)
		if err != nil {
			return err
		}
		ops = append(ops, own...)
	}
	return s.table.Write(ctx, append(ops, table.Delete(item))...)
}

// derive returns the fleet's own writes for a change. What it does to other
// runs it writes at once, as doing so twice changes nothing.
func (s *Service) derive(ctx context.Context, state *agentState, c Change, last bool, o Observer) (ops []table.Op, err error) {
	if c.Kind == ChangeError {
		event := Event{Kind: KindError, At: c.At, AgentID: c.AgentID, AgentName: c.AgentName, Message: c.Message, Severity: c.Severity, Fingerprint: c.Fingerprint}
		if ops, err = s.regroup(ctx, c.Workspace, []Event{event}, (*errorgroup.Group).Add); err != nil {
			return nil, err
		}
	}
	if c.State == Completed && c.PreviousState != Completed && c.Kind == ChangeStatus {
		if err := s.abandonEarlier(ctx, state, c); err != nil {
			return nil, err
		}
	}
	if !last {
		return ops, nil
	}
	if c.RunID != "" {
		if err := s.armWatches(ctx, state, c.RunID, o); err != nil {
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
