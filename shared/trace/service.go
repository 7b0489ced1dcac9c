package trace

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/base/fair"
	"perch/shared/fleet"
	"perch/shared/store/blob"
	"perch/shared/store/table"
	"perch/shared/trace/price"
)

// Config is what the service is built from.
type Config struct {
	Table  table.Table
	Blobs  blob.Store
	Fleet  *fleet.Service
	Prices *price.Service
	// Retention is how long spans are kept. Zero keeps them for good.
	Retention time.Duration
	Now       func() time.Time
}

// Service keeps the traces of every workspace.
type Service struct {
	table     table.Table
	blobs     blob.Store
	fleet     *fleet.Service
	prices    *price.Service
	retention time.Duration
	clock     func() time.Time

	// writers queues this instance's writers to one trace. Correctness rests on
	// the conditional write of each pointer alone.
	writers fair.Turns[ref]
	recent  recentLogs
	drawn   *lru.Cache[string, drawnTree]
}

// New returns the service.
func New(c Config) *Service {
	drawn, _ := lru.New[string, drawnTree](keptTrees) // fails only for a size below 1
	return &Service{drawn: drawn, table: c.Table, blobs: c.Blobs, fleet: c.Fleet, prices: c.Prices, retention: c.Retention, clock: c.Now}
}

func (s *Service) now() time.Time { return s.clock().UTC().Truncate(time.Microsecond) }
