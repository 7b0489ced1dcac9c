package access

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"perch/shared/base/fault"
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

// HowToSendKey ends every refusal of a request without a valid key.
const HowToSendKey = `Send a Perch API key in the header "Authorization: Bearer <key>" or "X-API-Key: <key>". ` +
	`Perch does not use OAuth; an admin makes keys in the dashboard's settings or with "perch keys create".`

var errInvalidKey = fault.Unauthenticated("Invalid API key. " + HowToSendKey)

type knownKey struct {
	caller          Caller
	readAt, notedAt time.Time
}

// Presented returns the key that a request carries, given a way to read its headers.
func Presented(header func(name string) string) string {
	if scheme, key, _ := strings.Cut(strings.TrimSpace(header("Authorization")), " "); strings.EqualFold(scheme, "Bearer") {
		return key
	}
	return header("X-API-Key")
}

// Authenticate returns the caller that a key stands for.
func (s *Service) Authenticate(ctx context.Context, secret string) (Caller, error) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return Caller{}, fault.Unauthenticated("No API key. " + HowToSendKey)
	}
	return s.caller(ctx, hashKey(secret))
}

func (s *Service) caller(ctx context.Context, hash string) (Caller, error) {
	now := s.now()
	known, ok := s.known.Get(hash)
	if ok && now.Sub(known.readAt).Abs() < trustFor {
		return known.caller, nil
	}
	key, item, err := table.Load[Key](ctx, s.table, hashedAt(hash))
	if err == nil && !item.Exists() && hash == s.adminHash {
		if err = s.adoptAdminKey(ctx); err == nil {
			key, item, err = table.Load[Key](ctx, s.table, hashedAt(hash))
		}
	}
	if err != nil {
		return Caller{}, fmt.Errorf("load key: %w", err)
	}
	if !item.Exists() || key.Revoked {
		return Caller{}, errInvalidKey
	}
	known.caller, known.readAt = key.Caller, now
	if now.Sub(known.notedAt) >= useEvery {
		known.notedAt = now
		s.noteUse(ctx, key, now)
	}
	s.known.Add(hash, known)
	return key.Caller, nil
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
