package table

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"
)

// All yields every item of a query, fetching pages of q.Limit as it goes. An
// error is the last thing that it yields.
func All(ctx context.Context, t Table, q Query) iter.Seq2[Item, error] {
	return Merge(ctx, t, []Query{q}, func(Item) string { return "" })
}

// Merge yields the items of several queries, which all run in one direction,
// as one sequence sorted by order. Their first pages are read in parallel.
func Merge(ctx context.Context, t Table, queries []Query, order func(Item) string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		streams := make([]stream, len(queries))
		var first errgroup.Group
		for i, q := range queries {
			streams[i].query = q
			if i > 0 {
				first.Go(func() error { return streams[i].fill(ctx, t) })
			}
		}
		err := streams[0].fill(ctx, t)
		if others := first.Wait(); err == nil {
			err = others
		}
		for err == nil {
			next := earliest(streams, order)
			if next == nil || !yield(next.items[0], nil) {
				return
			}
			next.items = next.items[1:]
			err = next.fill(ctx, t)
		}
		yield(Item{}, err)
	}
}

type stream struct {
	query Query
	items []Item
	ended bool
}

// fill reads until the stream has an item or has ended.
func (s *stream) fill(ctx context.Context, t Table) error {
	for len(s.items) == 0 && !s.ended {
		page, err := t.Query(ctx, s.query)
		if err != nil {
			return err
		}
		s.items, s.query.Cursor, s.ended = page.Items, page.Next, page.Next == ""
	}
	return nil
}

func earliest(streams []stream, order func(Item) string) *stream {
	var best *stream
	for i := range streams {
		s := &streams[i]
		if len(s.items) > 0 && (best == nil || (order(s.items[0]) < order(best.items[0])) != s.query.Reverse) {
			best = s
		}
	}
	return best
}

// Where yields the items that keep is true of, or all if it is nil. An error is the last thing that it yields.
func Where(items iter.Seq2[Item, error], keep func(Item) (bool, error)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for it, err := range items {
			kept := true
			if err == nil && keep != nil {
				kept, err = keep(it)
			}
			if err != nil {
				yield(Item{}, err)
				return
			}
			if kept && !yield(it, nil) {
				return
			}
		}
	}
}

// Collect gathers a sequence, or its first limit values if limit is positive.
func Collect[T any](seq iter.Seq2[T, error], limit int) ([]T, error) {
	values := []T{}
	for v, err := range seq {
		if err != nil {
			return nil, err
		}
		values = append(values, v)
		if len(values) == limit {
			break
		}
	}
	return values, nil
}
