package alert_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"perch/shared/store/table"
)

// memTable is a table in memory whose indexes run a fixed time behind it. The
// simulation makes too many writes to wait for a disk.
type memTable struct {
	lag time.Duration

	mu         sync.Mutex
	items      map[table.Key]table.Item
	partitions map[partition][]entry
	behind     []indexUpdate
}

type partition struct {
	index table.Index
	pk    string
}

type entry struct {
	order string
	item  table.Item
}

type indexUpdate struct {
	at       time.Time
	old, new table.Item
}

func newMemTable(lag time.Duration) *memTable {
	return &memTable{lag: lag, items: map[table.Key]table.Item{}, partitions: map[partition][]entry{}}
}

func search(entries []entry, order string) int {
	i, _ := slices.BinarySearchFunc(entries, order, func(e entry, order string) int { return strings.Compare(e.order, order) })
	return i
}

func (m *memTable) move(index table.Index, old, new table.Item) {
	for i, it := range []table.Item{old, new} {
		if key := it.KeyIn(index); it.Exists() && key != (table.Key{}) {
			p, order := partition{index, key.PK}, key.SK+"\x00"+it.PK+"\x00"+it.SK
			if at := search(m.partitions[p], order); i == 0 {
				m.partitions[p] = slices.Delete(m.partitions[p], at, at+1)
			} else {
				m.partitions[p] = slices.Insert(m.partitions[p], at, entry{order, it})
			}
		}
	}
}

func (m *memTable) Get(_ context.Context, keys ...table.Key) ([]table.Item, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := make([]table.Item, len(keys))
	for i, key := range keys {
		items[i] = m.items[key]
		items[i].Key = key
	}
	return items, nil
}

func (m *memTable) Write(_ context.Context, ops ...table.Op) error {
	if err := table.CheckWrite(ops); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.ContainsFunc(ops, func(op table.Op) bool { return !op.Holds(m.items[op.Item.Key].Version) }) {
		return table.ErrConflict
	}
	for _, op := range ops {
		if op.Action == table.ActionCheck {
			continue
		}
		old, it := m.items[op.Item.Key], op.Item // that of a delete has no version, and so does not exist
		it.Due.At, it.Due.Wake = it.Due.At.Truncate(time.Millisecond), false
		m.items[it.Key] = it
		m.move(table.Primary, old, it)
		m.behind = append(m.behind, indexUpdate{time.Now().Add(m.lag), old, it})
	}
	return nil
}

func (m *memTable) Query(_ context.Context, q table.Query) (page table.Page, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ; len(m.behind) > 0 && !m.behind[0].at.After(time.Now()); m.behind = m.behind[1:] {
		for index := table.ByA; index <= table.ByDue; index++ {
			m.move(index, m.behind[0].old, m.behind[0].new)
		}
	}
	entries := m.partitions[partition{q.Index, q.PK}]
	from, to := search(entries, max(q.Prefix, q.Min)), search(entries, q.Prefix+"\xff")
	if q.Max != "" {
		to = min(to, search(entries, q.Max+"\x01"))
	}
	if q.Cursor != "" && q.Reverse {
		to = min(to, search(entries, q.Cursor))
	} else if q.Cursor != "" {
		from = max(from, search(entries, q.Cursor+"\x00"))
	}
	for n := range to - from {
		e := entries[from+n]
		if q.Reverse {
			e = entries[to-1-n]
		}
		if q.Index == table.ByDue {
			e.item = table.Item{Key: e.item.Key, Due: e.item.Due}
		}
		if page.Items = append(page.Items, e.item); n+1 == q.Limit {
			page.Next = e.order
			break
		}
	}
	return page, nil
}

func (m *memTable) Scan(context.Context, string) (table.Page, error) {
	return table.Page{}, errors.New("no job may scan")
}
