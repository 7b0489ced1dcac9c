package access

import (
	"context"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// IsSignIn reports whether an item is a dashboard sign-in.
func IsSignIn(it table.Item) bool { return strings.HasPrefix(it.PK, "SIGNIN#") }

// IsKey reports whether an item is one of the two that store a key.
func IsKey(it table.Item) bool {
	workspace, _, _ := strings.Cut(it.PK, "#")
	return strings.HasPrefix(it.PK, hashedAt("").PK) || it.PK == keysOf(workspace).PK
}

// OutlivesRestore reports whether a restore leaves the item as it is. It keeps
// the default workspace's keys, so that nobody is locked out; every revoked
// key, so that none comes back; and the audit list that records the restore.
func OutlivesRestore(it table.Item) bool {
	if !IsKey(it) {
		return it.PK == DefaultWorkspace+"#AUDIT"
	}
	key, err := table.Decode[Key](it)
	return err == nil && (key.Workspace == DefaultWorkspace || key.Revoked)
}

// RestoreKey stores the key in an item from a backup, unless Perch has it already.
func (s *Service) RestoreKey(ctx context.Context, it table.Item) error {
	key, err := table.Decode[Key](it)
	if err != nil || !sha256Hex.MatchString(key.Hash) {
		return fault.Invalid("archive", "the backup holds a damaged key")
	}
	if it.Key != key.listedAt() { // the listed item says all that the hashed one does
		return nil
	}
	return table.Retry(ctx, func() error {
		_, hashed, err := table.Load[Key](ctx, s.table, hashedAt(key.Hash))
		if err != nil || hashed.Exists() {
			return err
		}
		return s.table.Write(ctx, key.create()...)
	})
}
