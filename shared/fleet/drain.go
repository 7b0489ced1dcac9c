package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"perch/shared/store/table"
)

// maxBatch is the most changes in one write, each of which is a deletion in it.
const maxBatch = table.MaxOps - 10

// Drain empties outboxes: it brings summaries and error groups up to date and
// commits the observer's effects, which it then hands to committed. It takes
// the outboxes that hold the keys in woken or, if woken is empty, all of them.
// Any number may run at once.
func (s *Service) Drain(ctx context.Context, woken []table.Key, o Observer, committed func(effects []table.Op)) error {
	// An item is due when it is written, whatever its writer's clock said.
	err := s.eachDueInSteps(ctx, OutboxQueue, s.now().AddDate(1, 0, 0), woken, func(key table.Key) step {
		box := &outbox{Service: s, pk: key.PK, observer: o, committed: committed, batch: maxBatch}
		return func() (bool, error) { return box.drainSome(ctx) }
	}, nil)
	if err != nil {
		return fmt.Errorf("drain outbox: %w", err)
	}
	return nil
}

// DrainRun is Drain for one run or, with no run id, for an agent's own changes.
// It waits for no turn, and when it returns the observer has heard all that
// happened to the run before the call.
func (s *Service) DrainRun(ctx context.Context, workspace, agentID, runID string, o Observer, committed func(effects []table.Op)) (err error) {
	box := &outbox{Service: s, pk: ref{workspace, agentID}.runPK(runID), observer: o, committed: committed, batch: maxBatch}
	for more := true; more && err == nil; {
		more, err = box.drainSome(ctx)
	}
	return err
}

// outbox is one run's queue of changes, while it is drained.
type outbox struct {
	*Service
	pk        string
	observer  Observer
	committed func(effects []table.Op)
	// batch is how many changes are likely to fit in a write, going by the last one.
	batch int
}

// drainSome commits as many of the first changes as fit in one write. They are
// read consistently and deleted on the condition that they are still there, so
// none takes effect twice.
func (b *outbox) drainSome(ctx context.Context) (more bool, err error) {
	err = table.Retry(ctx, func() error {
		limit := b.batch + 1
		queued, err := table.Collect(table.All(ctx, b.table, table.Query{PK: b.pk, Prefix: outboxPrefix, Limit: limit}), limit)
		more = false
		if err != nil || len(queued) == 0 {
			return err
		}
		for {
			n := min(b.batch, len(queued))
			more = n < len(queued)
			effects, own, err := b.decide(ctx, queued[:n], !more)
			if err != nil {
				return err
			}
			ops := slices.Concat(effects, own)
			b.batch = min(max(n*maxBatch/len(ops), 1), maxBatch)
			if n > 1 && (len(ops) > table.MaxOps || table.CheckWrite(ops) != nil) {
				b.batch = min(b.batch, n*3/4)
				continue
			}
			if err := b.table.Write(ctx, ops...); err != nil {
				return err
			}
			b.committed(effects)
			return nil
		}
	})
	return more, err
}

// decide returns the observer's writes and the fleet's own for some items. With
// last, the fleet's also summarize the agent, from its runs as they are now.
func (b *outbox) decide(ctx context.Context, items []table.Item, last bool) (effects, own []table.Op, err error) {
	at := refOf(items[0].Key)
	all := make([]Change, len(items))
	for i, item := range items {
		own = append(own, table.Delete(item))
		all[i], err = b.readChange(ctx, item)
		if err != nil {
			return nil, nil, err
		}
	}
	read, success := b.readAgent, last && all[len(all)-1].succeeded()
	if success {
		read = b.readCurrent
	}
	state, err := read(ctx, at)
	gone := errors.Is(err, errNoAgent)
	if err != nil && !gone {
		return nil, nil, err
	}
	var changes []Change
	for _, c := range all {
		c.AgentGone = gone
		if !gone || c.Kind == ChangeDeleted || len(c.Spent) > 0 {
			changes = append(changes, c)
		}
	}
	if len(changes) == 0 {
		return nil, own, nil
	}
	effects, err = b.effectsOf(ctx, changes)
	if err != nil {
		return nil, nil, err
	}
	if success && !gone && len(effects) == 0 {
		others := b.takeAlong(ctx, state, changes)
		changes, own = append(changes, others.changes...), append(own, others.deletes...)
	}
	spent, err := b.addSpent(ctx, at.workspace, changes)
	own = append(own, spent...)
	if err != nil || gone {
		return effects, own, err
	}
	derived, err := b.derive(ctx, state, changes, last, b.observer)
	return effects, append(own, derived...), err
}

// readChange returns the change in an outbox item, with its message whole.
func (s *Service) readChange(ctx context.Context, item table.Item) (Change, error) {
	c, err := table.Decode[Change](item)
	if err != nil {
		return c, err
	}
	at, whole := refOf(item.Key), c.Preview
	err = s.expand(ctx, at, &whole)
	c.Workspace, c.AgentID, c.Message = at.workspace, at.id, whole.Text
	return c, err
}
