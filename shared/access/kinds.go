package access

import (
	"context"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("access", kind.List{
	{Name: "workspace", PK: workspacesPK, SK: "{name}", Queue: DeletionQueue},
	{Name: "key, by hash", PK: "K#{hash}", SK: "KEY", Keep: keepKey, Restore: restoreKey},
	{Name: "key, listed", PK: "{ws}#KEYS", SK: "{created}", Keep: keepKey, Restore: restoreKey},
	{Name: "person", PK: "PERSON#{person}", SK: "PERSON", Keep: keepAll, Restore: restorePerson},
	{Name: "person, by address", PK: "EMAIL#{hash}", SK: "PERSON", Keep: keepAll, Restore: restoreAddress},
	{Name: "person, by account", PK: "ACCOUNT#{hash}", SK: "PERSON", Keep: keepAll},
	{Name: "membership", PK: "{ws}#PEOPLE", SK: "{person}", Keep: keepMembership, Restore: restoreMembership},
	{Name: "invitation", PK: "INVITATION#{hash}", SK: "INVITATION", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "sign-in link", PK: "LINK#{hash}", SK: "LINK", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "request count", PK: "RATE#{name}#{slot}", SK: "COUNT", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "sign-in", PK: "SIGNIN#{hash}", SK: "SIGNIN", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "OAuth grant", PK: "{ws}#GRANTS", SK: "{id}", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "audit entry", PK: "{ws}#AUDIT", SK: "{id}", Keep: keepAudit},
})

// keepAudit keeps the audit log that records the restore.
func keepAudit(it table.Item) bool { return it.PK == DefaultWorkspace+"#AUDIT" }

// keepKey keeps the default workspace's keys, so that nobody is locked out, and
// every revoked key, so that none comes back.
func keepKey(it table.Item) bool {
	key, err := table.Decode[Key](it)
	return err == nil && (key.Workspace == DefaultWorkspace || key.Revoked)
}

// restoreKey stores the key in an item from a backup, unless Perch has it already.
func restoreKey(ctx context.Context, t table.Table, it table.Item) error {
	key, err := table.Decode[Key](it)
	if err != nil || !sha256Hex().MatchString(key.Hash) {
		return fault.Invalid("archive", "the backup holds a damaged key")
	}
	if it.Key != key.listedAt() { // the listed item says all that the hashed one does
		return nil
	}
	return table.Retry(ctx, func() error {
		_, hashed, err := table.Load[Key](ctx, t, hashedAt(key.Hash))
		if err != nil || hashed.Exists() {
			return err
		}
		return t.Write(ctx, key.create()...)
	})
}

func keepAll(table.Item) bool { return true }

// keepMembership keeps the default workspace's people, so that nobody is locked
// out, and every removal, so that nobody comes back.
func keepMembership(it table.Item) bool {
	m, err := table.Decode[Membership](it)
	return err == nil && (m.Workspace == DefaultWorkspace || m.State == Removed)
}

// restoreMembership stores a membership from a backup, unless Perch kept its own.
func restoreMembership(ctx context.Context, t table.Table, it table.Item) error {
	m, err := table.Decode[Membership](it)
	if err != nil || it.Key != membershipAt(m.Workspace, m.PersonID) {
		return fault.Invalid("archive", "the backup holds a damaged membership")
	}
	return table.Retry(ctx, func() error {
		_, stored, err := table.Load[Membership](ctx, t, it.Key)
		if err != nil || stored.Exists() {
			return err
		}
		return t.Write(ctx, table.Put(stored.With(m)))
	})
}

// restorePerson stores a person from a backup. One whom Perch has already gains
// only the backup's workspaces, so that sign-ins which have ended stay so.
func restorePerson(ctx context.Context, t table.Table, it table.Item) error {
	saved, err := table.Decode[Person](it)
	if err != nil || it.Key != personAt(saved.ID) {
		return fault.Invalid("archive", "the backup holds a damaged person")
	}
	return table.Retry(ctx, func() error {
		person, stored, err := table.Load[Person](ctx, t, it.Key)
		if err != nil {
			return err
		}
		if !stored.Exists() {
			person = saved
		}
		for _, workspace := range saved.Workspaces {
			if !slices.Contains(person.Workspaces, workspace) {
				person.Workspaces = append(person.Workspaces, workspace)
			}
		}
		return t.Write(ctx, table.Put(stored.With(person)))
	})
}
