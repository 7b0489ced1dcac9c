package vault_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"perch/shared/store/table"
	"perch/shared/store/vault"
)

var errKilled = errors.New("killed")

// around runs a call of the table or the KeyStore, or fails in its place.
type around func(call func() error) error

type watchedTable struct {
	table.Table
	around around
}

func (w watchedTable) Get(ctx context.Context, keys ...table.Key) (items []table.Item, _ error) {
	err := w.around(func() (err error) {
		items, err = w.Table.Get(ctx, keys...)
		return err
	})
	return items, err
}

func (w watchedTable) Write(ctx context.Context, ops ...table.Op) error {
	return w.around(func() error { return w.Table.Write(ctx, ops...) })
}

// watchedStore does not pass on its context, whose time limit a waiting call would use up.
type watchedStore struct {
	vault.KeyStore
	around around
}

func (w watchedStore) Load(ctx context.Context) (stored string, _ error) {
	err := w.around(func() (err error) {
		stored, err = w.KeyStore.Load(context.WithoutCancel(ctx))
		return err
	})
	return stored, err
}

func (w watchedStore) Create(ctx context.Context, key string) error {
	return w.around(func() error { return w.KeyStore.Create(context.WithoutCancel(ctx), key) })
}

func (w watchedStore) Replace(ctx context.Context, key string) error {
	return w.around(func() error { return w.KeyStore.Replace(context.WithoutCancel(ctx), key) })
}

func (h *host) watched(around around) *vault.Vault {
	config := h.config()
	config.Table, config.Store = watchedTable{Table: h.table, around: around}, watchedStore{KeyStore: h.file, around: around}
	return vault.New(config)
}

func TestARotationKilledAtAnyCallLosesNothing(t *testing.T) {
	h := newHost(t)
	h.seal(h.instance(), "first")
	keys := []string{must(h.file.Load(t.Context()))}
	for survives, err := 0, errKilled; errors.Is(err, errKilled); survives++ {
		left := survives
		err = h.watched(func(call func() error) error {
			left--
			if left < 0 {
				return errKilled
			}
			return call()
		}).Rotate(t.Context())
		when := fmt.Sprintf("killed after %d calls", survives)
		h.seal(h.instance(), when)
		h.expectAllOpen(h.instance(), when)
		keys = append(keys, must(h.file.Load(t.Context())))
	}
	if len(keys) < 7 {
		t.Fatalf("a rotation took only %d tries", len(keys)-1)
	}
	for _, old := range keys[:len(keys)-1] {
		h.check(h.file.Replace(t.Context(), old))
		h.expectNoneOpens(h.instance(), "with a key from before the last rotation")
	}
}

// interleave runs each actor on its own instance, one call at a time, in a random order.
func (h *host) interleave(random *rand.Rand, actors ...func(*vault.Vault)) {
	// An actor sends the channel on which it waits for its turn, or nil when it has ended.
	asks := make(chan chan struct{})
	var waiting []chan struct{}
	await := func() {
		if turn := <-asks; turn != nil {
			waiting = append(waiting, turn)
		}
	}
	for _, act := range actors {
		go func() {
			act(h.watched(func(call func() error) error {
				turn := make(chan struct{})
				asks <- turn
				<-turn
				return call()
			}))
			asks <- nil
		}()
		await()
	}
	for len(waiting) > 0 {
		i := random.IntN(len(waiting))
		close(waiting[i])
		waiting = append(waiting[:i], waiting[i+1:]...)
		await()
	}
}

func TestRotationsAndSealsInAnyOrderLoseNothing(t *testing.T) {
	for seed := range uint64(20) {
		h := newHost(t)
		if seed%4 != 0 { // otherwise they also race to make the first key
			h.seal(h.instance(), "first")
		}
		rotate := func(v *vault.Vault) {
			// One whose reading of the ring has been overtaken may be refused.
			_ = v.Rotate(t.Context())
		}
		h.interleave(rand.New(rand.NewPCG(seed, 0)), rotate, rotate, rotate,
			func(v *vault.Vault) { h.seal(v, "one") },
			func(v *vault.Vault) { h.seal(v, "two") })
		h.expectAllOpen(h.instance(), fmt.Sprint("with the seed ", seed))
	}
}

func TestEveryChangeOfKeyThatTheManualDescribesLosesNothing(t *testing.T) {
	h := newHost(t)
	h.seal(h.instance(), "under the stored key")

	h.expectAllOpen(h.instance(firstKey), "with a given key")
	h.seal(h.instance(firstKey), "under the first")
	h.expectAllOpen(h.instance(), "on an instance that has not been given it yet")
	h.check(h.instance(firstKey).Rotate(t.Context()))
	h.expectNoneOpens(h.instance(), "with the stored key, after a rotation")
	h.check(os.Remove(string(h.file)))
	h.expectAllOpen(h.instance(firstKey), "with the stored key deleted")

	h.expectNoneOpens(h.instance(secondKey), "with a wrong key")
	h.check(h.instance(secondKey, firstKey).Rotate(t.Context()))
	h.seal(h.instance(secondKey), "under the second")
	h.expectAllOpen(h.instance(secondKey), "with the second key")
	h.expectNoneOpens(h.instance(firstKey), "with the first key, after a rotation")

	h.check(h.file.Replace(t.Context(), secondKey))
	h.check(h.instance().Rotate(t.Context()))
	h.expectAllOpen(h.instance(), "back with a stored key")
}

func TestAKeyThatWasLostAcrossARotationCanBeAddedToTheFile(t *testing.T) {
	h := newHost(t)
	h.seal(h.instance(), "before")
	lost := must(h.file.Load(t.Context()))
	h.check(os.Remove(string(h.file)))
	h.seal(h.instance(), "meanwhile")
	h.check(h.instance().Rotate(t.Context()))
	h.check(h.file.Replace(t.Context(), must(h.file.Load(t.Context()))+lost))
	h.expectAllOpen(h.instance(), "with both")
	h.check(h.instance().Rotate(t.Context()))
	h.expectAllOpen(h.instance(), "after another rotation")
}

func TestARunningInstanceCanRotateALostKeyAway(t *testing.T) {
	h := newHost(t)
	running := h.instance()
	h.seal(running, "before")
	h.check(os.Remove(string(h.file)))
	h.check(running.Rotate(t.Context()))
	h.expectAllOpen(h.instance(), "after a restart")
}
