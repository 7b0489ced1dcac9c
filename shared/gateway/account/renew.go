package account

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"perch/shared/gateway/oauthclient"
	"perch/shared/store/table"
)

const (
	// refreshAhead of its expiry a token is replaced, so that it outlasts the call that takes it.
	refreshAhead = time.Minute
	// leaseLasts is enough to ask the authorization server and store its answer.
	leaseLasts = oauthclient.Timeout + 4*time.Second
	// A caller that waits for another's refresh reads the account at growing intervals.
	firstPoll, longestPoll = 10 * time.Millisecond, 250 * time.Millisecond
)

// lease is one caller's sole right to refresh an account. A refresh token may
// work only once, and its second use may end the whole grant.
type lease struct {
	ID    string    `json:"id"`
	Until time.Time `json:"until"`
}

var errDisconnected = &ReconnectError{Reason: "the account was disconnected"}

// renew returns the account with a later token than seen has. One caller gets it
// from the authorization server, and all others, on any instance, wait for that
// and share its outcome. If that caller is killed, another takes over when the
// lease ends. rejected is set if seen's token is known not to work.
func (s *Service) renew(ctx context.Context, srv Server, seen Account, rejected bool) (_ Account, failure, err error) {
	holder := seen.Holder
	if srv.Kind == ClientCredentials {
		holder = SharedHolder
	}
	for pause := firstPoll; ; pause = min(2*pause, longestPoll) {
		a, it, err := s.load(ctx, srv, holder)
		switch {
		case err != nil:
			return a, nil, err
		case !a.Exists() && srv.Kind != ClientCredentials:
			return a, errDisconnected, nil
		case a.Dead != "":
			return a, &ReconnectError{Reason: a.Dead}, nil
		case a.Serial > 0 && (a.ID != seen.ID || a.Serial != seen.Serial):
			return a, nil, nil
		case a.Failures > seen.Failures:
			return a, fmt.Errorf("%w: %s", ErrNoToken, a.Failure), nil
		case !s.Now().Before(a.Lease.Until):
			leased, err := s.takeLease(ctx, srv, a, it)
			if err == nil {
				return s.refresh(ctx, srv, leased, rejected)
			}
			if !errors.Is(err, table.ErrConflict) {
				return a, nil, err
			}
		}
		select {
		case <-ctx.Done():
			return a, fmt.Errorf("%w: another call is still refreshing it", ErrNoToken), nil
		case <-time.After(pause):
		}
	}
}

// takeLease also makes the account of client credentials, on its first use.
func (s *Service) takeLease(ctx context.Context, srv Server, a Account, it table.Item) (Account, error) {
	var ops []table.Op
	if !a.Exists() {
		a = Account{
			Workspace: srv.Workspace, Server: srv.Name, Holder: SharedHolder, Binding: srv.Binding,
			ID: rand.Text(), ConnectedBy: "its client", ConnectedAt: s.Now().UTC(),
		}
		touch, err := s.touch(ctx, srv)
		if err != nil {
			return a, err
		}
		ops = append(ops, touch)
	}
	a.Lease = lease{ID: rand.Text(), Until: s.Now().Add(leaseLasts).UTC()}
	return a, s.Table.Write(ctx, append(ops, table.Put(it.With(a)))...)
}

// refresh gets and stores new tokens for an account whose lease it holds. It goes
// on if its caller leaves, as the old refresh token may be spent by then.
func (s *Service) refresh(ctx context.Context, srv Server, leased Account, rejected bool) (_ Account, failure, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseLasts+oauthclient.Timeout)
	defer cancel()
	asked, next := s.Now(), leased
	g, tokens, problem := s.askForTokens(ctx, srv, &next, rejected)
	dead, isDead := errors.AsType[*ReconnectError](problem)

	stored, err := s.storeOutcome(ctx, srv, leased, func(a *Account) error {
		if a.Lease.ID == leased.Lease.ID {
			a.Lease = lease{}
		}
		switch {
		case problem == nil:
			a.Scopes = next.Scopes
			if srv.Kind == ClientCredentials {
				a.WantedScopes = nil
			}
			return s.setTokens(ctx, a, g, tokens, asked)
		case isDead:
			a.Dead = dead.Reason
		case errors.Is(problem, errNotRenewable):
			a.RefreshAt = a.ExpiresAt
		default:
			a.Failures++
			a.Failure = problem.Error()
		}
		return nil
	})
	switch {
	case err != nil:
		return stored, nil, fmt.Errorf("store tokens for %s: %w", srv.Name, err)
	case !stored.Exists():
		if problem == nil { // nobody else knows these tokens
			_ = s.protocol.Revoke(ctx, g.Authority, g.Client, tokens)
		}
		return stored, errDisconnected, nil
	case stored.ID != leased.ID || stored.Serial != leased.Serial || errors.Is(problem, errNotRenewable):
		return stored, nil, nil
	case isDead:
		return stored, dead, nil
	}
	return stored, fmt.Errorf("%w: %w", ErrNoToken, problem), nil
}

// storeOutcome changes an account, unless it has other tokens by now than before
// had. It outlasts the table's passing faults: a reply that is not stored is lost.
func (s *Service) storeOutcome(ctx context.Context, srv Server, before Account, change func(*Account) error) (Account, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPoll, longestPoll
	return backoff.Retry(ctx, func() (Account, error) {
		a, it, err := s.load(ctx, srv, before.Holder)
		if err != nil || a.ID != before.ID || a.Serial != before.Serial {
			return a, err
		}
		if err := change(&a); err != nil {
			return a, err
		}
		return a, s.Table.Write(ctx, table.Put(it.With(a)))
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(20))
}

// errNotRenewable is the outcome for a token that still works, and has no refresh token.
var errNotRenewable = errors.New("the token cannot be refreshed")

// askForTokens returns a *ReconnectError if the grant is dead, and any other problem if it may pass.
// For client credentials it sets the account's scopes.
func (s *Service) askForTokens(ctx context.Context, srv Server, a *Account, rejected bool) (g grant, _ oauthclient.Tokens, problem error) {
	ctx, cancel := context.WithTimeout(ctx, oauthclient.Timeout)
	defer cancel()
	g, err := a.Grant.Open(ctx, s.Vault, a.place())
	switch {
	case srv.Kind == ClientCredentials:
		return s.askAsClient(ctx, srv, a, g)
	case err != nil:
		return g, oauthclient.Tokens{}, errors.New("its tokens cannot be opened just now")
	case g.Refresh == "" && !rejected && s.Now().Before(a.ExpiresAt):
		return g, oauthclient.Tokens{}, errNotRenewable
	case g.Refresh == "":
		return g, oauthclient.Tokens{}, &ReconnectError{Reason: "its token has expired, and its authorization server gave no refresh token"}
	}
	g.Client = srv.clientOf(g)
	tokens, problem := s.protocol.Refresh(ctx, g.Authority, g.Client, g.Refresh)
	refusal, refused := errors.AsType[*oauthclient.Refusal](problem)
	if oauthclient.RefusesClient(problem) {
		if srv.Client.ID != "" { // the grant may work again once an admin has entered the right secret
			return g, tokens, fmt.Errorf("%w; an admin has to check its client id and secret", problem)
		}
		s.forgetClient(ctx, srv, g.Client)
	}
	if refused {
		return g, tokens, &ReconnectError{Reason: refusal.Error()}
	}
	return g, tokens, problem
}

func (s *Service) askAsClient(ctx context.Context, srv Server, a *Account, before grant) (grant, oauthclient.Tokens, error) {
	known, _, err := s.loadLearned(ctx, srv)
	if err != nil {
		s.Log.WarnContext(ctx, "load an upstream registration", "server", srv.Name, "err", err) // the well-known addresses remain
	}
	authority, problem := s.authority(ctx, srv, known.Challenge)
	if problem != nil {
		return grant{}, oauthclient.Tokens{}, problem
	}
	a.Scopes = s.scopesFor(ctx, srv, authority, *a)
	tokens, problem := s.protocol.ClientCredentials(ctx, authority, srv.Client, a.Scopes)
	return grant{ServerURL: srv.URL, Authority: authority, Client: srv.Client, Access: before.Access}, tokens, problem
}
