package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Key is what is known of an API key. The key's text is never stored.
type Key struct {
	Workspace string `json:"workspace"`
	KeyID     string `json:"id"`
	Label     string `json:"label"`
	Role      Role   `json:"role"`
	// Imported is set on a key that `perch import` brought in.
	Imported bool   `json:"imported,omitempty"`
	Hash     string `json:"hash"`
	// Suffix is the key's last four characters.
	Suffix    string    `json:"suffix"`
	CreatedAt time.Time `json:"created_at"`
	// LastUsedAt can be ten minutes behind.
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
	Revoked    bool      `json:"revoked,omitempty"`
	// Local is set on the admin key that `perch serve` keeps on disk for its commands.
	Local bool `json:"local,omitempty"`
	// FromSetting is set on a key that PERCH_ADMIN_KEY gave.
	FromSetting bool `json:"from_setting,omitempty"`
	// Owner is zero for an unowned key. Term is that of the owner's membership.
	Owner Owner  `json:"owner,omitzero"`
	Term  string `json:"term,omitempty"`
	// Confirmed is set if the owner made the key, or has pressed Connect for it.
	// Only such a key uses their upstream accounts.
	Confirmed bool `json:"confirmed,omitempty"`
	// ExpiresAt is zero for a key that lasts until it is revoked.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Expired reports whether the key's time is up.
func (k Key) Expired(now time.Time) bool { return !k.ExpiresAt.IsZero() && !now.Before(k.ExpiresAt) }

// Principal is the author of a request made with the key: its owner, with the
// key's role, or else the key itself.
func (k Key) Principal(kind CredentialKind) Principal {
	return Principal{
		Workspace: k.Workspace, ID: cmp.Or(k.Owner.ID, k.KeyID), Name: cmp.Or(k.Owner.Email, k.Label), Role: k.Role, Owner: k.Owner,
		Via: Credential{Kind: kind, KeyID: k.KeyID, Label: k.Label, Imported: k.Imported, Local: k.Local, keyHash: k.Hash, confirmed: k.Confirmed},
	}
}

// NewKey is a key just made, with the text that is shown once.
type NewKey struct {
	Key
	Secret string
}

// A key is stored twice: by its hash, for requests, and in its workspace's
// list. Only the latter has the time of its last use.
func hashedAt(hash string) table.Key { return table.Key{PK: hashedKeyPrefix + hash, SK: "KEY"} }

const hashedKeyPrefix = "K#"

func (k Key) listedAt() table.Key {
	return table.Key{PK: k.Workspace + "#KEYS", SK: fmt.Sprintf("%020d#%s", k.CreatedAt.UnixNano(), k.Hash[:16])}
}

// put stores the key if hashed, its item as last read, has not changed.
func (k Key) put(hashed table.Item) []table.Op {
	return []table.Op{table.Put(hashed.With(k)), table.Overwrite(table.Item{Key: k.listedAt()}.With(k))}
}

func (k Key) create() []table.Op { return k.put(table.Item{Key: hashedAt(k.Hash)}) }

func randomText() string {
	var b [32]byte
	rand.Read(b[:])
	return base64.RawURLEncoding.EncodeToString(b[:])
}

func (s *Service) mint(workspace, label string, role Role) NewKey {
	secret := "mcp_" + randomText()
	return NewKey{Secret: secret, Key: Key{
		Workspace: workspace, KeyID: uuid.NewString(), Label: label, Role: role,
		Hash: text.SHA256(secret), Suffix: secret[len(secret)-4:], CreatedAt: s.now(),
	}}
}

// FirstKey makes the first admin key, unless there is an admin already or
// PERCH_ADMIN_KEY gives one. It then returns a NewKey with no Secret.
func (s *Service) FirstKey(ctx context.Context) (key NewKey, err error) {
	if s.adminHash != "" {
		return NewKey{}, s.adoptAdminKey(ctx)
	}
	if _, err := s.adminBeside(ctx, DefaultWorkspace, ""); !errors.Is(err, errNoOtherAdmin) {
		return NewKey{}, err
	}
	return s.CreateKey(ctx, System(DefaultWorkspace, "first start"), "default", Admin)
}

// adoptAdminKey stores PERCH_ADMIN_KEY, and revokes the key that the setting
// held before. A key that an admin revoked stays revoked.
func (s *Service) adoptAdminKey(ctx context.Context) error {
	return table.Retry(ctx, func() error {
		_, hashed, err := table.Load[Key](ctx, s.table, hashedAt(s.adminHash))
		if err != nil || hashed.Exists() {
			return err
		}
		keys, err := s.allKeys(ctx, DefaultWorkspace)
		if err != nil {
			return err
		}
		key := s.mint(DefaultWorkspace, "PERCH_ADMIN_KEY", Admin).Key
		key.Hash, key.Suffix, key.FromSetting = s.adminHash, s.adminSuffix, true
		ops := key.create()
		for _, old := range keys {
			if old.FromSetting && !old.Revoked {
				revocation, err := s.revocation(ctx, old)
				if err != nil {
					return err
				}
				ops = append(ops, revocation...)
			}
		}
		return s.table.Write(ctx, ops...)
	})
}

var sha256Hex = text.LazyRegexp(`^[0-9a-f]{64}$`)

// ImportKey stores a key from elsewhere as an Agent key of the workspace, from its
// KeyID, Label, Hash, Suffix, times and Revoked. It reports false if the
// workspace has the key already.
func (s *Service) ImportKey(ctx context.Context, by Principal, key Key) (added bool, err error) {
	if !sha256Hex().MatchString(key.Hash) {
		return false, fault.Invalid("key_hash", "key_hash must be a SHA-256 in lower-case hex")
	}
	if err := fault.First(fault.MaxChars("id", key.KeyID, 200), fault.MaxChars("label", key.Label, 200), fault.MaxChars("key_prefix", key.Suffix, 16)); err != nil {
		return false, err
	}
	key.Workspace, key.KeyID = by.Workspace, cmp.Or(key.KeyID, uuid.NewString())
	key.Role, key.Imported, key.FromSetting, key.Local = Agent, true, false, false
	err = table.Retry(ctx, func() error {
		stored, hashed, err := table.Load[Key](ctx, s.table, hashedAt(key.Hash))
		added = !hashed.Exists()
		switch {
		case err != nil || stored.Workspace == by.Workspace:
			return err
		case hashed.Exists():
			return fault.Conflict("This key belongs to another workspace")
		}
		return s.table.Write(ctx, append(key.create(), by.Audit(s.now(), "imported key", key.Label))...)
	})
	return added, err
}

func keysOf(workspace string) table.Query { return table.Query{PK: workspace + "#KEYS", Reverse: true} }

// Keys lists a workspace's keys, revoked ones too, newest first.
func (s *Service) Keys(ctx context.Context, workspace string, r paging.Request) (paging.Of[Key], error) {
	keys, err := paging.Read[Key](ctx, s.table, r, keysOf(workspace))
	if err != nil || !slices.ContainsFunc(keys.Rows, func(k Key) bool { return k.Owner.ID != "" }) {
		return keys, err
	}
	// An owner's address may have changed since the key was stored.
	people, err := s.People(ctx, workspace)
	owners := map[string]Owner{}
	for _, m := range people {
		owners[m.PersonID] = m.Owner()
	}
	for i, key := range keys.Rows {
		keys.Rows[i].Owner = cmp.Or(owners[key.Owner.ID], key.Owner)
	}
	return keys, err
}

// Key returns one of a workspace's keys.
func (s *Service) Key(ctx context.Context, workspace, id string) (Key, error) {
	keys, err := s.allKeys(ctx, workspace)
	if err != nil {
		return Key{}, err
	}
	i := slices.IndexFunc(keys, func(k Key) bool { return k.KeyID == id })
	if i < 0 {
		return Key{}, fault.NotFound("Key not found")
	}
	return keys[i], nil
}

func (s *Service) allKeys(ctx context.Context, workspace string) ([]Key, error) {
	return table.Records[Key](ctx, s.table, keysOf(workspace))
}

// KeysOf lists the keys of one person in a workspace that are not revoked, newest first.
func (s *Service) KeysOf(ctx context.Context, workspace, personID string) ([]Key, error) {
	keys, err := s.allKeys(ctx, workspace)
	return slices.DeleteFunc(keys, func(k Key) bool { return k.Revoked || k.Owner.ID != personID }), err
}
