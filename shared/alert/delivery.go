package alert

import (
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/base/fault"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

var errNoDelivery = fault.NotFound("Delivery not found")

// State is how far a delivery has come.
type State string

// The states of a delivery.
const (
	Pending State = "pending"
	Sent    State = "sent"
	Failed  State = "failed" // given up, until someone sends it again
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
	// Thread is shared by the deliveries that must arrive in order.
	Thread string `json:"thread"`
	// Firings, on a recovery, holds the ids of the alerts that it ends.
	Firings []string `json:"firings,omitempty"`
}

// Status is the delivery's state in MCPolly's words.
func (d Delivery) Status() string {
	switch {
	case d.State == Sent && len(d.Attempts) > 1:
		return "sent_retry"
	case d.State == Failed:
		return "failed_" + d.Attempts[0].Error
	}
	return string(d.State)
}

func (d Delivery) sendQueue(workspace string, r Rule) sendQueue {
	if r.Kind().ForPeople {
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
		it.C = table.Key{PK: givenUpPK(workspace), SK: d.Alert.ID}
	}
	return it.With(d)
}

// enqueue returns the write that makes d pending.
func (s *Service) enqueue(workspace string, r Rule, d Delivery) table.Op {
	d.RuleID, d.State, d.QueuedAt = r.ID, Pending, s.now().UTC()
	it := d.item(workspace, d.sendQueue(workspace, r).pendingKey(d.Alert.ID))
	it.Due = s.wake()
	return table.Put(it)
}

// conclude returns the writes that move d out of its queue, for good.
func (s *Service) conclude(sq sendQueue, d Delivery, state State, attempts []Attempt) []table.Op {
	d.State, d.Attempts = state, append(d.Attempts, attempts...)
	it := d.item(sq.workspace, finishedKey(sq.workspace, sq.ruleID, d.Alert.ID))
	it.Expires = s.historyExpiry()
	return []table.Op{table.Remove(sq.pendingKey(d.Alert.ID)), table.Overwrite(it)}
}

func (s *Service) historyExpiry() time.Time {
	if s.config.Retention == 0 {
		return time.Time{}
	}
	return s.now().Add(s.config.Retention)
}

// Entry is a delivery as history shows it.
type Entry struct {
	Delivery
	RuleName string
	Channel  string
	// Repeats counts the times that the error came again and was not sent.
	Repeats int
	// NextAttempt is zero unless a pending delivery is waiting for a time.
	NextAttempt time.Time
}

// History lists a workspace's deliveries, or only those given up, newest first.
func (s *Service) History(ctx context.Context, workspace string, givenUp bool, req paging.Request) (paging.Of[Entry], error) {
	rules, _, err := s.read(ctx, workspace)
	if err != nil {
		return paging.Of[Entry]{}, err
	}
	q := table.Query{Index: table.ByA, PK: historyPK(workspace), Reverse: true}
	if givenUp {
		q.Index, q.PK = table.ByC, givenUpPK(workspace)
	}
	items, position := paging.Items(ctx, s.table, req, q)
	last := ""
	entries, err := paging.Take(req, items, position, func(it table.Item) (Entry, bool, error) {
		d, err := table.Decode[Delivery](it)
		r, kept := rules.find(d.RuleID)
		// For a moment the index can show a delivery both pending and finished.
		kept, last = kept && d.Alert.ID != last, d.Alert.ID
		return Entry{Delivery: d, RuleName: r.Name, Channel: r.Kind().Title}, kept, err
	})
	if err != nil {
		return entries, err
	}
	return entries, s.complete(ctx, workspace, rules, entries.Rows)
}

// complete adds what is kept beside the deliveries: repeats, and attempts under way.
func (s *Service) complete(ctx context.Context, workspace string, rules ruleList, entries []Entry) error {
	var keys []table.Key
	queues := make([]int, len(entries))
	for _, e := range entries {
		keys = append(keys, repeatsKey(workspace, e.RuleID, e.Alert.ID))
	}
	for i, e := range entries {
		if r, _ := rules.find(e.RuleID); e.State == Pending {
			key := e.sendQueue(workspace, r).key()
			if queues[i] = slices.Index(keys, key); queues[i] < 0 {
				queues[i], keys = len(keys), append(keys, key)
			}
		}
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return fmt.Errorf("read attempts: %w", err)
	}
	for i := range entries {
		e := &entries[i]
		if e.Repeats, err = table.Decode[int](items[i]); err != nil {
			return err
		}
		if e.State != Pending {
			continue
		}
		state, err := table.Decode[queueState](items[queues[i]])
		if err != nil {
			return err
		}
		if slices.Contains(state.Members, e.Alert.ID) {
			e.Attempts = append(e.Attempts, state.attemptsFor(e.Delivery)...)
		}
		if state.Lease == "" {
			e.NextAttempt = state.Next
		}
	}
	return nil
}

// Resend queues a given-up delivery again, with the same id. If its incident
// has ended since, the recovery follows it, so the receiver is left with the truth.
func (s *Service) Resend(ctx context.Context, by access.Principal, id string) error {
	if !idForm.MatchString(id) {
		return errNoDelivery
	}
	d, err := s.firstListed(ctx, table.Query{Index: table.ByA, PK: historyPK(by.Workspace), Min: id, Max: id})
	if err != nil {
		return err
	}
	r, err := s.load(ctx, by.Workspace, d.RuleID)
	if fault.Is(err, fault.KindNotFound) {
		return errNoDelivery
	} else if err != nil {
		return err
	}
	keys := []table.Key{finishedKey(by.Workspace, r.ID, id)}
	recovery, err := s.firstListed(ctx, table.Query{Index: table.ByB, PK: threadPK(by.Workspace, d.Thread), Min: id})
	if err != nil {
		return err
	}
	if slices.Contains(recovery.Firings, id) {
		keys = append(keys, finishedKey(by.Workspace, r.ID, recovery.Alert.ID))
	}
	return table.Retry(ctx, func() error {
		items, err := s.table.Get(ctx, keys...)
		if err != nil {
			return err
		}
		ops := []table.Op{by.Audit(s.now(), "sent an alert again", id)}
		for i, it := range items {
			d, err := table.Decode[Delivery](it)
			if err != nil {
				return err
			}
			if i == 0 && d.State != Failed {
				return fault.Conflict("Only a delivery that was given up can be sent again")
			}
			if it.Exists() {
				ops = append(ops, table.Delete(it), s.enqueue(by.Workspace, r, d))
			}
		}
		return s.table.Write(ctx, ops...)
	})
}

// firstListed returns the first delivery that q selects, or the zero one.
func (s *Service) firstListed(ctx context.Context, q table.Query) (Delivery, error) {
	q.Limit = 1
	items, err := table.Collect(table.All(ctx, s.table, q), 1)
	if err != nil || len(items) == 0 {
		return Delivery{}, err
	}
	return table.Decode[Delivery](items[0])
}
