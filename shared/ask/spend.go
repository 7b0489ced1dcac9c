package ask

import (
	"context"
	"fmt"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/store/table"
)

// ErrNotSpendable means that there is no approval to use: none was given, or
// another call has used it, or it has lapsed, or its run has ended or been stopped.
var ErrNotSpendable = fault.Conflict("This call has no approval that can still be used")

// Spend uses the approval of a held call, in one conditional write that also
// covers the run and deletes the payload. It returns nil at most once for a
// question, and only to the credential that asked. After any error the call must not run.
func (s *Service) Spend(ctx context.Context, by access.Principal, id string) error {
	_, err := s.update(ctx, by.Workspace, id, func(q *Question) ([]table.Op, error) {
		// A restore can bring back the record of a spent approval, but not its payload.
		lost, err := s.payloadLost(ctx, *q)
		if err != nil {
			return nil, err
		}
		if !q.Spendable() || !q.parties().askedBy(by) || lost {
			return nil, ErrNotSpendable
		}
		q.UsedAt, q.Internal.Finished = s.now(), true
		return nil, nil
	})
	if err != nil {
		return fmt.Errorf("spend approval: %w", err)
	}
	return nil
}

// Standing is an approval of a scope for the rest of a run's term.
type Standing struct {
	Term string `json:"term"`
	By   string `json:"by"`
	// NotedIn is the question, if its approver wrote a note.
	NotedIn string `json:"noted_in,omitempty"`
}

func (q Question) standingApproval(by access.Principal) table.Op {
	item := table.Item{Key: standingKey(q.Workspace, q.Run(), q.Scope)}
	approval := Standing{Term: q.Internal.Term, By: by.Name}
	if q.Note != "" {
		approval.NotedIn = q.ID
	}
	return table.Overwrite(item.With(approval))
}

// ApprovedForRun returns the approval of a scope for the rest of a run, or zero. Such
// an approval ends when the run ends or is stopped, even if it later goes on.
func (s *Service) ApprovedForRun(ctx context.Context, workspace string, run fleet.RunRef, scope string) (Standing, error) {
	approval, item, err := table.Load[Standing](ctx, s.Table, standingKey(workspace, run, scope))
	if err != nil || !item.Exists() {
		return Standing{}, err
	}
	runs, err := s.Fleet.RunsByRef(ctx, workspace, run)
	if err != nil || runs[0].Asking.Term != approval.Term {
		return Standing{}, err
	}
	return approval, nil
}
