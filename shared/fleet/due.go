package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	dueBatch = 500
	// windDown is the time that a job leaves itself to finish what it has begun.
	windDown = 5 * time.Second
)

func timeLeft(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() == nil && (!bounded || time.Until(deadline) > windDown)
}

// eachDue visits the keys in woken and those due in a queue, while time lasts.
// A run's outbox is visited once a batch. A failed visit holds up no other: its
// item stays due, and its error is returned at the end.
func (s *Service) eachDue(ctx context.Context, queue string, by time.Time, woken []table.Key, visit func(table.Key) error) error {
	var mu sync.Mutex
	var failures []error
	run := func(keys []table.Key) {
		// Keys that share a count also share a worker, so they cannot make each other retry.
		var shards [countShards][]table.Key
		seen := map[table.Key]bool{}
		for _, key := range keys {
			if queue == OutboxQueue {
				key.SK = ""
			}
			if !seen[key] {
				seen[key] = true
				shard := table.Shard(refOf(key).id, countShards)
				shards[shard] = append(shards[shard], key)
			}
		}
		var workers sync.WaitGroup
		for _, keys := range shards {
			workers.Go(func() {
				for i := 0; i < len(keys) && timeLeft(ctx); i++ {
					if err := fault.Catch(func() error { return visit(keys[i]) }); err != nil {
						mu.Lock()
						failures = append(failures, fmt.Errorf("visit %v: %w", keys[i], err))
						mu.Unlock()
					}
				}
			})
		}
		workers.Wait()
	}

	batch := woken
	for it, err := range table.DueItems(ctx, s.table, queue, by) {
		if err != nil {
			return errors.Join(fault.First(failures...), err)
		}
		batch = append(batch, it.Key)
		if len(batch) >= dueBatch {
			run(batch)
			batch = nil
		}
		if !timeLeft(ctx) {
			break
		}
	}
	run(batch)
	if len(failures) > 0 {
		return fmt.Errorf("%d failed, the first being: %w", len(failures), failures[0])
	}
	return nil
}
