package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"perch/shared/store/table"
)

const (
	usageHours = 24
	// flushEvery keeps a busy server's figures from being a hot item. A call
	// that comes later than this after the last write is written at once.
	flushEvery = 5 * time.Second
	// flushHealthEvery is the same for a call that changes the server's health.
	flushHealthEvery = 100 * time.Millisecond
	// binsPerDoubling puts a percentile within 10% of the true one.
	binsPerDoubling = 4
)

// Usage sums up a server's calls of the last 24 hours.
type Usage struct {
	Calls     int     `json:"calls"`
	Errors    int     `json:"errors" doc:"Calls that got no answer, an error or a result with isError."`
	ErrorRate float64 `json:"error_rate" doc:"From 0 to 1."`
	P50Millis float64 `json:"p50_ms"`
	P95Millis float64 `json:"p95_ms"`
}

// tally is a server's stored figures, or a part that is not yet added to them.
type tally struct {
	Hours map[int64]hourTally `json:"hours"`
	Last  contact             `json:"last"`
}

type hourTally struct {
	Errors int `json:"errors,omitempty"`
	// Bins counts calls by the logarithm of their duration in microseconds.
	Bins map[int]int `json:"bins"`
}

func hourOf(t time.Time) int64 { return t.Unix() / 3600 }

func (t *tally) add(more tally) {
	if t.Hours == nil {
		t.Hours = map[int64]hourTally{}
	}
	for hour, part := range more.Hours {
		t.Hours[hour] = t.Hours[hour].plus(part)
	}
	if !more.Last.At.Before(t.Last.At) {
		t.Last = more.Last
	}
	maps.DeleteFunc(t.Hours, func(hour int64, _ hourTally) bool { return hour <= hourOf(t.Last.At)-usageHours })
}

func (h hourTally) plus(more hourTally) hourTally {
	if h.Bins == nil {
		h.Bins = map[int]int{}
	}
	h.Errors += more.Errors
	for bin, n := range more.Bins {
		h.Bins[bin] += n
	}
	return h
}

func (t tally) summary(now time.Time) Usage {
	var day hourTally
	for hour, part := range t.Hours {
		if hour > hourOf(now)-usageHours {
			day = day.plus(part)
		}
	}
	u := Usage{Errors: day.Errors}
	for _, n := range day.Bins {
		u.Calls += n
	}
	if u.Calls > 0 {
		u.ErrorRate = float64(u.Errors) / float64(u.Calls)
		u.P50Millis, u.P95Millis = day.millisAt(0.5*float64(u.Calls)), day.millisAt(0.95*float64(u.Calls))
	}
	return u
}

func (h hourTally) millisAt(rank float64) (millis float64) {
	for _, bin := range slices.Sorted(maps.Keys(h.Bins)) {
		millis = math.Round(math.Exp2(float64(bin)/binsPerDoubling)/10) / 100
		rank -= float64(h.Bins[bin])
		if rank <= 0 {
			break
		}
	}
	return millis
}

// meter gathers figures in memory and adds them to the stored ones in the
// course of later calls. An instance that ends abruptly loses its last few
// seconds of them; the calls themselves are on their runs regardless.
type meter struct {
	table table.Table
	log   *slog.Logger

	mu      sync.Mutex
	servers map[table.Key]*unwritten
}

type unwritten struct {
	tally
	writtenAt time.Time
	health    Health
}

func (m *meter) count(ctx context.Context, key table.Key, last contact, took time.Duration, failed bool) {
	call := hourTally{Bins: map[int]int{int(math.Round(binsPerDoubling * math.Log2(float64(max(took.Microseconds(), 1))))): 1}}
	if failed {
		call.Errors = 1
	}
	m.mu.Lock()
	u := m.servers[key]
	if u == nil {
		u = &unwritten{}
		m.servers[key] = u
	}
	u.add(tally{Hours: map[int64]hourTally{hourOf(last.At): call}, Last: last})
	// A change of health is written at once, but a server that flaps is not written on every call.
	since := last.At.Sub(u.writtenAt)
	due := since >= flushEvery || (u.health != last.health() && since >= flushHealthEvery)
	if due {
		u.writtenAt, u.health = last.At, last.health()
	}
	m.mu.Unlock()
	if due {
		m.flush(ctx, key)
	}
}

func (m *meter) flush(ctx context.Context, key table.Key) {
	var part tally
	m.mu.Lock()
	if u := m.servers[key]; u != nil {
		part, u.tally = u.tally, tally{}
	}
	m.mu.Unlock()
	if len(part.Hours) == 0 {
		return
	}
	err := table.Retry(ctx, func() error {
		stored, it, err := table.Load[tally](ctx, m.table, key)
		if err != nil {
			return err
		}
		stored.add(part)
		it.Expires = stored.Last.At.Add(2 * usageHours * time.Hour)
		if stored.Last.unauthorized() {
			it.Expires = time.Time{} // time alone does not mend a token
		}
		return m.table.Write(ctx, table.Put(it.With(stored)))
	})
	if err != nil {
		m.log.WarnContext(ctx, "store a server's figures", "err", err)
	}
}

func (m *meter) flushAll(ctx context.Context) {
	m.mu.Lock()
	keys := slices.Collect(maps.Keys(m.servers))
	m.mu.Unlock()
	for _, key := range keys {
		m.flush(ctx, key)
	}
}

func (m *meter) forget(key table.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.servers, key)
}

// read returns the stored figures with this instance's own added.
func (m *meter) read(ctx context.Context, keys ...table.Key) ([]tally, error) {
	items, err := m.table.Get(ctx, keys...)
	if err != nil {
		return nil, fmt.Errorf("load servers' figures: %w", err)
	}
	tallies := make([]tally, len(keys))
	for i, it := range items {
		if tallies[i], err = table.Decode[tally](it); err != nil {
			return nil, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, key := range keys {
		if u := m.servers[key]; u != nil {
			tallies[i].add(u.tally)
		}
	}
	return tallies, nil
}
