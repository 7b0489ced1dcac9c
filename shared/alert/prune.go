package alert

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/store/table"
)

// Prune deletes a workspace's deliveries that are past the retention, but were
// stored under a longer one or none. The table expires the rest.
func (s *Service) Prune(ctx context.Context, workspace string) error {
	if s.config.Retention == 0 {
		return nil
	}
	book, _, err := s.read(ctx, workspace)
	if err != nil {
		return err
	}
	for _, r := range book {
		last := settledKey(workspace, r.ID, newID(s.now().Add(-s.config.Retention)))
		for q := (table.Query{PK: last.PK, Prefix: settledPrefix, Max: last.SK, Limit: table.MaxOps / 2}); ; {
			old, err := s.table.Query(ctx, q)
			var ops []table.Op
			for _, it := range slices.DeleteFunc(old.Items, func(it table.Item) bool { return !it.Expires.IsZero() && !it.Expires.After(s.now()) }) {
				ops = append(ops, table.Remove(it.Key), table.Remove(repeatsKey(workspace, r.ID, it.SK[len(settledPrefix):])))
			}
			if err == nil {
				err = s.table.Write(ctx, ops...)
			}
			if err != nil {
				return fmt.Errorf("prune the history of rule %q: %w", r.Name, err)
			}
			if q.Cursor = old.Next; old.Next == "" {
				break
			}
		}
	}
	return nil
}
