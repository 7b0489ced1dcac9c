package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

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
// Keys that unit maps to one value are visited once a batch. A failed visit
// holds up no other: its item stays due, and its error is returned at the end.
func (s *Service) eachDue(ctx context.Context, queue string, by time.Time, woken []table.Key, unit func(table.Key) table.Key, visit func(table.Key) error) error {
	var mu sync.Mutex
	var first error
	failed := 0
	run := func(keys []table.Key) {
		// Keys that share a count also share a lane, in order, where they
		// cannot make each other retry.
		var lanes [countShards][]table.Key
		seen := map[table.Key]bool{}
		for _, key := range keys {
			if key = unit(key); !seen[key] {
				lane := table.Shard(refOf(key).id, countShards)
				seen[key], lanes[lane] = true, append(lanes[lane], key)
			}
		}
		var workers sync.WaitGroup
		for _, lane := range lanes {
			workers.Go(func() {
				for i := 0; i < len(lane) && timeLeft(ctx); i++ {
					if err := visit(lane[i]); err != nil {
						mu.Lock()
						if failed++; first == nil {
							first = fmt.Errorf("visit %v: %w", lane[i], err)
						}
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
			return errors.Join(first, err)
		}
		if batch = append(batch, it.Key); len(batch) >= dueBatch {
			if run(batch); !timeLeft(ctx) {
				break
			}
			batch = nil
		}
	}
	if run(batch); first != nil {
		return fmt.Errorf("%d failed, the first being: %w", failed, first)
	}
	return nil
}
