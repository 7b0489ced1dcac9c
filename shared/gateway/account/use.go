package account

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"perch/shared/gateway/oauthclient"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// Token is an account's access token, for one request.
type Token struct {
	Value string
	// AccountID tells the account's sessions from any other's.
	AccountID string
	// Secrets are all that a server may know of the account, and must not repeat to anyone.
	Secrets []string
}

// ReconnectError means that the holder has to press Connect again. The request did not run.
type ReconnectError struct {
	// Reason is a phrase about the server, such as "its authorization server refused".
	Reason string
}

func (e *ReconnectError) Error() string { return "needs its account connected again: " + e.Reason }

// errKeyLost is not stored as the account's death, as the key may be put back.
var errKeyLost = &ReconnectError{Reason: "Perch no longer has the key that sealed its tokens"}

// ErrNoToken means that a request was not sent, since no token could be had just now.
var ErrNoToken = errors.New("was not called, as Perch could get no token for it")

// Use calls send with an account's token, refreshed if it is about to expire. It
// calls it once more only after a refusal of the token, which says that nothing ran.
// For client credentials, a may be none.
//
// failure is send's error, a *ReconnectError or an ErrNoToken. err is Perch's own.
func (s *Service) Use(ctx context.Context, srv Server, a Account, send func(Token) error) (failure, err error) {
	g, err := a.Grant.Open(ctx, s.Vault, a.place())
	opened := a.Grant
	a, failure, err = s.current(ctx, srv, a, err)
	for retried := false; failure == nil && err == nil; retried = true {
		if a.Grant != opened {
			g, err = a.Grant.Open(ctx, s.Vault, a.place())
			if err != nil {
				return nil, err
			}
		}
		if g.ServerURL != srv.URL {
			return &ReconnectError{Reason: "its address has changed"}, nil
		}
		token := Token{Value: g.Access, AccountID: a.ID, Secrets: []string{g.Access, g.Previous, g.Refresh, g.Client.Secret}}
		failure = send(token)
		denial, denied := errors.AsType[*upstream.Denial](failure)
		if !denied {
			return failure, nil
		}
		challenge := oauthclient.ParseChallenge(denial.Challenge)
		switch {
		case challenge.LacksScope:
			failure, err = s.wantScopes(ctx, srv, a, challenge.Scopes, token)
			if failure != nil || err != nil {
				return failure, err
			}
			if retried {
				return denial, nil
			}
		case !errors.Is(denial, upstream.ErrNeedsToken):
			return denial, nil
		case retried && srv.Kind == ClientCredentials:
			return fmt.Errorf("%w: it rejects the ones that its client gets", ErrNoToken), nil
		case retried:
			return &ReconnectError{Reason: "it rejects the account's token, even a new one"}, nil
		}
		a, failure, err = s.renew(ctx, srv, a, true)
	}
	return failure, err
}

// current returns the account with a token that is not about to expire. openErr is what came of opening its tokens.
func (s *Service) current(ctx context.Context, srv Server, a Account, openErr error) (_ Account, failure, err error) {
	if a.Dead != "" {
		return a, &ReconnectError{Reason: a.Dead}, nil
	}
	lost := errors.Is(openErr, vault.ErrUnreadable)
	switch {
	case lost && srv.Kind != ClientCredentials:
		return a, errKeyLost, nil
	case lost || a.Grant.IsZero():
		return s.renew(ctx, srv, a, true)
	case openErr != nil || a.RefreshAt.IsZero() || s.Now().Before(a.RefreshAt):
		return a, nil, openErr
	}
	fresh, failure, err := s.renew(ctx, srv, a, false)
	if errors.Is(failure, ErrNoToken) && s.Now().Before(a.ExpiresAt) { // the old token still works
		return a, nil, nil
	}
	return fresh, failure, err
}

// Trouble says why an account has to be connected again. It is "" if nothing is known to be wrong.
func (s *Service) Trouble(ctx context.Context, a Account) string {
	if _, err := a.Grant.Open(ctx, s.Vault, a.place()); errors.Is(err, vault.ErrUnreadable) {
		return errKeyLost.Reason
	}
	return a.Dead
}

// wantScopes notes the scopes that a server demands, for the holder's next consent.
// It returns no failure for client credentials, which can ask for them at once.
func (s *Service) wantScopes(ctx context.Context, srv Server, a Account, demanded []string, token Token) (failure, err error) {
	named := upstream.Hide(strings.Join(demanded, " "), token.Secrets)
	demanded = oauthclient.Scopes(named)
	if len(demanded) == 0 {
		return fmt.Errorf("%w: the account lacks a scope that it does not name", upstream.ErrForbidden), nil
	}
	if !slices.ContainsFunc(demanded, func(scope string) bool { return !slices.Contains(a.Scopes, scope) }) {
		// Asking again would only go round in a circle.
		return fmt.Errorf("%w: it wants the scope %.200q, which was asked for when the account was connected, and not granted. Connecting again, under Servers in Perch's dashboard, asks once more", upstream.ErrForbidden, named), nil
	}
	err = table.Retry(ctx, func() error {
		stored, it, err := s.load(ctx, srv, a.Holder)
		wanted := oauthclient.Scopes(slices.Concat(stored.WantedScopes, demanded)...)
		if err != nil || stored.ID != a.ID || len(wanted) == len(stored.WantedScopes) {
			return err
		}
		stored.WantedScopes = wanted
		if len(strings.Join(wanted, " ")) > oauthclient.MaxScopeBytes {
			stored.WantedScopes = demanded
		}
		return s.Table.Write(ctx, table.Put(it.With(stored)))
	})
	if err != nil || srv.Kind == ClientCredentials {
		return nil, err
	}
	return &ReconnectError{Reason: fmt.Sprintf("this needs more access than the account gave (the scope %.200q)", named)}, nil
}
