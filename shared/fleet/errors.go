package fleet

import (
	"context"
	"fmt"
	"time"

	"perch/shared/access"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// regroup applies each error among events to its group, and returns the writes.
func (s *Service) regroup(ctx context.Context, workspace string, events []Event, apply func(*errorgroup.Group, errorgroup.Error)) ([]table.Op, error) {
	var errs []errorgroup.Error
	for _, e := range events {
		if e.Kind == KindError {
			agent := errorgroup.Agent{ID: e.AgentID, Name: e.AgentName}
			errs = append(errs, errorgroup.Error{Fingerprint: e.Fingerprint, Message: e.Message, Severity: e.Severity, At: e.At, Agent: agent})
		}
	}
	return errorgroup.Update(ctx, s.table, workspace, errs, apply)
}

// ErrorGroups lists groups, the latest to recur first.
func (s *Service) ErrorGroups(ctx context.Context, workspace string, f errorgroup.Filter, r paging.Request) (paging.Of[errorgroup.Group], error) {
	return errorgroup.List(ctx, s.table, workspace, f, r)
}

// ErrorGroup returns one group.
func (s *Service) ErrorGroup(ctx context.Context, workspace, fingerprint string) (errorgroup.Group, error) {
	group, _, err := errorgroup.Load(ctx, s.table, workspace, fingerprint)
	return group, err
}

// Occurrences lists a group's errors, newest first.
func (s *Service) Occurrences(ctx context.Context, workspace, fingerprint string, r paging.Request) (paging.Of[Event], error) {
	_, item, err := errorgroup.Load(ctx, s.table, workspace, fingerprint)
	if err != nil {
		return paging.Of[Event]{}, err
	}
	return paging.Read[Event](ctx, s.table, r, table.Query{Index: table.ByC, PK: item.PK, Reverse: true})
}

// Resolve closes a group until its error comes back, or opens it again.
func (s *Service) Resolve(ctx context.Context, by access.Principal, fingerprint string, resolved bool) (group errorgroup.Group, err error) {
	err = table.Retry(ctx, func() (err error) {
		var item table.Item
		if group, item, err = errorgroup.Load(ctx, s.table, by.Workspace, fingerprint); err != nil {
			return err
		}
		action := "reopened error group"
		group.ResolvedAt, group.Reopened = time.Time{}, false
		if resolved {
			action = "resolved error group"
			group.ResolvedAt = s.now()
		}
		// Rewriting a count changes the Version that open pages watch.
		count, err := s.recount(ctx, ref{by.Workspace, fingerprint}, summary{}, summary{})
		if err != nil {
			return err
		}
		return s.table.Write(ctx, group.Put(item, by.Workspace), count, by.Audit(s.now(), action, group.Title))
	})
	if err != nil {
		return errorgroup.Group{}, fmt.Errorf("resolve error group: %w", err)
	}
	return group, nil
}
