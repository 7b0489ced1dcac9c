package delivery

import (
	"context"
	"time"

	"perch/shared/store/table"
)

// Prune deletes a rule's deliveries that are past the retention.
func (s *Service) Prune(ctx context.Context, workspace, ruleID string) error {
	if s.config.Retention == 0 {
		return nil
	}
	for {
		old, err := children(workspace, ruleID).Old(ctx, s.table, s.now().Add(-s.config.Retention))
		if err != nil {
			return err
		}
		if err := s.remove(ctx, old); err != nil || len(old) < table.MaxOps {
			return err
		}
	}
}

// PurgeOp returns the write that has the job delete all that a deleted rule leaves.
func (s *Service) PurgeOp(workspace, ruleID string) table.Op {
	return table.Overwrite(table.Item{Key: sendQueue{workspace, ruleID, purgeQueue}.key(), Due: s.Wake()}.With(queueState{}))
}

// purge removes some of what a deleted rule left, and returns a time if there is more.
func (s *Service) purge(ctx context.Context, sq sendQueue) (next time.Time, err error) {
	left, err := children(sq.workspace, sq.ruleID).First(ctx, s.table, table.MaxOps)
	if err != nil || len(left) == 0 {
		return next, err
	}
	return s.now(), s.remove(ctx, left)
}

func (s *Service) remove(ctx context.Context, items []table.Item) error {
	ops := make([]table.Op, len(items))
	for i, it := range items {
		ops[i] = table.Remove(it.Key)
	}
	return s.table.Write(ctx, ops...)
}
