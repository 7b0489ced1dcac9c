package account

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/oauthclient"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// attemptLasts is how long a person may take at the authorization server.
const attemptLasts = 15 * time.Minute

// Intent is what someone means to connect.
type Intent struct {
	Holder string `json:"holder"`
	// Term is that of the holder's membership.
	Term string `json:"term,omitempty"`
	// KeyID, unless empty, is a key that the person confirms with it.
	KeyID string `json:"key_id,omitempty"`
}

// Attempt is a browser's trip to an authorization server. It is stored under the
// principal who began it, so it is not found in anyone else's browser.
type Attempt struct {
	Intent
	Workspace string                            `json:"workspace"`
	Server    string                            `json:"server"`
	Binding   string                            `json:"binding"`
	Until     time.Time                         `json:"until"`
	Consent   vault.Secret[oauthclient.Consent] `json:"consent"`

	key table.Key
}

// attemptKey tells a person from a key that they own, which an admin may hold.
func attemptKey(by access.Principal, serverTag, secret string) table.Key {
	who := by.Owner.ID
	if !by.IsPerson() {
		who = table.Hash(by.Workspace, by.Via.KeyID)
	}
	return table.Key{PK: "CONNECT#" + who, SK: serverTag + "#" + table.Hash(secret)}
}

func consentPlace(key table.Key) vault.Place { return vault.Place{Item: key, Field: "consent"} }

func nameAttempt(it table.Item) (map[string]string, error) {
	attempt, err := table.Decode[Attempt](it)
	return map[string]string{consentPlace(it.Key).Field: "an unfinished sign-in to server " + attempt.Server}, err
}

func cannotSignIn(srv Server, problem error) error {
	return fault.Unavailable("Perch cannot sign in to server %s: %s.", srv.Name, problem)
}

// Begin returns the address at which someone signed in consents to an account.
// It reads the server's metadata anew, so it follows a move to another authorization server.
func (s *Service) Begin(ctx context.Context, by access.Principal, srv Server, intent Intent) (string, error) {
	known, _, err := s.loadLearned(ctx, srv)
	if err != nil {
		return "", err
	}
	authority, problem := s.authority(ctx, srv, known.Challenge)
	if problem != nil {
		return "", cannotSignIn(srv, problem)
	}
	before, err := s.Load(ctx, srv, intent.Holder)
	if err != nil {
		return "", err
	}
	scopes := authority.WithOfflineAccess(s.scopesFor(ctx, srv, authority, before))

	serverTag, secret := table.Hash(srv.Workspace, srv.Name), rand.Text()
	key := attemptKey(by, serverTag, secret)
	earlier, err := s.Table.Query(ctx, table.Query{PK: key.PK, Prefix: serverTag, Limit: 1})
	if err != nil {
		return "", fmt.Errorf("find earlier attempts: %w", err)
	}
	// An authorization server that does not know a client never sends the browser
	// back. And a client that was registered for some scopes may be refused others.
	anew := len(earlier.Items) > 0 || (len(before.WantedScopes) > 0 && known.Client.ID != "")
	client, problem, err := s.clientFor(ctx, srv, authority, known, scopes, anew)
	if err != nil {
		return "", err
	}
	if problem != nil {
		return "", cannotSignIn(srv, problem)
	}

	consent := oauthclient.NewConsent(authority, client, s.RedirectURI(), scopes)
	attempt := Attempt{Intent: intent, Workspace: srv.Workspace, Server: srv.Name, Binding: srv.Binding, Until: s.Now().Add(attemptLasts).UTC()}
	attempt.Consent, err = vault.Seal(ctx, s.Vault, consentPlace(key), consent)
	if err != nil {
		return "", err
	}
	if err := s.Table.Write(ctx, table.Overwrite(table.Item{Key: key, Expires: attempt.Until}.With(attempt))); err != nil {
		return "", fmt.Errorf("store attempt: %w", err)
	}
	return consent.URL(serverTag + "." + secret), nil
}

// scopesFor adds to the usual scopes those that an account had, and those that it was refused for lacking.
func (s *Service) scopesFor(ctx context.Context, srv Server, a oauthclient.Authority, before Account) []string {
	usual := srv.Scopes
	if len(usual) == 0 {
		usual = a.Scopes
	}
	if old, err := before.Grant.Open(ctx, s.Vault, before.place()); err == nil && old.Authority.Issuer != a.Issuer {
		return usual // another authorization server has other scopes
	}
	return oauthclient.Scopes(slices.Concat(usual, before.Scopes, before.WantedScopes)...)
}

var errNoAttempt = fault.Invalid("", "Nothing was connected: this answer (its state) belongs to no sign-in that you began. "+
	"It may be someone else's, be over 15 minutes old, or have been used already. Press Connect again, in your own browser.")

// Claim returns the attempt that a returning browser names by its state, if this principal began it. It can be claimed once.
func (s *Service) Claim(ctx context.Context, by access.Principal, state string) (Attempt, error) {
	serverTag, secret, _ := strings.Cut(state, ".")
	key := attemptKey(by, serverTag, secret)
	if !key.Valid() {
		return Attempt{}, errNoAttempt
	}
	var attempt Attempt
	err := table.Retry(ctx, func() error {
		stored, it, err := table.Load[Attempt](ctx, s.Table, key)
		if err != nil {
			return fmt.Errorf("load attempt: %w", err)
		}
		if !s.Now().Before(stored.Until) {
			return errNoAttempt
		}
		attempt = stored
		return s.Table.Write(ctx, table.Delete(it))
	})
	attempt.key = key
	return attempt, err
}

// Finish trades the browser's answer for tokens, and stores them in place of the holder's earlier ones.
func (s *Service) Finish(ctx context.Context, by access.Principal, srv Server, attempt Attempt, answer url.Values) (Account, error) {
	if attempt.Binding != srv.Binding {
		return Account{}, fault.Conflict("Nothing was connected: an admin changed server %s meanwhile. Press Connect again.", srv.Name)
	}
	consent, err := attempt.Consent.Open(ctx, s.Vault, consentPlace(attempt.key))
	if err != nil {
		return Account{}, err
	}
	// The code works once, so what it gives must be stored even if the browser leaves.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseLasts)
	defer cancel()
	asked := s.Now()
	tokens, problem := s.protocol.Exchange(ctx, consent, answer)
	if refusal, ok := errors.AsType[*oauthclient.Refusal](problem); ok && (oauthclient.RefusesClient(refusal) || refusal.Code == "invalid_scope") {
		s.forgetClient(ctx, srv, consent.Client)
	}
	if problem != nil {
		return Account{}, fault.Invalid("", "Nothing was connected to server %s: %s.", srv.Name, problem)
	}

	a := Account{
		Workspace: srv.Workspace, Server: srv.Name, Holder: attempt.Holder, Term: attempt.Term, Binding: srv.Binding,
		ID: rand.Text(), ConnectedBy: by.Name, ConnectedAt: asked.UTC(), Scopes: consent.Scopes,
	}
	if err := s.setTokens(ctx, &a, grant{ServerURL: srv.URL, Authority: consent.Authority, Client: consent.Client}, tokens, asked); err != nil {
		return Account{}, err
	}
	action := "connected their account on server"
	if a.Holder == SharedHolder {
		action = "connected the shared account on server"
	}
	replaced, err := s.replace(ctx, srv, a, by.Audit(asked, action, srv.Name, access.Change{Field: "Scopes", To: strings.Join(a.Scopes, " ")}))
	if err != nil {
		return Account{}, err
	}
	s.revokeReplaced(ctx, srv, replaced, consent)
	return a, s.dropAttempts(ctx, attempt.key)
}

// replace stores an account, and returns the one that was in its place.
func (s *Service) replace(ctx context.Context, srv Server, a Account, audit table.Op) (replaced Account, err error) {
	err = table.Retry(ctx, func() error {
		stored, it, err := table.Load[Account](ctx, s.Table, a.key())
		if err != nil {
			return err
		}
		replaced = stored
		touch, err := s.touch(ctx, srv)
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, table.Put(it.With(a)), touch, audit)
	})
	return replaced, err
}

// revokeReplaced leaves alone the tokens of the same client: many authorization
// servers would end the person's whole consent, and the new tokens with it.
func (s *Service) revokeReplaced(ctx context.Context, srv Server, replaced Account, now oauthclient.Consent) {
	old, err := replaced.Grant.Open(ctx, s.Vault, replaced.place())
	sameClient := old.Client.ID == now.Client.ID && old.Authority.Issuer == now.Authority.Issuer
	if err == nil && replaced.Exists() && !sameClient {
		_ = s.revoke(ctx, srv, replaced) // it logs its failure, and the new account stands
	}
}

// dropAttempts deletes a principal's other attempts on the same server, which would count as unreturned.
func (s *Service) dropAttempts(ctx context.Context, finished table.Key) error {
	serverTag, _, _ := strings.Cut(finished.SK, "#")
	others, err := s.Table.Query(ctx, table.Query{PK: finished.PK, Prefix: serverTag, Limit: table.MaxOps})
	if err != nil || len(others.Items) == 0 {
		return err
	}
	ops := make([]table.Op, len(others.Items))
	for i, it := range others.Items {
		ops[i] = table.Remove(it.Key)
	}
	return table.Retry(ctx, func() error { return s.Table.Write(ctx, ops...) })
}

// clientOf is the client of a grant, with the secret that an admin may have entered since.
func (srv Server) clientOf(g grant) oauthclient.Client {
	if srv.Client.ID == g.Client.ID && cmp.Or(srv.ClientIssuer, g.Authority.Issuer) == g.Authority.Issuer {
		return srv.Client
	}
	return g.Client
}
