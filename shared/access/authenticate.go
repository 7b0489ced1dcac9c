package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

const (
	// trustFor is how long an instance believes a key without reading it again,
	// and so how long a revoked key can work elsewhere.
	trustFor = 9 * time.Second
	// useEvery spaces the writes of a key's last use, which would otherwise
	// cost as much as the reports themselves.
	useEvery = 10 * time.Minute
)

var errInvalidKey = fault.Unauthenticated("Invalid API key. " + vocab.HowToSendKey)

type knownKey struct {
	key             Key
	readAt, notedAt time.Time
}

// Proof is what a request shows to say who sent it.
type Proof struct {
	Kind   CredentialKind
	Secret string
}

// KeyProof is the text of an API key.
func KeyProof(secret string) Proof { return Proof{Kind: ViaKey, Secret: strings.TrimSpace(secret)} }

// HeaderProof is the API key or the access token that a request's headers carry.
func HeaderProof(header http.Header) Proof {
	scheme, key, _ := strings.Cut(strings.TrimSpace(header.Get("Authorization")), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return KeyProof(key)
	}
	return KeyProof(header.Get("X-API-Key"))
}

// Authenticate is how every face admits a request. It returns the principal that
// a proof stands for. One who lacks the permission is returned with the refusal.
func (s *Service) Authenticate(ctx context.Context, proof Proof, need Permission) (Principal, error) {
	principal, err := s.principal(ctx, proof)
	if err != nil {
		return Principal{}, err
	}
	return principal, principal.Require(need)
}

func (s *Service) principal(ctx context.Context, proof Proof) (Principal, error) {
	switch {
	case proof.Kind == ViaSignIn:
		return s.signedIn(ctx, proof.Secret)
	case strings.HasPrefix(proof.Secret, accessPrefix):
		return s.tokenPrincipal(ctx, proof.Secret)
	case proof.Secret == "":
		return Principal{}, fault.Unauthenticated("No API key. " + vocab.HowToSendKey)
	}
	key, err := s.activeKey(ctx, text.SHA256(proof.Secret))
	return key.Principal(ViaKey), err
}

func (s *Service) activeKey(ctx context.Context, hash string) (Key, error) {
	now := s.now()
	known, ok := s.known.Get(hash)
	if ok && now.Sub(known.readAt).Abs() < trustFor && !known.key.Expired(now) {
		return known.key, nil
	}
	key, item, err := table.Load[Key](ctx, s.table, hashedAt(hash))
	if err == nil && !item.Exists() && hash == s.adminHash {
		if err = s.adoptAdminKey(ctx); err == nil {
			key, item, err = table.Load[Key](ctx, s.table, hashedAt(hash))
		}
	}
	if err != nil {
		return Key{}, fmt.Errorf("load key: %w", err)
	}
	if !item.Exists() {
		return Key{}, errInvalidKey
	}
	if key.Owner.ID != "" {
		holder, err := s.Holder(ctx, key.Workspace, key.Owner.ID, key.Term, key.Role)
		if err != nil {
			return Key{}, err
		}
		key.Owner = holder.Owner()
	}
	if key.Revoked {
		return Key{}, fault.Unauthenticated("Invalid API key. It has been revoked. " + vocab.HowToSendKey)
	}
	if key.Expired(now) {
		return Key{}, fault.Unauthenticated("Invalid API key. It expired at %s. %s", key.ExpiresAt.Format(time.RFC3339), vocab.HowToSendKey)
	}
	known.key, known.readAt = key, now
	if now.Sub(known.notedAt) >= useEvery {
		known.notedAt = now
		s.noteUse(ctx, key, now)
	}
	s.known.Add(hash, known)
	return key, nil
}

// forgetCredentials makes this instance read every key and token again.
func (s *Service) forgetCredentials() {
	s.known.Purge()
	s.knownGrants.Purge()
}

// noteUse writes the time of a key's use. A request does not fail for want of it.
func (s *Service) noteUse(ctx context.Context, key Key, now time.Time) {
	listed, item, err := table.Load[Key](ctx, s.table, key.listedAt())
	if err == nil && item.Exists() && now.Sub(listed.LastUsedAt) >= useEvery {
		listed.LastUsedAt = now
		err = s.table.Write(ctx, table.Put(item.With(listed)))
	}
	if err != nil && !errors.Is(err, table.ErrConflict) {
		s.log.Warn("record key use", "key_id", key.KeyID, "err", err)
	}
}
