// Package gateway puts a workspace's MCP servers behind one address. It owns
// the servers and the stored copy of what they list, the review of changes to
// that, listing and routing, and it has fleet authorize and record each call.
// It decides what an approval of a held call covers; package ask keeps the approval.
// Package policy decides what is allowed or held, package upstream talks to a server, and
// package account keeps the tokens of those that Perch signs in to.
package gateway

import (
	"context"
	"log/slog"
	"time"

	"perch/shared/ask"
	"perch/shared/gateway/account"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/access"
	"perch/shared/base/egress"
	"perch/shared/fleet"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/search/index"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// How long a call may take, connecting included.
const (
	// LambdaCallTimeout leaves time to record the call and reply within the
	// HTTP API's 30 s.
	LambdaCallTimeout = 25 * time.Second
	LocalCallTimeout  = 60 * time.Second
)

// HoldWait is how long a held call waits for an answer before it tells its agent to call again.
const HoldWait = 10 * time.Second

// LocalRequestTimeout is how long a request has under perch serve: time to be held, to call, and to record the call.
const LocalRequestTimeout = HoldWait + LocalCallTimeout + 2*recordReserve

const (
	pooledSessions = MaxServers
	cachedOffers   = 2 * MaxServers
	cachedPolicies = 16
)

// Config is what a Service is made of.
type Config struct {
	Table   table.Table
	Vault   *vault.Vault
	Guard   *egress.Guard
	Access  *access.Service
	Fleet   *fleet.Service
	Ask     *ask.Service
	Indexes *index.Store
	// WakeIndexer is a write that starts the job which computes vectors.
	WakeIndexer func(time.Time) table.Op
	// PublicURL is the base of links, and lets a pasted entry for Perch itself be told from the rest.
	PublicURL   string
	CallTimeout time.Duration
	// HoldWait is the constant of that name, but for tests.
	HoldWait time.Duration
	Now      func() time.Time
	Log      *slog.Logger
}

// Service is the gateway of every workspace.
type Service struct {
	Config

	pool     *upstream.Pool
	accounts *account.Service
	catalog  *catalogRoute // nil until UseDirectory
	meter    *meter
	offers   *lru.Cache[offerKey, *prepared]
	// indexed holds, by a toolSource's name, the state of the servers that its
	// index is known to match.
	indexed *lru.Cache[string, string]
	// accountKinds has the kind that each server last had, so that one read fetches a call's account with the rest.
	accountKinds *lru.Cache[table.Key, account.Kind]
	// servers and policies are the records that calls have read.
	servers  decoded[record]
	policies decoded[policy.Policy]
}

// New returns the gateway. Close it to end its sessions.
func New(c Config) *Service {
	offers, _ := lru.New[offerKey, *prepared](cachedOffers) // these fail only for a size below 1
	indexed, _ := lru.New[string, string](1024)
	accountKinds, _ := lru.New[table.Key, account.Kind](1024)
	return &Service{
		Config: c,
		pool:   upstream.NewPool(c.Guard.Client(), pooledSessions, upstream.ConnectTimeout),
		meter:  &meter{table: c.Table, log: c.Log, servers: map[table.Key]*unwritten{}},
		offers: offers, indexed: indexed, accountKinds: accountKinds,
		servers: newDecoded[record](cachedOffers), policies: newDecoded[policy.Policy](cachedPolicies),
		accounts: account.New(account.Config{Table: c.Table, Vault: c.Vault, Guard: c.Guard, PublicURL: c.PublicURL, Now: c.Now, Log: c.Log}),
	}
}

// Close deletes the open sessions and stores the figures that are still in memory.
func (s *Service) Close(ctx context.Context) {
	s.pool.Close()
	if s.catalog != nil {
		s.catalog.pool.Close()
	}
	s.meter.flushAll(ctx)
}
