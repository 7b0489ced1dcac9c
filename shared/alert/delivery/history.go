package delivery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/alert/channel"
	"perch/shared/base/fault"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

var errNoDelivery = fault.NotFound("Delivery not found")

// Entry is a delivery as history shows it.
type Entry struct {
	Delivery
	RuleName string
	Channel  string
	// Repeats counts the times that the error came again and was not sent.
	Repeats int
	// NextAttempt is zero unless a pending delivery is waiting for a time.
	NextAttempt time.Time
	// Resendable is set if the delivery has failed, and the reader may send it again.
	Resendable bool
	// Held is set on a pending alert whose rule is muted or disabled.
	Held bool
}

// History lists the deliveries that a principal may see, or only the failed ones, newest first.
func (s *Service) History(ctx context.Context, by access.Principal, onlyFailed bool, req paging.Request) (paging.Of[Entry], error) {
	workspace := by.Workspace
	findRule, _, err := s.readRules(ctx, workspace)
	if err != nil {
		return paging.Of[Entry]{}, err
	}
	q := table.Query{Index: table.ByA, PK: historyPK(workspace), Reverse: true}
	if onlyFailed {
		q.Index, q.PK = table.ByC, failedPK(workspace)
	}
	items, position := paging.Items(ctx, s.table, req, q)
	last := ""
	entries, err := paging.Take(req, items, position, func(it table.Item) (Entry, bool, error) {
		d, err := table.Decode[Delivery](it)
		r, kept := findRule(d.RuleID)
		// For a moment the index can show a delivery both pending and finished.
		kept, last = kept && r.VisibleTo(by) && d.Alert.ID != last, d.Alert.ID
		return Entry{Delivery: d, RuleName: r.Name, Channel: r.Kind.Title, Resendable: d.State == Failed && r.RequireControl(by) == nil}, kept, err
	})
	if err != nil {
		return entries, err
	}
	return entries, s.complete(ctx, workspace, findRule, entries.Rows)
}

// complete adds what is kept beside the deliveries: repeats, and attempts under way.
func (s *Service) complete(ctx context.Context, workspace string, findRule FindRule, entries []Entry) error {
	var keys []table.Key
	queues := make([]int, len(entries))
	for _, e := range entries {
		keys = append(keys, repeatsKey(workspace, e.RuleID, e.Alert.ID))
	}
	for i, e := range entries {
		if r, _ := findRule(e.RuleID); e.State == Pending {
			key := e.sendQueue(workspace, r).key()
			queues[i] = slices.Index(keys, key)
			if queues[i] < 0 {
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
		r, _ := findRule(e.RuleID)
		e.Held = r.holdsBack(s.now()) && (len(e.Firings) == 0 || state.Held)
		if state.Lease == "" && !e.Held && !state.Held {
			e.NextAttempt = state.Next
		}
	}
	return nil
}

// Resend queues a failed delivery again, with the same id. If its incident
// has ended since, the recovery follows it, so the receiver is left with the truth.
func (s *Service) Resend(ctx context.Context, by access.Principal, id string) error {
	if uuid.Validate(id) != nil {
		return errNoDelivery
	}
	d, err := s.firstListed(ctx, table.Query{Index: table.ByA, PK: historyPK(by.Workspace), Min: id, Max: id})
	if err != nil {
		return err
	}
	findRule, _, err := s.readRules(ctx, by.Workspace)
	if err != nil {
		return err
	}
	r, exists := findRule(d.RuleID)
	if !exists || !r.VisibleTo(by) {
		return errNoDelivery
	}
	if err := r.RequireControl(by); err != nil {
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
				return fault.Conflict("Only a failed delivery can be sent again")
			}
			if it.Exists() {
				ops = append(ops, table.Delete(it), s.Enqueue(by.Workspace, r, d))
			}
		}
		return s.table.Write(ctx, ops...)
	})
}

// Alert returns what a delivery says, which is zero if history no longer has it.
func (s *Service) Alert(ctx context.Context, workspace, id string) (channel.Alert, error) {
	d, err := s.firstListed(ctx, table.Query{Index: table.ByA, PK: historyPK(workspace), Min: id, Max: id})
	return d.Alert, err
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
