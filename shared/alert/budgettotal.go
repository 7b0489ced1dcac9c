package alert

import (
	"context"
	"fmt"
	"time"

	"perch/shared/alert/delivery"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// total is the sum of the daily usage that counts against an allowance, in one
// shard of agents. Shards keep the runs of a workspace from queueing for one item.
// Every write that adds to that usage also adds to the total, so it is exact.
type total struct {
	Used fleet.Usage `json:"used,omitzero"`
	// Revision is that of the rule when the total was last added up from the daily usage.
	Revision int64 `json:"revision"`
	// Provisional means that the rule was so then.
	Provisional bool `json:"provisional,omitempty"`
}

const (
	// provisionalFor is longer than one write of the drain takes.
	provisionalFor = time.Minute
	// recheckAfter is when the job checks a changed total, in case whoever changed it did not live to.
	recheckAfter = time.Minute
)

// provisional reports whether the rule's terms are so new that a drain which has
// not seen them could still be adding usage. What is added up now is added up again later.
func (r Rule) provisional(now time.Time) bool {
	return now.Before(time.UnixMilli(r.Revision).Add(provisionalFor))
}

// storedTotal is a total with the item that it was read from.
type storedTotal struct {
	total
	item table.Item
	// recounted is set if the item does not have this total yet.
	recounted bool
}

// shards lists those in which the allowance can have usage.
func (a allowance) shards() []int {
	if id := a.agentID(); id != "" {
		return []int{rollup.ShardOf(id)}
	}
	return rollup.AllShards()
}

// decodeTotal returns the total in an item. If that is missing or out of date,
// it adds up the daily usage, which cannot change unless the item does too.
func (s *Service) decodeTotal(ctx context.Context, a allowance, shard int, item table.Item) (storedTotal, error) {
	stored, err := table.Decode[total](item)
	provisional := a.rule.provisional(s.now())
	if err != nil || (item.Exists() && stored.Revision == a.rule.Revision && (provisional || !stored.Provisional)) {
		return storedTotal{total: stored, item: item}, err
	}
	t := storedTotal{total: total{Revision: a.rule.Revision, Provisional: provisional}, item: item, recounted: true}
	selection := rollup.Selection{First: a.start, Last: a.lastDay(), AgentID: a.agentID(), Shards: []int{shard}}
	for used, err := range s.fleet.DailyUsage(ctx, a.workspace, selection) {
		if err != nil {
			return storedTotal{}, fmt.Errorf("add up a budget's usage: %w", err)
		}
		if a.paysFor(used.AgentID, used.AgentName, used.OwnerID) {
			t.Used = t.Used.Plus(used.Total())
		}
	}
	return t, nil
}

// put returns the write that stores a total, and has it checked. The job does that
// as soon as it has made the write; the due time is for a job that dies first.
func (t storedTotal) put(a allowance, now time.Time) table.Op {
	if t.item.Due.Queue == "" {
		t.item.Due = table.Due{Queue: delivery.Queue, At: now.Add(recheckAfter)}
	}
	return table.Put(a.item(t.item, t.total))
}

// readTotals returns all of an allowance's totals, and stores those that had to be added up.
func (s *Service) readTotals(ctx context.Context, a allowance) (totals []storedTotal, used fleet.Usage, err error) {
	shards := a.shards()
	keys := make([]table.Key, len(shards))
	for i, shard := range shards {
		keys[i] = totalKey(a.pk(), shard)
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, used, fmt.Errorf("read a budget's totals: %w", err)
	}
	for i, item := range items {
		t, err := s.decodeTotal(ctx, a, shards[i], item)
		if err != nil {
			return nil, used, err
		}
		if t.recounted {
			put := t.put(a, s.now())
			if err := s.table.Write(ctx, put); err != nil {
				return nil, used, err
			}
			t.item = put.Item
		}
		totals, used = append(totals, t), used.Plus(t.Used)
	}
	return totals, used, nil
}

// addToTotals returns the writes that count what one run's changes have spent against each budget that covers it.
func (s *Service) addToTotals(ctx context.Context, rules ruleList, changes []fleet.Change) ([]table.Op, error) {
	now, shard := s.now(), rollup.ShardOf(changes[0].AgentID)
	var keys []table.Key
	allowances, added := map[table.Key]allowance{}, map[table.Key]fleet.Usage{}
	for _, c := range changes {
		for _, spent := range c.Spent {
			for _, r := range rules {
				if !r.periodic() {
					continue
				}
				a, found := r.allowanceOf(c.Workspace, c.AgentID, c.AgentName, c.Owner.ID, spent.Day)
				if !found || !a.open(now) {
					continue
				}
				key := totalKey(a.pk(), shard)
				if _, met := added[key]; !met {
					keys = append(keys, key)
				}
				allowances[key], added[key] = a, added[key].Plus(spent.Usage)
			}
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read budgets' totals: %w", err)
	}
	ops := make([]table.Op, len(items))
	for i, item := range items {
		t, err := s.decodeTotal(ctx, allowances[item.Key], shard, item)
		if err != nil {
			return nil, err
		}
		t.Used = t.Used.Plus(added[item.Key])
		ops[i] = t.put(allowances[item.Key], now)
	}
	return ops, nil
}
