package ask

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// entry stands for a pending question in its workspace's inbox. It is small, so that counting is cheap.
type entry struct {
	parties
	CreatedAt time.Time `json:"created"`
	ExpiresAt time.Time `json:"expires"`
}

func (q Question) entry() entry {
	return entry{parties: q.parties(), CreatedAt: q.CreatedAt, ExpiresAt: q.ExpiresAt}
}

// Backlog counts pending questions.
type Backlog struct {
	Count int
	// Oldest and Newest are when those were asked, and are zero if there is none.
	Oldest, Newest time.Time
}

// Backlog counts the pending questions of a workspace, with one query. Those of
// a run that has just ended or been stopped count until Tend has seen to them.
func (s *Service) Backlog(ctx context.Context, workspace string) (Backlog, error) {
	return s.count(ctx, workspace, func(entry) bool { return true })
}

// BacklogOf is Backlog for the questions that are addressed to a principal.
func (s *Service) BacklogOf(ctx context.Context, by access.Principal) (Backlog, error) {
	if !by.Can(access.Act) {
		return Backlog{}, nil
	}
	return s.count(ctx, by.Workspace, func(e entry) bool { return e.addressedTo(by) })
}

func (s *Service) count(ctx context.Context, workspace string, counts func(entry) bool) (b Backlog, err error) {
	entries, err := table.Records[entry](ctx, s.Table, table.Query{PK: inboxPK(workspace)})
	if err != nil {
		return Backlog{}, fmt.Errorf("count pending questions: %w", err)
	}
	now := s.now()
	for _, e := range entries {
		if !now.Before(e.ExpiresAt) || !counts(e) {
			continue
		}
		if b.Count == 0 {
			b.Oldest = e.CreatedAt
		}
		b.Newest = e.CreatedAt
		b.Count++
	}
	return b, nil
}

// Filter narrows a list of questions. Its zero value keeps all.
type Filter struct {
	Status Status
	// Closed keeps those that are not pending.
	Closed bool
	// Addressed keeps those in whose audience the reader is.
	Addressed      bool
	AgentID, RunID string
	// OldestFirst turns the order of the list round.
	OldestFirst bool
}

func (f Filter) keeps(q Question, by access.Principal) bool {
	return (f.Status == "" || q.Status == f.Status) &&
		(!f.Closed || q.Status != Pending) &&
		(!f.Addressed || q.AddressedTo(by)) &&
		(f.AgentID == "" || q.AgentID == f.AgentID) &&
		(f.RunID == "" || q.RunID == f.RunID)
}

// List returns the questions that a principal may see, as they are now, newest first.
func (s *Service) List(ctx context.Context, by access.Principal, f Filter, r paging.Request) (paging.Of[Question], error) {
	if f.Status != "" {
		if err := fault.OneOf("status", f.Status, Statuses); err != nil {
			return paging.Of[Question]{}, err
		}
	}
	if f.AgentID != "" {
		agent, err := s.Fleet.Profile(ctx, by.Workspace, f.AgentID)
		if err != nil {
			return paging.Of[Question]{}, err
		}
		f.AgentID = agent.ID
	}
	query := table.Query{PK: questionsPK(by.Workspace), Reverse: !f.OldestFirst}
	switch {
	case f.Status == Pending:
		query.PK = inboxPK(by.Workspace)
	case f.AgentID != "":
		query.Index, query.PK = table.ByA, agentQuestionsPK(by.Workspace, f.AgentID)
	}
	items, _ := paging.Items(ctx, s.Table, r, query)
	questions := s.questionsAt(ctx, by.Workspace, items, min(r.Size()+1, paging.MaxLimit))
	return paging.Take(r, questions, func(q Question) string { return q.ID }, func(q Question) (Question, bool, error) {
		if !f.keeps(q, by) {
			return q, false, nil
		}
		visible, err := s.maySee(ctx, by, q)
		return q, visible, err
	})
}

// questionsAt yields the question of each item whose sort key is its id, reading them in batches.
func (s *Service) questionsAt(ctx context.Context, workspace string, items iter.Seq2[table.Item, error], batchSize int) iter.Seq2[Question, error] {
	return func(yield func(Question, error) bool) {
		var keys []table.Key
		flush := func() (more bool) {
			questions, err := s.readAll(ctx, workspace, keys)
			keys = nil
			if err != nil {
				yield(Question{}, err)
				return false
			}
			for _, q := range questions {
				if !yield(q, nil) {
					return false
				}
			}
			return true
		}
		for item, err := range items {
			if err != nil {
				yield(Question{}, err)
				return
			}
			keys = append(keys, questionKey(workspace, item.SK))
			if len(keys) == batchSize && !flush() {
				return
			}
		}
		if len(keys) > 0 {
			flush()
		}
	}
}

// readAll is read for many questions, in two calls. It leaves out those that are gone.
func (s *Service) readAll(ctx context.Context, workspace string, keys []table.Key) ([]Question, error) {
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("read questions: %w", err)
	}
	all, err := table.DecodeAll[Question](slices.DeleteFunc(items, func(it table.Item) bool { return !it.Exists() }))
	if err != nil {
		return nil, err
	}
	refs := make([]fleet.RunRef, len(all))
	for i, q := range all {
		refs[i] = q.Run()
	}
	runs, err := s.Fleet.RunsByRef(ctx, workspace, refs...)
	if err != nil {
		return nil, err
	}
	var questions []Question
	for i, q := range all {
		if runs[i].AgentID != "" {
			questions = append(questions, q.asOf(runs[i].Run, s.now()))
		}
	}
	return questions, nil
}
