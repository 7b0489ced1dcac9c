package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/migrate"
	"perch/shared/store/table"
)

// pendingFor is far longer than a rotation takes to store its key.
const pendingFor = time.Hour

var errRotateLocked = fault.Conflict("The sealing key was not rotated, because Perch lacks the present one. Put it back, or enter the unreadable secrets again, and then rotate")

// Rotate retires every sealing key but a new one, or the first given one, and
// has the migration job seal all secrets under a new data key. It writes more
// with its last step. Wherever it is cut off, and however many run at once, the
// host's key opens all that it opened before.
func (v *Vault) Rotate(ctx context.Context, more ...table.Op) error {
	var next sealingKey
	var retired []string
	err := table.Retry(ctx, func() (err error) {
		next, retired, err = v.introduceKey(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return table.Retry(ctx, func() error { return v.retire(ctx, retired, next, more) })
}

// introduceKey makes the next sealing key open all that can be opened, and
// returns it with the ids of those that it takes the place of.
func (v *Vault) introduceKey(ctx context.Context) (next sealingKey, retired []string, err error) {
	r, item, err := v.loadRing(ctx)
	if err != nil {
		return next, nil, err
	}
	keys, unlocked, err := v.unlock(ctx, r)
	if err != nil {
		return next, nil, err
	}
	for id := range r.DataKeys { // an instance that is running may still have what a lost key opened
		if key, ok := v.cached(id); ok {
			unlocked[id] = key
		}
	}
	if _, ok := unlocked[r.Current]; !ok && r.Current != "" {
		return next, nil, errRotateLocked
	}

	// A key that another rotation has yet to store may be the one that stays.
	for id, other := range r.Recipients {
		if v.config.Now().Sub(other.PendingSince) > pendingFor {
			retired = append(retired, id)
		}
	}
	for _, key := range keys {
		retired = append(retired, key.id)
		if known, found := r.Recipients[key.id]; found { // it is stored, though its rotation may have been cut off
			r.Recipients[key.id] = recipient{Public: known.Public}
		}
	}
	if len(v.config.Given) == 0 {
		next, err = v.replaceStoredKey(ctx, r, item, unlocked)
		return next, retired, err
	}
	if _, err := r.admit(keys[0], unlocked); err != nil {
		return next, nil, err
	}
	return keys[0], retired, v.saveRing(ctx, r, item)
}

// retire takes from sealing keys all that next opens, and makes a data key that they never opened.
func (v *Vault) retire(ctx context.Context, retired []string, next sealingKey, more []table.Op) error {
	r, item, err := v.loadRing(ctx)
	if err != nil {
		return err
	}
	own, admitted := r.Recipients[next.id]
	if !admitted { // a later rotation has overtaken this one
		return v.config.Table.Write(ctx, more...)
	}
	r.Recipients[next.id] = recipient{Public: own.Public}
	isRetired := func(id string) bool { return id != next.id && slices.Contains(retired, id) }
	maps.DeleteFunc(r.Recipients, func(id string, _ recipient) bool { return isRetired(id) })
	for _, copies := range r.DataKeys {
		if copies[next.id] != nil { // otherwise it waits for a key that is lost
			maps.DeleteFunc(copies, func(id string, _ []byte) bool { return isRetired(id) })
		}
	}
	current, err := r.addDataKey()
	if err != nil {
		return err
	}
	now := v.config.Now()
	r.Rotation = rotation{At: now.UTC(), DataKey: current.id}
	wake, err := migrate.Wake(ctx, v.config.Table, now)
	if err != nil {
		return err
	}
	if err := v.saveRing(ctx, r, item, append([]table.Op{wake}, more...)...); err != nil {
		return err
	}
	v.opened.Store(current.id, current)
	v.recent.Store(nil)
	return nil
}

const (
	// SealStep is the name of the step that seals what format 1 stored in clear.
	SealStep = "seal-secrets"
	// lateWrites is the longest that a request or a job runs, and so may hold a secret that it sealed before a rotation.
	lateWrites = 15 * time.Minute
)

func (r rotation) step() string { return "reseal-" + r.DataKey }

// Steps returns the vault's part of the migration: SealStep, and after a rotation
// two passes that seal every secret again, the second for those that were written late.
func (v *Vault) Steps(ctx context.Context) ([]migrate.Step, error) {
	steps := []migrate.Step{v.step(SealStep, v.Conceal)}
	r, _, err := v.loadRing(ctx)
	if err != nil || r.Rotation.DataKey == "" || r.Rotation.DataKey != r.Current {
		return steps, err
	}
	key, err := v.keyByID(ctx, r.Current)
	if errors.Is(err, ErrUnreadable) { // health says so, and the passes wait for the key
		return steps, nil
	} else if err != nil {
		return steps, err
	}
	reseal := func(ctx context.Context, it table.Item) (table.Item, error) { return v.reseal(ctx, it, key) }
	steps = append(steps, v.step(r.Rotation.step(), reseal))
	if v.config.Now().Sub(r.Rotation.At) > lateWrites {
		steps = append(steps, v.step(r.Rotation.step()+"-again", reseal))
	}
	return steps, nil
}

func (v *Vault) step(name string, change func(context.Context, table.Item) (table.Item, error)) migrate.Step {
	return migrate.Step{Name: name, Change: func(ctx context.Context, it table.Item) ([]table.Op, error) {
		if !v.config.Kinds.Of(it.Key).Secret {
			return nil, nil
		}
		changed, err := change(ctx, it)
		if err != nil || bytes.Equal(changed.Data, it.Data) {
			return nil, err
		}
		if changed.Size() > table.MaxItemBytes {
			return nil, fmt.Errorf("the %s would be too large with their secrets sealed; delete some: %w", v.config.Kinds.Of(it.Key).Name, table.ErrLimit)
		}
		return []table.Op{table.Put(changed)}, nil
	}}
}

// Status describes the sealing key, and none of its bits.
type Status struct {
	// Source says where the key in force is kept.
	Source string
	// Given means that it is PERCH_SEALING_KEY, which a rotation cannot change.
	Given     bool
	RotatedAt time.Time
	// Resealing is set until the secrets have been sealed again after a rotation.
	Resealing bool
}

// Status reads the table only.
func (v *Vault) Status(ctx context.Context) (Status, error) {
	r, _, err := v.loadRing(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{Source: v.config.Store.String(), Given: len(v.config.Given) > 0, RotatedAt: r.Rotation.At}
	if status.Given {
		status.Source = "the setting PERCH_SEALING_KEY"
	}
	if r.Rotation.DataKey == "" || r.Rotation.DataKey != r.Current {
		return status, nil
	}
	done, err := migrate.Done(ctx, v.config.Table, r.Rotation.step())
	status.Resealing = !done
	return status, err
}
