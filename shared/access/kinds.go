package access

import (
	"context"

	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("access", kind.List{
	{Name: "workspace", PK: workspacesPK, SK: "{name}"},
	{Name: "key, by hash", PK: "K#{hash}", SK: "KEY", Keep: keepKey, Restore: restoreKey},
	{Name: "key, listed", PK: "{ws}#KEYS", SK: "{created}", Keep: keepKey, Restore: restoreKey},
	{Name: "sign-in", PK: "SIGNIN#{hash}", SK: "SIGNIN", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "audit entry", PK: "{ws}#AUDIT", SK: "{id}", Keep: keepAudit},
})

// keepAudit keeps the audit list that records the restore.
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
	if err != nil || !sha256Hex.MatchString(key.Hash) {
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
