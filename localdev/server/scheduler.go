package server

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"perch/shared/app"
	"perch/shared/store/table"
)

const (
	// wakeGap spaces the runs that a stream of wake-ups starts, so that each has several items to do.
	wakeGap = 20 * time.Millisecond
	// maxWoken bounds the keys that wait for a run. The next tick finds the others.
	maxWoken = 10_000
)

// scheduler stands in for the schedules and the table's stream. It is the
// table that the app writes to, which is how it sees items that ask for a job.
type scheduler struct {
	table.Table
	tick time.Duration
	log  *slog.Logger
	// wakes has the wake-ups of each queue's job, once they have started.
	wakes atomic.Pointer[map[string]*wakeUps]
}

// wakeUps gathers the keys that ask for a job, until a run of it takes them.
type wakeUps struct {
	// ready has a value once there are keys.
	ready chan struct{}

	mu   sync.Mutex
	keys []table.Key
}

func (w *wakeUps) add(key table.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.keys) < maxWoken {
		w.keys = append(w.keys, key)
	}
	select {
	case w.ready <- struct{}{}:
	default: // it is woken already
	}
}

func (w *wakeUps) take() (keys []table.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.ready: // for a key that is taken now
	default:
	}
	keys, w.keys = w.keys, nil
	return keys
}

func (s *scheduler) Write(ctx context.Context, ops ...table.Op) error {
	if err := s.Table.Write(ctx, ops...); err != nil {
		return err
	}
	wakes := s.wakes.Load()
	if wakes == nil {
		return nil
	}
	for _, op := range ops {
		if woken := (*wakes)[op.Item.Due.Queue]; op.Item.Due.Wake && woken != nil {
			woken.add(op.Item.Key)
		}
	}
	return nil
}

// start runs each job now and whenever it is due. stop ends them, and waits.
func (s *scheduler) start(jobs []*app.Job) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	wakes, woken := map[string]*wakeUps{}, make([]*wakeUps, len(jobs))
	for i, job := range jobs {
		woken[i] = &wakeUps{ready: make(chan struct{}, 1)}
		for _, queue := range job.Queues {
			wakes[queue] = woken[i]
		}
	}
	s.wakes.Store(&wakes)
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { s.keep(ctx, job, woken[i], &running) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *scheduler) keep(ctx context.Context, job *app.Job, woken *wakeUps, running *sync.WaitGroup) {
	// An hourly job costs nothing here when it has nothing to do, and looking
	// more often picks up a retry sooner.
	ticker := time.NewTicker(cmp.Or(min(job.Every, 60*s.tick), s.tick))
	defer ticker.Stop()
	run := func(keys []table.Key) {
		running.Go(func() {
			if err := job.Run(ctx, keys); err != nil && ctx.Err() == nil {
				s.log.Error("job failed", "job", job.Name, "err", err)
			}
		})
	}
	run(nil)
	for ctx.Err() == nil {
		time.Sleep(wakeGap)
		select {
		case <-ctx.Done():
		case <-ticker.C:
			run(nil)
		case <-woken.ready:
			run(woken.take())
		}
	}
}
