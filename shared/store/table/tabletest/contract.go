package tabletest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"perch/shared/store/table"
)

// Run checks a backend against the contract. Each call of open returns an
// empty table whose indexes do not lag.
func Run(t *testing.T, open func(*testing.T) table.Table) {
	for name, test := range map[string]func(suite){
		"ItemsComeBackAsStored":        suite.itemsComeBackAsStored,
		"GetLinesUpWithKeys":           suite.getLinesUpWithKeys,
		"Conditions":                   suite.conditions,
		"WriteIsAllOrNothing":          suite.writeIsAllOrNothing,
		"RivalsLoseNoUpdate":           suite.rivalsLoseNoUpdate,
		"Limits":                       suite.limits,
		"CancelledCallsFail":           suite.cancelledCallsFail,
		"QueryRanges":                  suite.queryRanges,
		"IndexesFollowTheirItems":      suite.indexesFollowTheirItems,
		"PagesCrossEqualIndexKeys":     suite.pagesCrossEqualIndexKeys,
		"CursorOutlivesItsItem":        suite.cursorOutlivesItsItem,
		"BadCursorsAreRefused":         suite.badCursorsAreRefused,
		"DueIndexHoldsKeysOnly":        suite.dueIndexHoldsKeysOnly,
		"LargeResultsComeInWholePages": suite.largeResultsComeInWholePages,
	} {
		t.Run(name, func(t *testing.T) { test(suite{t, open(t)}) })
	}
}

type suite struct {
	*testing.T
	table table.Table
}

var instant = time.Date(2126, 3, 4, 5, 6, 7, 0, time.UTC)

func key(sk string) table.Key { return table.Key{PK: "p", SK: sk} }

func item(sk string) table.Item { return table.Item{Key: key(sk), Data: []byte(sk)} }

func (s suite) write(ops ...table.Op) {
	s.Helper()
	s.is(s.table.Write(s.Context(), ops...), nil)
}

// put stores an item, and returns it with its new version.
func (s suite) put(it table.Item) table.Item {
	s.Helper()
	op := table.Overwrite(it)
	s.write(op)
	return op.Item
}

func (s suite) get(keys ...table.Key) []table.Item {
	s.Helper()
	items, err := s.table.Get(s.Context(), keys...)
	s.is(err, nil)
	return items
}

func (s suite) is(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

func (s suite) equal(got, want any) {
	s.Helper()
	if reflect.DeepEqual(got, want) { // far quicker than Diff on large items
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("(-want +got):\n%s", diff)
	}
}

func (s suite) itemsComeBackAsStored() {
	full := s.put(table.Item{
		Key:  table.Key{PK: "ws#日本語", SK: "a'\"\\ 🐦"},
		Data: []byte{0, 0xff, 0x1f, '\n'},
		A:    table.Key{PK: "a", SK: "1"}, B: table.Key{PK: "b", SK: "2"}, C: table.Key{PK: "c", SK: "3"},
		Due:     table.Due{Queue: "q", At: instant.Add(1500 * time.Microsecond), Wake: true},
		Expires: instant.Add(time.Millisecond),
	})
	full.Due, full.Expires = table.Due{Queue: "q", At: instant.Add(time.Millisecond)}, instant
	s.equal(s.get(full.Key)[0], full)

	bare := s.put(table.Item{Key: full.Key})
	s.equal(s.get(full.Key)[0], bare)
}

func (s suite) getLinesUpWithKeys() {
	var keys []table.Key
	var want []table.Item
	for i := 230; i > 0; i-- {
		it := table.Item{Key: key(fmt.Sprint(i))}
		if i%20 == 0 {
			it = s.put(item(it.SK))
		}
		keys, want = append(keys, it.Key), append(want, it)
	}
	for _, impossible := range []table.Key{{}, key(""), key(strings.Repeat("k", 1025)), key("\xff")} {
		keys, want = append(keys, impossible), append(want, table.Item{Key: impossible})
	}
	s.equal(s.get(keys...), want)
	s.equal(s.get(keys[10], keys[10]), []table.Item{want[10], want[10]})
	s.equal(len(s.get()), 0)
}

func (s suite) conditions() {
	for _, alone := range []bool{true, false} {
		try := func(op table.Op, want error) {
			s.Helper()
			ops := []table.Op{op}
			if !alone {
				ops = append(ops, table.Overwrite(item("other")))
			}
			s.is(s.table.Write(s.Context(), ops...), want)
		}
		absent := item("x")
		try(table.Present(absent.Key), table.ErrConflict)
		try(table.Unchanged(absent), nil)
		try(table.Delete(absent), nil)
		try(table.Remove(absent.Key), nil)
		try(table.Put(absent), nil)

		first := s.get(absent.Key)[0]
		try(table.Present(absent.Key), nil)
		try(table.Unchanged(first), nil)
		try(table.Put(first), nil)
		second := s.get(absent.Key)[0]
		for _, stale := range []table.Item{absent, first} {
			try(table.Put(stale), table.ErrConflict)
			try(table.Delete(stale), table.ErrConflict)
			try(table.Unchanged(stale), table.ErrConflict)
		}
		s.equal(s.get(absent.Key)[0], second)

		try(table.Delete(second), nil)
		try(table.Delete(second), table.ErrConflict)
		try(table.Put(second), table.ErrConflict)
		s.equal(s.get(absent.Key)[0].Exists(), false)
	}
}

func (s suite) writeIsAllOrNothing() {
	kept, taken := s.put(item("kept")), s.put(item("taken"))
	err := s.table.Write(s.Context(), table.Put(item("new")), table.Delete(kept), table.Put(item("taken")))
	s.is(err, table.ErrConflict)
	s.equal(s.get(key("new"), kept.Key, taken.Key), []table.Item{{Key: key("new")}, kept, taken})

	added := table.Put(item("new"))
	s.write(added, table.Delete(kept), table.Unchanged(taken))
	s.equal(s.get(key("new"), kept.Key, taken.Key), []table.Item{added.Item, {Key: kept.Key}, taken})
	s.write()
}

func (s suite) rivalsLoseNoUpdate() {
	const rivals = 12
	var group sync.WaitGroup
	for range rivals {
		group.Go(func() {
			err := table.Retry(s.Context(), func() error {
				n, it, err := table.Load[int](s.Context(), s.table, key("count"))
				if err != nil {
					return err
				}
				return s.table.Write(s.Context(), table.Put(it.With(n+1)), table.Put(item(fmt.Sprint("turn", n))))
			})
			if err != nil {
				s.Error(err)
			}
		})
	}
	group.Wait()
	s.equal(string(s.get(key("count"))[0].Data), fmt.Sprint(rivals))
	s.equal(len(s.sortKeys(table.Query{PK: "p", Prefix: "turn"})), rivals)
}

func (s suite) limits() {
	puts := func(n, size int) (ops []table.Op) {
		for i := range n {
			ops = append(ops, table.Overwrite(table.Item{Key: key(fmt.Sprint(i)), Data: make([]byte, size)}))
		}
		return ops
	}
	for _, ops := range [][]table.Op{
		puts(table.MaxFencedOps+1, 1),
		puts(1, table.MaxItemBytes),
		puts(11, 390<<10),
		{table.Put(item("twice")), table.Remove(key("twice"))},
		{table.Put(item(""))},
		{table.Put(item("\xff"))},
		{table.Put(item(strings.Repeat("k", 1025)))},
		{table.Put(table.Item{Key: key("half"), A: table.Key{PK: "a"}})},
	} {
		s.is(s.table.Write(s.Context(), ops...), table.ErrLimit)
	}
	s.equal(len(s.sortKeys(table.Query{PK: "p"})), 0)
	s.write(puts(table.MaxFencedOps, 1)...)
	s.put(item(strings.Repeat("k", 1024)))
}

func (s suite) cancelledCallsFail() {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	s.is(s.table.Write(ctx, table.Put(item("x"))), context.Canceled)
	_, err := s.table.Get(ctx, key("x"))
	s.is(err, context.Canceled)
	_, err = s.table.Query(ctx, table.Query{PK: "p"})
	s.is(err, context.Canceled)
}
