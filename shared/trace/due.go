package trace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// windDown is the time that a job leaves itself to finish what it has begun.
const windDown = 10 * time.Second

// eachDue visits the due items of a queue, among them those in woken, while time
// lasts. An item whose visit fails, or meets another writer, stays due.
func (s *Service) eachDue(ctx context.Context, queue string, woken []table.Key, visit func(context.Context, table.Item) error) error {
	keys := slices.DeleteFunc(slices.Clone(woken), func(key table.Key) bool { return RecordKinds.Of(key).Queue != queue })
	for it, err := range table.DueItems(ctx, s.table, queue, s.now()) {
		if err != nil {
			return fmt.Errorf("list %s: %w", queue, err)
		}
		if !slices.Contains(woken, it.Key) {
			keys = append(keys, it.Key)
		}
	}
	errs := make([]error, len(keys))
	err := inParallel(ctx, len(keys), func(ctx context.Context, i int) error {
		if !deadline.Allows(ctx, windDown) {
			return nil
		}
		err := fault.Catch(func() error {
			items, err := s.table.Get(ctx, keys[i])
			if err != nil || items[0].Due.Queue == "" || items[0].Due.At.After(s.now()) {
				return err // the index was behind
			}
			return visit(ctx, items[0])
		})
		if err != nil && !errors.Is(err, table.ErrConflict) && !errors.Is(err, fleet.ErrClaimed) {
			errs[i] = fmt.Errorf("visit %v: %w", keys[i], err)
		}
		return nil
	})
	return errors.Join(append(errs, err)...)
}
