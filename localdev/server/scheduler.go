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

// wakeGap spaces the runs that a stream of wake-ups starts, so that each has several items to do.
const wakeGap = 20 * time.Millisecond

// scheduler stands in for the schedules and the table's stream. It is the
// table that the app writes to, which is how it sees items that ask for a job.
type scheduler struct {
	table.Table
	tick time.Duration
	log  *slog.Logger
	// wakes has the channel of each queue's job, once they have started.
	wakes atomic.Pointer[map[string]chan struct{}]
}

func (s *scheduler) Write(ctx context.Context, ops ...table.Op) error {
	if err := s.Table.Write(ctx, ops...); err != nil {
		return err
	}
	for _, op := range ops {
		if wakes := s.wakes.Load(); op.Item.Due.Wake && wakes != nil {
			select {
			case (*wakes)[op.Item.Due.Queue] <- struct{}{}:
			default: // it is woken already
			}
		}
	}
	return nil
}

// start runs each job now and whenever it is due. stop ends them, and waits.
func (s *scheduler) start(jobs []*app.Job) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	wakes, woken := map[string]chan struct{}{}, make([]chan struct{}, len(jobs))
	for i, job := range jobs {
		woken[i] = make(chan struct{}, 1)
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

func (s *scheduler) keep(ctx context.Context, job *app.Job, woken <-chan struct{}, running *sync.WaitGroup) {
	// An hourly job costs nothing here when it has nothing to do, and looking
	// more often picks up a retry sooner.
	ticker := time.NewTicker(cmp.Or(min(job.Every, 60*s.tick), s.tick))
	defer ticker.Stop()
	slots := make(chan struct{}, job.AtOnce)
	for ctx.Err() == nil {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			if err := job.Run(ctx, nil); err != nil && ctx.Err() == nil {
				s.log.Error("job failed", "job", job.Name, "err", err)
			}
		})
		time.Sleep(wakeGap)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-woken:
		}
	}
}
