package alert

import (
	"context"
	"fmt"
	"time"

	"perch/shared/store/table"
)

// Prune deletes a workspace's deliveries that are past the retention, but were
// stored under a longer one or none. The table expires the rest.
func (s *Service) Prune(ctx context.Context, workspace string) error {
	if s.config.Retention == 0 {
		return nil
	}
	rules, _, err := s.read(ctx, workspace)
	if err != nil {
		return err
	}
	for _, r := range rules {
		for more := true; more; {
			old, err := children(workspace, r.ID).Old(ctx, s.table, s.now().Add(-s.config.Retention), s.now())
			if err == nil {
				err = s.remove(ctx, old)
			}
			if err != nil {
				return fmt.Errorf("prune the history of rule %q: %w", r.Name, err)
			}
			more = len(old) == table.MaxOps
		}
	}
	return nil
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
