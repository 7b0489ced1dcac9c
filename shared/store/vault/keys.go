package vault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/settings"
	"perch/shared/store/table"
)

const (
	// RecheckAfter is how long an instance takes a missing key for missing, before it looks again.
	RecheckAfter = 5 * time.Second
	// storeTimeout bounds one call of the KeyStore.
	storeTimeout = 5 * time.Second
)

// miss is a data key that was looked for in vain.
type miss struct {
	at  time.Time
	err error
}

// currentAt is the data key that was current at a time.
type currentAt struct {
	key dataKey
	at  time.Time
}

func (v *Vault) cached(id string) (dataKey, bool) {
	key, ok := v.opened.Load(id)
	if !ok {
		return dataKey{}, false
	}
	return key.(dataKey), true
}

// keyByID returns the data key that a secret names.
func (v *Vault) keyByID(ctx context.Context, id string) (dataKey, error) {
	if key, ok := v.cached(id); ok {
		return key, nil
	}
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return dataKey{}, ctx.Err()
	}
	if key, ok := v.cached(id); ok {
		return key, nil
	}
	now := v.config.Now()
	if last, ok := v.missed[id]; ok && now.Sub(last.at).Abs() < RecheckAfter {
		return dataKey{}, last.err
	}
	err := v.Unlock(ctx)
	if key, ok := v.cached(id); ok { // even if the ring could not be written
		return key, nil
	}
	err = fault.First(err, ErrUnreadable)
	if IsUnreadable(err) && ctx.Err() == nil {
		if _, before := v.missed[id]; !before || errors.Is(err, ErrKeyStore) {
			v.config.Log.ErrorContext(ctx, "sealed secrets cannot be read", "data_key", id, "err", err)
		}
		v.missed[id] = miss{at: now, err: err}
	}
	return dataKey{}, err
}

// Unlock opens the data keys that the host's sealing keys can. From then on the
// first of those keys opens them by itself, and the others may be thrown away.
func (v *Vault) Unlock(ctx context.Context) error {
	return table.Retry(ctx, func() error {
		r, item, err := v.loadRing(ctx)
		if err != nil || len(r.DataKeys) == 0 {
			return err
		}
		keys, unlocked, err := v.unlock(ctx, r)
		if err != nil || len(unlocked) == 0 {
			return err
		}
		changed, err := r.admit(keys[0], unlocked)
		if err != nil || !changed {
			return err
		}
		return v.saveRing(ctx, r, item)
	})
}

// currentKey returns the data key for new secrets, as of a second ago at most.
func (v *Vault) currentKey(ctx context.Context) (dataKey, error) {
	now := v.config.Now()
	if recent := v.recent.Load(); recent != nil && now.Sub(recent.at).Abs() < time.Second {
		return recent.key, nil
	}
	key, err := v.loadCurrentKey(ctx)
	if err == nil {
		v.recent.Store(&currentAt{key: key, at: now})
	}
	return key, err
}

// loadCurrentKey makes a new data key the current one if the host's keys do not open that.
func (v *Vault) loadCurrentKey(ctx context.Context) (current dataKey, err error) {
	err = table.Retry(ctx, func() error {
		r, item, err := v.loadRing(ctx)
		if err != nil {
			return err
		}
		var found bool
		current, found = v.cached(r.Current)
		if found {
			return nil
		}
		keys, unlocked, err := v.unlock(ctx, r)
		current, found = unlocked[r.Current]
		if found {
			return nil
		}
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return fault.First(v.makeStoredKey(ctx, r, item), table.ErrConflict) // and start again, with that key
		}
		if _, err := r.admit(keys[0], unlocked); err != nil {
			return err
		}
		current, err = r.addDataKey()
		if err != nil {
			return err
		}
		if err := v.saveRing(ctx, r, item); err != nil {
			return err
		}
		v.opened.Store(current.id, current)
		return nil
	})
	return current, err
}

// makeStoredKey gives a key to a KeyStore that has none, or only text that is no key.
func (v *Vault) makeStoredKey(ctx context.Context, r *ring, item table.Item) error {
	if err := v.callStore(ctx, "create", v.config.Store.Create, newKeyText()); err != nil {
		return err
	}
	stored, err := v.loadStored(ctx)
	if err != nil || stored == "" || len(keysIn(stored)) > 0 {
		return err
	}
	_, err = v.replaceStoredKey(ctx, r, item, nil)
	return err
}

// unlock returns the host's sealing keys, the one in force first, and the data
// keys that they open. If the KeyStore fails, it still returns what the given keys open.
//
// The ring must be read before the KeyStore is. A rotation changes them in the
// same order, so a change to the ring that rests on an outdated key is a conflict.
func (v *Vault) unlock(ctx context.Context, r *ring) (keys []sealingKey, unlocked map[string]dataKey, err error) {
	for _, given := range v.config.Given {
		keys = append(keys, deriveSealingKey(given))
	}
	unlocked = r.unlock(keys)
	if len(keys) == 0 || len(unlocked) < len(r.DataKeys) {
		var stored string
		stored, err = v.loadStored(ctx)
		keys = append(keys, keysIn(stored)...)
		unlocked = r.unlock(keys)
	}
	for id, key := range unlocked {
		v.opened.Store(id, key)
	}
	return keys, unlocked, err
}

func (v *Vault) loadStored(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stored, err := v.config.Store.Load(ctx)
	if err != nil {
		return "", fmt.Errorf("%w: read %s: %w", ErrKeyStore, v.config.Store, err)
	}
	return stored, nil
}

// keysIn reads what a KeyStore holds. A person may have added a key to it, with any editor.
func keysIn(stored string) (keys []sealingKey) {
	for _, word := range strings.Fields(strings.NewReplacer(",", " ", "\ufeff", "").Replace(stored)) {
		if settings.CheckSealingKey(word) == nil {
			keys = append(keys, deriveSealingKey(word))
		}
	}
	return keys
}

func (v *Vault) callStore(ctx context.Context, verb string, write func(context.Context, string) error, keyText string) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := write(ctx, keyText); err != nil {
		return fmt.Errorf("%w: %s %s: %w", ErrKeyStore, verb, v.config.Store, err)
	}
	return nil
}

// replaceStoredKey puts a new key in the KeyStore, once the ring has these data
// keys for it. Whether or not the second step happens, the stored key opens them.
func (v *Vault) replaceStoredKey(ctx context.Context, r *ring, item table.Item, dataKeys map[string]dataKey) (sealingKey, error) {
	keyText := newKeyText()
	key := deriveSealingKey(keyText)
	r.Recipients[key.id] = recipient{Public: key.private.PublicKey().Bytes(), PendingSince: v.config.Now().UTC()}
	if _, err := r.admit(key, dataKeys); err != nil {
		return sealingKey{}, err
	}
	if err := v.saveRing(ctx, r, item); err != nil {
		return sealingKey{}, err
	}
	return key, v.callStore(ctx, "replace", v.config.Store.Replace, keyText)
}

func (v *Vault) loadRing(ctx context.Context) (*ring, table.Item, error) {
	r, item, err := table.Load[ring](ctx, v.config.Table, ringKey)
	if err != nil {
		return nil, item, fmt.Errorf("load the key ring: %w", err)
	}
	if !item.Exists() {
		r = ring{DataKeys: map[string]map[string][]byte{}, Recipients: map[string]recipient{}}
	}
	return &r, item, nil
}

func (v *Vault) saveRing(ctx context.Context, r *ring, item table.Item, with ...table.Op) error {
	if err := v.config.Table.Write(ctx, append(with, table.Put(item.With(r)))...); err != nil {
		return fmt.Errorf("store the key ring: %w", err)
	}
	return nil
}
