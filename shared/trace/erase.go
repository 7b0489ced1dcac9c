package trace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/fleet"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// eraseTask deletes the spans of a deleted agent or, with no agent, those of a workspace that are past the retention.
type eraseTask struct {
	AgentID string `json:"agent,omitempty"`
	// Again is set for an agent's second pass, which finds what was on its way in during the first.
	Again bool `json:"again,omitempty"`
	// After is the key of a blob, up to which the workspace is done.
	After string `json:"after,omitempty"`
}

const againAfter = 10 * time.Minute

func (s *Service) taskItem(workspace, subject string) table.Item {
	return table.Item{
		Key: table.Key{PK: workspace + "#TASK#" + subject, SK: eraseSK},
		Due: table.Due{Queue: EraseQueue, At: s.now(), Wake: true},
	}
}

// EraseOp has Erase delete an agent's spans. It belongs in the write that deletes the agent.
func (s *Service) EraseOp(agent fleet.Agent) table.Op {
	return table.Overwrite(s.taskItem(agent.Workspace, agent.ID).With(eraseTask{AgentID: agent.ID}))
}

// QueuePruning has Erase delete a workspace's spans that are past the retention, unless it is doing so already.
func (s *Service) QueuePruning(ctx context.Context, workspace string) error {
	err := s.table.Write(ctx, table.Put(s.taskItem(workspace, "all").With(eraseTask{})))
	if err != nil && !errors.Is(err, table.ErrConflict) {
		return fmt.Errorf("queue pruning of spans: %w", err)
	}
	return nil
}

// EraseFiles deletes the blobs of a deleted workspace.
func (s *Service) EraseFiles(ctx context.Context, workspace string) error {
	return errors.Join(blob.Erase(ctx, s.blobs, spansPrefix+workspace+"/"), blob.Erase(ctx, s.blobs, waitingFolder(workspace)))
}

// Erase deletes the spans that have waited in vain, and advances the tasks that EraseOp and QueuePruning made.
func (s *Service) Erase(ctx context.Context, woken []table.Key) error {
	err := s.eachDue(ctx, EraseQueue, woken, s.advance)
	if len(woken) > 0 {
		return err
	}
	cutoff := s.now().Add(-waitFor)
	waitingErr := s.eachFolder(ctx, waitingPrefix, new(""), func(folder string) error { return s.deleteBlobs(ctx, folder, cutoff) })
	if errors.Is(waitingErr, errOutOfTime) {
		return err
	}
	return errors.Join(err, waitingErr)
}

// errOutOfTime leaves the rest to the job's next run.
var errOutOfTime = errors.New("out of time")

func (s *Service) advance(ctx context.Context, item table.Item) error {
	task, err := table.Decode[eraseTask](item)
	if err != nil {
		return err
	}
	workspace := kind.WorkspaceOf(item.Key)
	if task.AgentID != "" {
		err = s.eraseAgent(ctx, workspace, task.AgentID, time.Time{})
	} else if s.retention > 0 {
		prefix, cutoff := spansPrefix+workspace+"/", s.now().Add(-s.retention)
		err = s.eachFolder(ctx, prefix, &task.After, func(folder string) error {
			return s.eraseAgent(ctx, workspace, strings.Trim(folder[len(prefix):], "/"), cutoff)
		})
	}
	switch {
	case errors.Is(err, errOutOfTime):
		item.Due.Wake = true
	case err != nil:
		return err
	case task.AgentID != "" && !task.Again:
		task.Again, item.Due = true, table.Due{Queue: EraseQueue, At: s.now().Add(againAfter)}
	default:
		return s.table.Write(ctx, table.Delete(item))
	}
	return s.table.Write(ctx, table.Put(item.With(task)))
}

// eachFolder visits the folders directly under a prefix that have blobs past a key, and moves that key past each.
func (s *Service) eachFolder(ctx context.Context, prefix string, after *string, visit func(folder string) error) error {
	for {
		first, err := table.Collect(s.blobs.List(ctx, prefix, *after), 1)
		if err != nil || len(first) == 0 {
			return err
		}
		name, _, _ := strings.Cut(first[0].Key[len(prefix):], "/")
		if err := visit(prefix + name + "/"); err != nil {
			return err
		}
		*after = prefix + name + "/~" // which sorts after all that a key may hold
	}
}

// eraseAgent deletes an agent's spans from before a cutoff or, if that is zero, all of
// them. Pointers go first, as the blobs are how the next pruning would find the agent.
func (s *Service) eraseAgent(ctx context.Context, workspace, agentID string, cutoff time.Time) error {
	q := table.Query{Index: table.ByA, PK: agentTracesPK(workspace, agentID), Limit: 500}
	if !cutoff.IsZero() {
		q.Max = table.Stamp(cutoff)
	}
	for more := true; more; more = q.Cursor != "" {
		if !deadline.Allows(ctx, windDown) {
			return errOutOfTime
		}
		page, err := s.table.Query(ctx, q)
		if err != nil {
			return err
		}
		err = inParallel(ctx, len(page.Items), func(ctx context.Context, i int) error {
			listed := page.Items[i].Key
			return table.Retry(ctx, func() error {
				return s.forget(ctx, ref{workspace: workspace, id: listed.SK}, agentID, cutoff, table.Remove(listed))
			})
		})
		if err != nil {
			return err
		}
		q.Cursor = page.Next
	}
	return s.deleteBlobs(ctx, agentFolder(workspace, agentID), cutoff)
}

// forget deletes a trace's pointers if they are an agent's, and then writes last.
// It does neither if the trace has had spans since a cutoff that is not zero.
func (s *Service) forget(ctx context.Context, t ref, agentID string, cutoff time.Time, last ...table.Op) error {
	l := newLog(t)
	var items []table.Item
	var active bool
	err := s.read(ctx, l, table.Query{PK: t.key("").PK, Prefix: pointerPrefix}, func(p *pointer) {
		l.index(p)
		items = append(items, l.last)
		active = active || (p.Blob != "" && !cutoff.IsZero() && !writtenBefore(p.Blob, cutoff))
	})
	switch {
	case err != nil:
		return err
	case l.run == nil || l.run.AgentID != agentID:
		return s.table.Write(ctx, last...)
	case active:
		return nil
	}
	// The newest go first, and only while none follows them, so what is left is always a whole log.
	free := t.pointerKey(l.next + 1)
	for len(items) > 0 {
		from := max(0, len(items)-(table.MaxOps-1-len(last)))
		ops := []table.Op{table.Unchanged(table.Item{Key: free})}
		for _, it := range items[from:] {
			ops = append(ops, table.Remove(it.Key))
		}
		if from == 0 {
			ops = slices.Concat(ops, last)
		}
		if err := s.table.Write(ctx, ops...); err != nil {
			return err
		}
		free, items = items[from].Key, items[:from]
	}
	return nil
}

// deleteBlobs deletes a folder's blobs from before a cutoff or, if that is zero, all of them.
func (s *Service) deleteBlobs(ctx context.Context, folder string, cutoff time.Time) error {
	old := func(yield func(blob.Info, error) bool) {
		for info, err := range s.blobs.List(ctx, folder, "") {
			if err == nil && !cutoff.IsZero() && !writtenBefore(info.Key, cutoff) {
				return
			}
			if err == nil && !deadline.Allows(ctx, windDown) {
				err = errOutOfTime
			}
			if !yield(info, err) {
				return
			}
		}
	}
	return blob.DeleteAll(ctx, s.blobs, old)
}
