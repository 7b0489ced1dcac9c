package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// KeyOrder describes a key to make.
type KeyOrder struct {
	Label string
	// Role is Agent if empty.
	Role Role
	// Owner is the address of a person in the workspace, or "" for an unowned key.
	Owner string
	// ExpiresAt is a time, a date or a number of days such as "90d", or "" for none.
	ExpiresAt string
}

// CreateKey makes an unowned key with no expiry in the workspace of by.
func (s *Service) CreateKey(ctx context.Context, by Principal, label string, role Role) (NewKey, error) {
	return s.OrderKey(ctx, by, KeyOrder{Label: label, Role: role})
}

// OrderKey makes a key in the workspace of by. Anyone but an admin can make only their own.
func (s *Service) OrderKey(ctx context.Context, by Principal, order KeyOrder) (NewKey, error) {
	return s.orderKey(ctx, by, order, false)
}

// CreateLocalKey makes the admin key that `perch serve` keeps on disk for its commands.
func (s *Service) CreateLocalKey(ctx context.Context, by Principal) (NewKey, error) {
	return s.orderKey(ctx, by, KeyOrder{Label: "local commands", Role: Admin}, true)
}

func (s *Service) orderKey(ctx context.Context, by Principal, order KeyOrder, local bool) (NewKey, error) {
	if !by.Can(Manage) && (!by.IsPerson() || normalEmail(order.Owner) != by.Owner.Email) {
		return NewKey{}, by.Require(Manage)
	}
	key := s.mint(by.Workspace, "", cmp.Or(order.Role, Agent))
	if err := fault.OneOf("role", key.Role, Roles); err != nil {
		return NewKey{}, err
	}
	if err := s.applyChange(ctx, &key.Key, KeyChange{Label: &order.Label, Owner: &order.Owner, ExpiresAt: &order.ExpiresAt}); err != nil {
		return NewKey{}, err
	}
	key.Local = local
	key.Confirmed = by.IsPerson() && key.Owner.ID == by.Owner.ID
	entry := by.Audit(s.now(), "created key", fmt.Sprintf("%s (%s)", key.Label, key.Role),
		Change{Field: "Owner", To: key.Owner.Email}, Change{Field: "Expires", To: key.Expiry()})
	if err := table.Retry(ctx, func() error { return s.table.Write(ctx, append(key.create(), entry)...) }); err != nil {
		return NewKey{}, fmt.Errorf("create key: %w", err)
	}
	return key, nil
}

// KeyChange is an edit of a key. A nil field stays as it is, and an empty Owner
// or ExpiresAt takes that away.
type KeyChange struct {
	Label     *string
	Owner     *string
	ExpiresAt *string
}

func (s *Service) applyChange(ctx context.Context, key *Key, change KeyChange) error {
	if change.Label != nil {
		key.Label = cmp.Or(strings.TrimSpace(*change.Label), "unnamed")
	}
	if change.ExpiresAt != nil && *change.ExpiresAt != key.Expiry() {
		var err error
		if key.ExpiresAt, err = parseExpiry(*change.ExpiresAt, s.now()); err != nil {
			return err
		}
		if key.Expired(s.now()) {
			return fault.Invalid("expires_at", "expires_at must be in the future")
		}
	}
	if change.Owner != nil {
		if err := s.setOwner(ctx, key, normalEmail(*change.Owner)); err != nil {
			return err
		}
	}
	return fault.MaxChars("label", key.Label, 200)
}

func (s *Service) setOwner(ctx context.Context, key *Key, email string) error {
	if email == "" {
		key.Owner, key.Term, key.Confirmed = Owner{}, "", false
		return nil
	}
	m, err := s.MembershipByEmail(ctx, key.Workspace, email)
	switch {
	case fault.Is(err, fault.KindNotFound) || m.State == Removed:
		return fault.Invalid("owner", "owner must be the address of a person in this workspace, and '%.254s' is not; invite them first", email)
	case err != nil:
		return err
	case !m.mayHold(key.Role):
		return fault.Invalid("owner", "%s is a %s, and so cannot own a key with the role %s", m.Email, m.Role, key.Role)
	}
	key.Confirmed = key.Confirmed && key.Owner.ID == m.PersonID
	key.Owner, key.Term = m.Owner(), m.Term
	return nil
}

// Settings is what an admin can edit of a key.
func (k Key) Settings() Settings {
	return Settings{
		{Name: "label", Label: "Label", Value: k.Label},
		{Name: "owner", Label: "Owner", Value: k.Owner.Email},
		{Name: "expires_at", Label: "Expires", Value: k.ExpiresAt},
	}
}

// ChangeKey sets the label, the owner or the expiry of a key in the workspace of by.
func (s *Service) ChangeKey(ctx context.Context, by Principal, id string, change KeyChange) (Key, error) {
	lastAdmin := fault.Invalid("", "This is the workspace's last admin key with no owner and no expiry; create another first, or make a person an admin")
	return s.editKey(ctx, by, id, lastAdmin, func(key *Key) (table.Op, error) {
		was := *key
		if err := s.applyChange(ctx, key, change); err != nil {
			return table.Op{}, err
		}
		return by.AuditEdit(s.now(), "changed key", key.Label, was.Settings(), key.Settings())
	})
}

// RevokeKey ends a key of the workspace of by, and its sign-ins. Anyone but an
// admin can revoke only their own.
func (s *Service) RevokeKey(ctx context.Context, by Principal, id string) error {
	lastAdmin := fault.Invalid("id", "Cannot revoke the last active API key with the admin role; create another first")
	_, err := s.editKey(ctx, by, id, lastAdmin, func(key *Key) (table.Op, error) {
		if !by.Can(Manage) && (!by.IsPerson() || key.Owner.ID != by.Owner.ID) {
			return table.Op{}, errNoKey
		}
		key.Revoked = true
		return by.Audit(s.now(), "revoked key", key.Label), nil
	})
	return err
}

var errNoKey = fault.NotFound("API key not found or already revoked")

// editKey stores what edit makes of a key, with the audit entry that it returns.
// It returns lastAdmin if that would leave the workspace with no admin.
func (s *Service) editKey(ctx context.Context, by Principal, id string, lastAdmin error, edit func(*Key) (table.Op, error)) (key Key, err error) {
	err = table.Retry(ctx, func() error {
		keys, err := s.allKeys(ctx, by.Workspace)
		if err != nil {
			return err
		}
		keys = slices.DeleteFunc(keys, func(k Key) bool { return k.Revoked })
		i := slices.IndexFunc(keys, func(k Key) bool { return k.KeyID == id })
		if i < 0 {
			return errNoKey
		}
		was, hashed, err := table.Load[Key](ctx, s.table, hashedAt(keys[i].Hash))
		if err != nil {
			return err
		}
		if was.Revoked {
			return errNoKey
		}
		key = was
		key.LastUsedAt = keys[i].LastUsedAt
		entry, err := edit(&key)
		if err != nil {
			return err
		}
		ops := append(key.put(hashed), entry)
		if was.lastingAdmin() && !key.lastingAdmin() {
			check, err := s.adminBeside(ctx, by.Workspace, id)
			switch {
			case errors.Is(err, errNoOtherAdmin) && key.Revoked && len(keys) == 1:
				return fault.Invalid("id", "Cannot revoke the last active API key")
			case errors.Is(err, errNoOtherAdmin):
				return lastAdmin
			case err != nil:
				return err
			}
			ops = append(ops, check)
		}
		defer s.known.Remove(key.Hash)
		return s.table.Write(ctx, ops...)
	})
	return key, err
}

// revokeKeys ends the keys of a workspace that pick chooses, with no audit entry of their own.
func (s *Service) revokeKeys(ctx context.Context, workspace string, pick func(Key) bool) error {
	defer s.forgetCredentials()
	keys, err := s.allKeys(ctx, workspace)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if key.Revoked || !pick(key) {
			continue
		}
		err := table.Retry(ctx, func() error {
			ops, err := s.revocation(ctx, key)
			if err != nil {
				return err
			}
			return s.table.Write(ctx, ops...)
		})
		if err != nil {
			return fmt.Errorf("revoke key %q: %w", key.KeyID, err)
		}
	}
	return nil
}

func (s *Service) revocation(ctx context.Context, key Key) ([]table.Op, error) {
	_, hashed, err := table.Load[Key](ctx, s.table, hashedAt(key.Hash))
	if err != nil {
		return nil, err
	}
	key.Revoked = true
	return key.put(hashed), nil
}
