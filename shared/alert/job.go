package alert

import (
	"context"
	"fmt"
	"sync"
	"time"

	"perch/shared/alert/delivery"
	"perch/shared/base/fair"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// newTimers returns the pool for visits to incidents, in which workspaces take
// turns, and so do their agents. An agent's runs share repeat windows, so they
// are visited one at a time.
func newTimers() *fair.Pool { return fair.NewPool(32, 8, 1) }

// Job turns the fleet's changes into alerts, and sends them. It does the work
// at the keys in woken or, if there are none, all that is due: listing a storm's
// backlog would delay the one alert that it was woken for. Runs of it may
// overlap, and should: one can spend ten seconds on a receiver that hangs.
func (s *Service) Job(ctx context.Context, woken []table.Key) error {
	run := &jobRun{Service: s, ctx: ctx, worker: s.Deliveries.NewWorker(ctx), draining: true}
	due := woken
	if len(woken) == 0 {
		for it, err := range table.DueItems(ctx, s.table, delivery.Queue, s.now()) {
			if err != nil {
				run.worker.Fail(fmt.Errorf("list due deliveries: %w", err))
				break
			}
			due = append(due, it.Key)
		}
	}
	run.visit(due)
	run.worker.Fail(s.fleet.Drain(ctx, woken, s, run.follow))
	run.sendGrouped()
	return run.worker.Wait()
}

// jobRun is one run of the job.
type jobRun struct {
	*Service
	ctx    context.Context
	worker *delivery.Worker

	mu       sync.Mutex
	draining bool
	// grouped holds the deliveries for people that wait for the end of the
	// drain, so that what was found together is sent as one message.
	grouped []table.Key
}

// visit starts the sending and the timers that keys ask for.
func (j *jobRun) visit(keys []table.Key) {
	j.worker.Send(keys)
	for _, key := range keys {
		workspace := kind.WorkspaceOf(key)
		// once takes a step that asks for no other. Steps with the same subject take turns.
		once := func(subject string, step func() error) {
			j.worker.Go(j.timers, []string{workspace, subject, ""}, func() (time.Time, error) { return time.Time{}, step() })
		}
		switch {
		case isIncidents(key):
			j.worker.Go(j.timers, []string{workspace, key.PK, key.SK}, func() (time.Time, error) {
				return j.runTimer(j.ctx, workspace, key, j.follow)
			})
		case totalKind.Matches(key):
			once(key.PK, func() error { return j.checkAllowance(j.ctx, workspace, key.PK, j.follow) })
		case stopKind.Matches(key):
			once(key.PK+key.SK, func() error { return j.visitStop(j.ctx, workspace, key) })
		case reviewKind.Matches(key):
			once(key.PK, func() error { return j.reviewBudgets(j.ctx, workspace, j.follow) })
		case digestKind.Matches(key):
			once(key.PK+key.SK, func() error { return j.visitDigest(j.ctx, workspace, key, j.follow) })
		}
	}
}

// follow visits what a write has left for this job, without waiting for the
// index or the stream.
func (j *jobRun) follow(written []table.Op) {
	var keys []table.Key
	j.mu.Lock()
	for _, op := range written {
		switch {
		case op.Item.Due.Queue != delivery.Queue:
		case j.draining && delivery.Grouped(op.Item.Key):
			j.grouped = append(j.grouped, op.Item.Key)
		default:
			keys = append(keys, op.Item.Key)
		}
	}
	j.mu.Unlock()
	j.visit(keys)
}

func (j *jobRun) sendGrouped() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.draining = false
	j.worker.Send(j.grouped)
}
