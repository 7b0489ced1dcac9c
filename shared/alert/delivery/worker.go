package delivery

import (
	"context"
	"sync"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	// nearby is how far off a retry or a timer may be for a run of the job to wait for it.
	nearby = 30 * time.Second
	// queuesPerRule bounds the requests that one process has open to one receiver.
	queuesPerRule = 16
)

// Worker is one run of the job. It does each task by itself, so that one which
// hangs delays no other.
type Worker struct {
	service *Service
	ctx     context.Context
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

// NewWorker returns a worker that stops when ctx ends.
func (s *Service) NewWorker(ctx context.Context) *Worker { return &Worker{service: s, ctx: ctx} }

// Fail keeps the first error. Whatever met one stays due for the next run.
func (w *Worker) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil && w.ctx.Err() == nil {
		w.err = err
	}
}

// Wait waits for every task, and returns the first error.
func (w *Worker) Wait() error {
	w.running.Wait()
	return w.err
}

// Send starts a task for each queue that keys belong to. It ignores other keys.
func (w *Worker) Send(keys []table.Key) {
	queues := map[sendQueue][]table.Key{}
	for _, key := range keys {
		if sq, ok := queueAt(key); ok {
			queues[sq] = append(queues[sq], key)
		}
	}
	s := w.service
	for sq, due := range queues {
		if slots, mine := s.traffic.enter(sq, due); mine {
			w.running.Go(func() {
				for due, more := s.traffic.next(sq); more; due, more = s.traffic.next(sq) {
					w.repeat(slots, func() (time.Time, error) { return s.advance(w.ctx, sq, due) })
				}
			})
		}
	}
}

// Go starts a task of the caller's own, whose steps each take one of slots.
func (w *Worker) Go(slots chan struct{}, step func() (next time.Time, err error)) {
	w.running.Go(func() { w.repeat(slots, step) })
}

// repeat takes steps, each in one of slots, for as long as the next is near.
func (w *Worker) repeat(slots chan struct{}, step func() (next time.Time, err error)) {
	for {
		select {
		case slots <- struct{}{}:
		case <-w.ctx.Done():
			return
		}
		var next time.Time
		err := fault.Catch(func() error {
			return table.Retry(w.ctx, func() (err error) {
				next, err = step()
				return err
			})
		})
		<-slots
		w.Fail(err)
		if err != nil || next.IsZero() || !w.waitUntil(next) {
			return
		}
	}
}

func (w *Worker) waitUntil(t time.Time) bool {
	for pause := t.Sub(w.service.now()); pause > 0; pause = t.Sub(w.service.now()) {
		if deadline, bounded := w.ctx.Deadline(); !w.service.config.Linger || pause > nearby || (bounded && time.Until(deadline) < pause+leaseFor) {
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
