package ask

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"perch/shared/fleet"
	"perch/shared/store/table"
)

// stored is a question with the item that it was read from.
type stored struct {
	Question
	item table.Item
}

// pointer leads from a question's content to the question.
type pointer struct {
	ID string `json:"id"`
}

// load reads a question as it was last stored.
func (s *Service) load(ctx context.Context, workspace, id string) (stored, error) {
	if len(id) != 36 || uuid.Validate(id) != nil {
		return stored{}, errNoQuestion
	}
	q, item, err := table.Load[Question](ctx, s.Table, questionKey(workspace, strings.ToLower(id)))
	if err != nil {
		return stored{}, fmt.Errorf("load question %q: %w", id, err)
	}
	if !item.Exists() {
		return stored{}, errNoQuestion
	}
	return stored{Question: q, item: item}, nil
}

// read returns a question as it is now, and whether that differs from what is stored.
func (s *Service) read(ctx context.Context, workspace, id string) (q Question, stale bool, err error) {
	was, err := s.load(ctx, workspace, id)
	if err != nil {
		return Question{}, false, err
	}
	runs, err := s.Fleet.RunsByRef(ctx, workspace, was.Run())
	if err != nil {
		return Question{}, false, err
	}
	if runs[0].AgentID == "" {
		return Question{}, false, errNoQuestion
	}
	q = was.asOf(runs[0].Run, s.now())
	return q, q.Internal.Finished != was.Internal.Finished, nil
}

// put stores the question if item, as last read, has not changed.
func (q Question) put(item table.Item) table.Op {
	item.Key = questionKey(q.Workspace, q.ID)
	item.A = table.Key{PK: agentQuestionsPK(q.Workspace, q.AgentID), SK: q.ID}
	item.Due = table.Due{}
	if !q.Internal.Finished {
		item.Due = table.Due{Queue: Queue, At: q.lapsesAt()}
	}
	return table.Put(item.With(q))
}

// change edits a question, which it is given as it is now. It returns what else to store.
type change func(q *Question) ([]table.Op, error)

func noChange(*Question) ([]table.Op, error) { return nil, nil }

// update is the one way in which a stored question changes. The write holds the
// question, its run, its inbox entry and the first part of its payload.
func (s *Service) update(ctx context.Context, workspace, id string, edit change) (Question, error) {
	first, err := s.load(ctx, workspace, id)
	if err != nil {
		return Question{}, err
	}
	var was stored
	var q Question
	decide := func(run fleet.Run) (update fleet.QuestionUpdate, err error) {
		was, err = s.load(ctx, workspace, id)
		if err != nil {
			return update, err
		}
		q = was.asOf(run, s.now())
		more, err := edit(&q)
		if err != nil || (q.Status == was.Status && q.Internal.Finished == was.Internal.Finished) {
			return update, err
		}
		tidying, err := s.tidy(ctx, was.Question, q)
		update.With = append(append(more, tidying...), q.put(was.item))
		if q.Status != was.Status {
			update.Message, update.Author = q.outcomeText(), q.AnsweredBy
		}
		return update, err
	}

	runs, err := s.Fleet.RunsByRef(ctx, workspace, first.Run())
	switch {
	case err != nil:
	case first.Kind.holdsRun() && runs[0].ID != "":
		err = s.Fleet.UpdateQuestion(ctx, workspace, first.Run(), first.ID, decide)
	default:
		err = table.Retry(ctx, func() error {
			update, err := decide(fleet.Run{})
			if err != nil || len(update.With) == 0 {
				return err
			}
			return s.Table.Write(ctx, update.With...)
		})
	}
	if err != nil {
		return Question{}, err
	}
	if q.Status != was.Status {
		s.waiters.wake(q.ID)
	}
	if was.HasPayload() && !q.HasPayload() {
		s.removeParts(ctx, q, 1)
	}
	return q, nil
}

// tidy returns the writes that remove what a changed question no longer needs.
func (s *Service) tidy(ctx context.Context, was, q Question) ([]table.Op, error) {
	var ops []table.Op
	if was.Status == Pending && q.Status != Pending {
		ops = append(ops, table.Remove(q.inboxKey()))
	}
	if was.HasPayload() && !q.HasPayload() {
		ops = append(ops, table.Remove(q.payloadKey(0)))
	}
	if !q.Internal.Finished {
		return ops, nil
	}
	// A new question with the same content may have taken the pointer.
	latest, item, err := table.Load[pointer](ctx, s.Table, q.repeatKey())
	if latest.ID == q.ID {
		ops = append(ops, table.Delete(item))
	}
	return ops, err
}
