package kind

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"perch/shared/store/blob"
	"perch/shared/store/table"
)

// ErrUndeclared refuses a write of a kind that is not in the table of kinds.
var ErrUndeclared = errors.New("undeclared record kind")

type guardedTable struct {
	table.Table
	byTag  map[string]List
	report func(context.Context, table.Key)
}

// GuardTable returns a table that refuses to put an undeclared item. Its
// queries skip and report such items, and those due in the wrong queue, so
// that no job, deletion or list acts on them.
func (l List) GuardTable(t table.Table, report func(context.Context, table.Key)) table.Table {
	byTag := map[string]List{}
	for _, k := range l {
		byTag[tag(k.PK)] = append(byTag[tag(k.PK)], k)
	}
	return guardedTable{Table: t, byTag: byTag, report: report}
}

// tag is the part of a partition key that follows its workspace, if it has
// one. No workspace starts with a capital.
func tag(pk string) string {
	first, rest, _ := strings.Cut(pk, "#")
	if first < "A" || first >= "[" {
		first, _, _ = strings.Cut(rest, "#")
	}
	return first
}

func (g guardedTable) of(key table.Key) *Kind { return g.byTag[tag(key.PK)].Of(key) }

func (g guardedTable) Write(ctx context.Context, ops ...table.Op) error {
	for i := range ops {
		if key := ops[i].Item.Key; ops[i].Action == table.ActionPut && !g.of(key).Known() {
			return fmt.Errorf("put %v: %w", key, ErrUndeclared)
		}
	}
	return g.Table.Write(ctx, ops...)
}

func (g guardedTable) Query(ctx context.Context, q table.Query) (table.Page, error) {
	for {
		page, err := g.Table.Query(ctx, q)
		k := &Kind{}
		page.Items = slices.DeleteFunc(page.Items, func(it table.Item) bool {
			if !k.Known() || !k.Matches(it.Key) { // a page is mostly of one kind
				k = g.of(it.Key)
			}
			skip := !k.Known() || (q.Index == table.ByDue && it.Due.Queue != k.Queue)
			if skip {
				g.report(ctx, it.Key)
			}
			return skip
		})
		// Some callers take an empty page for the end.
		if err != nil || len(page.Items) > 0 || page.Next == "" {
			return page, err
		}
		q.Cursor = page.Next
	}
}

type guardedBlobs struct {
	blob.Store
	kinds List
}

// GuardBlobs returns a store that refuses to write an undeclared blob.
func (l List) GuardBlobs(s blob.Store) blob.Store { return guardedBlobs{Store: s, kinds: l} }

func (g guardedBlobs) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	if !g.kinds.OfBlob(key).Known() {
		return fmt.Errorf("put %q: %w", key, ErrUndeclared)
	}
	return g.Store.Put(ctx, key, body)
}

func (g guardedBlobs) Swap(ctx context.Context, key, was string, data []byte) (string, error) {
	if !g.kinds.OfBlob(key).Known() {
		return "", fmt.Errorf("swap %q: %w", key, ErrUndeclared)
	}
	return g.Store.Swap(ctx, key, was, data)
}
