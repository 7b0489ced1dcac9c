package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

const (
	// AccessTokenLasts is how long an access token works.
	AccessTokenLasts = time.Hour
	// RefreshRace is how long a refresh token that has been used still gives the
	// answer that it gave. Within it a second use is a race, and after it, theft.
	RefreshRace = 30 * time.Second
	// grantUseEvery spaces the writes of a grant's last use more than a key's, since each refresh is one too.
	grantUseEvery = 2 * useEvery
	// maxAccessTokens work at once, since a client's other processes may hold earlier ones.
	maxAccessTokens = 4

	accessPrefix  = "perch_at_"
	refreshPrefix = "perch_rt_"
)

// Tokens is what a client gets for a grant.
type Tokens struct {
	GrantID         string
	Access, Refresh string
	// LapsesIn is zero for a grant that does not lapse.
	LapsesIn time.Duration
}

// tokenHashes is what is stored of a grant's tokens.
type tokenHashes struct {
	Access []accessHash `json:"access"`
	// Family is of the part that all of the grant's refresh tokens share. It
	// tells an old token, of any age, from a guess.
	Family  string `json:"family"`
	Refresh string `json:"refresh"`
	// Previous is the token that was traded for Refresh, at RotatedAt, by a
	// request with the idempotency key RetryKey. With Salt, it gives the same tokens again.
	Previous  string    `json:"previous,omitempty"`
	RotatedAt time.Time `json:"rotated_at"`
	RetryKey  string    `json:"retry_key,omitempty"`
	Salt      string    `json:"salt"`
}

type accessHash struct {
	Hash  string    `json:"hash"`
	Until time.Time `json:"until"`
}

// until returns when an access token ends. It is zero for one that the grant does not have.
func (h tokenHashes) until(hash string) time.Time {
	for _, a := range h.Access {
		if a.Hash == hash {
			return a.Until
		}
	}
	return time.Time{}
}

// token is a token's text in its parts: PREFIX workspace.grant.secret for access,
// and PREFIX workspace.grant.family.secret for refresh.
type token struct {
	grant  table.Key
	family string
	hash   string
}

func parseToken(secret string) (token, bool) {
	rest, isAccess := strings.CutPrefix(secret, accessPrefix)
	want := 3
	if !isAccess {
		var isRefresh bool
		rest, isRefresh = strings.CutPrefix(secret, refreshPrefix)
		if !isRefresh {
			return token{}, false
		}
		want = 4
	}
	parts := strings.SplitN(rest, ".", want+1)
	if len(parts) != want || !workspaceName().MatchString(parts[0]) || !grantID().MatchString(parts[1]) {
		return token{}, false
	}
	t := token{grant: grantAt(parts[0], parts[1]), hash: text.Hash(secret)}
	if !isAccess {
		t.family = parts[2]
	}
	return t, true
}

// issue adds to the grant the tokens that follow from seed and its salt.
func (g *storedGrant) issue(family, seed string, now time.Time) Tokens {
	derive := func(use string) string {
		mac := hmac.New(sha256.New, []byte(seed))
		mac.Write([]byte(use + g.Tokens.Salt))
		return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
	}
	place := g.Workspace + "." + g.ID + "."
	issued := Tokens{GrantID: g.ID, Access: accessPrefix + place + derive("access"), Refresh: refreshPrefix + place + family + "." + derive("refresh")}
	if !g.LapsesAt.IsZero() {
		issued.LapsesIn = g.LapsesAt.Sub(now)
	}
	newest := accessHash{Hash: text.Hash(issued.Access), Until: now.Add(AccessTokenLasts)}
	earlier := slices.DeleteFunc(g.Tokens.Access, func(a accessHash) bool { return a.Hash == newest.Hash || !now.Before(a.Until) })
	g.Tokens.Access = append(earlier[max(0, len(earlier)-maxAccessTokens+1):], newest)
	g.Tokens.Refresh = text.Hash(issued.Refresh)
	g.LastUsedAt = now
	return issued
}

// NewGrant returns a consent's first tokens, and the write that makes them work.
// If the consent no longer stands, a fault of KindUnauthenticated says why.
func (s *Service) NewGrant(ctx context.Context, c Consent) (Tokens, table.Op, error) {
	now, family := s.now(), rand.Text()
	g := storedGrant{
		Grant:  Grant{Consent: c, ID: holderTag(c.HolderID) + newID(), CreatedAt: now},
		Tokens: tokenHashes{Family: text.Hash(family), RotatedAt: now, Salt: rand.Text()},
	}
	if err := s.review(ctx, &g.Grant); err != nil {
		return Tokens{}, table.Op{}, err
	}
	issued := g.issue(family, randomText(), now)
	return issued, g.put(table.Item{}), nil
}

// Refresh is a request to trade a refresh token for the next tokens.
type Refresh struct {
	Token string
	// ClientID, unless empty, must be the grant's.
	ClientID string
	// IdempotencyKey, unless empty, lets the client ask again for an answer that it lost, however late.
	IdempotencyKey string
}

// Refresh rotates a grant's tokens. A token that was used before, unless by a
// request that this one races or repeats, ends the grant. Each refusal is a
// fault of KindUnauthenticated.
func (s *Service) Refresh(ctx context.Context, r Refresh) (issued Tokens, err error) {
	t, ok := parseToken(r.Token)
	if !ok {
		return Tokens{}, errNoGrant
	}
	retryKey := ""
	if r.IdempotencyKey != "" {
		retryKey = text.Hash(r.IdempotencyKey)
	}
	err = table.Retry(ctx, func() error {
		g, item, err := s.loadGrant(ctx, t.grant)
		if err != nil {
			return err
		}
		now, hashes := s.now(), &g.Tokens
		races := now.Sub(hashes.RotatedAt) < RefreshRace
		repeats := retryKey != "" && retryKey == hashes.RetryKey
		switch {
		case text.Hash(t.family) != hashes.Family:
			return errNoGrant
		case r.ClientID != "" && r.ClientID != g.ClientID:
			return fault.Unauthenticated("This refresh token belongs to another client.")
		case t.hash == hashes.Refresh:
			hashes.Previous, hashes.RotatedAt = t.hash, now
			hashes.RetryKey, hashes.Salt = retryKey, rand.Text()
		case t.hash != hashes.Previous || (!races && !repeats):
			if err := s.endGrant(ctx, System(g.Workspace, "a refresh token used twice"), g.Grant); err != nil {
				return err
			}
			return fault.Unauthenticated("This refresh token was used before, so it may have been copied, and Perch has revoked it.")
		}
		if err := s.review(ctx, &g.Grant); err != nil {
			return err
		}
		if s.lapsed(g.LapsesAt) {
			return errLapsed
		}
		issued = g.issue(t.family, r.Token, now)
		return s.table.Write(ctx, g.put(item))
	})
	return issued, err
}

// RevokeToken ends the grant of an access or a refresh token. It ignores a token that does not work.
func (s *Service) RevokeToken(ctx context.Context, secret string) error {
	t, ok := parseToken(secret)
	if !ok {
		return nil
	}
	g, _, err := s.loadGrant(ctx, t.grant)
	if errors.Is(err, errNoGrant) || (err == nil && text.Hash(t.family) != g.Tokens.Family && g.Tokens.until(t.hash).IsZero()) {
		return nil
	}
	if err != nil {
		return err
	}
	by, err := s.principalOf(ctx, g.Grant)
	if err != nil {
		by = System(g.Workspace, "the client")
	}
	return table.Retry(ctx, func() error { return s.endGrant(ctx, by, g.Grant) })
}

// knownGrant is what an instance last read of a grant and its holder.
type knownGrant struct {
	storedGrant
	principal Principal
	readAt    time.Time
}

// tokenPrincipal returns the principal of an access token. Like a key, a grant
// is believed for trustFor. Nothing is refused without a new read.
func (s *Service) tokenPrincipal(ctx context.Context, secret string) (Principal, error) {
	t, ok := parseToken(secret)
	if !ok {
		return Principal{}, errNoGrant
	}
	now := s.now()
	known, ok := s.knownGrants.Get(t.grant)
	if ok && now.Sub(known.readAt).Abs() < trustFor && now.Before(known.Tokens.until(t.hash)) {
		if known.KeyHash != "" { // a key has its own cache, whose delay must not add to this one's
			return s.principalOf(ctx, known.Grant)
		}
		return known.principal, nil
	}
	g, item, err := s.loadGrant(ctx, t.grant)
	switch {
	case err != nil:
		return Principal{}, err
	case !now.Before(g.Tokens.until(t.hash)):
		return Principal{}, fault.Unauthenticated("This access token has expired: refresh it.")
	case s.lapsed(g.LapsesAt):
		return Principal{}, errLapsed
	}
	principal, err := s.principalOf(ctx, g.Grant)
	if err != nil {
		return Principal{}, err
	}
	s.noteGrantUse(ctx, g, item, now)
	s.knownGrants.Add(t.grant, knownGrant{storedGrant: g, principal: principal, readAt: now})
	return principal, nil
}

// noteGrantUse writes the time of a grant's use. A request does not fail for want of it.
func (s *Service) noteGrantUse(ctx context.Context, g storedGrant, item table.Item, now time.Time) {
	if now.Sub(g.LastUsedAt) < grantUseEvery {
		return
	}
	g.LastUsedAt = now
	if err := s.table.Write(ctx, g.put(item)); err != nil && !errors.Is(err, table.ErrConflict) {
		s.log.Warn("record token use", "grant_id", g.ID, "err", err)
	}
}
