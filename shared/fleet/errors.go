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

func (s *Service) groups(workspace string) errorgroup.Store {
	return errorgroup.Store{Table: s.table, Workspace: workspace, Decode: func(it table.Item) (errorgroup.Error, error) {
		event, err := table.Decode[Event](it)
		return event.occurrence(), err
	}}
}

func (e Event) occurrence() errorgroup.Error {
	return errorgroup.Error{
		Fingerprint: e.Fingerprint, Message: e.Message, Severity: e.ErrorSeverity(), At: e.At,
		Agent: errorgroup.Agent{ID: e.AgentID, Name: e.AgentName},
	}
}

func errorsAmong(events []Event) (errs []errorgroup.Error) {
	for _, e := range events {
		if e.IsError() {
			errs = append(errs, e.occurrence())
		}
	}
	return errs
}

// regroup returns the writes that add the errors among events to their groups.
func (s *Service) regroup(ctx context.Context, workspace string, events []Event) ([]table.Op, error) {
	return s.groups(workspace).Add(ctx, errorsAmong(events))
}

// readErrors reads a page of errors, each with the fingerprint that its group
// is listed under. That differs from its own in a group of format 1.
func (s *Service) readErrors(ctx context.Context, workspace string, r paging.Request, queries ...table.Query) (paging.Of[Event], error) {
	page, err := paging.Read[Event](ctx, s.table, r, queries...)
	if err != nil {
		return page, err
	}
	fingerprints := make([]string, len(page.Rows))
	for i, e := range page.Rows {
		fingerprints[i] = e.Fingerprint
	}
	groups, err := s.groups(workspace).Find(ctx, fingerprints)
	if err != nil {
		return page, fmt.Errorf("read error groups: %w", err)
	}
	for i, e := range page.Rows {
		page.Rows[i].Fingerprint = groups[e.Fingerprint].Fingerprint
	}
	return page, nil
}

// ErrorGroups lists groups, the latest to recur first.
func (s *Service) ErrorGroups(ctx context.Context, workspace string, f errorgroup.Filter, r paging.Request) (paging.Of[errorgroup.Group], error) {
	return errorgroup.List(ctx, s.table, workspace, f, r)
}

// ErrorGroup returns one group.
func (s *Service) ErrorGroup(ctx context.Context, workspace, fingerprint string) (errorgroup.Group, error) {
	stored, err := s.groups(workspace).Load(ctx, fingerprint)
	return stored.Group, err
}

// Occurrences lists a group's errors, newest first.
func (s *Service) Occurrences(ctx context.Context, workspace, fingerprint string, r paging.Request) (paging.Of[Event], error) {
	group, err := s.ErrorGroup(ctx, workspace, fingerprint)
	if err != nil {
		return paging.Of[Event]{}, err
	}
	return s.readErrors(ctx, workspace, r, s.groups(workspace).Occurrences(group)...)
}

// Resolve closes a group until its error comes back, or opens it again.
func (s *Service) Resolve(ctx context.Context, by access.Principal, fingerprint string, resolved bool) (errorgroup.Group, error) {
	groups := s.groups(by.Workspace)
	var group errorgroup.Stored
	err := table.Retry(ctx, func() (err error) {
		if group, err = groups.Load(ctx, fingerprint); err != nil {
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
		// The audit log outlives an agent, so it gets none of an agent's text.
		return s.table.Write(ctx, append(groups.Put(group), count, by.Audit(s.now(), action, group.Fingerprint))...)
	})
	if err != nil {
		return errorgroup.Group{}, fmt.Errorf("resolve error group: %w", err)
	}
	return group.Group, nil
}
