package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/fleet/errorgroup"
	"perch/shared/fleet/rollup"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// deleteBatch leaves room in a write for each event's error group, and for what points to each run.
const deleteBatch = table.MaxOps / max(1+errorgroup.OpsPerError, maxRemovalOps)

// OnDeletion adds a write to the deletion of each agent. It is for the wiring, before any request.
func (s *Service) OnDeletion(op func(Agent) table.Op) { s.onDeletion = append(s.onDeletion, op) }

// DeleteAgent removes an agent at once and frees its name. Its history goes
// before this returns if it is short, and by the sweep if not. The workspace's
// rollups keep what the agent added to them, under its id alone.
func (s *Service) DeleteAgent(ctx context.Context, by access.Principal, agentID string) (agent Agent, err error) {
	at, err := agentRef(by.Workspace, agentID)
	if err != nil {
		return Agent{}, err
	}
	// A report in flight may still copy a staged event after its run has gone.
	purge := s.taskItem(by.Workspace, at.id, purgeTask).With(task{Again: s.config.BilledByUnit})
	err = table.Retry(ctx, func() error {
		state, err := s.readAgent(ctx, at)
		if err != nil {
			return err
		}
		agent = state.agent
		count, err := s.recount(ctx, at, state.summary, summary{})
		if err != nil {
			return err
		}
		ops := []table.Op{
			count, table.Delete(state.summaryItem), table.Overwrite(purge),
			table.Remove(at.key(profileSK)), table.Remove(at.key(scheduleSK)),
			agent.announce(Change{Kind: ChangeDeleted}, s.now()), by.Audit(s.now(), "deleted agent", agent.Name),
		}
		for _, key := range slices.Concat(agent.nameKeys(), agent.indexKeys()) {
			ops = append(ops, table.Remove(key))
		}
		for _, other := range s.onDeletion {
			ops = append(ops, other(agent))
		}
		return s.table.Write(ctx, ops...)
	})
	if err != nil {
		return Agent{}, fmt.Errorf("delete agent: %w", err)
	}
	if err := s.advance(ctx, purge.Key); err != nil {
		s.log.Warn("history left for the sweep to delete", "agent_id", at.id, "err", err)
	}
	return agent, nil
}

func (s *Service) children(at ref) kind.Children {
	return kind.Children{Kinds: s.config.Kinds, Parent: kind.Agent, Workspace: at.workspace, ID: at.id}
}

// purgeSome deletes a batch of a deleted agent's records.
func (s *Service) purgeSome(ctx context.Context, at ref) (done bool, err error) {
	items, err := s.children(at).First(ctx, s.table, deleteBatch)
	if err != nil || len(items) == 0 {
		return err == nil, err
	}
	var ops []table.Op
	switch items[0].PK {
	case at.runsPK():
		ops, err = s.removeRuns(ctx, at, items)
	case at.eventsPK():
		ops, err = s.ungroup(ctx, at.workspace, items)
	}
	if err != nil {
		return false, err
	}
	return false, s.deleteAll(ctx, items, ops...)
}

// deleteAll deletes items, and writes ops with them. It takes a conflict for a
// sign that someone else got there first: the next step reads afresh.
func (s *Service) deleteAll(ctx context.Context, items []table.Item, ops ...table.Op) error {
	for _, it := range items {
		ops = append(ops, table.Delete(it))
	}
	if err := s.table.Write(ctx, ops...); !errors.Is(err, table.ErrConflict) {
		return err
	}
	return nil
}

func (s *Service) removeRuns(ctx context.Context, at ref, pointers []table.Item) ([]table.Op, error) {
	var keys []table.Key
	for _, it := range pointers {
		pointer, err := table.Decode[entry](it)
		if err != nil {
			return nil, err
		}
		key := at.runKey(pointer.RunID)
		if err := s.rollUpRest(ctx, key); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	runs, err := s.getRuns(ctx, keys)
	var ops []table.Op
	for _, run := range runs {
		ops = append(ops, run.removal(at)...)
	}
	return ops, err
}

// maxRemovalOps is the most that deleting a run takes, with its entry.
const maxRemovalOps = 4

// removal deletes a run, and the items that point to it from outside its agent's partitions.
func (r storedRun) removal(agent ref) []table.Op {
	ops := append(r.unlist(agent), table.Delete(r.item))
	if r.Stop.ID != "" {
		ops = append(ops, table.Remove(agent.stoppedKey(r.ID)))
	}
	return ops
}

func (s *Service) ungroup(ctx context.Context, workspace string, items []table.Item) ([]table.Op, error) {
	events, err := table.DecodeAll[Event](items)
	if err != nil {
		return nil, err
	}
	return s.groups(workspace).Remove(ctx, errorsAmong(events))
}

// leaveGroups takes a deleted agent out of the next few error groups. Some
// still name it when its events are gone, as those whose events had expired.
func (s *Service) leaveGroups(ctx context.Context, at ref, t *task) (done bool, err error) {
	found, err := s.table.Query(ctx, table.Query{Index: table.ByA, PK: errorgroup.ListPK(at.workspace, t.Resolved), Limit: 500, Cursor: t.Cursor})
	if err != nil {
		return false, err
	}
	groups, err := table.DecodeAll[errorgroup.Group](found.Items)
	if err != nil {
		return false, err
	}
	for _, group := range groups {
		if !group.Names(at.id) {
			continue
		}
		if err := s.groups(at.workspace).Forget(ctx, group.Fingerprint, at.id); err != nil {
			return false, err
		}
	}
	t.Cursor = found.Next
	if found.Next == "" {
		done, t.Resolved = t.Resolved, true
	}
	return done, nil
}

// cutoff is the time before which history is no longer kept.
func (s *Service) cutoff() time.Time {
	if s.config.Retention == 0 {
		return time.Unix(0, 0)
	}
	return s.now().Add(-s.config.Retention)
}

// pruneBatches is how much of one agent's history a step of the walk deletes,
// as each step first reads again the agents that come before it.
const pruneBatches = 100

// pruneAgent deletes an agent's old history, and reports whether none is left.
func (s *Service) pruneAgent(ctx context.Context, state *agentState) (done bool, err error) {
	for batch := 0; batch < pruneBatches && !done && err == nil && timeLeft(ctx); batch++ {
		done, err = s.pruneSome(ctx, state)
	}
	return done, err
}

// pruneSome deletes a batch of an agent's old events and runs, and reports
// whether none was left. The agent keeps its latest run, which is its state.
func (s *Service) pruneSome(ctx context.Context, state *agentState) (bool, error) {
	at, cutoff := state.agent.ref(), s.cutoff()
	old, err := s.children(at).Old(ctx, s.table, cutoff)
	if err != nil {
		return false, err
	}
	pointers := table.All(ctx, s.table, table.Query{PK: at.runsPK(), Max: ordinal(cutoff.Unix()), Limit: deleteBatch})
	var ops []table.Op
	for run, err := range s.pointedRuns(ctx, at, pointers, deleteBatch) {
		if err != nil {
			return false, err
		}
		if len(old)+len(ops)+maxRemovalOps > table.MaxOps {
			break
		}
		if run.item.Due.Queue == "" && run.LastSeen.Before(cutoff) && run.ID != state.summary.LastRun && !run.Internal.Class.current() {
			ops = append(append(ops, run.removal(at)...), table.Remove(run.entryKey(at)))
		}
	}
	if len(old)+len(ops) == 0 {
		return s.pruneRollups(ctx, at.workspace, at.id)
	}
	return false, s.deleteAll(ctx, old, ops...)
}

// pruneRollups deletes a batch of the old rollups of an agent or, with no id, of
// the workspace, and reports whether none was left.
func (s *Service) pruneRollups(ctx context.Context, workspace, agentID string) (bool, error) {
	old, err := rollup.Old(ctx, s.table, workspace, agentID, s.cutoff(), s.now())
	if err != nil || len(old) == 0 {
		return err == nil, err
	}
	return false, s.deleteAll(ctx, old)
}

// pruneGroups deletes a batch of the error groups with no error since the
// cutoff, and reports whether none was left.
func (s *Service) pruneGroups(ctx context.Context, workspace string) (bool, error) {
	for _, resolved := range []bool{false, true} {
		found, err := s.table.Query(ctx, table.Query{Index: table.ByA, PK: errorgroup.ListPK(workspace, resolved), Max: table.Stamp(s.cutoff()), Limit: deleteBatch})
		if err != nil {
			return false, err
		}
		var ops []table.Op
		for _, it := range found.Items {
			group, err := table.Decode[errorgroup.Group](it)
			if err != nil {
				return false, err
			}
			ops = append(ops, s.groups(workspace).Delete(errorgroup.Stored{Group: group, Item: it})...)
		}
		if len(ops) > 0 {
			return false, s.deleteAll(ctx, nil, ops...)
		}
	}
	return true, nil
}
