package fleet

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fair"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

const (
	// visitsAtOnce bounds one queue's visits in one process.
	visitsAtOnce = 32
	// windDown is the time that a job leaves itself to finish what it has begun.
	windDown = 5 * time.Second
)

func timeLeft(ctx context.Context) bool { return deadline.Allows(ctx, windDown) }

// newVisits returns the pool that the runs of the jobs share. Workspaces take
// turns in it, and so do the agents of a workspace, so a backlog delays only its own agent.
func newVisits() *fair.Pool { return fair.NewPool(0, visitsAtOnce, 0, 1, 1) }

// visitPath is a key's place in that pool. Agents that share a count or
// rollups are visited one at a time, so that they cannot make each other retry. A task is
// long and writes no count, so it stays out of their way.
func visitPath(queue string, key table.Key) []string {
	at := refOf(key)
	group := at.countKey().SK
	switch {
	case strings.HasPrefix(key.PK, at.workspace+"#TASK#"):
		group = key.PK
	case queue == SweepQueue:
		group = strconv.Itoa(rollup.ShardOf(at.id)) // which is the same for agents that share a count
	}
	return []string{queue, at.workspace, group, at.id, key.PK + " " + key.SK}
}

// step is a part of a visit. If there is more, it is called again in a later turn.
type step func() (more bool, err error)

// eachDue visits the keys of a queue in woken or, if woken is empty, all that
// are due, while time lasts. It leaves out those for which another run of the
// job is already waiting. A failed visit holds up no other: its item stays due,
// and its error is returned at the end.
func (s *Service) eachDue(ctx context.Context, queue string, by time.Time, woken []table.Key, visit func(table.Key) error) error {
	return s.eachDueInSteps(ctx, queue, by, woken, func(key table.Key) step {
		return func() (bool, error) { return false, visit(key) }
	}, nil)
}

// eachDueInSteps is eachDue for visits that may take several turns. A run's
// outbox is one visit, however many items it has. queued, unless nil, is told of
// each key that no other run of the job was waiting for.
func (s *Service) eachDueInSteps(ctx context.Context, queue string, by time.Time, woken []table.Key, begin func(table.Key) step, queued func(table.Key)) error {
	var batch fair.Batch
	var enqueue func(table.Key, step) bool
	enqueue = func(key table.Key, next step) bool {
		return batch.Queue(s.visits, visitPath(queue, key), func() error {
			if !timeLeft(ctx) {
				return nil
			}
			more, err := next()
			if err != nil {
				return fmt.Errorf("visit %v: %w", key, err)
			}
			if more {
				enqueue(key, next)
			}
			return nil
		})
	}
	seen := map[table.Key]bool{}
	visit := func(key table.Key) {
		if queue == OutboxQueue {
			key.SK = ""
		}
		if !seen[key] && enqueue(key, begin(key)) && queued != nil {
			queued(key)
		}
		seen[key] = true
	}

	if len(woken) > 0 {
		for _, key := range woken {
			if RecordKinds.Of(key).Queue == queue {
				visit(key)
			}
		}
		return batch.Wait()
	}
	for it, err := range table.DueItems(ctx, s.table, queue, by) {
		if err != nil || !timeLeft(ctx) {
			batch.Fail(err)
			break
		}
		visit(it.Key)
	}
	return batch.Wait()
}
