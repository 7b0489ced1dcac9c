package tabletest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"perch/shared/store/table"
)

// ErrTimeout is what a Faulty table returns for a timeout and for a lost
// reply, which a caller cannot tell apart.
var ErrTimeout = fmt.Errorf("injected fault: %w", context.DeadlineExceeded)

// Faults gives the share of calls, from 0 to 1, that meets each fault.
type Faults struct {
	Conflict  float64 // a write returns ErrConflict, though its conditions hold
	Throttle  float64 // a call returns ErrThrottled and does nothing
	Timeout   float64 // a call returns ErrTimeout and does nothing
	LostReply float64 // a write is applied, and returns ErrTimeout
}

// Faulty is a table that fails at random, in the same way for the same seed
// and order of calls.
type Faulty struct {
	inner table.Table

	mu       sync.Mutex
	random   *rand.Rand
	faults   Faults
	injected int
}

// Inject wraps a table.
func Inject(inner table.Table, seed uint64, faults Faults) *Faulty {
	return &Faulty{inner: inner, random: rand.New(rand.NewPCG(seed, 0)), faults: faults}
}

// Set changes the faults. The zero value heals the table.
func (f *Faulty) Set(faults Faults) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = faults
}

// Injected returns how many calls have met a fault.
func (f *Faulty) Injected() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.injected
}

// draw returns the error that a call meets, and whether it takes effect all the same.
func (f *Faulty) draw(write bool) (applied bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	roll := f.random.Float64()
	within := func(share float64) bool {
		roll -= share
		return roll < 0
	}
	switch {
	case within(f.faults.Throttle):
		err = table.ErrThrottled
	case within(f.faults.Timeout):
		err = ErrTimeout
	case write && within(f.faults.Conflict):
		err = table.ErrConflict
	case write && within(f.faults.LostReply):
		applied, err = true, ErrTimeout
	default:
		return true, nil
	}
	f.injected++
	return applied, err
}

// Write implements table.Table.
func (f *Faulty) Write(ctx context.Context, ops ...table.Op) error {
	applied, injected := f.draw(true)
	if applied {
		if err := f.inner.Write(ctx, ops...); err != nil {
			return err
		}
	}
	return injected
}

// Get implements table.Table.
func (f *Faulty) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	if _, err := f.draw(false); err != nil {
		return nil, err
	}
	return f.inner.Get(ctx, keys...)
}

// Query implements table.Table.
func (f *Faulty) Query(ctx context.Context, q table.Query) (table.Page, error) {
	if _, err := f.draw(false); err != nil {
		return table.Page{}, err
	}
	return f.inner.Query(ctx, q)
}

// Scan implements table.Table.
func (f *Faulty) Scan(ctx context.Context, cursor string) (table.Page, error) {
	if _, err := f.draw(false); err != nil {
		return table.Page{}, err
	}
	return f.inner.Scan(ctx, cursor)
}
