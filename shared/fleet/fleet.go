// Package fleet keeps agents, their runs and what they report, and concludes
// how each is doing. Every change to a run is one atomic write that carries
// its events and, when it is notable, an outbox item. Two jobs do the rest:
// Drain turns outbox items into summaries, error groups and an Observer's
// effects, and Sweep visits the runs whose time has come. The package knows no
// alert rules or wire formats.
package fleet

import (
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/base/fair"
	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
	"perch/shared/trace/price"
)

// The queues of the due index that the jobs read.
const (
	OutboxQueue    = "outbox"
	SweepQueue     = "run"
	RetentionQueue = "retention"
)

const (
	// DefaultExpectWithin is how long a run may be quiet if neither it nor its agent says.
	DefaultExpectWithin = 15 * time.Minute
	// abandonAfter is how long any run may go unheard and stay live.
	abandonAfter = 7 * 24 * time.Hour
	// joinFor is how long an ended run still takes tool calls that name no run.
	joinFor = 15 * time.Minute
	// rememberFor is how long an idempotency key and an MCP session are kept.
	rememberFor = 7 * 24 * time.Hour
)

// Config holds what differs between hosts.
type Config struct {
	// StopTimeout is how long a stop request waits for an answer.
	StopTimeout time.Duration
	// RollEvery is how long an active run's events wait to be rolled up.
	RollEvery time.Duration
	// OutageAfter is the gap between sweeps that means Perch itself was down.
	// Zero takes no gap for an outage.
	OutageAfter time.Duration
	// Retention is how long history is kept. Zero keeps it for good.
	Retention time.Duration
	// BilledByUnit spends time to save DynamoDB's write units: see staged.go.
	BilledByUnit bool
	// Kinds has every kind that is deleted with an agent. Nil means RecordKinds.
	Kinds kind.List
}

// Service is the fleet of every workspace.
type Service struct {
	table  table.Table
	config Config
	clock  func() time.Time
	log    *slog.Logger
	prices *price.Service

	// ids remembers the agent id of a name. It is checked at each use.
	ids *lru.Cache[table.Key, string]
	// recent has, by their keys, the runs that were last reported to.
	recent *lru.Cache[table.Key, *recentRun]
	// writers queues this instance's writers to one run, which would otherwise
	// make each other retry. Correctness rests on the conditional write alone.
	writers fair.Turns[Target]
	// visits orders what this instance's jobs do.
	visits *fair.Pool
	readCaches
	// onDeletion has other domains delete what they keep of an agent.
	onDeletion []func(Agent) table.Op
	// onTermEnd, unless nil, has the questions of a run that ends or is stopped withdrawn.
	onTermEnd func(workspace string, run RunRef) table.Op
}

// New returns the service.
func New(t table.Table, config Config, now func() time.Time, log *slog.Logger) *Service {
	if config.Kinds == nil {
		config.Kinds = RecordKinds
	}
	ids, _ := lru.New[table.Key, string](4096) // fails only for a size below 1
	recent, _ := lru.New[table.Key, *recentRun](recentRuns)
	return &Service{
		table: t, config: config, clock: now, log: log, prices: price.New(t, now),
		ids: ids, recent: recent, readCaches: newReadCaches(), visits: newVisits(),
	}
}

func (s *Service) now() time.Time { return s.clock().UTC().Truncate(time.Microsecond) }

var (
	errNoAgent = fault.NotFound("Agent not found")
	errNoRun   = fault.NotFound("Run not found")
)

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
