package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"perch/shared/base/deadline"
	"perch/shared/gateway/account"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/upstream"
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

// Refresh reads a server's lists now, with each account that has its own. If that
// fails, the last good copy stays and the server's Health says why. A disabled server is not contacted.
func (s *Service) Refresh(ctx context.Context, by access.Principal, name string) (Server, error) {
	if _, _, err := s.loadServer(ctx, by.Workspace, name); err != nil {
		return Server{}, err
	}
	if err := s.Table.Write(ctx, by.Audit(s.Now(), "refreshed server", name)); err != nil {
		return Server{}, err
	}
	return s.reread(ctx, by, name)
}

func (s *Service) reread(ctx context.Context, by access.Principal, name string) (Server, error) {
	r, _, err := s.loadServer(ctx, by.Workspace, name)
	if err != nil {
		return Server{}, err
	}
	if err := s.recognise(ctx, by.Workspace); err != nil {
		return Server{}, err
	}
	var reads errgroup.Group
	reads.Go(func() error { return s.refresh(ctx, r) })
	if r.accountKind() == account.Personal {
		reads.Go(func() error {
			return s.lookOver(ctx, account.Place{Workspace: by.Workspace, Server: name}, s.Now(), time.Now().Add(upkeepInRequest))
		})
	}
	if err := reads.Wait(); err != nil {
		return Server{}, err
	}
	s.reindex(ctx, by.Workspace)
	return s.Server(ctx, by, name)
}

// readAll reads the lists of servers that have just been added or edited.
func (s *Service) readAll(ctx context.Context, workspace string, names []string) error {
	if err := s.recognise(ctx, workspace); err != nil {
		return err
	}
	// All at once, so that the reply waits for one slow server's time at most.
	var reads errgroup.Group
	for _, name := range names {
		reads.Go(func() error {
			r, _, err := s.loadServer(ctx, workspace, name)
			if err != nil {
				return err
			}
			return s.refresh(ctx, r)
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	s.reindex(ctx, workspace)
	return nil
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
		if deadline.Within(ctx, 3*s.listTimeout()) {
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

// listRead is the outcome of asking a server for its lists.
type listRead struct {
	began   time.Time
	lists   upstream.Lists
	failure error
}

// timedRead returns only Perch's own failures as its error.
func (s *Service) timedRead(ctx context.Context, srv Offer) (read listRead, err error) {
	endpoint, err := s.endpointOf(ctx, srv.record)
	if err != nil {
		return read, err
	}
	reading, cancel := context.WithTimeout(ctx, s.listTimeout())
	defer cancel()
	read.began = s.Now().UTC()
	read.lists, read.failure, err = s.readLists(reading, srv, endpoint)
	return read, cmp.Or(ctx.Err(), err)
}

// readCommon reads the lists that all callers get: with the shared account, if the server has one.
func (s *Service) readCommon(ctx context.Context, r record) (read listRead, err error) {
	srv := Offer{record: r}
	if r.accountKind() == account.Shared || r.accountKind() == account.ClientCredentials {
		srv, err = s.withAccountOf(ctx, account.SharedHolder, srv)
		if err != nil {
			return read, err
		}
	}
	read, err = s.timedRead(ctx, srv)
	if err != nil || !r.SignIn.chosen() || r.hasFixedToken() {
		return read, err
	}
	// An admin's settings for OAuth hold even where a server lists its tools to anyone.
	_, lookedInVain := errors.AsType[signInProblem](read.failure)
	looked := lookedInVain || errors.Is(read.failure, errNeedsAccount)
	if !looked && !errors.Is(read.failure, upstream.ErrTimeout) && !errors.Is(read.failure, upstream.ErrUnreachable) {
		found, err := s.discover(ctx, srv, nil)
		if err != nil {
			return read, err
		}
		// An account that works does not need the metadata, but a client that is refused does.
		if !errors.Is(found, errNeedsAccount) && (r.SignIn.Issuer == "" || errors.Is(found, account.ErrNeedsClient)) {
			read.failure = found
			return read, nil
		}
	}
	if r.SignIn.Issuer != "" || r.SignIn.Kind != account.ClientCredentials || lookedInVain {
		return read, nil
	}
	now, _, err := s.loadServer(ctx, r.Workspace, r.Name)
	if err != nil || now.SignIn.Issuer == "" || !now.sameEndpoint(r) {
		return read, err
	}
	return s.timedRead(ctx, Offer{record: now})
}

// refresh returns only Perch's own failures. The server's are stored.
func (s *Service) refresh(ctx context.Context, asked record) error {
	if asked.Disabled {
		return nil
	}
	read, err := s.readCommon(ctx, asked)
	if vault.IsUnreadable(err) || fault.Is(err, fault.KindNotFound) {
		return nil // its health says so, and it stays due; or it was removed meanwhile
	} else if err != nil {
		return err
	}
	return s.storeRead(read, func(read listRead) error {
		return s.update(ctx, asked.Workspace, asked.Name, func(r *record) ([]table.Op, error) {
			if !r.sameEndpoint(asked) {
				return nil, nil // an edit overtook this read
			}
			ops, fresh := s.takeRead(ctx, r, read)
			personal := r.accountKind() == account.Personal
			switch {
			case personal && r.Checked.NeedsAccount: // it lists to each person alone
				r.listState = listState{Checked: r.Checked, Revision: r.Revision}
				return nil, nil
			case !fresh:
				return nil, nil
			case personal:
				more, err := s.approveVetted(ctx, r, read.lists)
				return append(ops, more...), err
			}
			return ops, s.approveTrivial(ctx, r, read.lists)
		})
	})
}

// takeRead notes a read in r, and returns the writes of its lists. fresh is false
// if it has none, as it failed or a later read overtook it. The last good copy then stays.
func (s *Service) takeRead(ctx context.Context, r *record, read listRead) (ops []table.Op, fresh bool) {
	if r.Checked.At.After(read.began) {
		return nil, false
	}
	r.Checked = contactAt(read.began, read.failure)
	if read.failure != nil {
		return nil, false
	}
	r.Latest, ops = s.storeCopy(ctx, *r, read.lists)
	r.ListedAt = read.began
	return ops, true
}

// storeRead calls store, and again with a failure in place of lists that the table cannot hold.
func (s *Service) storeRead(read listRead, store func(listRead) error) error {
	err := store(read)
	if errors.Is(err, table.ErrLimit) {
		read.failure = fmt.Errorf("%w: its lists are too large to store", upstream.ErrTooLarge)
		err = store(read)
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
