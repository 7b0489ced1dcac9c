package table

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
)

// maxStretch bounds the items that Moving holds at once, unless its first stretch is longer.
const maxStretch = 2000

// Moving is a list that is spread over partitions of one index, among which its items move.
// Queries are not one snapshot, so Merge misses an item that leaves a partition which it has
// yet to read for one that it has read. Moving therefore reads each stretch of the list twice:
// an item that the first reading missed has arrived by the second.
type Moving struct {
	// Queries differ only in their partitions.
	Queries []Query
	// Keep, unless nil, says which of their items belong to the list.
	Keep func(Item) (bool, error)
	// Stretch is how many items are likely to be wanted. One that moves to an
	// earlier stretch is missed, so a page should fit in the first.
	Stretch int
	// Whole, unless nil, is given a first reading that reached the end of the
	// list, and spares the second if it knows that nothing is missing.
	Whole func([]Item) (bool, error)
}

// All yields the list in the order of its sort keys. An item whose sort key
// changes can come once for each key. An error is the last thing that it yields.
func (m Moving) All(ctx context.Context, t Table) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		var first []Item
		from, size := "", max(m.Stretch, 1)
		// pass yields the stretch that first was read from, which ends at a sort key or, without one, with the list.
		pass := func(through string) bool {
			items, err := m.complete(ctx, t, first, from, through)
			if err != nil {
				yield(Item{}, err)
				return false
			}
			for _, it := range items {
				if m.place(it) != from && !yield(it, nil) {
					return false
				}
			}
			first, from, size = nil, through, min(2*size, maxStretch)
			return true
		}
		for it, err := range m.read(ctx, t, m.Queries) {
			if err != nil {
				yield(Item{}, err)
				return
			}
			if first = append(first, it); len(first) == size && !pass(m.place(it)) {
				return
			}
		}
		pass("")
	}
}

func (m Moving) read(ctx context.Context, t Table, queries []Query) iter.Seq2[Item, error] {
	return Where(Merge(ctx, t, queries, m.place), m.Keep)
}

func (m Moving) place(it Item) string { return it.KeyIn(m.Queries[0].Index).SK }

// complete returns the first reading of a stretch with what a second one adds to it.
func (m Moving) complete(ctx context.Context, t Table, first []Item, from, through string) ([]Item, error) {
	first = withoutRepeats(first)
	if m.Whole != nil && from == "" && through == "" {
		if whole, err := m.Whole(first); whole || err != nil {
			return first, err
		}
	}
	second, err := Collect(m.read(ctx, t, m.between(from, through)), 0)
	if err != nil {
		return nil, err
	}
	items := withoutRepeats(append(second, first...))
	slices.SortStableFunc(items, func(a, b Item) int {
		if m.Queries[0].Reverse {
			a, b = b, a
		}
		return strings.Compare(m.place(a), m.place(b))
	})
	return items, nil
}

// between narrows the queries to the sort keys from one through another. An empty key leaves its end as it is.
func (m Moving) between(from, through string) []Query {
	low, high := from, through
	if m.Queries[0].Reverse {
		low, high = through, from
	}
	queries := slices.Clone(m.Queries)
	for i := range queries {
		q := &queries[i]
		q.Min, q.Max, q.Limit = cmp.Or(low, q.Min), cmp.Or(high, q.Max), 0
	}
	return queries
}

// withoutRepeats keeps the first item of each key.
func withoutRepeats(items []Item) []Item {
	seen := make(map[Key]bool, len(items))
	return slices.DeleteFunc(items, func(it Item) bool {
		repeated := seen[it.Key]
		seen[it.Key] = true
		return repeated
	})
}
