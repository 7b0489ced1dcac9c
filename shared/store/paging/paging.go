// Package paging cuts a long list into replies. A cursor holds the position of
// the last row shown and nothing else, so it stays right while rows are added,
// and cannot lead outside the list that it is used on.
package paging

import (
	"context"
	"encoding/base64"
	"iter"
	"unicode/utf8"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	// DefaultLimit and MaxLimit bound the rows of a page.
	DefaultLimit, MaxLimit = 50, 100
	// Whole is how many rows a list has that is not paged unless asked.
	Whole = 1000
	// MaxOffset bounds the rows that are read only to be skipped.
	MaxOffset = 10_000
	// maxBytes ends a page early, so that it fits Lambda's 6 MB even when MCP
	// repeats it as text and the event escapes both.
	maxBytes = 1 << 20
)

// Request asks for one page.
type Request struct {
	Limit  int // zero means DefaultLimit
	Offset int
	Cursor string
}

// Of is one page of rows.
type Of[T any] struct {
	Rows []T
	// Next is the cursor of the following page, or "" on the last.
	Next string
}

// Size is how many rows the page may have.
func (r Request) Size() int {
	if r.Limit <= 0 {
		return DefaultLimit
	}
	return min(r.Limit, Whole)
}

// Position returns the place that the cursor holds, which is "" on the first page.
func (r Request) Position() (string, error) {
	position, err := base64.RawURLEncoding.DecodeString(r.Cursor)
	switch {
	case err != nil || len(position) > 512 || !utf8.Valid(position):
		return "", fault.Invalid("cursor", "cursor is not one that Perch gave out")
	case r.Offset < 0 || r.Offset > MaxOffset:
		return "", fault.Invalid("offset", "offset must be from 0 to %d; use cursor to go further", MaxOffset)
	}
	return string(position), nil
}

// Cursor returns the cursor that holds a position.
func Cursor(position string) string { return base64.RawURLEncoding.EncodeToString([]byte(position)) }

// Read returns a page of the records that queries select, merged in the order
// of their sort keys, less each query's Prefix.
func Read[T any](ctx context.Context, t table.Table, r Request, queries ...table.Query) (Of[T], error) {
	items, position := Items(ctx, t, r, queries...)
	return Take(r, items, position, func(it table.Item) (T, bool, error) {
		record, err := table.Decode[T](it)
		return record, true, err
	})
}

// Items yields what queries select beyond the request's cursor, in order, and
// returns how to tell an item's position. The queries' prefixes must all be of
// one length.
func Items(ctx context.Context, t table.Table, r Request, queries ...table.Query) (iter.Seq2[table.Item, error], func(table.Item) string) {
	position := positionIn(queries[0])
	merge := func(bounded []table.Query) iter.Seq2[table.Item, error] {
		return table.Merge(ctx, t, bounded, position)
	}
	return beyondCursor(r, queries, merge), position
}

// MovingItems is Items for a list whose items move among its partitions.
func MovingItems(ctx context.Context, t table.Table, r Request, list table.Moving) (iter.Seq2[table.Item, error], func(table.Item) string) {
	merge := func(bounded []table.Query) iter.Seq2[table.Item, error] {
		page := list
		page.Queries, page.Stretch = bounded, r.wanted()
		return page.All(ctx, t)
	}
	return beyondCursor(r, list.Queries, merge), positionIn(list.Queries[0])
}

func positionIn(q table.Query) func(table.Item) string {
	return func(it table.Item) string { return it.KeyIn(q.Index).SK[len(q.Prefix):] }
}

// wanted is how many items fill the page, with the cursor's own and one to show that more follow.
func (r Request) wanted() int { return r.Size() + r.Offset + 2 }

func beyondCursor(r Request, queries []table.Query, merge func([]table.Query) iter.Seq2[table.Item, error]) iter.Seq2[table.Item, error] {
	position := positionIn(queries[0])
	return func(yield func(table.Item, error) bool) {
		after, err := r.Position()
		if err != nil {
			yield(table.Item{}, err)
			return
		}
		bounded := make([]table.Query, len(queries))
		for i, q := range queries {
			// Twice an even share seldom needs a second read.
			q.Limit = max(q.Limit, min(r.wanted(), 2*r.wanted()/len(queries)+1))
			if after != "" && q.Reverse {
				q.Max = q.Prefix + after
			} else if after != "" {
				q.Min = q.Prefix + after
			}
			bounded[i] = q
		}
		for it, err := range merge(bounded) {
			if (err != nil || position(it) != after) && !yield(it, err) {
				return
			}
		}
	}
}

// Take fills a page from a sequence that starts after the request's cursor.
// row turns a value into a row, or passes over it.
func Take[V, T any](r Request, values iter.Seq2[V, error], position func(V) string, row func(V) (T, bool, error)) (Of[T], error) {
	out := Of[T]{Rows: []T{}}
	skip, bytes, last := r.Offset, 0, ""
	for v, err := range values {
		if err != nil {
			return Of[T]{}, err
		}
		next, keep, err := row(v)
		if err != nil {
			return Of[T]{}, err
		}
		if !keep {
			continue
		}
		if skip > 0 {
			skip--
			continue
		}
		size, err := sizeOf(next)
		if err != nil {
			return Of[T]{}, err
		}
		bytes += size
		if len(out.Rows) == r.Size() || (bytes > maxBytes && len(out.Rows) > 0) {
			out.Next = Cursor(last)
			break
		}
		out.Rows, last = append(out.Rows, next), position(v)
	}
	return out, nil
}

// Map returns the page with each row converted.
func Map[T, U any](p Of[T], convert func(T) U) Of[U] {
	rows := make([]U, len(p.Rows))
	for i, row := range p.Rows {
		rows[i] = convert(row)
	}
	return Of[U]{Rows: rows, Next: p.Next}
}

// Slice returns a page of a short list that is in memory, in descending order
// of position. The cursor's own row need not be there any longer.
func Slice[T any](rows []T, r Request, position func(T) string) (Of[T], error) {
	after, err := r.Position()
	if err != nil {
		return Of[T]{}, err
	}
	values := func(yield func(T, error) bool) {
		for _, row := range rows {
			if (after == "" || position(row) < after) && !yield(row, nil) {
				return
			}
		}
	}
	return Take(r, values, position, func(row T) (T, bool, error) { return row, true, nil })
}
