package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
		own, err := s.derive(ctx, state, []Change{c}, last, o)
		if err != nil {
			return err
		}
		ops = append(ops, own...)
	}
	return s.table.Write(ctx, append(ops, table.Delete(item))...)
}
