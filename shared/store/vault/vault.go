// Package vault seals the secrets that Perch must send, so that the table alone
// gives none away. A sealed Secret is a field of the record that it belongs to,
// so both are written, read and deleted together.
//
// A secret is encrypted under a data key. The table holds the data keys, in the
// key ring, each encrypted for a sealing key, which only the host has. An instance
// keeps the data keys that it has opened, so opening a secret usually reads nothing.
//
// A kind of record that holds a Secret must set kind.Kind's Secret, by which
// rotation, health and backups find it. A backup has the secrets of its kinds in
// clear, so one that must stay out of backups needs a kind that is HostOnly.
package vault

import (
	"cmp"
	"context"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

var (
	// ErrUnreadable means that a secret stays closed until its key is put back, or it is replaced.
	ErrUnreadable = fault.Conflict("A stored secret cannot be read, because Perch no longer has the key that sealed it. Put that key back, or enter the secret again")
	// ErrKeyStore means that the host's sealing key could not be read or stored. It may pass.
	ErrKeyStore = fault.Unavailable("Perch cannot reach its sealing key; its log says why")
)

// IsUnreadable reports whether err says that a secret cannot be opened for want of its key, for now or for good.
func IsUnreadable(err error) bool {
	return errors.Is(err, ErrUnreadable) || errors.Is(err, ErrKeyStore)
}

// KeyStore is where a host keeps the sealing key that Perch makes.
type KeyStore interface {
	// Load returns what is stored now, which is empty if nothing is.
	Load(ctx context.Context) (string, error)
	// Create stores the key durably, unless something is stored already.
	Create(ctx context.Context, key string) error
	// Replace stores the key durably and atomically, whatever was there.
	Replace(ctx context.Context, key string) error
	// String says where the key is, for people.
	String() string
}

// Config is what a Vault is made of.
type Config struct {
	Table table.Table
	Store KeyStore
	// Given are the keys in PERCH_SEALING_KEY. The first takes the place of the stored key.
	Given []string
	// Kinds and Upgrades are for working on whole items.
	Kinds    kind.List
	Upgrades []Upgrade
	Now      func() time.Time
	Log      *slog.Logger
}

// Vault seals and opens the secrets of every workspace.
type Vault struct {
	config Config
	// opened maps a data key's id to its dataKey.
	opened sync.Map
	// turn lets one goroutine at a time look for a data key, and guards missed.
	turn   chan struct{}
	missed map[string]miss
	// recent spares a burst of seals all but one read of the ring.
	recent atomic.Pointer[currentAt]
}

// New returns the vault. It reads nothing until a secret is sealed or opened.
func New(c Config) *Vault {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return &Vault{config: c, turn: make(chan struct{}, 1), missed: map[string]miss{}}
}

// Place is where a secret is stored. A secret that is copied to another place,
// such as another workspace's record, cannot be opened there.
type Place struct {
	// Item is the record's key, which names its workspace.
	Item table.Key
	// Field tells the secrets of one record apart. It is stored in clear, and must not be empty.
	Field string
}

func (p Place) binding() []byte { return text.MustJSON([]string{p.Item.PK, p.Item.SK, p.Field}) }

// Secret is a sealed T. The zero Secret holds the zero T, and needs no key.
// Sealing one value twice gives two different Secrets, and so does a rotation.
type Secret[T any] struct {
	// Sealed is a data key's id, a dot and the ciphertext. It must stay the first field: see sealedMark.
	Sealed string `json:"$sealed"`
	Field  string `json:"field"`
}

// IsZero reports whether nothing was sealed.
func (s Secret[T]) IsZero() bool { return s.Sealed == "" }

func (s Secret[T]) field() string { return s.Field }

// Seal encrypts the JSON of a value for one place. It may read one item. It makes
// the sealing key if there is none, so it also works after the key was lost.
func Seal[T any](ctx context.Context, v *Vault, at Place, value T) (Secret[T], error) {
	key, err := v.currentKey(ctx)
	if err != nil {
		return Secret[T]{}, err
	}
	return Secret[T]{Sealed: key.seal(at, text.MustJSON(value)), Field: at.Field}, nil
}

// Open returns the value that was sealed for this place, or ErrUnreadable.
func (s Secret[T]) Open(ctx context.Context, v *Vault, at Place) (value T, err error) {
	if s.IsZero() {
		return value, nil
	}
	id, encoded, _ := strings.Cut(s.Sealed, ".")
	key, err := v.keyByID(ctx, id)
	if err != nil {
		return value, err
	}
	ciphertext, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return value, ErrUnreadable
	}
	plain, err := key.cipher.Open(nil, nil, ciphertext, at.binding())
	if err != nil {
		return value, ErrUnreadable
	}
	err = json.Unmarshal(plain, &value)
	return value, err
}

// dataKey seals secrets.
type dataKey struct {
	id     string
	secret []byte
	cipher cipher.AEAD
}

func (k dataKey) seal(at Place, plain []byte) string {
	return k.id + "." + base64.RawURLEncoding.EncodeToString(k.cipher.Seal(nil, nil, plain, at.binding()))
}
