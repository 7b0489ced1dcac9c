package blobtest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"

	"perch/shared/store/blob"
)

// ErrInjected is the failure that a Faulty store makes up.
var ErrInjected = errors.New("injected blob failure")

// Faulty is a store whose writes can fail, before they take effect or after,
// as when a reply is lost.
type Faulty struct {
	blob.Store
	// Step is asked before and after each write, which fails with its error.
	// It may also block, or write as a rival would.
	Step func(key string) error
}

// Flaky fails a share of steps, in an order that the seed decides.
func Flaky(s blob.Store, seed uint64, share float64) *Faulty {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(seed, 0))
	return &Faulty{Store: s, Step: func(string) error {
		mu.Lock()
		defer mu.Unlock()
		if dice.Float64() < share {
			return ErrInjected
		}
		return nil
	}}
}

func (f *Faulty) write(key string, write func() error) error {
	if err := f.Step(key); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return f.Step(key)
}

// Put implements blob.Store.
func (f *Faulty) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	return f.write(key, func() error { return f.Store.Put(ctx, key, body) })
}

// Delete implements blob.Store.
func (f *Faulty) Delete(ctx context.Context, key string) error {
	return f.write(key, func() error { return f.Store.Delete(ctx, key) })
}

// Swap implements blob.Store.
func (f *Faulty) Swap(ctx context.Context, key, was string, data []byte) (tag string, err error) {
	err = f.write(key, func() (err error) {
		tag, err = f.Store.Swap(ctx, key, was, data)
		return err
	})
	return tag, err
}
