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

// JobSpec says when a job runs: on a schedule, and early when an item in one of its queues asks for that.
type JobSpec struct {
	Name   string
	Queues []string
	// Every is the time between runs. Zero means each tick of the host.
	Every time.Duration
	// Timeout is how long a run may take.
	Timeout time.Duration
	// AtOnce is how many runs may overlap, on either host. Zero is any number. A job
	// with a limit needs its lease in RecordKinds, and its steps do all that is due in every run.
	AtOnce int
}

var jobs = []JobSpec{
	// A run that has a long backlog, or waits on a slow receiver, must not hold up
	// the next alert. These two jobs bound their own work, however many runs share it.
	{Name: "silence", Queues: []string{fleet.SweepQueue, trace.EndQueue, ask.Queue}, Timeout: 2 * time.Minute},
	{Name: "alerts", Queues: []string{fleet.OutboxQueue, delivery.Queue}, Timeout: 2 * time.Minute},
	{Name: "indexer", Queues: []string{knowledge.Queue, fleet.FixQueue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1},
	{Name: "extractor", Queues: []string{knowledge.ExtractQueue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1},
	{Name: "catalog", Queues: []string{"catalog", gateway.Queue, account.Queue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 2},
	{Name: "retention", Queues: []string{fleet.RetentionQueue, trace.EraseQueue, access.DeletionQueue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1},
	{Name: "migration", Queues: []string{migrate.Queue}, Every: time.Hour, Timeout: 15 * time.Minute, AtOnce: 1},
}

// JobSpecs returns the spec of every job. The queues of one with a limit include that of its lease.
func JobSpecs() []JobSpec {
	specs := slices.Clone(jobs)
	for i, spec := range specs {
		if spec.AtOnce > 0 {
			specs[i].Queues = append(slices.Clip(spec.Queues), lease.Queue(spec.Name))
		}
	}
	return specs
}

// Job is work that must be idempotent and safe to run concurrently. Each has a
// method of its own that makes it, so that a Lambda function links the steps of no other.
type Job struct {
	JobSpec

	steps []Step
	app   *App
}

func (a *App) newJob(name string, steps ...Step) *Job {
	specs := JobSpecs()
	i := slices.IndexFunc(specs, func(spec JobSpec) bool { return spec.Name == name })
	return &Job{JobSpec: specs[i], steps: steps, app: a}
}

// SilenceJob acts on the runs, schedules and questions that have passed their deadline.
func (a *App) SilenceJob() *Job {
	return a.newJob("silence", a.Traces.EndRuns, a.Ask.Tend, a.sweep, a.reviveJobs)
}

// AlertsJob applies changes to summaries and rules, and delivers alerts.
func (a *App) AlertsJob() *Job { return a.newJob("alerts", a.Alerts.Job) }

// IndexerJob embeds and compacts search snapshots.
func (a *App) IndexerJob() *Job {
	return a.newJob("indexer", a.Fixes.PublishDue, a.runIndexer, a.resumeEmbedding)
}

// ExtractorJob reads uploaded files.
func (a *App) ExtractorJob() *Job { return a.newJob("extractor", a.runExtractor) }

// CatalogJob syncs the catalog, and rereads the lists of upstream servers.
func (a *App) CatalogJob() *Job {
	return a.newJob("catalog", a.Gateway.RefreshDue, a.Gateway.TendAccounts, a.Catalog.RunDue, a.resumeSync)
}

// RetentionJob deletes old history, and what is left of deleted agents and workspaces.
func (a *App) RetentionJob() *Job {
	return a.newJob("retention", a.purgeWorkspaces, a.startPruning, a.Fleet.Prune, a.Traces.Erase)
}

// MigrationJob brings records up to the current format.
func (a *App) MigrationJob() *Job { return a.newJob("migration", a.migrate, a.tendSecrets) }

// Jobs returns every job.
func (a *App) Jobs() []*Job {
	return []*Job{a.SilenceJob(), a.AlertsJob(), a.IndexerJob(), a.ExtractorJob(), a.CatalogJob(), a.RetentionJob(), a.MigrationJob()}
}

// Job returns the job of a name, which must be one.
func (a *App) Job(name string) *Job {
	all := a.Jobs()
	return all[slices.IndexFunc(all, func(j *Job) bool { return j.Name == name })]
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
