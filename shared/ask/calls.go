package ask

import (
	"context"
	"fmt"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// Earlier returns the question that Open would take a request of a run to repeat,
// if there is one. It writes nothing. A KindServer needs no run.
func (s *Service) Earlier(ctx context.Context, by access.Principal, r Request, run fleet.RunRef) (q Question, found bool, err error) {
	repeat := Question{Workspace: by.Workspace, Kind: r.Kind, AgentID: run.AgentID, RunID: run.RunID, Internal: questionInternal{Digest: r.digest(by)}}
	earlier, item, err := table.Load[pointer](ctx, s.Table, repeat.repeatKey())
	if err != nil || !item.Exists() {
		return Question{}, false, err
	}
	q, _, err = s.read(ctx, by.Workspace, earlier.ID)
	if fault.Is(err, fault.KindNotFound) {
		return Question{}, false, nil
	} else if err != nil {
		return Question{}, false, err
	}
	lost, err := s.payloadLost(ctx, q)
	return q, err == nil && !q.Internal.Finished && !lost, err
}

// WithdrawOutdated withdraws those of some questions that are a principal's
// pending calls of a subject, and were asked under another Scope. An empty scope withdraws them all.
func (s *Service) WithdrawOutdated(ctx context.Context, by access.Principal, ids []string, subject, scope string) error {
	keys := make([]table.Key, len(ids))
	for i, id := range ids {
		keys[i] = questionKey(by.Workspace, id)
	}
	items, err := s.Table.Get(ctx, keys...)
	if err != nil {
		return fmt.Errorf("read questions: %w", err)
	}
	questions, err := table.DecodeAll[Question](items)
	if err != nil {
		return err
	}
	for _, q := range questions {
		outdated := scope == "" || (q.Scope != "" && q.Scope != scope)
		if q.Kind != KindCall || q.Status != Pending || q.Subject != subject || !q.parties().askedBy(by) || !outdated {
			continue
		}
		_, err := s.Withdraw(ctx, by, q.ID, "the policy or the server has changed since it was asked")
		if err != nil && !fault.Is(err, fault.KindConflict) { // it was closed meanwhile
			return err
		}
	}
	return nil
}
