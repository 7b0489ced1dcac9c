package access

import (
	"context"
	"fmt"

	"perch/shared/store/table"
)

// ActsAsOwner reports whether a credential's owner stands behind it: it is their
// sign-in, a client that they allowed, or a key that they made or confirmed. An
// admin can make a key for anyone, and must not become them by it.
func (s *Service) ActsAsOwner(ctx context.Context, p Principal) (bool, error) {
	switch {
	case p.Owner.ID == "":
		return false, nil
	case p.IsPerson() || p.Via.Kind == ViaToken || p.Via.confirmed:
		return true, nil
	case p.Via.keyHash == "":
		return false, nil
	}
	// This instance may have read the key before its owner confirmed it.
	key, _, err := table.Load[Key](ctx, s.table, hashedAt(p.Via.keyHash))
	if err != nil {
		return false, fmt.Errorf("load key: %w", err)
	}
	return key.Confirmed && key.Owner.ID == p.Owner.ID, nil
}

// ConfirmKey lets one of a signed-in person's own keys use their upstream accounts.
func (s *Service) ConfirmKey(ctx context.Context, by Principal, id string) error {
	if err := by.RequirePerson(); err != nil {
		return err
	}
	_, err := s.editKey(ctx, by, id, nil, func(key *Key) (table.Op, error) {
		if key.Owner.ID != by.Owner.ID {
			return table.Op{}, errNoKey
		}
		key.Confirmed = true
		return by.Audit(s.now(), "connected their accounts to key", key.Label), nil
	})
	return err
}
