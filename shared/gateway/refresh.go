package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

const (
	// Queue holds the servers whose lists are to be read again.
	Queue = "server"
	// refreshAfter is short of an hour, so that each hourly run finds the work
	// of the one before it due.
	refreshAfter   = 50 * time.Minute
	maxListTimeout = 10 * time.Second
	// parallelReads servers that all stall take one listTimeout together.
	parallelReads = 25
)

func (s *Service) listTimeout() time.Duration { return min(s.CallTimeout, maxListTimeout) }

func (r record) dueAt() time.Time {
	if r.Checked.At.IsZero() {
		return r.CreatedAt
	}
	return r.Checked.At.Add(refreshAfter)
}

// Refresh reads a server's lists now. If that fails, the last good copy stays
// and the server's Health says why. A disabled server is not contacted.
func (s *Service) Refresh(ctx context.Context, by access.Principal, name string) (Server, error) {
	return s.reread(ctx, by.Workspace, name, by.Audit(s.Now(), "refreshed server", name))
}

// reread writes the operations in first, and then reads a server's lists.
func (s *Service) reread(ctx context.Context, workspace, name string, first ...table.Op) (Server, error) {
	r, _, err := s.loadServer(ctx, workspace, name)
	if err == nil && len(first) > 0 {
		err = s.Table.Write(ctx, first...)
	}
	if err != nil {
		return Server{}, err
	}
	if err := s.recognise(ctx, workspace); err != nil {
		return Server{}, err
	}
	if err := s.refresh(ctx, r); err != nil {
		return Server{}, err
	}
	s.reindex(ctx, workspace)
	return s.Server(ctx, workspace, name)
}

// RefreshDue is the job that keeps the stored lists current. What it has no
// time for stays due.
func (s *Service) RefreshDue(ctx context.Context, _ []table.Key) error {
	s.meter.flushAll(ctx)
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	var workspaces sync.Map
	var failure error
	for due, err := range table.DueItems(ctx, s.Table, Queue, s.Now()) {
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 3*s.listTimeout() {
			break
		}
		if err != nil {
			failure = fmt.Errorf("find servers to refresh: %w", err)
			break
		}
		reads.Go(func() error {
			return fault.Catch(func() error {
				r, _, err := table.Load[record](ctx, s.Table, due.Key)
				if err != nil || r.Name == "" || r.dueAt().After(s.Now()) {
					return err
				}
				workspaces.Store(r.Workspace, true)
				return s.refresh(ctx, r)
			})
		})
	}
	failure = errors.Join(failure, reads.Wait())
	for workspace := range workspaces.Range {
		failure = errors.Join(failure, s.recognise(ctx, workspace.(string)))
		s.reindex(ctx, workspace.(string))
	}
	return failure
}

// refresh returns only Perch's own failures. The server's are stored.
func (s *Service) refresh(ctx context.Context, asked record) error {
	if asked.Disabled {
		return nil
	}
	endpoint, err := s.endpointOf(ctx, asked)
	if vault.IsUnreadable(err) {
		return nil // its health says so, and it stays due
	} else if err != nil {
		return err
	}
	began := s.Now().UTC()
	reading, cancel := context.WithTimeout(ctx, s.listTimeout())
	defer cancel()
	lists, failure := s.pool.Lists(reading, endpoint)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, quoted := mcp.AsError(failure); quoted {
		failure = errors.New(endpoint.Scrub(failure.Error()))
	}

	store := func(r *record) (ops []table.Op, err error) {
		if !r.sameEndpoint(asked) || r.Checked.At.After(began) {
			return nil, nil // an edit or a later read overtook this one
		}
		r.Checked = contactAt(began, failure)
		if failure != nil {
			return nil, nil //nolint:nilerr // the failure is stored, and the last good copy stays
		}
		r.Latest, ops = s.storeCopy(ctx, *r, lists)
		r.ListedAt = began
		return ops, s.approveTrivial(ctx, r, lists)
	}
	err = s.update(ctx, asked.Workspace, asked.Name, store)
	if errors.Is(err, table.ErrLimit) {
		failure = fmt.Errorf("%w: its lists are too large to store", upstream.ErrTooLarge)
		err = s.update(ctx, asked.Workspace, asked.Name, store)
	}
	if fault.Is(err, fault.KindNotFound) {
		return nil // it was removed meanwhile
	}
	return err
}

// approveTrivial moves the approved copy on to lists if there is nothing for
// an admin to look at: they are the first, or compare finds no change.
func (s *Service) approveTrivial(ctx context.Context, r *record, lists upstream.Lists) error {
	if r.Approved == r.Latest {
		return nil
	}
	approved, err := s.loadCopy(ctx, *r, r.Approved)
	if lost(err) {
		return nil
	}
	if err == nil && (r.Approved.Parts == 0 || len(compare(approved, lists, r.Hold)) == 0) {
		r.Approved = r.Latest
	}
	return err
}
