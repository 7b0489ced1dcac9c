// Package delivery sends the alerts that have been decided on. It owns their
// queues, leases, retries, rate limits and history. Who is told of what is for
// alert to say, and each service's format for channel.
package delivery

import (
	"context"
	"log/slog"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/base/fair"
	"perch/shared/store/table"
)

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

// Rule is as much of an alert rule as sending needs.
type Rule struct {
	ID, Name string
	Kind     channel.Kind
	// Target opens the rule's secrets. Only sending needs it.
	Target func(context.Context) (channel.Target, error)
	// A rule that is muted or disabled sends only the ends of incidents.
	MutedUntil time.Time
	Disabled   bool
	// PersonID is set if the rule is one person's own.
	PersonID string
}

// VisibleTo reports whether a principal may see the rule and its deliveries.
func (r Rule) VisibleTo(p access.Principal) bool {
	return r.PersonID == "" || r.PersonID == p.Owner.ID || p.Can(access.Manage)
}

// RequireControl refuses a principal who may not change the rule, or send through it.
func (r Rule) RequireControl(p access.Principal) error {
	if r.PersonID != "" && r.PersonID == p.Owner.ID {
		return p.Require(access.Act)
	}
	return p.Require(access.Manage)
}

func (r Rule) holdsBack(now time.Time) bool { return r.Disabled || now.Before(r.MutedUntil) }

// FindRule returns a rule of one workspace, unless it has been deleted.
type FindRule func(id string) (Rule, bool)

// ReadRules returns a workspace's rules and, from the same read, the items at keys.
type ReadRules func(ctx context.Context, workspace string, keys ...table.Key) (FindRule, []table.Item, error)

// Service is the deliveries of every workspace.
type Service struct {
	table     table.Table
	readRules ReadRules
	sender    *channel.Sender
	config    Config
	now       func() time.Time
	log       *slog.Logger
	// sends keeps the overlapping runs of one process from crowding a queue or a
	// receiver. It only saves effort: what keeps workers apart is the lease.
	sends *fair.Pool
	tally tally
}

// New returns the service.
func New(t table.Table, rules ReadRules, sender *channel.Sender, config Config, now func() time.Time, log *slog.Logger) *Service {
	return &Service{
		table: t, readRules: rules, sender: sender, config: config, now: now, log: log,
		sends: fair.NewPool(0, queuesPerRule, queuesPerAgent),
	}
}

// State is how far a delivery has come.
type State string

// The states of a delivery.
const (
	Pending State = "pending"
	Sent    State = "sent"
	Failed  State = "failed" // not tried any more, unless someone sends it again
)

// Attempt is one try at sending.
type Attempt struct {
	At time.Time `json:"at"`
	// Error is empty if the receiver accepted the message.
	Error string `json:"error,omitempty"`
}

// Delivery is one alert on its way to one rule's channel.
type Delivery struct {
	Alert    channel.Alert `json:"alert"`
	RuleID   string        `json:"rule_id"`
	State    State         `json:"state"`
	Attempts []Attempt     `json:"attempts,omitempty"`
	// QueuedAt starts the 24 hours of trying.
	QueuedAt time.Time `json:"queued_at"`
	// Thread is shared by the deliveries that must arrive in order. See NewThread.
	Thread string `json:"thread"`
	// Firings, on a recovery, holds the ids of the alerts that it ends.
	Firings []string `json:"firings,omitempty"`
}

func (d Delivery) sendQueue(workspace string, r Rule) sendQueue {
	if r.Kind.ForPeople {
		return sendQueue{workspace, r.ID, groupQueue}
	}
	return sendQueue{workspace, r.ID, d.Thread}
}

// item places the delivery at key and in the lists that show it.
func (d Delivery) item(workspace string, key table.Key) table.Item {
	it := table.Item{Key: key, A: table.Key{PK: historyPK(workspace), SK: d.Alert.ID}}
	if d.State != Pending && len(d.Firings) > 0 {
		it.B = table.Key{PK: threadPK(workspace, d.Thread), SK: d.Alert.ID}
	}
	if d.State == Failed {
		it.C = table.Key{PK: failedPK(workspace), SK: d.Alert.ID}
	}
	return it.With(d)
}

// Enqueue returns the write that makes d pending.
func (s *Service) Enqueue(workspace string, r Rule, d Delivery) table.Op {
	d.RuleID, d.State, d.QueuedAt = r.ID, Pending, s.now().UTC()
	it := d.item(workspace, d.sendQueue(workspace, r).pendingKey(d.Alert.ID))
	it.Due = s.Wake()
	return table.Put(it)
}

// SetRepeats returns the write that records how often an alert's error came again.
func (s *Service) SetRepeats(workspace, ruleID, id string, repeats int) table.Op {
	return table.Overwrite(table.Item{Key: repeatsKey(workspace, ruleID, id)}.With(repeats))
}

// conclude returns the writes that move d out of its queue, for good.
func (s *Service) conclude(sq sendQueue, d Delivery, state State, attempts []Attempt) []table.Op {
	d.State, d.Attempts = state, append(d.Attempts, attempts...)
	it := d.item(sq.workspace, finishedKey(sq.workspace, sq.ruleID, d.Alert.ID))
	return []table.Op{table.Remove(sq.pendingKey(d.Alert.ID)), table.Overwrite(it)}
}
