package delivery

import (
	"context"
	"fmt"

	"perch/shared/store/table"
)

// Release sends what a rule has held back while it was muted or disabled.
func (s *Service) Release(ctx context.Context, workspace, ruleID string) error {
	return s.BringForward(ctx, table.Query{PK: rulePK(workspace, ruleID), Prefix: queuePrefix}, func(it table.Item) (table.Item, bool, error) {
		st, err := table.Decode[queueState](it)
		return it, st.Held, err
	})
}

// RetryNow ends the waits of a rule whose target has changed.
func (s *Service) RetryNow(ctx context.Context, workspace, ruleID string) error {
	if err := s.table.Write(ctx, table.Remove(gateKey(workspace, ruleID))); err != nil {
		return fmt.Errorf("lift the old target's pause: %w", err)
	}
	return s.BringForward(ctx, table.Query{PK: rulePK(workspace, ruleID), Prefix: queuePrefix}, func(it table.Item) (table.Item, bool, error) {
		st, err := table.Decode[queueState](it)
		st.Next = s.now().UTC()
		return it.With(st), st.Lease == "", err
	})
}
