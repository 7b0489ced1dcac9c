package delivery

import (
	"context"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/base/fair"
	"perch/shared/store/table"
)

const (
	// nearby is how far off a retry or a timer may be for a run of the job to wait for it.
	nearby = 30 * time.Second
	// queuesPerRule bounds the requests that one process has open to one receiver.
	// One agent may not have them all, so another's alert finds one free.
	queuesPerRule, queuesPerAgent = 16, 12
)

// Worker is one run of the job. It does each task by itself, so that one which
// hangs delays no other.
type Worker struct {
	service *Service
	ctx     context.Context
	tasks   fair.Batch
}

// NewWorker returns a worker that stops when ctx ends.
func (s *Service) NewWorker(ctx context.Context) *Worker { return &Worker{service: s, ctx: ctx} }

// Fail notes an error. Whatever met one stays due for the next run.
func (w *Worker) Fail(err error) {
	if w.ctx.Err() == nil {
		w.tasks.Fail(err)
	}
}

// Wait waits for every task, and returns the first error.
func (w *Worker) Wait() error {
	err := w.tasks.Wait()
	w.service.storeTally(w.ctx)
	return err
}

// Send starts a task for each queue that keys belong to. It ignores other keys.
func (w *Worker) Send(keys []table.Key) {
	var queues []sendQueue // in the order of keys, which is oldest first
	due := map[sendQueue][]table.Key{}
	for _, key := range keys {
		sq, ok := queueAt(key)
		if !ok {
			continue
		}
		if due[sq] == nil {
			queues = append(queues, sq)
		}
		due[sq] = append(due[sq], key)
	}
	for _, sq := range queues {
		w.Go(w.service.sends, sq.path(), func() (time.Time, error) { return w.service.advance(w.ctx, sq, due[sq]) })
	}
}

// Go takes steps, each in its turn in a pool, for as long as the next is near.
func (w *Worker) Go(pool *fair.Pool, path []string, step func() (next time.Time, err error)) {
	w.tasks.Queue(pool, path, func() error {
		if w.ctx.Err() != nil {
			return nil //nolint:nilerr // the task stays due for the next run
		}
		var next time.Time
		err := table.Retry(w.ctx, func() (err error) {
			next, err = step()
			return err
		})
		w.Fail(err)
		if err == nil && !next.IsZero() {
			w.tasks.Go(func() {
				if w.waitUntil(next) {
					w.Go(pool, path, step)
				}
			})
		}
		return nil
	})
}

func (w *Worker) waitUntil(t time.Time) bool {
	for pause := t.Sub(w.service.now()); pause > 0; pause = t.Sub(w.service.now()) {
		if !w.service.config.Linger || pause > nearby || deadline.Within(w.ctx, pause+leaseFor) {
			return false
		}
		select {
		case <-time.After(pause):
		case <-w.ctx.Done():
			return false
		}
	}
	return w.ctx.Err() == nil
}

// Wake is the due time of an item that the job is to visit at once.
func (s *Service) Wake() table.Due { return table.Due{Queue: Queue, At: s.now(), Wake: true} }

// BringForward makes the items that q lists due now, as change leaves them.
func (s *Service) BringForward(ctx context.Context, q table.Query, change func(table.Item) (_ table.Item, wanted bool, _ error)) error {
	for listed, err := range table.All(ctx, s.table, q) {
		if err != nil {
			return err
		}
		err = table.Retry(ctx, func() error {
			items, err := s.table.Get(ctx, listed.Key)
			if err != nil || !items[0].Exists() {
				return err
			}
			it, wanted, err := change(items[0])
			if err != nil || !wanted {
				return err
			}
			it.Due = s.Wake()
			return s.table.Write(ctx, table.Put(it))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
