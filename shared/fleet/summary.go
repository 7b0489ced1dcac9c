package fleet

import (
	"context"
	"maps"
	"reflect"
	"slices"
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
	// Runs counts the agent's current runs by the class of their entries.
	Runs   map[class]int `json:"runs,omitempty"`
	Missed bool          `json:"missed,omitempty"`
	// LatestRun is the most recently active run, and LastRun that among the ended ones.
	LatestRun string `json:"latest,omitempty"`
	LastRun   string `json:"run,omitempty"`
	// Success is the run that most recently succeeded.
	Success   success      `json:"success,omitzero"`
	LastError Preview      `json:"err,omitzero"`
	Activity  rollup.Hours `json:"activity,omitzero"`
}

func (s summary) put(item table.Item, workspace string) table.Op {
	item.A = table.Key{PK: healthPK(workspace, s.Health), SK: table.Stamp(s.LastSeen) + table.Stamp(s.RegisteredAt) + s.AgentID}
	return table.Put(item.With(s))
}

// summarize returns the writes that bring an agent's summary, its workspace's
// counts and its schedule in line with its runs. sum is the summary with what
// the caller has to add. With bump, the workspace's Version changes even if no
// count does.
func (s *Service) summarize(ctx context.Context, state *agentState, sum summary, bump bool) ([]table.Op, error) {
	now, was := s.now(), state.summary
	view := state.view(now)
	sum.Health, sum.Counted, sum.LastSeen, sum.LastError = view.Health, true, view.LastSeen, view.LastError
	sum.Missed = !view.MissedRun.IsZero()
	if len(state.runs) > 0 {
		sum.LatestRun = state.runs[0].ID
	}
	if i := slices.IndexFunc(state.runs, func(run storedRun) bool { return !run.Live() }); i >= 0 {
		sum.LastRun = state.runs[i].ID
	}

	// Two jobs that summarize one agent must not both succeed, changed or not.
	ops := []table.Op{table.Unchanged(state.summaryItem)}
	if !reflect.DeepEqual(sum, was) {
		ops[0] = sum.put(state.summaryItem, state.agent.Workspace)
	}
	if bump || !maps.Equal(sum.tally(), was.tally()) {
		count, err := s.recount(ctx, state.agent.ref(), was, sum)
		if err != nil {
			return nil, err
		}
		ops = append(ops, count)
	}
	// A run that was kept in need of attention as the latest has no timer to end that.
	if former, ok := state.find(was.LatestRun); ok && former.item.Exists() && former.aged(now) && former.LastSeen.Before(view.LastSeen) {
		ops = append(ops, former.visitNow(now))
	}
	if watch := state.watch; !watch.Missed.IsZero() && view.MissedRun.IsZero() {
		watch.Missed = time.Time{}
		heard := Change{Kind: ChangeHeard, Health: view.Run.Health, LastSeen: view.LastSeen, Preview: view.Message}
		ops = append(ops, watch.put(state.watchItem, state.watchItem.Due.At), state.agent.announce(heard, now))
	}
	return ops, nil
}
