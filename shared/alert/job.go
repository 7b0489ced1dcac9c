package alert

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

const (
	// nearby is how far off a retry or a timer may be for a run of the job to wait for it.
	nearby = 30 * time.Second
	// queuesPerRule bounds the requests that one process has open to one receiver.
	queuesPerRule = 16
	timersAtOnce  = 8
)

// Job turns the fleet's changes into alerts, and sends what is due. Runs of it
// may overlap, and should: one can spend ten seconds on a receiver that hangs.
func (s *Service) Job(ctx context.Context, woken []table.Key) error {
	w := &work{Service: s, ctx: ctx, timers: make(chan struct{}, timersAtOnce)}
	var mine, timers []table.Key
	for _, key := range woken {
		if _, isQueue := queueAt(key); isQueue || isIncidents(key) {
			mine = append(mine, key)
		}
	}
	for it, err := range table.DueItems(ctx, s.table, Queue, s.now()) {
		if err != nil {
			w.fail(fmt.Errorf("list due deliveries: %w", err))
			break
		}
		mine = append(mine, it.Key)
	}
	// Deliveries do not wait for a long outbox. Timers do: it may hold the change that cancels them.
	for _, key := range mine {
		if isIncidents(key) {
			timers = append(timers, key)
		}
	}
	w.start(slices.DeleteFunc(mine, isIncidents))

	w.fail(s.fleet.Drain(ctx, woken, w))
	w.start(append(timers, w.left...))
	w.running.Wait()
	return w.err
}

// Effects is the service's own, noting what it leaves for this run to do.
func (w *work) Effects(ctx context.Context, c fleet.Change) ([]table.Op, error) {
	ops, err := w.Service.Effects(ctx, c)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left = append(w.left, dueKeys(ops)...)
	return ops, err
}

// dueKeys returns the items that ops leave for this job, which can then visit
// them without waiting for the index or the stream.
func dueKeys(ops []table.Op) (keys []table.Key) {
	for _, op := range ops {
		if op.Item.Due.Queue == Queue {
			keys = append(keys, op.Item.Key)
		}
	}
	return keys
}

// work is one run of the job.
type work struct {
	*Service
	ctx     context.Context
	running sync.WaitGroup
	timers  chan struct{}

	mu   sync.Mutex
	left []table.Key
	err  error
}

// fail keeps the first error. Whatever met one stays due for the next run.
func (w *work) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil && w.ctx.Err() == nil {
		w.err = err
	}
}

// start visits the queues and the timers at keys, each by itself, so that one
// which hangs delays no other.
func (w *work) start(keys []table.Key) {
	queues, timers := map[sendQueue][]table.Key{}, map[table.Key]bool{}
	for _, key := range keys {
		if sq, ok := queueAt(key); ok {
			queues[sq] = append(queues[sq], key)
		} else if !timers[key] {
			timers[key] = true
			w.running.Go(func() { w.watchTimer(key) })
		}
	}
	for sq, nudges := range queues {
		if slots, mine := w.traffic.enter(sq, nudges); mine {
			w.running.Go(func() {
				for nudges, more := w.traffic.next(sq); more; nudges, more = w.traffic.next(sq) {
					w.repeat(slots, func() (time.Time, error) { return w.advance(w.ctx, sq, nudges) })
				}
			})
		}
	}
}

func (w *work) watchTimer(key table.Key) {
	w.repeat(w.timers, func() (time.Time, error) {
		next, queued, err := w.ring(w.ctx, key)
		if err == nil {
			w.start(queued)
		}
		return next, err
	})
}

// repeat takes steps, each in one of slots, for as long as the next is near.
func (w *work) repeat(slots chan struct{}, step func() (next time.Time, err error)) {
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
		w.fail(err)
		if err != nil || next.IsZero() || !w.waitUntil(next) {
			return
		}
	}
}

func (w *work) waitUntil(t time.Time) bool {
	for pause := t.Sub(w.now()); pause > 0; pause = t.Sub(w.now()) {
		if deadline, bounded := w.ctx.Deadline(); !w.config.Linger || pause > nearby || (bounded && time.Until(deadline) < pause+leaseFor) {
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

// traffic keeps the overlapping runs of one process from crowding a queue or a
// receiver. It only saves effort: what keeps workers apart is the lease.
type traffic struct {
	mu    sync.Mutex
	rules map[string]*ruleTraffic
}

type ruleTraffic struct {
	slots chan struct{}
	// queues holds those being visited, each with what has asked for a visit since.
	queues map[string]map[table.Key]bool
}

// enter asks for a visit to a queue, and reports whether the caller must make it.
func (t *traffic) enter(sq sendQueue, nudges []table.Key) (slots chan struct{}, mine bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rule := t.rules[sq.key().PK]
	if rule == nil {
		rule = &ruleTraffic{make(chan struct{}, queuesPerRule), map[string]map[table.Key]bool{}}
		t.rules[sq.key().PK] = rule
	}
	mine = rule.queues[sq.name] == nil
	if mine {
		rule.queues[sq.name] = map[table.Key]bool{}
	}
	for _, key := range nudges {
		rule.queues[sq.name][key] = true
	}
	return rule.slots, mine
}

// next takes what has asked for a visit or, if nothing has, leaves the queue.
func (t *traffic) next(sq sendQueue) (nudges []table.Key, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rule := t.rules[sq.key().PK]
	for key := range rule.queues[sq.name] {
		nudges = append(nudges, key)
	}
	clear(rule.queues[sq.name])
	if len(nudges) == 0 {
		delete(rule.queues, sq.name)
		if len(rule.queues) == 0 {
			delete(t.rules, sq.key().PK)
		}
	}
	return nudges, len(nudges) > 0
}

func (s *Service) wake() table.Due { return table.Due{Queue: Queue, At: s.now(), Wake: true} }

// bringForward makes the items that q lists due now, as change leaves them.
func (s *Service) bringForward(ctx context.Context, q table.Query, change func(table.Item) (_ table.Item, wanted bool, _ error)) error {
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
			it.Due = s.wake()
			return s.table.Write(ctx, table.Put(it))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
