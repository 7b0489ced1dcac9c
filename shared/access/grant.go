package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

const (
	// TokensLapseAfter is how long after a person's last sign-in at the provider their tokens work.
	TokensLapseAfter = 30 * 24 * time.Hour
	// grantIdleLasts is how long a grant outlives its last refresh.
	grantIdleLasts = 90 * 24 * time.Hour
)

// Consent says that someone has allowed an OAuth client to act for them in a workspace.
type Consent struct {
	Workspace string `json:"workspace"`
	// HolderID is the ID of the principal who allowed it.
	HolderID string `json:"holder_id"`
	// Term and Generation tie it to a person's membership and sign-ins.
	Term       string `json:"term,omitempty"`
	Generation string `json:"generation,omitempty"`
	// KeyHash is set instead if the sign-in was made with a key. The client is
	// then that key with the role Agent, and ends with it.
	KeyHash  string `json:"key_hash,omitempty"`
	ClientID string `json:"client_id"`
	// ClientName is what the client calls itself. Nothing checks it.
	ClientName string `json:"client_name"`
}

// Grant is a consent in force: one client's connection, with its tokens.
type Grant struct {
	Consent
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"created_at"`
	// LastUsedAt can be twenty minutes behind.
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
	// LapsesAt, unless zero, is when the holder must have signed in at the provider again.
	LapsesAt time.Time `json:"lapses_at,omitzero"`
	// HolderName is the person's address or the key's label. Lists fill it in.
	HolderName string `json:"-"`
}

// storedGrant is all of a grant's item.
type storedGrant struct {
	Grant
	Tokens tokenHashes `json:"tokens"`
}

// A grant's id starts with a tag of its holder, so that one query lists theirs.
func holderTag(holderID string) string { return text.SHA256(holderID)[:10] }

var grantID = text.LazyRegexp(`^[0-9a-z]{22}$`)

func grantsPK(workspace string) string { return workspace + "#GRANTS" }

func grantAt(workspace, id string) table.Key { return table.Key{PK: grantsPK(workspace), SK: id} }

func (g storedGrant) endsAt() time.Time { return g.Tokens.RotatedAt.Add(grantIdleLasts) }

// put stores the grant if item, as last read, has not changed.
func (g storedGrant) put(item table.Item) table.Op {
	item.Key, item.Expires = grantAt(g.Workspace, g.ID), g.endsAt()
	return table.Put(item.With(g))
}

var errNoGrant = fault.Unauthenticated("This token was revoked, or is not one of this Perch's.")

// loadGrant returns errNoGrant for one that is missing or has run out.
func (s *Service) loadGrant(ctx context.Context, key table.Key) (storedGrant, table.Item, error) {
	g, item, err := table.Load[storedGrant](ctx, s.table, key)
	if err != nil {
		return g, item, fmt.Errorf("load grant: %w", err)
	}
	if !s.now().Before(g.endsAt()) {
		return g, item, errNoGrant
	}
	return g, item, nil
}

// Consent returns the consent of someone signed in to the dashboard, for
// NewGrant. A viewer cannot give one, since a token can change things.
func (s *Service) Consent(ctx context.Context, by Principal, clientID, clientName string) (Consent, error) {
	if err := by.Require(Act); err != nil {
		return Consent{}, err
	}
	c := Consent{Workspace: by.Workspace, HolderID: by.ID, ClientID: clientID, ClientName: clientName}
	if !by.IsPerson() {
		key, err := s.Key(ctx, by.Workspace, by.Via.KeyID)
		c.KeyHash = key.Hash
		return c, err
	}
	p, err := s.loadProfile(ctx, by.ID)
	if err != nil {
		return Consent{}, err
	}
	c.Term, c.Generation = p.in(by.Workspace).Term, p.Generation
	if s.lapsed(s.lapseOf(p.Person, time.Time{})) {
		return Consent{}, fault.Forbidden("Your last single sign-on was over 30 days ago. Sign out, and sign in that way, before you allow a client.")
	}
	return c, nil
}

// lapseOf returns when a person's tokens lapse, or zero if they do not. Someone
// who joined before there was a provider has 30 days from when Perch first asks.
func (s *Service) lapseOf(person Person, earlier time.Time) time.Time {
	switch {
	case !s.hasProvider:
		return time.Time{}
	case !person.ProviderSignInAt.IsZero():
		return person.ProviderSignInAt.Add(TokensLapseAfter)
	case !earlier.IsZero():
		return earlier
	}
	return s.now().Add(TokensLapseAfter)
}

func (s *Service) lapsed(at time.Time) bool {
	return s.hasProvider && !at.IsZero() && !s.now().Before(at)
}

var errLapsed = fault.Unauthenticated("This token has lapsed: its owner's last single sign-on was over 30 days ago.")

// principalOf returns whom a grant's tokens stand for, or why they no longer do.
func (s *Service) principalOf(ctx context.Context, g Grant) (Principal, error) {
	if g.KeyHash != "" {
		key, err := s.activeKey(ctx, g.KeyHash)
		if fault.Is(err, fault.KindUnauthenticated) {
			err = fault.Unauthenticated("This token has ended with the key that allowed it.")
		}
		key.Role = Agent
		return key.Principal(ViaKey), err
	}
	m, err := s.Holder(ctx, g.Workspace, g.HolderID, g.Term, Agent)
	m.Role = Agent
	return m.Principal(Credential{Kind: ViaToken, KeyID: g.ID, Label: g.ClientName, LapsesAt: g.LapsesAt}), err
}

// review is principalOf with the checks that can wait for a refresh. It brings
// the grant's HolderName and LapsesAt up to date.
func (s *Service) review(ctx context.Context, g *Grant) error {
	principal, err := s.principalOf(ctx, *g)
	g.HolderName = principal.Name
	if err != nil || g.KeyHash != "" {
		return err
	}
	person, err := s.Person(ctx, g.HolderID)
	if err != nil {
		return err
	}
	if person.Generation != g.Generation {
		return fault.Unauthenticated("This token has ended with its owner's earlier sign-ins.")
	}
	g.LapsesAt = s.lapseOf(person, g.LapsesAt)
	return nil
}

// Grants lists the clients that a person, or an unowned key, has allowed in a workspace, newest first.
func (s *Service) Grants(ctx context.Context, workspace, holderID string) ([]Grant, error) {
	stored, err := table.Records[storedGrant](ctx, s.table, table.Query{PK: grantsPK(workspace), Prefix: holderTag(holderID)})
	if err != nil {
		return nil, fmt.Errorf("list grants: %w", err)
	}
	stored = slices.DeleteFunc(stored, func(g storedGrant) bool { return g.HolderID != holderID })
	slices.SortFunc(stored, func(a, b storedGrant) int { return b.CreatedAt.Compare(a.CreatedAt) })
	var grants []Grant
	for _, g := range stored {
		grant, listed, err := s.inForce(ctx, g)
		if err != nil {
			return nil, err
		}
		if listed {
			grants = append(grants, grant)
		}
	}
	return grants, nil
}

// AllGrants lists the clients of a whole workspace, with each holder's together.
func (s *Service) AllGrants(ctx context.Context, workspace string, r paging.Request) (paging.Of[Grant], error) {
	items, position := paging.Items(ctx, s.table, r, table.Query{PK: grantsPK(workspace)})
	return paging.Take(r, items, position, func(it table.Item) (Grant, bool, error) {
		g, err := table.Decode[storedGrant](it)
		if err != nil {
			return Grant{}, false, err
		}
		return s.inForce(ctx, g)
	})
}

// inForce returns a grant as it now stands, unless it has ended. A lapsed one stays, since a sign-in renews it.
func (s *Service) inForce(ctx context.Context, g storedGrant) (Grant, bool, error) {
	err := s.review(ctx, &g.Grant)
	if fault.Is(err, fault.KindUnauthenticated) {
		return Grant{}, false, nil
	}
	return g.Grant, err == nil && s.now().Before(g.endsAt()), err
}

// RevokeGrant ends a client's tokens in the workspace of by, who must be its holder or an admin.
func (s *Service) RevokeGrant(ctx context.Context, by Principal, id string) error {
	missing := fault.NotFound("Client not found, or already revoked")
	if !grantID().MatchString(id) {
		return missing
	}
	g, _, err := s.loadGrant(ctx, grantAt(by.Workspace, id))
	switch {
	case errors.Is(err, errNoGrant), err == nil && g.HolderID != by.ID && !by.Can(Manage):
		return missing
	case err != nil:
		return err
	}
	return table.Retry(ctx, func() error { return s.endGrant(ctx, by, g.Grant) })
}

func (s *Service) endGrant(ctx context.Context, by Principal, g Grant) error {
	key := grantAt(g.Workspace, g.ID)
	defer s.knownGrants.Remove(key)
	return s.table.Write(ctx, table.Remove(key), by.Audit(s.now(), "revoked client", g.ClientName))
}
