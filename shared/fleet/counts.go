package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// ByHealth is a count for each health.
type ByHealth map[Health]int

// Total adds up the counts.
func (b ByHealth) Total() (n int) {
	for _, count := range b {
		n += count
	}
	return n
}

// Counts is what a workspace has, as of the jobs' latest work.
type Counts struct {
	Agents ByHealth
	// LiveRuns and Attention count runs. A run can be in both.
	LiveRuns, Attention ByHealth
	MissedSchedules     int
}

// NeedAttention is how many things call for a person: runs and missed schedules.
func (c Counts) NeedAttention() int { return c.Attention.Total() + c.MissedSchedules }

// tally is Counts as it is stored: agents under their health, runs under their
// class, and missed schedules.
type tally map[string]int

const missedTally = "missed"

// tally is what the agent adds to its workspace's counts.
func (s summary) tally() tally {
	t := tally{}
	if s.Counted {
		t[string(s.Health)] = 1
	}
	if s.Missed {
		t[missedTally] = 1
	}
	for c, n := range s.Runs {
		t[string(c)] = n
	}
	return t
}

func (t tally) add(other tally, sign int) {
	for name, n := range other {
		t[name] += sign * n
	}
	maps.DeleteFunc(t, func(_ string, n int) bool { return n == 0 })
}

func (t tally) counts() Counts {
	counts := Counts{Agents: ByHealth{}, LiveRuns: ByHealth{}, Attention: ByHealth{}, MissedSchedules: t[missedTally]}
	for name, n := range t {
		if slices.Contains(Healths, Health(name)) {
			counts.Agents[Health(name)] += n
		}
		if c := class(name); c.live() {
			counts.LiveRuns[c.health()] += n
		}
		if c := class(name); c.attention() {
			counts.Attention[c.health()] += n
		}
	}
	return counts
}

// recount moves an agent from the counts of one summary to those of another.
func (s *Service) recount(ctx context.Context, at ref, from, to summary) (table.Op, error) {
	stored, item, err := table.Load[tally](ctx, s.table, at.countKey())
	if stored == nil {
		stored = tally{}
	}
	stored.add(from.tally(), -1)
	stored.add(to.tally(), 1)
	return table.Put(item.With(stored)), err
}

// Counts returns a workspace's counts. Its cost does not grow with the fleet.
func (s *Service) Counts(ctx context.Context, workspace string) (Counts, error) {
	counts, _, err := s.readCounts(ctx, workspace)
	return counts, err
}

// readCounts also returns the versions of the counts' items.
func (s *Service) readCounts(ctx context.Context, workspace string) (counts Counts, versions []string, err error) {
	total := tally{}
	for it, err := range table.All(ctx, s.table, table.Query{PK: countsPK(workspace)}) {
		if err != nil {
			return Counts{}, nil, fmt.Errorf("count agents: %w", err)
		}
		shard, err := table.Decode[tally](it)
		if err != nil {
			return Counts{}, nil, err
		}
		total.add(shard, 1)
		versions = append(versions, it.Version)
	}
	return total.counts(), versions, nil
}

// Totals returns all that a workspace has had, as of the latest sweep.
func (s *Service) Totals(ctx context.Context, workspace string) (rollup.Totals, error) {
	return rollup.ReadTotals(ctx, s.table, workspace)
}
