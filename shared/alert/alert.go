// Package alert decides who must be told of what happens in the fleet. It owns
// rules, incidents, budgets and digests. Every decision is stored in the write that takes its
// change out of the fleet's outbox, so an alert can be late or doubled but not
// lost. When a run is silent is for fleet to say, and sending is for delivery.
package alert

import (
	"context"
	"hash/maphash"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/base/fair"
	"perch/shared/fleet"
	"perch/shared/spend"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// Guard refuses a URL that may not be reached. *egress.Guard is one.
type Guard interface {
	Check(ctx context.Context, field, rawURL string) error
}

// Service is the alerting of every workspace.
type Service struct {
	// Deliveries sends what the rules decide, and keeps its history.
	Deliveries *delivery.Service

	table  table.Table
	vault  *vault.Vault
	fleet  *fleet.Service
	people *access.Service
	spend  *spend.Service
	guard  Guard
	sender *channel.Sender
	now    func() time.Time
	log    *slog.Logger

	// decoded holds rules by a hash of their item's data, so it is never stale.
	decoded *lru.Cache[uint64, ruleList]
	seed    maphash.Seed
	timers  *fair.Pool
}

// New returns the service.
func New(t table.Table, v *vault.Vault, f *fleet.Service, people *access.Service, guard Guard, sender *channel.Sender, config delivery.Config, now func() time.Time, log *slog.Logger) *Service {
	decoded, _ := lru.New[uint64, ruleList](64) // fails only for a size below 1
	s := &Service{table: t, vault: v, fleet: f, people: people, guard: guard, sender: sender, now: now, log: log, decoded: decoded, seed: maphash.MakeSeed(), timers: newTimers()}
	s.spend = spend.New(f, people, now)
	s.Deliveries = delivery.New(t, s.readForDelivery, sender, config, now, log)
	return s
}
