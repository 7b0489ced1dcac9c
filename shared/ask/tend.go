package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/kind"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// indexLag is far longer than an index takes to show a write.
const indexLag = 5 * time.Minute

// WithdrawalOp has Tend close what a run leaves open when it ends or is stopped.
func (s *Service) WithdrawalOp(workspace string, run fleet.RunRef) table.Op {
	key := table.Key{PK: askedPK(workspace, run), SK: withdrawalSK}
	return table.Overwrite(table.Item{Key: key, Due: table.Due{Queue: Queue, At: s.now(), Wake: true}}.With(run))
}

// erasure is the task of deleting an agent's questions.
type erasure struct {
	AgentID   string    `json:"agent_id"`
	DeletedAt time.Time `json:"deleted"`
}

// EraseOp has Tend delete the questions of an agent that is being deleted.
func (s *Service) EraseOp(agent fleet.Agent) table.Op {
	key := table.Key{PK: agent.Workspace + "#TASK#" + agent.ID, SK: erasureSK}
	item := table.Item{Key: key, Due: table.Due{Queue: Queue, At: s.now(), Wake: true}}
	return table.Overwrite(item.With(erasure{AgentID: agent.ID, DeletedAt: s.now()}))
}

// Tend stores the expiry, lapse or withdrawal of questions, and deletes what has
// had its time. It is idempotent, and safe to run concurrently.
func (s *Service) Tend(ctx context.Context, woken []table.Key) error {
	due := slices.DeleteFunc(slices.Clone(woken), func(key table.Key) bool { return !RecordKinds.Of(key).Known() })
	for item, err := range table.DueItems(ctx, s.Table, Queue, s.now()) {
		if err != nil {
			return fmt.Errorf("list due questions: %w", err)
		}
		due = append(due, item.Key)
	}
	var errs []error
	for _, key := range due {
		if ctx.Err() != nil {
			break // the rest stay due
		}
		err := fault.Catch(func() error { return s.visit(ctx, key) })
		if err != nil && !errors.Is(err, table.ErrConflict) { // after a conflict, another run has it or it is still due
			errs = append(errs, fmt.Errorf("tend %v: %w", key, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Service) visit(ctx context.Context, key table.Key) error {
	items, err := s.Table.Get(ctx, key)
	if err != nil || !items[0].Exists() {
		return err
	}
	switch item := items[0]; key.SK {
	case sealedSK:
		return s.Table.Write(ctx, table.Delete(item))
	case withdrawalSK:
		return s.closeTerm(ctx, item)
	case erasureSK:
		return s.eraseAgent(ctx, item)
	}
	return s.refresh(ctx, kind.WorkspaceOf(key), key.SK)
}

// refresh stores a question as it is now, unless it is gone.
func (s *Service) refresh(ctx context.Context, workspace, id string) error {
	if _, err := s.update(ctx, workspace, id, noChange); !fault.Is(err, fault.KindNotFound) {
		return err
	}
	return nil
}

// closeTerm finishes the questions and deletes the approvals of a run's earlier terms.
func (s *Service) closeTerm(ctx context.Context, task table.Item) error {
	run, err := table.Decode[fleet.RunRef](task)
	if err != nil {
		return err
	}
	if err := s.closeStale(ctx, kind.WorkspaceOf(task.Key), run); err != nil {
		return err
	}
	return s.Table.Write(ctx, table.Delete(task))
}

func (s *Service) closeStale(ctx context.Context, workspace string, run fleet.RunRef) error {
	items, err := table.Collect(table.All(ctx, s.Table, table.Query{PK: askedPK(workspace, run)}), 0)
	if err != nil {
		return err
	}
	// The run is read last, so that no approval is newer than this reading.
	runs, err := s.Fleet.RunsByRef(ctx, workspace, run)
	if err != nil {
		return err
	}
	for _, item := range items {
		switch {
		case strings.HasPrefix(item.SK, repeatPrefix):
			err = s.refreshPointed(ctx, item)
		case strings.HasPrefix(item.SK, standingPrefix):
			err = s.dropStanding(ctx, item, runs[0].Asking.Term)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) refreshPointed(ctx context.Context, item table.Item) error {
	to, err := table.Decode[pointer](item)
	if err != nil {
		return err
	}
	return s.refresh(ctx, kind.WorkspaceOf(item.Key), to.ID)
}

// dropStanding deletes an approval for a run, unless it is of the present term.
func (s *Service) dropStanding(ctx context.Context, item table.Item, term string) error {
	approval, err := table.Decode[Standing](item)
	if err != nil || approval.Term == term {
		return err
	}
	return s.Table.Write(ctx, table.Delete(item))
}

// eraseAgent deletes the questions of a deleted agent. It looks once more when the index has surely caught up.
func (s *Service) eraseAgent(ctx context.Context, task table.Item) error {
	e, err := table.Decode[erasure](task)
	if err != nil {
		return err
	}
	caughtUp := e.DeletedAt.Add(indexLag)
	last := !s.now().Before(caughtUp)
	if err := s.eraseAll(ctx, table.Query{Index: table.ByA, PK: agentQuestionsPK(kind.WorkspaceOf(task.Key), e.AgentID)}, false); err != nil {
		return err
	}
	if last {
		return s.Table.Write(ctx, table.Delete(task))
	}
	task.Due = table.Due{Queue: Queue, At: caughtUp}
	return s.Table.Write(ctx, table.Put(task))
}

// Prune deletes a workspace's finished questions that are older than the retention.
func (s *Service) Prune(ctx context.Context, workspace string) error {
	if s.Retention == 0 {
		return nil
	}
	old := table.Query{PK: questionsPK(workspace), Max: idPrefix(s.now().Add(-s.Retention))}
	if err := s.eraseAll(ctx, old, true); err != nil {
		return fmt.Errorf("prune questions: %w", err)
	}
	return nil
}

func (s *Service) eraseAll(ctx context.Context, query table.Query, onlyFinished bool) error {
	for item, err := range table.All(ctx, s.Table, query) {
		if err != nil {
			return err
		}
		q, err := table.Decode[Question](item)
		if err != nil {
			return err
		}
		if onlyFinished && !q.Internal.Finished {
			continue
		}
		if err := s.erase(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// erase deletes a question that is finished or whose agent is gone, with all that is kept for it.
func (s *Service) erase(ctx context.Context, q Question) error {
	if !q.Internal.Finished {
		if _, err := s.update(ctx, q.Workspace, q.ID, s.withdrawFor("its agent was deleted")); err != nil && !fault.Is(err, fault.KindNotFound) {
			return err
		}
	}
	if q.ForRun {
		if err := s.closeStale(ctx, q.Workspace, q.Run()); err != nil {
			return err
		}
	}
	ops := []table.Op{table.Remove(questionKey(q.Workspace, q.ID))}
	if q.Internal.Masked {
		ops = append(ops, table.Remove(q.replyKey()))
	}
	return s.Table.Write(ctx, ops...)
}

// withdrawFor is the change by which Perch itself finishes a question.
func (s *Service) withdrawFor(reason string) change {
	return func(q *Question) ([]table.Op, error) {
		if q.Status == Pending {
			*q = q.withdrawn(reason, s.now())
		}
		q.Internal.Finished = true
		return nil, nil
	}
}

// WithdrawAllOf is an access.CleanUp: it withdraws the questions of a removed
// person's runs, whose agents can no longer collect an answer.
func (s *Service) WithdrawAllOf(ctx context.Context, workspace, personID string) error {
	if personID == "" {
		return nil // the whole workspace is being deleted
	}
	inbox := table.All(ctx, s.Table, table.Query{PK: inboxPK(workspace)})
	for q, err := range s.questionsAt(ctx, workspace, inbox, paging.MaxLimit) {
		if err == nil && q.Owner.ID == personID && q.Kind.holdsRun() {
			_, err = s.update(ctx, workspace, q.ID, s.withdrawFor("its run's owner was removed"))
		}
		if err != nil {
			return fmt.Errorf("withdraw a removed person's questions: %w", err)
		}
	}
	return nil
}
