package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/store/table"
)

// A task is work too long for a request. It is an item in a job's queue,
// taken a step at a time; each step can be repeated without harm.
type task struct {
	// Health and Cursor are how far a walk through the workspace's agents has come.
	Health int    `json:"health,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Resolved and Cursor are how far one through its error groups has.
	Resolved bool `json:"resolved,omitempty"`
	// List and ListCursor are how far one through its lists of runs has.
	List       int    `json:"list,omitempty"`
	ListCursor string `json:"list_cursor,omitempty"`
	// Again has the finished task done once more, a minute later.
	Again bool `json:"again,omitempty"`
}

// The tasks, by sort key.
const (
	purgeTask   = "PURGE"   // delete a deleted agent's history
	recheckTask = "RECHECK" // visit every live run of a workspace
	pruneTask   = "PRUNE"   // delete a workspace's history past the retention
)

// taskItem is a task, due at once. Its subject is an agent's id, or "all".
func (s *Service) taskItem(workspace, subject, name string) table.Item {
	return table.Item{
		Key: table.Key{PK: workspace + "#TASK#" + subject, SK: name},
		Due: table.Due{Queue: SweepQueue, At: s.now(), Wake: true},
	}.With(task{})
}

// RecheckOp has the sweep ask its Observer again about the watches of every
// live run of a workspace, and announce a ChangeRecheck. It belongs in the write
// that changes what the Observer would say of runs under way.
func (s *Service) RecheckOp(workspace string) table.Op {
	return table.Overwrite(s.taskItem(workspace, "all", recheckTask))
}

// QueuePruning has Prune delete a workspace's history that is past the
// retention, unless it is doing so already.
func (s *Service) QueuePruning(ctx context.Context, workspace string) error {
	item := s.taskItem(workspace, "all", pruneTask)
	item.Due.Queue = RetentionQueue
	if err := s.table.Write(ctx, table.Put(item)); err != nil && !errors.Is(err, table.ErrConflict) {
		return fmt.Errorf("queue pruning: %w", err)
	}
	return nil
}

// Prune advances the tasks that QueuePruning made.
func (s *Service) Prune(ctx context.Context, woken []table.Key) error {
	return s.eachDue(ctx, RetentionQueue, s.now(), woken, func(key table.Key) error { return s.advance(ctx, key) })
}

// taskSteps bounds one run's work on a task, which must not hold up alerts.
const taskSteps = 40

// advance takes some steps of a task, and removes it when it is finished.
func (s *Service) advance(ctx context.Context, key table.Key) error {
	t, item, err := table.Load[task](ctx, s.table, key)
	if err != nil || !item.Exists() {
		return err
	}
	at, done := refOf(key), false
	for step := 0; step < taskSteps && !done && timeLeft(ctx); step++ {
		switch key.SK {
		case purgeTask:
			done, err = s.purgeSome(ctx, at)
			if done {
				done, err = s.leaveGroups(ctx, at, &t)
			}
		case recheckTask:
			done, err = s.recheckSome(ctx, at.workspace, &t)
		case pruneTask:
			done, err = s.walk(ctx, at.workspace, &t, s.pruneAgent)
			if done {
				done, err = s.pruneGroups(ctx, at.workspace)
			}
			if done {
				done, err = s.pruneRollups(ctx, at.workspace, "")
			}
		default:
			return fmt.Errorf("no task is named %s", key.SK)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", strings.ToLower(key.SK), err)
		}
	}
	op := table.Delete(item)
	switch {
	case !done:
		item.Due.Wake = true
		op = table.Put(item.With(t))
	case t.Again:
		item.Due = table.Due{Queue: item.Due.Queue, At: s.now().Add(time.Minute)}
		op = table.Put(item.With(task{}))
	}
	// A conflict means that the task was begun anew, or another run is at it.
	if err := s.table.Write(ctx, op); !errors.Is(err, table.ErrConflict) {
		return err
	}
	return nil
}

// walk visits the next few agents of a workspace, and moves past them if each
// visit says that it is finished.
func (s *Service) walk(ctx context.Context, workspace string, t *task, visit func(context.Context, *agentState) (bool, error)) (done bool, err error) {
	if t.Health >= len(Healths) {
		return true, nil
	}
	found, err := s.table.Query(ctx, table.Query{Index: table.ByA, PK: healthPK(workspace, Healths[t.Health]), Limit: 25, Cursor: t.Cursor})
	if err != nil {
		return false, err
	}
	var refs []ref
	for _, it := range found.Items {
		if at := refOf(it.Key); !slices.Contains(refs, at) {
			refs = append(refs, at)
		}
	}
	states, err := s.readAgents(ctx, refs, nil)
	if err != nil {
		return false, err
	}
	for _, state := range states {
		if finished, err := visit(ctx, state); err != nil || !finished {
			return false, err
		}
	}
	t.Cursor = found.Next
	if found.Next == "" {
		t.Health++
	}
	return false, nil
}
