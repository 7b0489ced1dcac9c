package knowledge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"perch/shared/base/fault"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

const (
	// repairTime is how long a caller waits for a rebuild. The indexer does the rest.
	repairTime = 8 * time.Second
	// A rebuild publishes this much at a time, so each attempt gets somewhere.
	batchDocs, batchChunks = 500, 4000
	parallelReads          = 16
)

var errRebuilding = fault.Unavailable("The search index is being rebuilt from the stored documents; try again shortly")

// readRepaired reads a workspace's index, and reads it again if it turns out to need repair.
func readRepaired[T any](ctx context.Context, s *Service, workspace string, read func(context.Context) (T, error)) (T, error) {
	value, err := read(ctx)
	if err != nil {
		return value, err
	}
	repaired, repairErr := s.repairInRequest(ctx, workspace)
	if repaired {
		value, err = read(ctx)
	}
	return value, cmp.Or(err, repairErr)
}

// repairInRequest returns errRebuilding if it runs out of time.
func (s *Service) repairInRequest(ctx context.Context, workspace string) (repaired bool, err error) {
	bounded, cancel := context.WithTimeout(ctx, repairTime)
	defer cancel()
	repaired, err = s.repair(bounded, workspace)
	if ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)) {
		s.wake(ctx)
		return true, errRebuilding
	}
	return repaired, err
}

// repair gives the index what it lacks, if it has lost anything. Callers in one
// process take turns, so that none repeats the work of another.
func (s *Service) repair(ctx context.Context, workspace string) (repaired bool, err error) {
	err = s.index(workspace).Repair(ctx, func(ctx context.Context) error {
		repaired = true
		stored, _ := s.repairs.LoadOrStore(workspace, semaphore.NewWeighted(1))
		lock := stored.(*semaphore.Weighted)
		if err := lock.Acquire(ctx, 1); err != nil {
			return err
		}
		defer lock.Release(1)
		return s.fill(ctx, workspace)
	})
	if err != nil {
		return repaired, fmt.Errorf("rebuild the index of %s: %w", workspace, err)
	}
	return repaired, nil
}

func (s *Service) fill(ctx context.Context, workspace string) error {
	var batch []record
	chunks := 0
	flush := func() error {
		docs := make([]index.Doc, len(batch))
		var reads errgroup.Group
		reads.SetLimit(parallelReads)
		for i, r := range batch {
			reads.Go(func() (err error) {
				docs[i], err = s.doc(ctx, r, nil)
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		batch, chunks = nil, 0
		return s.publish(ctx, workspace, docs, 0)
	}
	err := s.differences(ctx, workspace, func(r record) error {
		batch, chunks = append(batch, r), chunks+r.Chunks
		if len(batch) < batchDocs && chunks < batchChunks {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// differences visits each record that the index does not reflect. It reads the
// index first, so whatever it finds there and not in the table is deleted, not new.
func (s *Service) differences(ctx context.Context, workspace string, visit func(record) error) error {
	entries, err := s.index(workspace).Entries(ctx)
	if err != nil {
		return err
	}
	indexed := make(map[string]int64, len(entries))
	for _, e := range entries {
		indexed[e.ID] = e.Version
	}
	for item, err := range table.All(ctx, s.table, table.Query{PK: partition(workspace)}) {
		if err != nil {
			return err
		}
		r, err := table.Decode[record](item)
		if err != nil {
			return err
		}
		// Tombstones go in too: a slow writer may yet publish the version that one deletes.
		if indexed[r.id()] < r.Version {
			if err := visit(r); err != nil {
				return err
			}
		}
		delete(indexed, r.id())
	}
	for id, version := range indexed {
		if err := visit(record{Ref: refOf(id), Version: version}); err != nil {
			return err
		}
	}
	return nil
}
