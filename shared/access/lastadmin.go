package access

import (
	"context"
	"errors"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// A workspace always keeps an admin: a person, or a key with no owner and no
// expiry. Each function here returns a check that such an admin is still there,
// to write with the change. Two admins who remove each other at once leave one.

var errNoOtherAdmin = errors.New("no other admin")

// successorOf checks that a workspace has an admin beside a person who is
// ceasing to be one. For those who step down themselves a key does not count,
// since nothing shows that anyone still has it.
func (s *Service) successorOf(ctx context.Context, by Principal, leaving Membership) (table.Op, error) {
	check, err := s.adminPerson(ctx, leaving.Workspace, leaving.PersonID)
	if errors.Is(err, errNoOtherAdmin) && by.Owner.ID != leaving.PersonID {
		check, err = s.adminKey(ctx, leaving.Workspace, "")
	}
	if errors.Is(err, errNoOtherAdmin) {
		return check, fault.Invalid("role", "%s is the last admin of this workspace; make someone else an admin first", leaving.Email)
	}
	return check, err
}

// adminBeside checks that a workspace has an admin other than one key.
func (s *Service) adminBeside(ctx context.Context, workspace, keyID string) (table.Op, error) {
	check, err := s.adminKey(ctx, workspace, keyID)
	if errors.Is(err, errNoOtherAdmin) {
		return s.adminPerson(ctx, workspace, "")
	}
	return check, err
}

func (s *Service) adminPerson(ctx context.Context, workspace, except string) (table.Op, error) {
	for item, err := range table.All(ctx, s.table, table.Query{PK: workspace + "#PEOPLE"}) {
		if err != nil {
			return table.Op{}, err
		}
		m, err := table.Decode[Membership](item)
		if err != nil || (m.activeAdmin() && m.PersonID != except) {
			return table.Unchanged(item), err
		}
	}
	return table.Op{}, errNoOtherAdmin
}

func (s *Service) adminKey(ctx context.Context, workspace, except string) (table.Op, error) {
	keys, err := s.allKeys(ctx, workspace)
	if err != nil {
		return table.Op{}, err
	}
	for _, listed := range keys {
		if !listed.lastingAdmin() || listed.KeyID == except {
			continue
		}
		key, item, err := table.Load[Key](ctx, s.table, hashedAt(listed.Hash))
		if err == nil && !key.lastingAdmin() {
			err = table.ErrConflict
		}
		return table.Unchanged(item), err
	}
	return table.Op{}, errNoOtherAdmin
}

// lastingAdmin is false for the key of a machine's commands, which no person was given.
func (k Key) lastingAdmin() bool {
	return k.Role == Admin && !k.Revoked && !k.Local && k.Owner.ID == "" && k.ExpiresAt.IsZero()
}
