package lease_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"perch/shared/store/lease"
	"perch/shared/store/table"
)

// memory is a table of conditional puts that takes no real time, and passes on each wake-up.
type memory struct {
	table.Table
	mu     sync.Mutex
	items  map[table.Key]table.Item
	onWake func(table.Key)
}

func (m *memory) Get(_ context.Context, keys ...table.Key) (items []table.Item, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		item := m.items[key]
		item.Key = key
		items = append(items, item)
	}
	return items, nil
}

func (m *memory) Write(_ context.Context, ops ...table.Op) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	op := ops[0]
	if m.items[op.Item.Key].Version != op.Was {
		return table.ErrConflict
	}
	m.items[op.Item.Key] = op.Item
	if op.Item.Due.Wake {
		m.onWake(op.Item.Key)
	}
	return nil
}

// process is one process's way to the table, which a crash cuts.
type process struct {
	table.Table
	dead atomic.Bool
}

func (p *process) Write(ctx context.Context, ops ...table.Op) error {
	if p.dead.Load() {
		return errors.New("the process is dead")
	}
	return p.Table.Write(ctx, ops...)
}

// host starts a run for each wake-up, and revives the job each minute.
type host struct {
	t       *testing.T
	table   *memory
	limit   int
	work    func(ctx context.Context, woken []table.Key, crash func()) error
	losing  atomic.Bool // wake-ups
	crashes atomic.Int32
	runs    sync.WaitGroup
}

func newHost(t *testing.T, limit int, work func(context.Context, []table.Key, func()) error) *host {
	h := &host{t: t, limit: limit, work: work}
	h.table = &memory{items: map[table.Key]table.Item{}, onWake: func(key table.Key) {
		if !h.losing.Load() {
			h.start(key)
		}
	}}
	return h
}

func (h *host) start(woken ...table.Key) {
	p := &process{Table: h.table}
	h.runs.Go(func() {
		err := lease.Leases{Table: p, Now: time.Now}.Run(h.t.Context(), "job", h.limit, woken, func(ctx context.Context, woken []table.Key) error {
			return h.work(ctx, woken, func() { p.dead.Store(true) })
		})
		if err != nil && !p.dead.Load() {
			h.t.Error(err)
		}
	})
}

func (h *host) pass(minutes int) {
	for range minutes {
		time.Sleep(time.Minute)
		crashed, err := lease.Leases{Table: h.table, Now: time.Now}.Revive(h.t.Context(), map[string]int{"job": h.limit, "unused": 1})
		if err != nil {
			h.t.Error(err)
		}
		h.crashes.Add(int32(len(crashed)))
		synctest.Wait()
	}
}

func TestRunsStayWithinTheLimitAndNoWakeUpIsLost(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random, limit := rand.New(rand.NewPCG(seed, 0)), 1+int(seed%2)
			var running atomic.Int32
			var seen sync.Map
			h := newHost(t, limit, func(ctx context.Context, woken []table.Key, _ func()) error {
				if n := running.Add(1); int(n) > limit {
					t.Errorf("seed %d: %d runs at once", seed, n)
				}
				defer running.Add(-1)
				for _, key := range woken {
					seen.Store(key.SK, true)
				}
				time.Sleep(time.Duration(seed) * 20 * time.Second) // up to several terms
				return ctx.Err()
			})
			const wakeUps = 20
			for i := range wakeUps {
				h.losing.Store(random.IntN(3) == 0)
				h.start(table.Key{PK: "work", SK: fmt.Sprint(i)})
				time.Sleep(time.Duration(random.IntN(3)) * 30 * time.Second)
			}
			h.pass(8)
			h.losing.Store(false)
			h.pass(8)
			h.runs.Wait()
			count := 0
			for range seen.Range {
				count++
			}
			if count != wakeUps || h.crashes.Load() != 0 {
				t.Errorf("seed %d: runs got %d of %d keys, and %d seemed to crash", seed, count, wakeUps, h.crashes.Load())
			}
		})
	}
}

// minutesOfRuns returns the minutes in which a job starts, if its first runs end as end makes them.
func minutesOfRuns(t *testing.T, first int, end func(crash func()) error) (minutes []int, crashes int32) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		h := newHost(t, 1, func(_ context.Context, _ []table.Key, crash func()) error {
			minutes = append(minutes, int(time.Since(began).Minutes()))
			if len(minutes) > first {
				return nil
			}
			return end(crash)
		})
		h.start()
		h.pass(120)
		h.runs.Wait()
		crashes = h.crashes.Load()
	})
	return minutes, crashes
}

func TestACrashedJobStartsAgainSoonAndThenLessOften(t *testing.T) {
	minutes, crashes := minutesOfRuns(t, 6, func(crash func()) error {
		crash()
		return nil
	})
	if want := []int{0, 1, 3, 7, 15, 31, 47}; !slices.Equal(minutes, want) || crashes != 6 {
		t.Errorf("runs began in minutes %v, want %v; %d crashes were told", minutes, want, crashes)
	}
}

func TestAnUnfinishedJobStartsAgainAndIsNoFailure(t *testing.T) {
	minutes, crashes := minutesOfRuns(t, 3, func(func()) error { return lease.ErrUnfinished })
	if want := []int{0, 1, 2, 5}; !slices.Equal(minutes, want) || crashes != 0 {
		t.Errorf("runs began in minutes %v, want %v; %d crashes were told", minutes, want, crashes)
	}
}

func TestARunThatCannotRenewEndsBeforeItsTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		h := newHost(t, 1, func(ctx context.Context, _ []table.Key, cutOff func()) error {
			cutOff()
			<-ctx.Done()
			return nil
		})
		h.start()
		h.runs.Wait()
		if took := time.Since(began); took >= lease.Term {
			t.Errorf("it went on for %s", took)
		}
	})
}
