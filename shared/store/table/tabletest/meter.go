package tabletest

import (
	"context"
	"errors"
	"sync"

	"perch/shared/store/table"
)

const (
	writeUnitBytes = 1 << 10
	readUnitBytes  = 4 << 10
	batchGetKeys   = 100
	// DynamoDB stores this much more than its size for each item and index entry.
	storageOverhead = 100
)

// Usage is what a series of calls would come to on DynamoDB.
type Usage struct {
	// Calls counts requests to DynamoDB; Writes and Scans count those kinds among them.
	Calls, Writes, Scans int
	// Transactions counts the writes that are not of one plain item.
	Transactions int
	// Sequence is the longest chain of calls in which each began after the last
	// had ended. Parallel calls that happen not to overlap count as a chain.
	Sequence   int
	ReadUnits  float64
	WriteUnits int
	// Wakes counts the puts that start a job.
	Wakes int
	// StoredBytes is how much the table and its indexes grew.
	StoredBytes int
}

// Meter is a table that counts its use. It reads the items that a write
// replaces, so it is for counting and not for timing.
type Meter struct {
	inner table.Table

	mu    sync.Mutex
	usage Usage
}

// NewMeter wraps a table.
func NewMeter(inner table.Table) *Meter { return &Meter{inner: inner} }

// Take returns the usage since the last Take.
func (m *Meter) Take() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	usage := m.usage
	m.usage = Usage{}
	return usage
}

// begin starts a call. The function that it returns ends it, and adds what it cost.
func (m *Meter) begin() func(add func(*Usage)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	depth := m.usage.Sequence + 1
	return func(add func(*Usage)) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.usage.Calls++
		m.usage.Sequence = max(m.usage.Sequence, depth)
		add(&m.usage)
	}
}

// Get implements table.Table. Each key is rounded up alone, found or not.
func (m *Meter) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	if len(keys) == 0 {
		return m.inner.Get(ctx)
	}
	end := m.begin()
	items, err := m.inner.Get(ctx, keys...)
	end(func(u *Usage) {
		u.Calls += (len(keys) - 1) / batchGetKeys
		for _, it := range items {
			u.ReadUnits += float64(units(size(it), readUnitBytes))
		}
	})
	return items, err
}

// Query implements table.Table. A page is rounded up as a whole, and costs
// half from an index.
func (m *Meter) Query(ctx context.Context, q table.Query) (table.Page, error) {
	end := m.begin()
	page, err := m.inner.Query(ctx, q)
	end(func(u *Usage) {
		if q.Index == table.Primary {
			u.ReadUnits += pageUnits(page)
		} else {
			u.ReadUnits += pageUnits(page) / 2
		}
	})
	return page, err
}

// Scan implements table.Table.
func (m *Meter) Scan(ctx context.Context, cursor string) (table.Page, error) {
	end := m.begin()
	page, err := m.inner.Scan(ctx, cursor)
	end(func(u *Usage) {
		u.Scans++
		u.ReadUnits += pageUnits(page)
	})
	return page, err
}

// Write implements table.Table. A transaction doubles the units of its items,
// checked ones included, but not of their index entries. A conflict is billed too.
func (m *Meter) Write(ctx context.Context, ops ...table.Op) error {
	if len(ops) == 0 {
		return nil
	}
	end := m.begin()
	keys := make([]table.Key, len(ops))
	for i, op := range ops {
		keys[i] = op.Item.Key
	}
	before, err := m.inner.Get(ctx, keys...)
	if err == nil {
		err = m.inner.Write(ctx, ops...)
	}
	end(func(u *Usage) {
		u.Writes++
		transaction := len(ops) > 1 || ops[0].Action == table.ActionCheck
		if transaction {
			u.Transactions++
		}
		if err != nil && !errors.Is(err, table.ErrConflict) {
			return
		}
		for i, op := range ops {
			u.addOp(op, before[i], transaction, err == nil)
		}
	})
	return err
}

func (u *Usage) addOp(op table.Op, before table.Item, transaction, applied bool) {
	after := op.Item // which does not exist unless the op is a put
	cost := units(max(size(before), size(after)), writeUnitBytes)
	if transaction {
		cost *= 2
	}
	u.WriteUnits += cost
	if !applied || op.Action == table.ActionCheck {
		return
	}
	if after.Due.Wake {
		u.Wakes++
	}
	u.StoredBytes += stored(after) - stored(before)
	for index := table.ByA; index <= table.ByDue; index++ {
		u.WriteUnits += indexUnits(index, before, after)
	}
}

func indexUnits(index table.Index, before, after table.Item) int {
	was, is := entrySize(index, before), entrySize(index, after)
	switch {
	case was == 0 && is == 0:
		return 0
	case was > 0 && is > 0 && before.KeyIn(index) != after.KeyIn(index):
		return units(was, writeUnitBytes) + units(is, writeUnitBytes)
	case was > 0 && is > 0 && index == table.ByDue:
		return 0 // it holds keys only, and they are as they were
	default:
		return units(max(was, is), writeUnitBytes)
	}
}

// entrySize is the size of an item's entry in an index, or 0 if it has none.
func entrySize(index table.Index, it table.Item) int {
	switch {
	case it.KeyIn(index) == table.Key{}:
		return 0
	case index == table.ByDue:
		return table.Item{Key: it.Key, Due: table.Due{Queue: it.Due.Queue, At: it.Due.At}}.Size()
	default:
		return size(it)
	}
}

func stored(it table.Item) int {
	total := 0
	for index := table.Primary; index <= table.ByDue; index++ {
		if size := entrySize(index, it); size > 0 {
			total += size + storageOverhead
		}
	}
	return total
}

func size(it table.Item) int {
	if !it.Exists() {
		return 0
	}
	return it.Size()
}

func pageUnits(page table.Page) float64 {
	total := 0
	for _, it := range page.Items {
		total += it.Size()
	}
	return float64(units(total, readUnitBytes))
}

func units(bytes, unit int) int { return max(1, (bytes+unit-1)/unit) }
