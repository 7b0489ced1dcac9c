package gateway

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/account"
	"perch/shared/store/table"
)

// upkeepInRequest is how long a request goes on starting work on a server's
// accounts. An account that it leaves cannot be used, or has lists of the last
// hour, and the hourly job gets to it.
const upkeepInRequest = 8 * time.Second

var errOutOfTime = errors.New("no time is left for the remaining accounts")

// eachAccount does something with accounts side by side, but starts nothing after a moment.
func eachAccount(accounts []account.Account, startBy time.Time, do func(account.Account) error) error {
	var work errgroup.Group
	work.SetLimit(parallelReads)
	for _, a := range accounts {
		work.Go(func() error {
			if time.Now().After(startBy) {
				return errOutOfTime
			}
			return fault.Catch(func() error { return do(a) })
		})
	}
	return work.Wait()
}

// lookOver ends those of a server's accounts that no longer stand. It reads the
// personal lists of the others, if their last reading was before a time.
func (s *Service) lookOver(ctx context.Context, at account.Place, readBefore, startBy time.Time) error {
	err := s.accounts.Visit(ctx, at, func(accounts []account.Account) (gone bool, err error) {
		srv, err := s.accountServer(ctx, at.Workspace, at.Server)
		gone = fault.Is(err, fault.KindNotFound)
		if err != nil && !gone {
			return false, err
		}
		return gone, eachAccount(accounts, startBy, func(a account.Account) error {
			stands, err := s.stands(ctx, srv, a)
			if err != nil {
				return err
			}
			if !stands {
				_, err = s.endAccount(ctx, srv, a)
				return err
			}
			if srv.public != nil || srv.accountKind() != account.Personal || a.Dead != "" || readBefore.IsZero() {
				return nil
			}
			lists, _, err := table.Load[personalLists](ctx, s.Table, personalKey(a.Workspace, a.Server, a.Holder))
			if err != nil || lists.Checked.At.After(readBefore) {
				return err
			}
			return s.refreshPersonal(ctx, srv.record, a)
		})
	})
	if errors.Is(err, errOutOfTime) {
		return nil
	}
	return err
}

// stands reports whether an account's server and holder are still those that it was made for.
func (s *Service) stands(ctx context.Context, srv Offer, a account.Account) (bool, error) {
	switch {
	case srv.Name != a.Server || srv.binding() != a.Binding:
		return false, nil
	case a.Holder == account.SharedHolder && srv.accountKind() == account.Personal:
		team, err := s.Access.HasPeople(ctx, a.Workspace)
		return !team, err
	case a.Holder == account.SharedHolder:
		return true, nil
	}
	_, err := s.Access.Holder(ctx, a.Workspace, a.Holder, a.Term, access.Viewer)
	if fault.Is(err, fault.KindUnauthenticated) {
		return false, nil
	}
	return true, err
}

// EndStaleAccounts follows the change or the removal of a server, which may be
// the catalog's. The change stands if this fails, and the hourly job tries again.
func (s *Service) EndStaleAccounts(ctx context.Context, workspace, server string) {
	err := s.lookOver(context.WithoutCancel(ctx), account.Place{Workspace: workspace, Server: server}, time.Time{}, time.Now().Add(upkeepInRequest))
	if err != nil {
		s.Log.WarnContext(ctx, "end a server's accounts", "workspace", workspace, "server", server, "err", err)
	}
}

// TendAccounts is the job that keeps each person's lists current, and ends any
// account that a request failed to. What it has no time for stays due.
func (s *Service) TendAccounts(ctx context.Context, _ []table.Key) (failures error) {
	startBy := time.Now().Add(tendFor)
	var visits errgroup.Group
	visits.SetLimit(parallelServers)
	for at, err := range s.accounts.Due(ctx) {
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		if time.Now().After(startBy) {
			break
		}
		visits.Go(func() error { return s.lookOver(ctx, at, s.Now().Add(-refreshAfter/2), startBy) })
	}
	return errors.Join(failures, visits.Wait())
}

const (
	// tendFor leaves most of the job's time to its other steps.
	tendFor         = 5 * time.Minute
	parallelServers = 4
)

// EndAccountsOf is the access.CleanUp that ends a person's accounts, or a workspace's.
func (s *Service) EndAccountsOf(ctx context.Context, workspace, personID string) error {
	names, err := s.accounts.Servers(ctx, workspace)
	if err != nil {
		return err
	}
	var ending []account.Account
	for _, name := range names {
		all, err := s.accounts.All(ctx, workspace, name)
		if err != nil {
			return err
		}
		for _, a := range all {
			if personID == "" || a.Holder == personID {
				ending = append(ending, a)
			}
		}
	}
	end := func(a account.Account) error {
		srv, _ := s.accountServer(ctx, workspace, a.Server) // without it, the account's own client revokes the tokens
		_, err := s.endAccount(ctx, srv, a)
		return err
	}
	if personID == "" { // a job's work, which must be whole before the items go
		return eachAccount(ending, time.Now().Add(tendFor), end)
	}
	if err := eachAccount(ending, time.Now().Add(upkeepInRequest), end); !errors.Is(err, errOutOfTime) {
		return err
	}
	return nil
}
