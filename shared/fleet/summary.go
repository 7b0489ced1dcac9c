package fleet

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// summary files an agent in the list, and keeps what must outlast its runs'
// markers. Jobs write it, so reports under one name share no item.
type summary struct {
	AgentID      string    `json:"id"`
	Name         string    `json:"name"`
	RegisteredAt time.Time `json:"registered"`
	Health       Health    `json:"health"`
	// Counted is set once the workspace's counts include the agent.
	Counted  bool      `json:"counted,omitempty"`
	LastSeen time.Time `json:"seen,omitzero"`
	// LastRun is the ended run that was most recently active.
	LastRun   string       `json:"run,omitempty"`
	LastError Preview      `json:"err,omitzero"`
	Activity  rollup.Hours `json:"activity,omitzero"`
}

func (s summary) put(item table.Item, workspace string) table.Op {
	item.A = table.Key{PK: healthPK(workspace, s.Health), SK: table.Stamp(s.LastSeen) + table.Stamp(s.RegisteredAt) + s.AgentID}
	return table.Put(item.With(s))
}

// Counts is how many agents have each health.
type Counts map[Health]int

// Of adds up the agents that have any of healths.
func (c Counts) Of(healths ...Health) (n int) {
	for _, h := range healths {
		n += c[h]
	}
	return n
}

// summarize returns the writes that bring an agent's summary, its workspace's
// counts and its schedule in line with its runs. With bump, the workspace's
// Version changes even if no count does.
func (s *Service) summarize(ctx context.Context, state *agentState, activity rollup.Hours, bump bool) ([]table.Op, error) {
	now, was := s.now(), state.summary
	view, sum := state.view(now), was
	sum.Health, sum.Counted, sum.LastSeen, sum.LastError = view.Health, true, view.LastSeen, view.LastError
	sum.Activity = was.Activity.Plus(activity)
	for _, run := range state.runs {
		if !run.Live() {
			sum.LastRun = run.ID
			break
		}
	}

	// Two jobs that summarize one agent must not both succeed, changed or not.
	ops := []table.Op{table.Unchanged(state.summaryItem)}
	if !reflect.DeepEqual(sum, was) {
		ops[0] = sum.put(state.summaryItem, state.agent.Workspace)
	}
	if bump || sum.Health != was.Health || !was.Counted {
		count, err := s.recount(ctx, state.agent.ref(), was, sum)
		if err != nil {
			return nil, err
		}
		ops = append(ops, count)
	}
	if watch := state.watch; !watch.Missed.IsZero() && view.MissedRun.IsZero() {
		watch.Missed = time.Time{}
		heard := Change{Kind: ChangeHeard, Health: view.Health, LastSeen: view.LastSeen, Preview: view.Message}
		ops = append(ops, watch.put(state.watchItem, state.watchItem.Due.At), state.agent.announce(heard, now))
	}
	return ops, nil
}

// recount moves an agent from the count of one summary to that of another.
func (s *Service) recount(ctx context.Context, at ref, from, to summary) (table.Op, error) {
	counts, item, err := table.Load[Counts](ctx, s.table, at.countKey())
	if counts == nil {
		counts = Counts{}
	}
	if from.Counted {
		counts[from.Health]--
	}
	if to.Counted {
		counts[to.Health]++
	}
	return table.Put(item.With(counts)), err
}

// Counts returns how many of a workspace's agents have each health, as of the
// jobs' latest work.
func (s *Service) Counts(ctx context.Context, workspace string) (Counts, error) {
	shards, err := table.Records[Counts](ctx, s.table, table.Query{PK: countsPK(workspace)})
	if err != nil {
		return nil, fmt.Errorf("count agents: %w", err)
	}
	total := Counts{}
	for _, shard := range shards {
		for h, n := range shard {
			total[h] += n
		}
	}
	return total, nil
}

// Version returns a value that changes when anything in a workspace's fleet
// does, and every five minutes for what only ages. It costs three read units.
func (s *Service) Version(ctx context.Context, workspace string) (string, error) {
	queries := []table.Query{{PK: countsPK(workspace)}}
	for shard := range feedShards {
		queries = append(queries, table.Query{Index: table.ByB, PK: feedPK(workspace, shard), Reverse: true, Limit: 1})
	}
	parts := []string{table.Stamp(s.now().Truncate(5 * time.Minute))}
	for _, q := range queries {
		found, err := s.table.Query(ctx, q)
		if err != nil {
			return "", fmt.Errorf("read version: %w", err)
		}
		for _, it := range found.Items {
			parts = append(parts, it.Version)
		}
	}
	return table.Hash(parts...), nil
}
