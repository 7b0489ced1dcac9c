package account

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"time"

	"perch/shared/base/egress"
	"perch/shared/gateway/oauthclient"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// Where Perch serves its side of the protocol.
const (
	CallbackPath = "/connect/callback"
	DocumentPath = "/oauth/client.json"
)

// visitEvery is short of an hour, so that each hourly run finds a server due.
const visitEvery = 50 * time.Minute

// registration is what Perch has learned of a server's sign-in. Every server
// that has an account has one, by which its accounts are found and looked over.
type registration struct {
	Workspace string                `json:"workspace"`
	Server    string                `json:"server"`
	Binding   string                `json:"binding"`
	Learned   vault.Secret[learned] `json:"learned,omitzero"`
}

// learned can all be learned again.
type learned struct {
	// Challenge is from the server's last 401.
	Challenge oauthclient.Challenge `json:"challenge"`
	// Client, if any, was registered at Issuer for RedirectURI.
	Client      oauthclient.Client `json:"client,omitzero"`
	Issuer      string             `json:"issuer,omitempty"`
	RedirectURI string             `json:"redirect_uri,omitempty"`
}

func registrationKey(workspace, server string) table.Key {
	return table.Key{PK: workspace + "#ACCOUNTS#servers", SK: table.Hash(server)}
}

func registrationPlace(key table.Key) vault.Place { return vault.Place{Item: key, Field: "client"} }

func nameRegistration(it table.Item) (map[string]string, error) {
	r, err := table.Decode[registration](it)
	return map[string]string{registrationPlace(it.Key).Field: "Perch's registration at server " + r.Server}, err
}

// loadLearned returns nothing, and an item with no data, for another binding or a key that is lost.
func (s *Service) loadLearned(ctx context.Context, srv Server) (learned, table.Item, error) {
	r, it, err := table.Load[registration](ctx, s.Table, registrationKey(srv.Workspace, srv.Name))
	if err != nil {
		return learned{}, it, err
	}
	known, err := r.Learned.Open(ctx, s.Vault, registrationPlace(it.Key))
	if r.Binding != srv.Binding || errors.Is(err, vault.ErrUnreadable) {
		it.Data = nil
		return learned{}, it, nil
	}
	return known, it, err
}

// putLearned is the write that replaces the registration that was read as it.
func (s *Service) putLearned(ctx context.Context, srv Server, it table.Item, known learned) (table.Op, error) {
	sealed, err := vault.Seal(ctx, s.Vault, registrationPlace(it.Key), known)
	if it.Due.Queue == "" {
		it.Due = table.Due{Queue: Queue, At: s.Now().Add(visitEvery)}
	}
	return table.Put(it.With(registration{Workspace: srv.Workspace, Server: srv.Name, Binding: srv.Binding, Learned: sealed})), err
}

// learn changes what is known of a server.
func (s *Service) learn(ctx context.Context, srv Server, change func(*learned)) error {
	return table.Retry(ctx, func() error {
		before, it, err := s.loadLearned(ctx, srv)
		if err != nil {
			return err
		}
		after := before
		change(&after)
		if len(it.Data) > 0 && reflect.DeepEqual(before, after) {
			return nil
		}
		put, err := s.putLearned(ctx, srv, it, after)
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, put)
	})
}

// touch is the write that goes with a new account. It makes sure of the
// registration, and fails a Visit that would delete it for want of accounts.
func (s *Service) touch(ctx context.Context, srv Server) (table.Op, error) {
	known, it, err := s.loadLearned(ctx, srv)
	if err != nil {
		return table.Op{}, err
	}
	return s.putLearned(ctx, srv, it, known)
}

// ErrNeedsClient means that an admin has to register Perch with the service, and enter the client's id.
var ErrNeedsClient = errors.New("an admin has to register Perch there, and enter the client id and secret")

// Found is the outcome of looking for a server's authorization server.
type Found struct {
	// Issuer is empty if none was found.
	Issuer string
	// Problem, unless nil, is why nobody can sign in.
	Problem error
}

// Discover finds a server's authorization server, from the WWW-Authenticate header of its 401 if it has sent one.
func (s *Service) Discover(ctx context.Context, srv Server, header []string) (Found, error) {
	known, _, err := s.loadLearned(ctx, srv)
	if err != nil {
		return Found{}, err
	}
	challenge := known.Challenge
	if len(header) > 0 {
		challenge = oauthclient.ParseChallenge(header)
	}
	authority, problem := s.authority(ctx, srv, challenge)
	found := Found{Issuer: authority.Issuer, Problem: problem}
	if found.Issuer == "" {
		return found, nil
	}
	return found, s.learn(ctx, srv, func(l *learned) { l.Challenge = challenge })
}

// authority reads a server's metadata. Its error says why the server's kind of account cannot be had there.
func (s *Service) authority(ctx context.Context, srv Server, challenge oauthclient.Challenge) (oauthclient.Authority, error) {
	a, err := s.protocol.Discover(ctx, srv.URL, challenge, srv.ClientIssuer)
	given := srv.Client.ID != ""
	switch {
	case err != nil:
		return a, err
	case given && srv.ClientIssuer != "" && a.Issuer != srv.ClientIssuer:
		return a, fmt.Errorf("its authorization server is now at %s, and its client was made for the one before: %w", egress.Mask(a.Issuer), ErrNeedsClient)
	case srv.Kind == ClientCredentials && !given:
		return a, fmt.Errorf("it has no client: %w", ErrNeedsClient)
	case srv.Kind == ClientCredentials:
		return a, nil
	case !given && a.RegisterURL == "" && !s.canUseDocument(ctx, a):
		return a, fmt.Errorf("its authorization server lets no client register by itself: %w", ErrNeedsClient)
	}
	return a, a.CheckConsent()
}

// RedirectURI is what an admin has to enter where they register Perch.
func (s *Service) RedirectURI() string { return s.PublicURL + CallbackPath }

// Document is Perch's client ID metadata document.
func (s *Service) Document() oauthclient.Metadata {
	document := oauthclient.Describe(s.RedirectURI())
	document.ClientID = s.PublicURL + DocumentPath
	return document
}

// canUseDocument is false for a Perch that an authorization server plainly cannot reach.
func (s *Service) canUseDocument(ctx context.Context, a oauthclient.Authority) bool {
	return a.TakesDocuments && strings.HasPrefix(s.PublicURL, "https://") && s.Guard.Check(ctx, "url", s.PublicURL) == nil
}

// clientFor returns the client with which to ask for consent. With anew, Perch registers again if it can.
func (s *Service) clientFor(ctx context.Context, srv Server, a oauthclient.Authority, known learned, scopes []string, anew bool) (_ oauthclient.Client, problem, err error) {
	var usual oauthclient.Client
	expired := known.Client.SecretExpires != 0 && s.Now().Add(attemptLasts).Unix() >= known.Client.SecretExpires
	switch {
	case srv.Client.ID != "":
		return srv.Client, nil, nil
	case known.Issuer == a.Issuer && known.RedirectURI == s.RedirectURI() && known.Client.ID != "" && !expired:
		usual = known.Client
	case s.canUseDocument(ctx, a):
		usual = oauthclient.Client{ID: s.Document().ClientID}
	}
	if usual.ID != "" && (!anew || a.RegisterURL == "") {
		return usual, nil, nil
	}
	registered, problem := s.protocol.Register(ctx, a, s.RedirectURI(), scopes)
	switch {
	case problem != nil && usual.ID != "":
		return usual, nil, nil
	case problem != nil:
		return oauthclient.Client{}, problem, nil
	}
	return registered, nil, s.learn(ctx, srv, func(l *learned) { l.Client, l.Issuer, l.RedirectURI = registered, a.Issuer, s.RedirectURI() })
}

// forgetClient makes the next person to connect register anew. It only logs its
// failure, as that person's second attempt would do the same.
func (s *Service) forgetClient(ctx context.Context, srv Server, refused oauthclient.Client) {
	err := s.learn(ctx, srv, func(l *learned) {
		if l.Client.ID == refused.ID {
			l.Client = oauthclient.Client{}
		}
	})
	if err != nil {
		s.Log.WarnContext(ctx, "forget a refused OAuth client", "server", srv.Name, "err", err)
	}
}

// Servers names the servers of a workspace that may have accounts.
func (s *Service) Servers(ctx context.Context, workspace string) ([]string, error) {
	all, err := table.Records[registration](ctx, s.Table, table.Query{PK: registrationKey(workspace, "").PK})
	names := make([]string, len(all))
	for i, r := range all {
		names[i] = r.Server
	}
	return names, err
}

// Place names a server of some workspace.
type Place struct{ Workspace, Server string }

// Due yields the servers that have not had a Visit for about an hour.
func (s *Service) Due(ctx context.Context) iter.Seq2[Place, error] {
	return func(yield func(Place, error) bool) {
		for hint, err := range table.DueItems(ctx, s.Table, Queue, s.Now()) {
			if err != nil {
				yield(Place{}, fmt.Errorf("find accounts to look over: %w", err))
				return
			}
			r, it, err := table.Load[registration](ctx, s.Table, hint.Key)
			if err == nil && (!it.Exists() || it.Due.At.After(s.Now())) {
				continue
			}
			if !yield(Place{Workspace: r.Workspace, Server: r.Server}, err) {
				return
			}
		}
	}
}

// Visit gives look a server's accounts. If that succeeds, the server is next due
// in about an hour, or is forgotten if look says that it is gone with all its accounts.
func (s *Service) Visit(ctx context.Context, at Place, look func([]Account) (gone bool, err error)) error {
	_, it, err := table.Load[registration](ctx, s.Table, registrationKey(at.Workspace, at.Server))
	if err != nil || !it.Exists() {
		return err
	}
	accounts, err := s.All(ctx, at.Workspace, at.Server)
	if err != nil {
		return err
	}
	gone, err := look(accounts)
	if err != nil {
		return err
	}
	it.Due.At = s.Now().Add(visitEvery)
	op := table.Put(it)
	if gone {
		op = table.Delete(it)
	}
	if err := s.Table.Write(ctx, op); !errors.Is(err, table.ErrConflict) { // after which it stays as due as it was
		return err
	}
	return nil
}
