package sqlite

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"perch/shared/store/table"
)

func openTemp(t *testing.T) *Table {
	opened, err := Open(filepath.Join(t.TempDir(), "perch.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	return opened
}

func TestTheCacheGivesWhatTheFileHolds(t *testing.T) {
	records, ctx, epoch := openTemp(t), t.Context(), time.Unix(1_800_000_000, 123_456_789)
	names := rapid.SampledFrom([]string{"a", "b"})
	keys := rapid.Custom(func(t *rapid.T) table.Key { return table.Key{PK: names.Draw(t, "pk"), SK: names.Draw(t, "sk")} })
	places := rapid.OneOf(rapid.Just(table.Key{}), keys)
	times := rapid.SampledFrom([]time.Time{{}, epoch, epoch.Add(time.Hour)})
	ops := rapid.Custom(func(t *rapid.T) table.Op {
		it := table.Item{Key: keys.Draw(t, "key"), A: places.Draw(t, "a"), C: places.Draw(t, "c"), Expires: times.Draw(t, "expires")}
		it.Data = rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "data")
		if at := times.Draw(t, "due"); !at.IsZero() {
			it.Due = table.Due{Queue: "jobs", At: at, Wake: true}
		}
		return rapid.SampledFrom([]table.Op{table.Put(it), table.Overwrite(it), table.Remove(it.Key)}).Draw(t, "op")
	})
	same := func(t *rapid.T, cached, stored any, err error) {
		if diff := cmp.Diff(stored, cached, cmpopts.EquateEmpty()); diff != "" || err != nil {
			t.Fatal(diff, err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				some := rapid.SliceOfNDistinct(ops, 1, 3, func(op table.Op) table.Key { return op.Item.Key }).Draw(t, "ops")
				fail := rapid.Bool().Draw(t, "fail")
				err := records.submit(ctx, records.writes, func(*conn) error {
					if err := records.apply(some); err != nil || !fail {
						return err
					}
					return errors.ErrUnsupported // which undoes the transaction
				})
				if err != nil && !errors.Is(err, table.ErrConflict) && !errors.Is(err, errors.ErrUnsupported) {
					t.Fatal(err)
				}
			},
			"expire": func(t *rapid.T) { same(t, nil, nil, records.Expire(ctx, epoch.Add(time.Minute))) },
			"get": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				cached, err := records.Get(ctx, key)
				stored := make([]table.Item, 1)
				err = errors.Join(err, records.read(ctx, func(c *conn) (err error) {
					stored[0], err = c.get(selectItem, key)
					return err
				}))
				same(t, cached, stored, err)
			},
			"query": func(t *rapid.T) {
				index := rapid.SampledFrom([]table.Index{table.Primary, table.ByA, table.ByC}).Draw(t, "index")
				q := table.Query{Index: index, PK: names.Draw(t, "pk"), Limit: rapid.IntRange(0, 1).Draw(t, "limit")}
				cached, err := records.Query(ctx, q)
				stored, fileErr := records.queryFile(ctx, q)
				same(t, cached, stored, errors.Join(err, fileErr))
				clear(cached.Items) // the page is the caller's
			},
		})
	})
}

// Two items count up together. No reader may see a count go back, by whatever path it reads.
func TestNoReadIsOlderThanOneBeforeIt(t *testing.T) {
	const last = 300
	records, ctx := openTemp(t), t.Context()
	first, second := table.Key{PK: "p", SK: "first"}, table.Key{PK: "q", SK: "second"}
	get := func(key table.Key) func() ([]table.Item, error) {
		return func() ([]table.Item, error) { return records.Get(ctx, key) }
	}
	query := func(read func() (table.Page, error)) func() ([]table.Item, error) {
		return func() ([]table.Item, error) {
			page, err := read()
			return page.Items, err
		}
	}
	reads := []func() ([]table.Item, error){
		query(func() (table.Page, error) { return records.Scan(ctx, "") }), get(second), get(first),
		query(func() (table.Page, error) { return records.Query(ctx, table.Query{PK: second.PK}) }),
	}
	write := func(n int) error {
		return records.Write(ctx, table.Overwrite(table.Item{Key: first}.With(n)), table.Overwrite(table.Item{Key: second}.With(n)))
	}
	// readAll returns the count once each read has given at least the one before.
	readAll := func(seen int) (int, error) {
		for i, read := range reads {
			items, err := read()
			if err != nil {
				return 0, err
			}
			n, err := table.Decode[int](items[0])
			if err != nil || n < seen {
				return 0, errors.Join(err, fmt.Errorf("read %d gave %d after %d", i, n, seen))
			}
			seen = n
		}
		return seen, nil
	}
	if err := write(0); err != nil {
		t.Fatal(err)
	}
	group, failed := errgroup.WithContext(ctx)
	for range 2 {
		group.Go(func() (err error) {
			for seen := 0; seen < last && err == nil && failed.Err() == nil; {
				seen, err = readAll(seen)
				time.Sleep(20 * time.Microsecond) // to leave the writer a core
			}
			return err
		})
	}
	group.Go(func() (err error) {
		for n := 1; n <= last && err == nil; n++ {
			err = write(n)
			if err == nil {
				_, err = readAll(n)
			}
		}
		return err
	})
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func TestAnAnswerThatAWriteOvertookIsNotKept(t *testing.T) {
	c, key := newCache(), table.Key{PK: "p", SK: "s"}
	q, items := table.Query{PK: key.PK}, make([]table.Item, 1)
	misses := c.get([]table.Key{key}, items)
	_, missedPage, _ := c.query(q)

	c.change(table.Item{Key: key}, table.Item{Key: key, Version: "new"})
	c.end(true)
	c.keepItems(misses, []table.Item{{Key: key}})
	c.keepPage(missedPage, q, table.Page{})

	if _, _, found := c.query(q); found || len(c.get([]table.Key{key}, items)) > 0 || items[0].Version != "new" {
		t.Errorf("the old page is kept: %v; the item is %+v", found, items[0])
	}
}

func TestTheCacheStaysWithinItsSize(t *testing.T) {
	c := newCache()
	for n := range 2000 {
		it := table.Item{Key: table.Key{PK: strconv.Itoa(n % 500), SK: strconv.Itoa(n)}, Version: "v", Data: make([]byte, 20<<10)}
		c.keepItems(c.get([]table.Key{it.Key}, make([]table.Item, 1)), []table.Item{it})
		q := table.Query{PK: it.PK, Min: it.SK}
		_, missed, _ := c.query(q)
		c.keepPage(missed, q, table.Page{Items: []table.Item{it}})
	}
	held := 0
	for _, e := range c.entries.Values() {
		held += e.bytes
	}
	if held != c.bytes || held > cacheBytes || held < cacheBytes/2 {
		t.Errorf("it holds %d bytes, and counts %d", held, c.bytes)
	}
}
