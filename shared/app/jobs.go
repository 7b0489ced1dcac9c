package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/alert/delivery"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/gateway/account"
	"perch/shared/jobstatus"
	"perch/shared/knowledge"
	"perch/shared/store/lease"
	"perch/shared/store/migrate"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
	"perch/shared/store/vault"
	"perch/shared/trace"
)

// Step is a domain's part of a job. It does what is due and returns before
// its context ends. woken are the keys of items that were just put with Wake,
// which the due index may not show yet. A step that is given some may leave the
// rest of what is due to its next run on the schedule.
type Step func(ctx context.Context, woken []table.Key) error

// Job is work that runs on a schedule, and early when an item in one of its
// queues asks for that. It must be idempotent and safe to run concurrently.
type Job struct {
	Name   string
	Queues []string
	// Every is the time between runs. Zero means each tick of the host.
	Every time.Duration
	// Timeout is how long a run may take.
	Timeout time.Duration
	// AtOnce is how many runs may overlap, on either host. Zero is any number. A job
	// with a limit needs its lease in RecordKinds, and its steps do all that is due in every run.
	AtOnce int

	steps []Step
	app   *App
}

func (a *App) declareJobs() {
	a.jobs = []*Job{
		// A run that has a long backlog, or waits on a slow receiver, must not hold up
		// the next alert. These two jobs bound their own work, however many runs share it.
		{Name: "silence", Queues: []string{fleet.SweepQueue, trace.EndQueue, ask.Queue}, Timeout: 2 * time.Minute, steps: []Step{a.Traces.EndRuns, a.Ask.Tend, a.sweep, a.reviveJobs}},
		{Name: "alerts", Queues: []string{fleet.OutboxQueue, delivery.Queue}, Timeout: 2 * time.Minute, steps: []Step{a.Alerts.Job}},
		{Name: "indexer", Queues: []string{knowledge.Queue, fleet.FixQueue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1, steps: []Step{a.Fixes.PublishDue, a.runIndexer, a.resumeEmbedding}},
		{Name: "extractor", Queues: []string{knowledge.ExtractQueue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1, steps: []Step{a.runExtractor}},
		{
			Name: "catalog", Queues: []string{"catalog", gateway.Queue, account.Queue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 2,
			steps: []Step{a.Gateway.RefreshDue, a.Gateway.TendAccounts, a.Catalog.RunDue, a.resumeSync},
		},
		{
			Name: "retention", Queues: []string{fleet.RetentionQueue, trace.EraseQueue, access.DeletionQueue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1,
			steps: []Step{a.purgeWorkspaces, a.startPruning, a.Fleet.Prune, a.Traces.Erase},
		},
		{Name: "migration", Queues: []string{migrate.Queue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1, steps: []Step{a.migrate, a.tendSecrets}},
	}
	for _, job := range a.jobs {
		job.app = a
		a.JobStatus.Jobs = append(a.JobStatus.Jobs, jobstatus.Job{Name: job.Name, Every: job.Every, Queues: job.Queues})
		if job.AtOnce > 0 {
			job.Queues = append(job.Queues, lease.Queue(job.Name))
		}
	}
}

// Jobs returns every job.
func (a *App) Jobs() []*Job { return a.jobs }

// Job returns the job of a name, which must be one.
func (a *App) Job(name string) *Job {
	return a.jobs[slices.IndexFunc(a.jobs, func(j *Job) bool { return j.Name == name })]
}

// Run takes each step, even after one has failed, and records how it went. It
// does nothing during a restore. If too many runs are under way, it leaves its work to the next.
func (j *Job) Run(ctx context.Context, woken []table.Key) error {
	restore, err := j.app.Archive.Unfinished(ctx)
	if restore != nil && restore.Stalled && j.Every > 0 { // the frequent jobs would flood the log
		return errors.New(restore.Explain())
	}
	if err != nil || restore != nil {
		return err
	}
	woken = slices.DeleteFunc(slices.Clone(woken), func(key table.Key) bool { return !slices.Contains(j.Queues, RecordKinds.Of(key).Queue) })
	if j.AtOnce == 0 {
		return j.takeSteps(ctx, woken)
	}
	return j.app.leases().Run(ctx, j.Name, j.AtOnce, woken, j.takeSteps)
}

// takeSteps returns lease.ErrUnfinished if a step did, and none failed.
func (j *Job) takeSteps(ctx context.Context, woken []table.Key) error {
	bounded, cancel := context.WithTimeout(ctx, j.Timeout)
	defer cancel()
	var failures, unfinished error
	for _, step := range j.steps {
		err := fault.Catch(func() error { return step(bounded, woken) })
		if errors.Is(err, lease.ErrUnfinished) {
			unfinished = err
		} else {
			failures = errors.Join(failures, err)
		}
	}
	if errors.Is(failures, snapshot.ErrPaused) { // a restore began meanwhile
		return nil
	}
	if err := errors.Join(failures, j.app.JobStatus.Ran(ctx, j.Name, failures)); err != nil {
		return fmt.Errorf("job %s: %w", j.Name, err)
	}
	return unfinished
}

func (a *App) sweep(ctx context.Context, _ []table.Key) error { return a.Fleet.Sweep(ctx, a.Alerts) }

func (a *App) migrate(ctx context.Context, _ []table.Key) error {
	sealing, err := a.Vault.Steps(ctx)
	return errors.Join(err, migrate.Run(ctx, a.Table, slices.Concat(Migrations, sealing), a.Now()))
}

// tendSecrets lets a sealing key that is new to this Perch open what the last one
// does, and removes what storage has left of the secrets that format 1 held in clear.
func (a *App) tendSecrets(ctx context.Context, _ []table.Key) error {
	unlockErr := a.Vault.Unlock(ctx)
	sealed, err := migrate.Done(ctx, a.Table, vault.SealStep)
	if sealed && a.Scrub != nil {
		err = a.Scrub(ctx)
	}
	return errors.Join(unlockErr, err)
}

func (a *App) purgeWorkspaces(ctx context.Context, _ []table.Key) error {
	return a.Access.PurgeWorkspaces(ctx, func(ctx context.Context, workspace string) error {
		return errors.Join(a.Knowledge.EraseFiles(ctx, workspace), a.Gateway.EraseFiles(ctx, workspace), a.Traces.EraseFiles(ctx, workspace))
	})
}

func (a *App) runIndexer(ctx context.Context, _ []table.Key) error {
	workspaces, err := a.workspaceNames(ctx)
	if err != nil {
		return err
	}
	return a.Knowledge.RunIndexer(ctx, workspaces)
}

func (a *App) runExtractor(ctx context.Context, woken []table.Key) error {
	workspaces, err := a.workspaceNames(ctx)
	if err != nil {
		return err
	}
	return a.Knowledge.RunExtractor(ctx, workspaces, woken)
}

func (a *App) workspaceNames(ctx context.Context) ([]string, error) {
	workspaces, err := a.Access.Workspaces(ctx)
	names := make([]string, len(workspaces))
	for i, workspace := range workspaces {
		names[i] = workspace.Name
	}
	return names, err
}

// pruning is when the deletion of old history was last started, and under which retention.
type pruning struct {
	At        time.Time     `json:"at"`
	Retention time.Duration `json:"retention"`
}

// startPruning starts the deletion of history past the retention: once a day,
// once an hour where reads are free, and when the retention has changed.
func (a *App) startPruning(ctx context.Context, _ []table.Key) error {
	if a.Settings.Retention == 0 {
		return nil
	}
	every := 24 * time.Hour
	if a.Local {
		every = time.Hour
	}
	last, item, err := table.Load[pruning](ctx, a.Table, table.Key{PK: "JOB#pruning", SK: "LAST"})
	if err != nil || (last.Retention == a.Settings.Retention && a.Now().Sub(last.At) < every) {
		return err
	}
	workspaces, err := a.Access.Workspaces(ctx)
	if err != nil {
		return err
	}
	for _, workspace := range workspaces {
		err = errors.Join(err, a.Traces.QueuePruning(ctx, workspace.Name), a.Ask.Prune(ctx, workspace.Name))
		err = errors.Join(err, a.Fleet.QueuePruning(ctx, workspace.Name), fault.Catch(func() error { return a.Alerts.Prune(ctx, workspace.Name) }))
	}
	if err != nil {
		return err
	}
	return a.Table.Write(ctx, table.Overwrite(item.With(pruning{At: a.Now(), Retention: a.Settings.Retention})))
}
