package cost

import (
	"bytes"
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"perch/shared/store/blob"
	"perch/shared/store/table"
)

// bucketMeter counts a blob store's calls as S3 prices them. Deleting is free.
type bucketMeter struct {
	blob.Store
	reads, writes atomic.Int64
	// bytes counts what was put.
	bytes atomic.Int64
}

func (m *bucketMeter) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	m.reads.Add(1)
	return m.Store.Get(ctx, key)
}

func (m *bucketMeter) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	m.reads.Add(1)
	return m.Store.ReadAt(ctx, key, p, offset)
}

func (m *bucketMeter) Load(ctx context.Context, key, known string) ([]byte, string, error) {
	m.reads.Add(1)
	return m.Store.Load(ctx, key, known)
}

func (m *bucketMeter) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	m.writes.Add(1)
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	m.bytes.Add(int64(len(data)))
	return m.Store.Put(ctx, key, bytes.NewReader(data))
}

func (m *bucketMeter) Swap(ctx context.Context, key, was string, data []byte) (string, error) {
	m.writes.Add(1)
	return m.Store.Swap(ctx, key, was, data)
}

func (m *bucketMeter) List(ctx context.Context, prefix, after string) iter.Seq2[blob.Info, error] {
	m.writes.Add(1)
	return m.Store.List(ctx, prefix, after)
}

// partitionMeter counts the write units that each partition of the table and of its indexes takes.
type partitionMeter struct {
	table.Table

	mu    sync.Mutex
	items map[table.Key]table.Item
	units map[string]int
	// wakes has the keys that wake a job, for each write that has any.
	wakes [][]table.Key
}

func (m *partitionMeter) Write(ctx context.Context, ops ...table.Op) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Table.Write(ctx, ops...); err != nil {
		return err
	}
	var woken []table.Key
	for _, op := range ops {
		if op.Item.Due.Wake {
			woken = append(woken, op.Item.Key)
		}
		before, after := m.items[op.Item.Key], op.Item
		kb := (max(before.Size(), after.Size()) + 1023) / 1024
		m.units[after.PK] += kb * min(len(ops), 2)
		if op.Action == table.ActionCheck {
			continue
		}
		m.items[after.Key] = after
		for index := table.ByA; index <= table.ByDue; index++ {
			was, is := before.KeyIn(index), after.KeyIn(index)
			switch {
			case index == table.ByDue && was != is:
				m.units[was.PK]++
				m.units[is.PK]++
			case was != is:
				m.units[was.PK] += kb
				m.units[is.PK] += kb
			case index != table.ByDue:
				m.units[is.PK] += kb
			}
		}
	}
	delete(m.units, "") // which stands for no entry
	if len(woken) > 0 {
		m.wakes = append(m.wakes, woken)
	}
	return nil
}

func (m *partitionMeter) takeWakes() [][]table.Key {
	m.mu.Lock()
	defer m.mu.Unlock()
	wakes := m.wakes
	m.wakes = nil
	return wakes
}

// takeBusiest returns the units of the busiest partition that is no one agent's
// and no job's. Those of a sharded one are the mean of its shards.
func (m *partitionMeter) takeBusiest(agents []string) (units float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sums, shards := map[string]float64{}, map[string]float64{}
	for pk, n := range m.units {
		if !strings.HasPrefix(pk, "JOB#") && !slices.ContainsFunc(agents, func(id string) bool { return strings.Contains(pk, id) }) {
			family := strings.TrimRight(pk, "0123456789")
			sums[family] += float64(n)
			shards[family]++
		}
	}
	for family, sum := range sums {
		units = max(units, sum/shards[family])
	}
	clear(m.units)
	return units
}
