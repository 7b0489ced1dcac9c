package fleet

import (
	"context"
	"maps"
	"strings"
	"time"

	"perch/shared/base/text"
	"perch/shared/store/table"
)

// entry is a run's item in its agent's list of runs. A report makes it with the
// run's id alone. The drain then files it under the run's class, in the write
// that counts the run, so the lists of a workspace and its counts always agree.
type entry struct {
	RunID string `json:"run_id"`
	Class class  `json:"class,omitempty"`
	// Trouble is set while a later success could supersede the run.
	Trouble trouble `json:"trouble,omitzero"`
}

func (r Run) entryKey(agent ref) table.Key { return table.Key{PK: agent.runsPK(), SK: r.place()} }

// idPrefixChars is how much of a run's id a search must give.
const idPrefixChars = 8

// idKey places a run, or begins a search, in the index of runs by id.
func idKey(workspace, id string) table.Key {
	id = strings.ToLower(id)
	start := []rune(id)
	start = start[:min(len(start), idPrefixChars)]
	return table.Key{PK: workspace + "#RUNID#" + table.Hash(string(start)), SK: text.Bytes(id, 900)}
}

// item places the entry in the workspace's list of its class, its owner's, and the index by id.
func (n entry) item(stored table.Item, agent ref, run Run) table.Item {
	order := run.place() + agent.id
	stored.A = table.Key{PK: runListPK(agent.workspace, "", n.Class.list()), SK: order}
	if run.Owner.ID != "" {
		stored.B = table.Key{PK: runListPK(agent.workspace, run.Owner.ID, n.Class.list()), SK: order}
	}
	stored.C = idKey(agent.workspace, run.ID)
	stored.C.SK += " " + agent.id
	return stored.With(n)
}

// filing is what brings a run's entry up to date.
type filing struct {
	was, is entry
	ops     []table.Op
}

func (s *Service) file(ctx context.Context, state *agentState, run Run) (filing, error) {
	agent := state.agent.ref()
	was, item, err := table.Load[entry](ctx, s.table, run.entryKey(agent))
	if err != nil || !item.Exists() || run.Internal.Class == "" {
		return filing{}, err
	}
	f := filing{was: was, is: entry{RunID: run.ID, Class: run.Internal.Class}}
	if f.is.Trouble, err = s.troubleOf(ctx, state, run, was.Trouble); err != nil {
		return filing{}, err
	}
	if !f.is.Trouble.equal(was.Trouble) {
		f.ops = moveTrouble(agent, run.ID, was.Trouble, f.is.Trouble)
	}
	if len(f.ops) > 0 || f.is.Class != was.Class {
		f.ops = append(f.ops, table.Put(f.is.item(item, agent, run)))
	}
	if !f.is.Class.current() {
		f.ops = append(f.ops, table.Remove(run.markerKey(agent)))
	}
	return f, nil
}

// recounted returns an agent's counts of current runs, with the filed run moved.
func (f filing) recounted(runs map[class]int) map[class]int {
	if f.was.Class == f.is.Class {
		return runs
	}
	moved := map[class]int{}
	maps.Copy(moved, runs)
	if f.was.Class.current() {
		moved[f.was.Class]--
	}
	if f.is.Class.current() {
		moved[f.is.Class]++
	}
	maps.DeleteFunc(moved, func(_ class, n int) bool { return n == 0 })
	return moved
}

// visitNow has the sweep come to a run at once, without changing it.
func (r storedRun) visitNow(now time.Time) table.Op {
	r.item.Due = table.Due{Queue: SweepQueue, At: earlier(r.item.Due.At, now), Wake: true}
	return table.Put(r.item)
}
