package alert

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const timersAtOnce = 8

// Job turns the fleet's changes into alerts, and sends what is due. Runs of it
// may overlap, and should: one can spend ten seconds on a receiver that hangs.
func (s *Service) Job(ctx context.Context, woken []table.Key) error {
	worker := s.Deliveries.NewWorker(ctx)
	due := slices.Clone(woken)
	for it, err := range table.DueItems(ctx, s.table, delivery.Queue, s.now()) {
		if err != nil {
			worker.Fail(fmt.Errorf("list due deliveries: %w", err))
			break
		}
		due = append(due, it.Key)
	}
	// Deliveries do not wait for a long outbox. Timers do: it may hold the change that cancels them.
	worker.Send(due)
	observer := &jobObserver{Service: s}
	worker.Fail(s.fleet.Drain(ctx, woken, observer))
	worker.Send(observer.left)

	slots, started := make(chan struct{}, timersAtOnce), map[table.Key]bool{}
	for _, key := range append(due, observer.left...) {
		if !isIncidents(key) || started[key] {
			continue
		}
		started[key] = true
		worker.Go(slots, func() (time.Time, error) {
			next, queued, err := s.runTimer(ctx, key)
			if err == nil {
				worker.Send(queued)
			}
			return next, err
		})
	}
	return worker.Wait()
}

// jobObserver notes what the service's effects leave for this run of the job to do.
type jobObserver struct {
	*Service
	mu   sync.Mutex
	left []table.Key
}

func (o *jobObserver) Effects(ctx context.Context, c fleet.Change) ([]table.Op, error) {
	ops, err := o.Service.Effects(ctx, c)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.left = append(o.left, dueKeys(ops)...)
	return ops, err
}

// dueKeys returns the items that ops leave for this job, which can then visit
// them without waiting for the index or the stream.
func dueKeys(ops []table.Op) (keys []table.Key) {
	for _, op := range ops {
		if op.Item.Due.Queue == delivery.Queue {
			keys = append(keys, op.Item.Key)
		}
	}
	return keys
}
