package rollup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"perch/shared/fleet/vocab"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// TotalsKind is the record kind of a workspace's totals.
var TotalsKind = kind.Kind{Name: "totals", PK: "{ws}#TOTALS", SK: "{shard}"}

// MaxModels is the most models that a workspace's totals name.
const MaxModels = workspaceShards * modelsPerShard

const modelsPerShard = 25

// Totals is all that a workspace has had. No figure ever falls, as a monitor
// would take that for a restart from zero.
type Totals struct {
	Ended map[vocab.Outcome]int64 `json:"ended,omitempty"`
	// Calls includes FailedCalls, and UnknownCalls, whose outcome was not told.
	Calls        int64 `json:"calls,omitempty"`
	FailedCalls  int64 `json:"failed_calls,omitempty"`
	UnknownCalls int64 `json:"unknown_calls,omitempty"`
	Errors       int64 `json:"errors,omitempty"`
	// Models names those that came first, and has the rest under Other.
	Models map[string]Usage `json:"models,omitempty"`
}

func (t *Totals) add(more Totals) {
	t.Calls += more.Calls
	t.FailedCalls += more.FailedCalls
	t.UnknownCalls += more.UnknownCalls
	t.Errors += more.Errors
	t.Models = merge(t.Models, more.Models)
	for outcome, n := range more.Ended {
		if t.Ended == nil {
			t.Ended = map[vocab.Outcome]int64{}
		}
		t.Ended[outcome] += n
	}
}

func (t Totals) empty() bool { return t.Calls == 0 && t.Errors == 0 && len(t.Ended)+len(t.Models) == 0 }

// storedTotals is one shard of a workspace's totals.
type storedTotals struct {
	Totals
	// Excess is what corrections have taken back from each model. It is deducted from the model's next usage.
	Excess map[string]Usage `json:"excess,omitempty"`
}

// include adds totals whose usage may be negative.
func (s *storedTotals) include(more Totals) {
	used := more.Models
	more.Models = nil
	s.add(more)
	for _, model := range slices.Sorted(maps.Keys(used)) {
		u := used[model]
		if _, named := s.Models[model]; !named && len(s.Models) >= modelsPerShard {
			model = Other
		}
		excess := s.Excess[model]
		s.Models = merge(s.Models, map[string]Usage{model: u.less(excess)})
		delete(s.Excess, model)
		s.Excess = merge(s.Excess, map[string]Usage{model: excess.less(u)})
	}
}

func totalsPK(workspace string) string { return workspace + "#TOTALS" }

// totalsOps returns the conditional write that adds to the totals, if there is anything to add.
func totalsOps(ctx context.Context, t table.Table, workspace, agentID string, more Totals) ([]table.Op, error) {
	if more.empty() {
		return nil, nil
	}
	stored, item, err := table.Load[storedTotals](ctx, t, table.Key{PK: totalsPK(workspace), SK: strconv.Itoa(ShardOf(agentID))})
	if err != nil {
		return nil, fmt.Errorf("read totals: %w", err)
	}
	stored.include(more)
	return []table.Op{table.Put(item.With(stored))}, nil
}

// ReadTotals returns a workspace's totals, with one query.
func ReadTotals(ctx context.Context, t table.Table, workspace string) (Totals, error) {
	shards, err := table.Records[Totals](ctx, t, table.Query{PK: totalsPK(workspace)})
	if err != nil {
		return Totals{}, fmt.Errorf("read totals: %w", err)
	}
	var all Totals
	for _, shard := range shards {
		all.add(shard)
	}
	return all, nil
}
