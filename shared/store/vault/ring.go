package vault

import (
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"perch/shared/base/seal"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("vault", kind.List{
	{Name: "key ring", PK: ringKey.PK, SK: ringKey.SK, Backup: kind.HostOnly},
})

var ringKey = table.Key{PK: "VAULT", SK: "KEYS"}

// ring is every data key that there has been. None is ever dropped, so a secret
// stays readable whichever instance sealed it, and however late it is written.
type ring struct {
	// Current is the id of the data key for new secrets.
	Current string `json:"current"`
	// DataKeys has each data key, by its id, encrypted for some sealing keys, by theirs.
	DataKeys map[string]map[string][]byte `json:"data_keys"`
	// Recipients are the sealing keys, by id, for which a new data key is encrypted.
	// That takes only their public halves, so a lost key that is put back also
	// opens what was sealed in its absence.
	Recipients map[string]recipient `json:"recipients"`
	Rotation   rotation             `json:"rotation,omitzero"`
}

// rotation is the latest, and the data key that it made.
type rotation struct {
	At      time.Time `json:"at"`
	DataKey string    `json:"data_key"`
}

// recipient is the public half of a sealing key.
type recipient struct {
	Public []byte `json:"public"`
	// PendingSince is set while a rotation may yet put the key in the KeyStore.
	PendingSince time.Time `json:"pending_since,omitzero"`
}

// sealingKey opens data keys.
type sealingKey struct {
	id      string
	private hpke.PrivateKey
}

const idLength = 10

func kem() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

// newKeyText returns a sealing key as a KeyStore holds it.
func newKeyText() string { return rand.Text() + rand.Text() }

func deriveSealingKey(keyText string) sealingKey {
	seed := sha256.Sum256([]byte("perch sealing key:" + keyText))
	private, _ := kem().DeriveKeyPair(seed[:]) // X25519 takes every seed
	return sealingKey{id: table.Hash(string(private.PublicKey().Bytes()))[:idLength], private: private}
}

func dataKeyOf(id string, secret []byte) dataKey {
	return dataKey{id: id, secret: secret, cipher: seal.Under("vault", string(secret))}
}

// unlock returns the data keys, by id, that any of these sealing keys opens.
func (r *ring) unlock(keys []sealingKey) map[string]dataKey {
	unlocked := map[string]dataKey{}
	for id, copies := range r.DataKeys {
		for _, key := range keys {
			secret, err := hpke.Open(key.private, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(id), copies[key.id])
			if err == nil {
				unlocked[id] = dataKeyOf(id, secret)
				break
			}
		}
	}
	return unlocked
}

// admit makes a sealing key a recipient that opens these data keys, and reports whether the ring changed.
func (r *ring) admit(key sealingKey, dataKeys map[string]dataKey) (changed bool, err error) {
	if _, known := r.Recipients[key.id]; !known {
		r.Recipients[key.id] = recipient{Public: key.private.PublicKey().Bytes()}
		changed = true
	}
	for id, data := range dataKeys {
		if r.DataKeys[id][key.id] != nil {
			continue
		}
		if err := r.encryptFor(key.id, data); err != nil {
			return false, err
		}
		changed = true
	}
	return changed, nil
}

// addDataKey makes a new data key the current one, for all recipients.
func (r *ring) addDataKey() (dataKey, error) {
	secret := make([]byte, 32)
	rand.Read(secret)
	data := dataKeyOf(rand.Text()[:idLength], secret)
	r.Current = data.id
	for id := range r.Recipients {
		if err := r.encryptFor(id, data); err != nil {
			return dataKey{}, err
		}
	}
	return data, nil
}

func (r *ring) encryptFor(recipientID string, data dataKey) error {
	public, err := kem().NewPublicKey(r.Recipients[recipientID].Public)
	if err != nil {
		return fmt.Errorf("read the public half of sealing key %s: %w", recipientID, err)
	}
	encrypted, err := hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(data.id), data.secret)
	if err != nil {
		return fmt.Errorf("encrypt for sealing key %s: %w", recipientID, err)
	}
	if r.DataKeys[data.id] == nil {
		r.DataKeys[data.id] = map[string][]byte{}
	}
	r.DataKeys[data.id][recipientID] = encrypted
	return nil
}
