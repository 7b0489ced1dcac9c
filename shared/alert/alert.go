// Package alert decides who must be told of what happens in the fleet, and
// tells them. It owns rules, incidents, grouping, delivery and history. Every
// decision is stored in the write that takes its change out of the fleet's
// outbox, and only then sent, so an alert can be late or doubled but not lost.
// When a run is silent is for fleet to say, and each service's format for channel.
package alert

import (
	"context"
	"log/slog"
	"net/url"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/alert/channel"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// Guard refuses a URL that may not be reached. *egress.Guard is one.
type Guard interface {
	Check(ctx context.Context, field, rawURL string) error
}

// Config holds what differs between hosts.
type Config struct {
	// PublicURL is the base of the links in messages.
	PublicURL string
	// Retention is how long history is kept. Zero keeps it for good.
	Retention time.Duration
	// Linger lets a run of the job wait for what is due within 30 seconds, where
	// its next run may be a minute off. It needs a clock that moves by itself.
	Linger bool
}

// Service is the alerting of every workspace.
type Service struct {
	table  table.Table
	fleet  *fleet.Service
	guard  Guard
	sender *channel.Sender
	config Config
	now    func() time.Time
	log    *slog.Logger

	// decoded holds rules by the version of their item, so it is never stale.
	decoded *lru.Cache[string, ruleList]
	traffic traffic
}

// New returns the service.
func New(t table.Table, f *fleet.Service, guard Guard, sender *channel.Sender, config Config, now func() time.Time, log *slog.Logger) *Service {
	decoded, _ := lru.New[string, ruleList](64) // fails only for a size below 1
	return &Service{
		table: t, fleet: f, guard: guard, sender: sender, config: config, now: now, log: log,
		decoded: decoded, traffic: traffic{rules: map[string]*ruleTraffic{}},
	}
}

// PagePath is the dashboard page that shows what an alert is about.
func PagePath(a channel.Alert) string {
	switch {
	case a.AgentID == "":
		return "/alerts"
	case a.RunID == "":
		return "/agents/" + url.PathEscape(a.AgentID)
	}
	return "/agents/" + url.PathEscape(a.AgentID) + "/runs/" + url.PathEscape(a.RunID)
}
