// Package ask keeps what agents put to people: questions, held calls, coding
// clients' permission prompts and requests to the admins. They are one record,
// a Question, with one inbox. The package decides who may see and answer one,
// and until when. It leaves to the gateway which calls are held, and to the
// fleet how a waiting run is doing.
//
// A question is written together with its run, so neither can change unnoticed
// by the other. Its status is computed from the record, the run and the clock;
// the job that stores that status only tidies up.
package ask

import (
	"context"
	"log/slog"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// The limits on a question and on waiting for it.
const (
	MaxQuestionChars = 10_000
	MaxAnswerChars   = 10_000
	MaxChoices       = 20
	MaxChoiceChars   = 500
	MaxPayloadBytes  = 6 << 20

	DefaultExpiry = time.Hour
	MaxExpiry     = 7 * 24 * time.Hour
	// ApprovalLasts is how long an approval can be spent.
	ApprovalLasts = 15 * time.Minute
	// MaxWait is the longest that one request waits for an answer.
	MaxWait = 20 * time.Second
)

// Config is what a Service is made of.
type Config struct {
	Table  table.Table
	Vault  *vault.Vault
	Access *access.Service
	Fleet  *fleet.Service
	// Retention is how long closed questions are kept. Zero keeps them for good.
	Retention time.Duration
	Now       func() time.Time
	Log       *slog.Logger
}

// Service keeps the questions of every workspace.
type Service struct {
	Config
	onApproval map[Kind]Effect
	waiters    waiters
	// waitsEnded is closed by EndWaits.
	waitsEnded chan struct{}
}

// New returns the service.
func New(c Config) *Service {
	return &Service{Config: c, onApproval: map[Kind]Effect{}, waitsEnded: make(chan struct{})}
}

// Effect returns what else to store, in the same write, when a question is
// approved. Its error refuses the approval. It is called again after a conflict.
type Effect func(ctx context.Context, by access.Principal, q Question) ([]table.Op, error)

// OnApproval gives a kind its Effect. It is for the wiring, before any request.
func (s *Service) OnApproval(kind Kind, effect Effect) { s.onApproval[kind] = effect }

func (s *Service) now() time.Time { return s.Now().UTC().Truncate(time.Millisecond) }
