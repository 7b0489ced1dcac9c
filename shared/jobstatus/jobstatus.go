// Package jobstatus answers "who watches Perch": when each job last finished,
// what is waiting to be embedded, what this server is, and whether its model and
// mail work. The jobs themselves belong to the domains.
package jobstatus

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"perch/shared/base/settings"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// Service gathers the facts. Its fields are set once, by the wiring.
type Service struct {
	Table   table.Table
	Now     func() time.Time
	Log     *slog.Logger
	Started time.Time
	// Jobs has each job's Name, Every and Queues, so that one that never ran is shown too.
	Jobs []Job
	// Size is the bytes that the table takes. It is nil where that is unknown.
	Size func() int64
	// Pending each count a workspace's texts that lack vectors.
	Pending []func(ctx context.Context, workspace string) (int, error)
	// Embedder describes the embedding model.
	Embedder func(ctx context.Context) Embedder
	// TryModel and TryMail use those parts once, and may return ErrOff or ErrUntried.
	TryModel, TryMail func(ctx context.Context) error
	// PublicURL is the base of every link. Local is set on one machine.
	PublicURL string
	Local     bool

	stored    sync.Map     // job name to the Job that this instance last stored
	unknown   sync.Map     // the keys that this instance has logged
	unknownAt atomic.Int64 // the Unix second at which it last stored unknownKey
}

// Job is how a job has been doing. A time is zero if that never happened.
type Job struct {
	Name       string        `json:"-"`
	Every      time.Duration `json:"-"`
	Queues     []string      `json:"-"`
	FinishedAt time.Time     `json:"finished_at,omitzero"`
	FailedAt   time.Time     `json:"failed_at,omitzero"`
	// Cause is the error of a failing job. It may name any workspace, so only an operator may see it.
	Cause string `json:"cause,omitempty"`
}

// Failing reports whether the job's latest run failed.
func (j Job) Failing() bool { return !j.FailedAt.IsZero() && !j.FailedAt.Before(j.FinishedAt) }

// Late reports whether the job has missed three runs, and at least five minutes.
func (j Job) Late(now time.Time) bool { return now.Sub(j.FinishedAt) > max(3*j.Every, 5*time.Minute) }

// Embedder describes the embedding model in use.
type Embedder struct {
	// Kind is the value of PERCH_EMBEDDER.
	Kind, Model string
	Ready       bool
}

// Server describes this instance.
type Server struct {
	Version string
	Uptime  time.Duration
	// Bytes is the size of the table, or zero if it is unknown.
	Bytes    int64
	Embedder Embedder
}

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("jobstatus", kind.List{
	{Name: "job status", PK: "JOB#{name}", SK: "LAST", Backup: kind.HostOnly},
})

func jobKey(name string) table.Key { return table.Key{PK: "JOB#" + name, SK: "LAST"} }

// storeEvery spares the table a write for each run of a job that is woken often.
const storeEvery = 2 * time.Second

// Ran records that a job has just ended, with its error if it failed.
func (s *Service) Ran(ctx context.Context, name string, failure error) error {
	now, failed := s.Now(), failure != nil
	if last, ok := s.stored.Load(name); ok && !failed && !last.(Job).Failing() && now.Sub(last.(Job).FinishedAt).Abs() < storeEvery {
		return nil
	}
	return table.Retry(ctx, func() error {
		job, item, err := table.Load[Job](ctx, s.Table, jobKey(name))
		if err != nil {
			return err
		}
		if failed {
			job.FailedAt, job.Cause = now, causeOf(failure)
		} else {
			job = Job{FinishedAt: now}
		}
		s.stored.Store(name, job)
		return s.Table.Write(ctx, table.Put(item.With(job)))
	})
}

var unknownKey = jobKey("unknown")

// ReportUnknown logs a record of unknown kind, once, and notes the time for LastUnknown.
func (s *Service) ReportUnknown(ctx context.Context, key table.Key) {
	if _, logged := s.unknown.LoadOrStore(key, true); !logged {
		s.Log.WarnContext(ctx, "record of unknown kind, or in the wrong queue, left alone", "pk", key.PK, "sk", key.SK)
	}
	now, last := s.Now(), s.unknownAt.Load()
	if now.Sub(time.Unix(last, 0)).Abs() < time.Minute || !s.unknownAt.CompareAndSwap(last, now.Unix()) {
		return
	}
	if err := s.Table.Write(ctx, table.Overwrite(table.Item{Key: unknownKey}.With(now))); err != nil {
		s.Log.WarnContext(ctx, "unknown record not noted in health", "err", err)
	}
}

// LastUnknown returns when a record of unknown kind was last met, or zero.
func (s *Service) LastUnknown(ctx context.Context) (time.Time, error) {
	at, _, err := table.Load[time.Time](ctx, s.Table, unknownKey)
	return at, err
}

// JobList returns every job.
func (s *Service) JobList(ctx context.Context) ([]Job, error) {
	keys := make([]table.Key, len(s.Jobs))
	for i, job := range s.Jobs {
		keys[i] = jobKey(job.Name)
	}
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("load jobs: %w", err)
	}
	jobs, err := table.DecodeAll[Job](items)
	for i := range jobs {
		jobs[i].Name, jobs[i].Every = s.Jobs[i].Name, s.Jobs[i].Every
	}
	return jobs, err
}

// PendingChunks counts the workspace's and the catalog's texts that lack vectors.
func (s *Service) PendingChunks(ctx context.Context, workspace string) (total int, err error) {
	for _, count := range s.Pending {
		n, err := count(ctx, workspace)
		if err != nil {
			return 0, fmt.Errorf("count pending chunks: %w", err)
		}
		total += n
	}
	return total, nil
}

// Server describes this instance.
func (s *Service) Server(ctx context.Context) Server {
	server := Server{Version: settings.Version, Uptime: s.Now().Sub(s.Started), Embedder: s.Embedder(ctx)}
	if s.Size != nil {
		server.Bytes = s.Size()
	}
	return server
}
