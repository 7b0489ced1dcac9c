package knowledge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

var wakeKey = table.Key{PK: "INDEXER", SK: "WAKE"}

// WakeIndexer starts the indexer job, which embeds what any index has pending.
// The item is shared, so write it by itself.
func WakeIndexer(now time.Time) table.Op {
	return table.Overwrite(table.Item{Key: wakeKey, Due: table.Due{Queue: Queue, At: now, Wake: true}})
}

// wake may fail: the indexer also runs on a schedule.
func (s *Service) wake(ctx context.Context) {
	if err := s.overwrite(ctx, WakeIndexer(s.now())); err != nil {
		s.log.Warn("indexer was not woken", "err", err)
	}
}

// stepTime is what one step of the indexer may need. With less left, it hands
// over to another run.
const stepTime = time.Minute

// RunIndexer finishes the writes that a crash left pending, rebuilds what the
// workspaces' indexes have lost, and deletes replaced and abandoned files. Then it embeds,
// merges and cleans every index in the store, documents first. A failure in one
// holds up no other.
func (s *Service) RunIndexer(ctx context.Context, workspaces []string) error {
	for {
		err := s.finishDue(ctx)
		for _, workspace := range workspaces {
			err = errors.Join(err, fault.Catch(func() error {
				_, err := s.repair(ctx, workspace)
				return err
			}))
		}
		worked, failure := s.indexes.Tend(ctx, prefix)
		if worked && deadline.Within(ctx, stepTime) {
			s.wake(ctx)
			worked = false
		}
		if !worked {
			return errors.Join(err, failure)
		}
	}
}

func (s *Service) finishDue(ctx context.Context) (failures error) {
	for hint, err := range table.DueItems(ctx, s.table, Queue, s.now()) {
		if err != nil {
			return errors.Join(failures, fmt.Errorf("list pending documents: %w", err))
		}
		if err := fault.Catch(func() error { return s.finish(ctx, hint.Key) }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("finish %v: %w", hint.Key, err))
		}
	}
	return failures
}

func (s *Service) finish(ctx context.Context, key table.Key) error {
	workspace := kind.WorkspaceOf(key)
	switch key.PK {
	case partition(workspace):
		return s.indexPending(ctx, workspace, key, 0, nil)
	case workspace + deletionSuffix:
		return s.deleteBlobs(ctx, key)
	case wakeKey.PK:
		return s.overwrite(ctx, table.Remove(wakeKey))
	}
	return nil
}
