package gateway

import (
	"cmp"
	"context"
	"errors"

	"perch/shared/access"
	"perch/shared/gateway/account"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// holderOf is the one place that decides whose account a caller uses. It returns
// "" for a caller who can have none: a key that its owner has not confirmed or,
// once the workspace has people, a key with no owner. Until then all keys are one user's.
func (s *Service) holderOf(ctx context.Context, caller access.Principal, kind account.Kind) (string, error) {
	switch {
	case kind == "":
		return "", nil
	case kind != account.Personal:
		return account.SharedHolder, nil
	case caller.Owner.ID == "":
		team, err := s.Access.HasPeople(ctx, caller.Workspace)
		if err != nil || team {
			return "", err
		}
		return account.SharedHolder, nil
	}
	confirmed, err := s.Access.ActsAsOwner(ctx, caller)
	if err != nil || !confirmed {
		return "", err
	}
	return caller.Owner.ID, nil
}

// callerAccount is whose account an Offer's requests use.
type callerAccount struct {
	holder string
	// account is zero until the holder connects.
	account account.Account
	// loaded is set once the fields above are.
	loaded bool
}

// accountKeys are the items that a holder's request needs, beside the server's own.
func accountKeys(workspace, server, holder string, kind account.Kind) []table.Key {
	switch {
	case holder == "":
		return nil
	case kind == account.Personal:
		return []table.Key{account.Key(workspace, server, holder), personalKey(workspace, server, holder)}
	}
	return []table.Key{account.Key(workspace, server, holder)}
}

// heldBy returns the server with a holder's account and lists, from the items at their accountKeys.
func (srv Offer) heldBy(holder string, items []table.Item) (_ Offer, err error) {
	srv.callerAccount = callerAccount{holder: holder, loaded: true}
	if len(items) == 0 {
		return srv, nil
	}
	srv.account, err = account.Decode(items[0], srv.binding())
	if err != nil || len(items) == 1 {
		return srv, err
	}
	return srv.withPersonalLists(items[1])
}

// withAccount returns the server with the caller's account on it.
func (s *Service) withAccount(ctx context.Context, caller access.Principal, srv Offer) (Offer, error) {
	if srv.loaded {
		return srv, nil
	}
	holder, err := s.holderOf(ctx, caller, srv.accountKind())
	if err != nil {
		return srv, err
	}
	return s.withAccountOf(ctx, holder, srv)
}

func (s *Service) withAccountOf(ctx context.Context, holder string, srv Offer) (Offer, error) {
	srv.callerAccount = callerAccount{holder: holder, loaded: true}
	if holder == "" {
		return srv, nil
	}
	var err error
	srv.account, err = s.accounts.Load(ctx, account.Server{Workspace: srv.Workspace, Name: srv.Name, Binding: srv.binding()}, holder)
	return srv, err
}

// exchange calls send with the way to a server, which has the token of the Offer's
// account. Without an account it sends none, as a server may be open in part, and
// a 401 then leads to discovery. failure is the server's, and err Perch's own.
func (s *Service) exchange(ctx context.Context, srv Offer, endpoint upstream.Endpoint, send func(upstream.Endpoint, account.Token) error) (failure, err error) {
	defer func() {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) { // a slow server left the table no time
			failure, err = upstream.ErrTimeout, nil
		}
	}()
	if srv.account.Exists() || srv.accountKind() == account.ClientCredentials {
		server, err := s.signInServer(ctx, srv)
		if err != nil {
			return nil, err
		}
		return s.accounts.Use(ctx, server, srv.account, func(token account.Token) error {
			endpoint.Token = token.Value
			return hideInError(send(endpoint, token), token.Secrets)
		})
	}
	failure = send(endpoint, account.Token{})
	denial, denied := errors.AsType[*upstream.Denial](failure)
	if !denied || !errors.Is(denial, upstream.ErrNeedsToken) || !srv.maySignIn(denial) {
		return failure, nil
	}
	found, err := s.discover(ctx, srv, denial.Challenge)
	return cmp.Or(found, failure), err
}

// do sends a request on the caller's own session, with the caller's account.
func (s *Service) do(ctx context.Context, caller access.Principal, srv Offer, endpoint upstream.Endpoint, req upstream.Request) (result mcp.Object, failure, err error) {
	failure, err = s.exchange(ctx, srv, endpoint, func(endpoint upstream.Endpoint, token account.Token) error {
		said, err := s.poolOf(srv).Do(ctx, sessionOwner(caller.Workspace, token.AccountID+"#"+caller.ID), endpoint, req)
		result = hideSecrets(said, token.Secrets)
		return err
	})
	return result, failure, err
}

// readLists asks a server for its lists, with the Offer's account.
func (s *Service) readLists(ctx context.Context, srv Offer, endpoint upstream.Endpoint) (lists upstream.Lists, failure, err error) {
	failure, err = s.exchange(ctx, srv, endpoint, func(endpoint upstream.Endpoint, token account.Token) error {
		listed, err := s.poolOf(srv).Lists(ctx, endpoint)
		lists = hideInLists(listed, token.Secrets)
		return err
	})
	if _, quoted := mcp.AsError(failure); quoted {
		failure = errors.New(endpoint.Scrub(failure.Error()))
	}
	return lists, failure, err
}

func (s *Service) poolOf(srv Offer) *upstream.Pool {
	if srv.public != nil {
		return s.catalog.pool
	}
	return s.pool
}
