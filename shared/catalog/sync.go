package catalog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"perch/shared/store/table"
)

// lease is how long after its last step a sync counts as being worked on. It
// is longer than any one step.
const lease = 3 * time.Minute

// errOutOfTime ends one turn of the job. The next goes on from the saved state.
var errOutOfTime = errors.New("out of time")

// A turn is one invocation's share of a sync.
type turn struct {
	*Service
	state
	item    table.Item
	started time.Time
	budget  time.Duration
}

// RunDue is the catalog's job. It syncs if that is queued or due, and does
// nothing if the catalog was never used. It stops ahead of ctx's deadline and
// wakes itself to go on. It may run twice at once.
func (s *Service) RunDue(ctx context.Context, _ []table.Key) error {
	st, item, err := table.Load[state](ctx, s.config.Table, stateKey)
	if err != nil {
		return fmt.Errorf("read the catalog's state: %w", err)
	}
	t := &turn{Service: s, state: st, item: item, started: s.now(), budget: math.MaxInt64}
	changed := st.Setup != s.setup()
	if !item.Exists() || st.Lease.After(t.started) || st.NextAt.After(t.started) && !changed {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		t.budget = time.Until(deadline) * 3 / 4
	}
	if !st.Running || changed {
		s.begin(&t.state)
	}
	t.Error = ""
	if err = t.save(ctx); err == nil {
		err = t.release(ctx, t.work(ctx))
	}
	if errors.Is(err, table.ErrConflict) {
		return nil // another turn has it
	}
	return err
}

// ClearLease ends the turn of a process that is known to be gone, so that the next need not wait for it.
func (s *Service) ClearLease(ctx context.Context) error {
	st, item, err := table.Load[state](ctx, s.config.Table, stateKey)
	if err != nil || !st.Lease.After(s.now()) {
		return err
	}
	t := &turn{Service: s, state: st, item: item}
	return t.release(ctx, errOutOfTime)
}

// work fetches and publishes. Each source whose copy is lost costs one more round.
func (t *turn) work(ctx context.Context) (err error) {
	for range 1 + len(t.config.Sources) {
		for _, source := range t.config.Sources {
			if err := t.fetch(ctx, source); err != nil {
				return err
			}
		}
		if err = t.publishIfBehind(ctx); !errors.Is(err, errListingLost) {
			break
		}
	}
	return err
}

// release records how a turn ended, and when the next is wanted.
func (t *turn) release(ctx context.Context, outcome error) error {
	now, wake := t.now(), false
	t.Lease, t.NextAt = time.Time{}, now
	switch {
	case errors.Is(outcome, table.ErrConflict):
		return outcome
	case errors.Is(outcome, errOutOfTime), outcome != nil && ctx.Err() != nil:
		outcome, wake = nil, true
	case outcome != nil:
		t.Error = "The sync was interrupted, and Perch's log says why."
	default:
		t.conclude(now)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return errors.Join(outcome, t.write(ctx, table.Due{Queue: queue, At: t.NextAt, Wake: wake}))
}

// conclude ends the sync, unless a source has asked to be called again later.
func (t *turn) conclude(now time.Time) {
	var resume time.Time
	pause := t.config.SyncEvery
	for _, held := range t.Sources {
		if held.Pass != nil && (resume.IsZero() || held.Pass.RetryAt.Before(resume)) {
			resume = held.Pass.RetryAt
		}
		if held.Error != "" {
			pause = min(pause, retryFailed)
		}
	}
	t.NextAt = resume
	if resume.IsZero() {
		t.Running, t.FinishedAt, t.NextAt = false, now, now.Add(pause)
		t.config.Log.Info("catalog synced", "servers", t.Counts.Servers, "merged", t.Counts.Merged, "dropped", t.Counts.Dropped)
	}
}

// save stores the state and renews the lease.
func (t *turn) save(ctx context.Context) error {
	t.Lease = t.now().Add(lease)
	return t.write(ctx, table.Due{Queue: queue, At: t.Lease})
}

func (t *turn) write(ctx context.Context, due table.Due) error {
	t.item.Due = due
	op := table.Put(t.item.With(t.state))
	if err := t.config.Table.Write(ctx, op); err != nil {
		return fmt.Errorf("save the catalog's state: %w", err)
	}
	t.item = op.Item
	return nil
}

// timeLeft is how much of the turn may still be spent.
func (t *turn) timeLeft() time.Duration { return t.budget - t.now().Sub(t.started) }

// step saves the state after some work, and ends the turn if its time is up.
func (t *turn) step(ctx context.Context) error {
	if err := t.save(ctx); err != nil || t.timeLeft() > 0 {
		return err
	}
	return errOutOfTime
}
