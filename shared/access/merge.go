package access

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// Someone who joined a new Perch before a restore is a second person, a
// duplicate, beside the backup's person of that address. The backup's runs, keys
// and policy name the latter, so the duplicate is merged into them.

// restoreAddress makes an address lead to the backup's person, and notes whom
// it led to before. It leaves out an address that its person has since given up.
func restoreAddress(ctx context.Context, t table.Table, it table.Item) error {
	saved, err := table.Decode[personPointer](it)
	if err != nil {
		return fault.Invalid("archive", "the backup holds a damaged address")
	}
	return table.Retry(ctx, func() error {
		person, kept, err := table.Load[Person](ctx, t, personAt(saved.PersonID))
		if err != nil || (kept.Exists() && emailAt(person.Email) != it.Key) {
			return err
		}
		pointer, stored, err := table.Load[personPointer](ctx, t, it.Key)
		if err != nil || pointer.PersonID == saved.PersonID {
			return err
		}
		if stored.Exists() {
			pointer.Duplicates = append(pointer.Duplicates, pointer.PersonID)
		}
		pointer.PersonID = saved.PersonID
		return t.Write(ctx, table.Put(stored.With(pointer)))
	})
}

// MergeDuplicates ends a restore into t with one person for each address. It can be repeated.
func MergeDuplicates(ctx context.Context, t table.Table, now func() time.Time) error {
	s := New(t, "", now, slog.New(slog.DiscardHandler))
	workspaces, err := s.Workspaces(ctx)
	if err != nil {
		return err
	}
	for _, workspace := range workspaces {
		if err := s.mergeDuplicatesIn(ctx, workspace.Name); err != nil {
			return fmt.Errorf("merge the people of workspace %q: %w", workspace.Name, err)
		}
	}
	return nil
}

func (s *Service) mergeDuplicatesIn(ctx context.Context, workspace string) error {
	people, err := s.People(ctx, workspace)
	if err != nil || len(people) == 0 {
		return err
	}
	addresses := make([]table.Key, len(people))
	for i, m := range people {
		addresses[i] = emailAt(m.Email)
	}
	items, err := s.table.Get(ctx, slices.Compact(addresses)...)
	if err != nil {
		return err
	}
	for _, item := range items {
		pointer, err := table.Decode[personPointer](item)
		if err != nil {
			return err
		}
		if len(pointer.Duplicates) == 0 {
			continue
		}
		for _, id := range pointer.Duplicates {
			if err := table.Retry(ctx, func() error { return s.merge(ctx, id, pointer.PersonID) }); err != nil {
				return err
			}
		}
		pointer.Duplicates = nil
		if err := s.table.Write(ctx, table.Put(item.With(pointer))); err != nil {
			return err
		}
	}
	return nil
}

// merge gives a person the memberships, account and keys of their duplicate,
// whose sign-ins and clients end. The keys work after each step, since one of
// them may be the restore's own.
func (s *Service) merge(ctx context.Context, duplicateID, personID string) error {
	duplicate, err := s.loadProfile(ctx, duplicateID)
	if err != nil {
		return err
	}
	p, err := s.loadProfile(ctx, personID)
	if err != nil || !p.exists() || !duplicate.exists() || p.ID == duplicate.ID {
		return err
	}
	for _, m := range duplicate.memberships {
		p.set(mergedMembership(p.in(m.Workspace), m))
	}
	account := p.mergeAccount(duplicate.Person)
	if err := s.table.Write(ctx, append(p.save(), account...)...); err != nil {
		return err
	}
	removals := []table.Op{table.Delete(duplicate.item)}
	for i, m := range duplicate.memberships {
		if err := s.moveKeys(ctx, m, p.in(m.Workspace)); err != nil {
			return err
		}
		removals = append(removals, table.Delete(duplicate.items[i]))
	}
	return s.table.Write(ctx, removals...)
}

// mergedMembership lets this Perch's role or removal outrank the backup's, as
// it does for any person. The backup's term stays, since its keys depend on that.
func mergedMembership(restored, kept Membership) Membership {
	switch {
	case restored.State == "" || restored.State == Removed:
		return kept
	case kept.State == Invited:
		return restored
	}
	kept.Term, kept.Name = restored.Term, cmp.Or(kept.Name, restored.Name)
	return kept
}

// mergeAccount takes a duplicate's account, unless the person has another at
// that provider. It returns the write to the account's item, if there is one.
func (p *profile) mergeAccount(duplicate Person) []table.Op {
	switch {
	case duplicate.Account == Account{}:
		return nil
	case duplicate.Account.Issuer == p.Account.Issuer && duplicate.Account != p.Account:
		return []table.Op{table.Remove(accountAt(duplicate.Account))}
	}
	p.Account, p.ProviderSignInAt, p.Confirmed = duplicate.Account, duplicate.ProviderSignInAt, true
	pointer := table.Item{Key: accountAt(p.Account)}.With(personPointer{PersonID: p.ID})
	return []table.Op{table.Overwrite(pointer)}
}

// moveKeys gives one membership's keys to another. If that is a removed one, its keys are revoked.
func (s *Service) moveKeys(ctx context.Context, from, to Membership) error {
	if to.State == Removed {
		return s.revokeKeys(ctx, to.Workspace, func(k Key) bool { return k.Owner.ID == to.PersonID })
	}
	keys, err := s.allKeys(ctx, from.Workspace)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if key.Owner.ID != from.PersonID || key.Term != from.Term {
			continue
		}
		_, hashed, err := table.Load[Key](ctx, s.table, hashedAt(key.Hash))
		if err != nil {
			return err
		}
		key.Owner, key.Term = to.Owner(), to.Term
		if err := s.table.Write(ctx, key.put(hashed)...); err != nil {
			return err
		}
	}
	return nil
}
