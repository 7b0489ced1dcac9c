// Package lease limits how many runs of a job overlap, across all processes that
// share a table. A run that finds no room leaves a note and ends at once, and the
// job is woken again when a holder ends. What the jobs are belongs to app.
//
// The limit saves work, and no job may need it to be correct: a process that is
// frozen can outlast its lease.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"perch/shared/store/kind"
	"perch/shared/store/table"
)

const (
	// Term is how long a holder that is no longer heard from keeps its place.
	Term       = time.Minute
	renewEvery = Term / 4
	// writeTimeout bounds a renewal, and the release of a run whose own time is up.
	writeTimeout = 5 * time.Second
	// maxPause is the longest wait before a job that keeps being cut short is started again.
	maxPause = 15 * time.Minute
	// maxWoken is how many keys are kept for the next run: the latest, which the due index may not show yet.
	maxWoken = 25
)

var (
	// ErrUnfinished is for work to return if it has more to do, which it cannot do now.
	// It is no failure: the job is started again after a pause, which grows with each such run.
	ErrUnfinished = errors.New("the job has more to do later")
	errLost       = errors.New("the job's lease ran out, so this run was ended")
)

// Queue is the queue by which a job's lease wakes the job.
func Queue(job string) string { return "lease-" + job }

func keyOf(job string) table.Key { return table.Key{PK: "JOB#" + job, SK: "LEASE"} }

// RecordKinds declares the leases of some jobs.
func RecordKinds(jobs ...string) kind.List {
	var kinds kind.List
	for _, job := range jobs {
		key := keyOf(job)
		kinds = append(kinds, kind.Kind{Name: job + " lease", PK: key.PK, SK: key.SK, Backup: kind.HostOnly, Queue: Queue(job)})
	}
	return kind.Declare("lease", kinds)
}

// record is a job's lease.
type record struct {
	// Holders has the end of each run's term, by the run's id.
	Holders map[string]time.Time `json:"holders,omitempty"`
	// Wanted means that a run was turned away, and Woken has the keys that it was given.
	Wanted bool        `json:"wanted,omitempty"`
	Woken  []table.Key `json:"woken,omitempty"`
	// Setbacks counts the runs in a row that crashed or were unfinished. The next is due at RetryAt.
	Setbacks int       `json:"setbacks,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

// dropExpired forgets the holders whose term is over, and reports whether there were any.
func (r *record) dropExpired(now time.Time) bool {
	before := len(r.Holders)
	maps.DeleteFunc(r.Holders, func(_ string, until time.Time) bool { return !until.After(now) })
	return len(r.Holders) < before
}

// setBack asks for another run: at once the first time, then after 1, 3, 7 and 15 minutes.
func (r *record) setBack(now time.Time) {
	pause := time.Duration(1<<min(r.Setbacks, 10)-1) * time.Minute
	r.RetryAt = now.Add(min(pause, maxPause))
	r.Setbacks++
}

// Leases has the leases of all jobs.
type Leases struct {
	Table table.Table
	Now   func() time.Time
}

// outcome is what a change does with a record.
type outcome int

const (
	leave outcome = iota
	store
	storeAndWake
)

// update applies a change to a job's record, again if another write came between.
func (l Leases) update(ctx context.Context, job string, change func(*record) outcome) error {
	err := table.Retry(ctx, func() error {
		r, item, err := table.Load[record](ctx, l.Table, keyOf(job))
		if err != nil {
			return err
		}
		if r.Holders == nil {
			r.Holders = map[string]time.Time{}
		}
		item.Due = table.Due{}
		switch change(&r) {
		case leave:
			return nil
		case storeAndWake:
			item.Due = table.Due{Queue: Queue(job), At: l.Now(), Wake: true}
		case store:
		}
		return l.Table.Write(ctx, table.Put(item.With(r)))
	})
	if err != nil {
		return fmt.Errorf("update the lease of job %s: %w", job, err)
	}
	return nil
}

// Run calls work, unless limit runs of the job are under way. work also gets
// the keys of the runs that were turned away, and is cancelled if the lease is lost.
func (l Leases) Run(ctx context.Context, job string, limit int, woken []table.Key, work func(context.Context, []table.Key) error) error {
	id := rand.Text()
	woken = slices.DeleteFunc(slices.Clone(woken), func(key table.Key) bool { return key == keyOf(job) })
	woken, held, err := l.acquire(ctx, job, id, limit, woken)
	if err != nil || !held {
		return err
	}
	working, cancel := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { cancel(l.renew(working, job, id)) })
	err = work(working, woken)
	cancel(nil)
	renewing.Wait()
	if errors.Is(context.Cause(working), errLost) {
		return errLost
	}
	unfinished := errors.Is(err, ErrUnfinished)
	if unfinished {
		err = nil
	}
	return errors.Join(err, l.release(ctx, job, id, unfinished))
}

func (l Leases) acquire(ctx context.Context, job, id string, limit int, given []table.Key) (woken []table.Key, held bool, err error) {
	err = l.update(ctx, job, func(r *record) outcome {
		r.dropExpired(l.Now())
		delete(r.Holders, id) // left by a write that only seemed to fail
		woken = slices.Clone(r.Woken)
		for _, key := range given {
			if !slices.Contains(woken, key) {
				woken = append(woken, key)
			}
		}
		held = len(r.Holders) < limit
		switch {
		case held:
			r.Holders[id] = l.Now().Add(Term)
			r.Wanted, r.Woken, r.RetryAt = false, nil, time.Time{}
		case r.Wanted && len(woken) == len(r.Woken):
			return leave
		default:
			r.Wanted, r.Woken = true, woken[max(0, len(woken)-maxWoken):]
		}
		return store
	})
	return woken, held, err
}

// renew extends a run's term until ctx ends. It returns errLost if it could not.
func (l Leases) renew(ctx context.Context, job, id string) error {
	ticker := time.NewTicker(renewEvery)
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		held := true
		bounded, cancel := context.WithTimeout(ctx, writeTimeout)
		err := l.update(bounded, job, func(r *record) outcome {
			_, held = r.Holders[id]
			if !held {
				return leave
			}
			r.Holders[id] = l.Now().Add(Term)
			return store
		})
		cancel()
		failures++
		if err == nil {
			failures = 0
		}
		if !held || time.Duration(failures+1)*renewEvery >= Term { // the next try would be too late
			return errLost
		}
	}
}

func (l Leases) release(ctx context.Context, job, id string, unfinished bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return l.update(ctx, job, func(r *record) outcome {
		delete(r.Holders, id)
		if unfinished {
			r.setBack(l.Now())
		} else {
			r.Setbacks = 0
		}
		if r.Wanted {
			return storeAndWake
		}
		return store
	})
}

// Revive wakes each job that is owed a run: its holder crashed, it was
// unfinished, or a wake-up was lost. limits has each job's limit. It returns the
// jobs that it found crashed, and must be called about once a minute.
func (l Leases) Revive(ctx context.Context, limits map[string]int) (crashed []string, err error) {
	jobs := slices.Sorted(maps.Keys(limits))
	keys := make([]table.Key, len(jobs))
	for i, job := range jobs {
		keys[i] = keyOf(job)
	}
	items, err := l.Table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("load the jobs' leases: %w", err)
	}
	records, err := table.DecodeAll[record](items)
	if err != nil {
		return nil, err
	}
	for i, job := range jobs {
		var expired bool
		revive := func(r *record) outcome {
			now := l.Now()
			expired = r.dropExpired(now)
			if expired {
				r.setBack(now)
			}
			owed := r.Wanted || (!r.RetryAt.IsZero() && !r.RetryAt.After(now))
			switch {
			case owed && len(r.Holders) < limits[job]:
				return storeAndWake
			case expired:
				return store
			}
			return leave
		}
		if revive(&records[i]) == leave { // as nearly always, which one read of them all has shown
			continue
		}
		failure := l.update(ctx, job, revive)
		if failure == nil && expired {
			crashed = append(crashed, job)
		}
		err = errors.Join(err, failure)
	}
	return crashed, err
}

// Clear ends every holder's term. It is for a process that knows that no other uses the table.
func (l Leases) Clear(ctx context.Context, job string) error {
	return l.update(ctx, job, func(r *record) outcome {
		if len(r.Holders) == 0 {
			return leave
		}
		r.Holders = nil
		return store
	})
}
