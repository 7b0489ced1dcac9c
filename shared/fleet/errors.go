package fleet

import (
	"context"
	"fmt"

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
func (s *Service) ErrorGroups(ctx context.Context, workspace string, f errorgroup.Filter, r paging.Request) (paging.Of[errorgroup.Known], error) {
	return s.groups(workspace).List(ctx, f, r)
}

// ErrorGroup returns one group, with its fix.
func (s *Service) ErrorGroup(ctx context.Context, workspace, fingerprint string) (errorgroup.Known, error) {
	group, fix, err := s.groups(workspace).LoadWithFix(ctx, fingerprint)
	return group.With(fix.Fix), err
}

// Occurrences lists a group's errors, newest first.
func (s *Service) Occurrences(ctx context.Context, workspace, fingerprint string, r paging.Request) (paging.Of[Event], error) {
	group, err := s.ErrorGroup(ctx, workspace, fingerprint)
	if err != nil {
		return paging.Of[Event]{}, err
	}
	return s.readErrors(ctx, workspace, r, s.groups(workspace).Occurrences(group.Group)...)
}
