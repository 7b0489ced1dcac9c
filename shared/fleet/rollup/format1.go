package rollup

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/store/kind"
	"perch/shared/store/migrate"
	"perch/shared/store/table"
)

// Format 1 kept a day's usage among its other sums, once for the agent and once
// for the workspace. Two steps move it to the daily usage.

// Unsorted stands for the agent of usage that the steps have yet to move. No agent has it as its id.
const Unsorted = "unsorted"

// Kind is the record kind of the sums of an hour or a day.
var Kind = kind.Kind{Name: "rollup", PK: "{ws}#ROLL#{agent}", SK: "{period}", Retention: kind.Inactive, DeletedWith: kind.Agent}

// MoveAgentUsage moves the usage in each agent's days, and takes it out of the workspace's.
var MoveAgentUsage = migrate.Step{Name: "agent-usage", Kind: Kind, Apply: func(ctx context.Context, t table.Table, it table.Item) error {
	if parseKey(it.Key).ofWorkspace() {
		return nil
	}
	return moveUsage(ctx, t, it)
}}

// MoveRemainingUsage moves what is then left in the workspace's days, which is that of deleted agents.
var MoveRemainingUsage = migrate.Step{Name: "deleted-agent-usage", Kind: Kind, Apply: func(ctx context.Context, t table.Table, it table.Item) error {
	if !parseKey(it.Key).ofWorkspace() {
		return nil
	}
	return moveUsage(ctx, t, it)
}}

// rollupKey is the key of a rollup, taken apart.
type rollupKey struct {
	workspace string
	// owner is an agent's id, or the number of one of the workspace's shards.
	owner string
	// day is zero in the key of an hour.
	day time.Time
}

func parseKey(key table.Key) rollupKey {
	workspace, owner, _ := strings.Cut(key.PK, "#ROLL#")
	start, _ := time.Parse(dayLayout, key.SK) // an hour's does not parse
	return rollupKey{workspace: workspace, owner: owner, day: start}
}

func (k rollupKey) ofWorkspace() bool {
	_, err := strconv.Atoi(k.owner)
	return err == nil
}

// modelsAtOnce leaves room in a write for the two rollups.
const modelsAtOnce = table.MaxOps - 2

func moveUsage(ctx context.Context, t table.Table, it table.Item) error {
	sums, err := table.Decode[Sums](it)
	if err != nil || parseKey(it.Key).day.IsZero() {
		return err
	}
	for more := len(sums.Models) > 0; more && err == nil; {
		err = table.Retry(ctx, func() (err error) {
			more, err = moveSomeUsage(ctx, t, it.Key)
			return err
		})
	}
	return err
}

// moveSomeUsage moves as many of a day's models as fit in one write.
func moveSomeUsage(ctx context.Context, t table.Table, key table.Key) (more bool, err error) {
	sums, item, err := table.Load[Sums](ctx, t, key)
	if err != nil || len(sums.Models) == 0 {
		return false, err
	}
	at := parseKey(key)
	agentID := at.owner
	if at.ofWorkspace() {
		agentID = Deleted
	}
	models := slices.Sorted(maps.Keys(sums.Models))
	var moved []SourceUsage
	for _, model := range models[:min(len(models), modelsAtOnce)] {
		moved = append(moved, SourceUsage{Source: Source{AgentID: agentID, Model: model}, Days: []DayUsage{{Day: at.day, Usage: sums.Models[model]}}})
	}
	ops, err := AddDaily(ctx, t, at.workspace, moved)
	if err != nil {
		return false, err
	}
	if !at.ofWorkspace() {
		whole, wholeItem, err := table.Load[Sums](ctx, t, table.Key{PK: workspacePK(at.workspace, ShardOf(agentID)), SK: key.SK})
		if err != nil {
			return false, err
		}
		if wholeItem.Exists() {
			whole.takeOut(moved, sums)
			ops = append(ops, table.Put(wholeItem.With(whole)))
		}
	}
	sums.takeOut(moved, sums)
	return len(sums.Models) > 0, t.Write(ctx, append(ops, table.Put(item.With(sums)))...)
}

// takeOut removes usage that was moved from the sums of an agent, which tell how that agent is listed.
func (s *Sums) takeOut(moved []SourceUsage, agent Sums) {
	names, ids := slices.Collect(maps.Keys(agent.AgentsByName)), slices.Collect(maps.Keys(agent.Agents))
	for _, m := range moved {
		u := m.Days[0].Usage
		s.Usage = s.Usage.less(u)
		subtract(s.Models, []string{m.Model}, u)
		subtract(s.Agents, ids, subtract(s.AgentsByName, names, u))
	}
	if len(s.Models) == 0 {
		s.Usage, s.Agents, s.AgentsByName = Usage{}, nil, nil
	}
}

// subtract takes usage from some names of a breakdown, and what they lack from
// Other, which has it if the breakdown was trimmed. It returns what was not found.
func subtract(breakdown map[string]Usage, names []string, u Usage) Usage {
	for _, name := range append(slices.Clip(names), Other) {
		had, listed := breakdown[name]
		if !listed {
			continue
		}
		breakdown[name] = had.less(u)
		u = u.less(had)
		if breakdown[name] == (Usage{}) {
			delete(breakdown, name)
		}
	}
	return u
}

// readUnmoved yields the usage of a selection that the steps have not reached.
func readUnmoved(ctx context.Context, t table.Table, workspace string, s Selection) iter.Seq2[SourceUsage, error] {
	return func(yield func(SourceUsage, error) bool) {
		done, err := migrate.Done(ctx, t, MoveRemainingUsage.Name)
		if err != nil {
			yield(SourceUsage{}, fmt.Errorf("read the migration's progress: %w", err))
			return
		}
		if done {
			return
		}
		source := Source{AgentID: Unsorted}
		if s.AgentID != "" {
			source.AgentID = s.AgentID
		}
		for p, err := range readPeriods(ctx, t, workspace, s, day) {
			if err != nil {
				yield(SourceUsage{}, err)
				return
			}
			for model, u := range p.Models {
				source.Model = model
				if !yield(SourceUsage{Source: source, Days: []DayUsage{{Day: p.Start, Usage: u}}}, nil) {
					return
				}
			}
		}
	}
}
