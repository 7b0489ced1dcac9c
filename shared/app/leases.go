package app

import (
	"context"
	"errors"

	"perch/shared/store/lease"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
)

var errCrashed = errors.New("the run ended without a word, as it does when it is out of memory or its process is killed")

// leases uses the host's own table, so that a run can give up its lease while a restore has paused other writes.
func (a *App) leases() lease.Leases { return lease.Leases{Table: a.Options.Table, Now: a.Now} }

// overlapLimits has the limit of each job that has one.
func overlapLimits() map[string]int {
	limits := map[string]int{}
	for _, job := range jobs {
		if job.AtOnce > 0 {
			limits[job.Name] = job.AtOnce
		}
	}
	return limits
}

// ClearLeases spares the jobs the wait for a process that was killed. It is for
// a host that is alone on its table, before it starts them.
func (a *App) ClearLeases(ctx context.Context) (err error) {
	for job := range overlapLimits() {
		err = errors.Join(err, a.leases().Clear(ctx, job))
	}
	if syncErr := a.Catalog.ClearLease(ctx); !errors.Is(syncErr, snapshot.ErrPaused) { // a restore has no use for a sync
		err = errors.Join(err, syncErr)
	}
	return err
}

// reviveJobs wakes the hourly jobs that are owed a run. It is a step of a job that runs each minute.
func (a *App) reviveJobs(ctx context.Context, woken []table.Key) error {
	if len(woken) > 0 { // the run on the schedule is often enough
		return nil
	}
	crashed, err := a.leases().Revive(ctx, overlapLimits())
	for _, job := range crashed {
		a.Log.WarnContext(ctx, "job crashed, and will be started again", "job", job)
		err = errors.Join(err, a.JobStatus.Ran(ctx, job, errCrashed))
	}
	return err
}

// resumeEmbedding has the indexer come back for the texts that a throttled model left.
func (a *App) resumeEmbedding(context.Context, []table.Key) error {
	if a.indexes.Throttled() {
		return lease.ErrUnfinished
	}
	return nil
}

// resumeSync has the catalog job come back to a sync that waits for a source, or for a crashed run's hold on it.
func (a *App) resumeSync(ctx context.Context, _ []table.Key) error {
	unfinished, err := a.Catalog.Unfinished(ctx)
	if err == nil && unfinished {
		return lease.ErrUnfinished
	}
	return err
}
