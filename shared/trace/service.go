package trace

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/store/blob"
	"perch/shared/store/table"
)

// Config is what the service is built from.
type Config struct {
	Table table.Table
	Blobs blob.Store
	Fleet *fleet.Service
	// Retention is how long spans are kept. Zero keeps them for good.
	Retention time.Duration
	Now       func() time.Time
	Log       *slog.Logger
}

// Service keeps the traces of every workspace.
type Service struct{ config Config }

// New returns the service.
func New(config Config) *Service { return &Service{config: config} }

// Export is what one request brought, of any number of traces.
type Export struct {
	Spans       []Span
	Supplements []Supplement
}

// Outcome is what became of an export's spans and supplements.
type Outcome struct {
	// Kept are part of a run, now or since an earlier export.
	Kept int
	// Waiting are of traces with no span of an agent so far. They join a run if
	// such a span arrives within an hour, and are deleted if not.
	Waiting int
	// Refused will never be taken. Reason says why, for the first of them.
	Refused int
	Reason  string
}

// Take stores an export durably, and brings its runs up to date. It redacts,
// and drops content while that is off. After an error the export can be sent
// again, and each span counts once.
func (s *Service) Take(ctx context.Context, by access.Principal, export Export) (Outcome, error) {
	return Outcome{}, errors.ErrUnsupported
}

// Settings is a workspace's choices about telemetry.
type Settings struct {
	KeepContent bool `json:"keep_content"`
}

// Settings reads a workspace's settings.
func (s *Service) Settings(ctx context.Context, workspace string) (Settings, error) {
	return Settings{}, nil
}

// Tree reads the spans of a run, without opening a blob. A run that has none gives no nodes.
func (s *Service) Tree(ctx context.Context, workspace, agentID, runID string) (*Tree, error) {
	return &Tree{FirstFailure: -1}, nil
}

// Details reads all but the content of some of a tree's spans. The result lines up with nodes.
func (s *Service) Details(ctx context.Context, nodes []Node) ([]Span, error) {
	return nil, errors.ErrUnsupported
}

// Content reads the content of one of a tree's spans, which is nil if none was
// kept. It refuses a principal who may not see it.
func (s *Service) Content(ctx context.Context, by access.Principal, tree *Tree, node Node) (*Content, error) {
	return nil, errors.ErrUnsupported
}
