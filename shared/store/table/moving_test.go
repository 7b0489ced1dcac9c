package table_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// restless is a table that makes some writes before each query.
type restless struct {
	table.Table

	mu sync.Mutex
	// writes are by the number of the query that they come before.
	writes  map[int][]table.Op
	queries int
}

func (r *restless) Query(ctx context.Context, q table.Query) (table.Page, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, op := range r.writes[r.queries] {
		if err := r.Write(ctx, op); err != nil {
			return table.Page{}, err
		}
	}
	r.queries++
	return r.Table.Query(ctx, q)
}

func TestAMovingListHasEachItemOnceAndInOrder(t *testing.T) {
	records, ctx, lists := tabletest.Temp(t), t.Context(), 0
	rapid.Check(t, func(t *rapid.T) {
		lists++
		partitions := rapid.IntRange(1, 4).Draw(t, "partitions")
		partition := func(n int) string { return fmt.Sprint("list-", lists, "-", n) }
		filed := func(place string) table.Op {
			in := partition(rapid.IntRange(0, partitions-1).Draw(t, "partition"))
			return table.Overwrite(table.Item{Key: table.Key{PK: partition(-1), SK: place}, A: table.Key{PK: in, SK: place}}.With(place))
		}
		query := table.Query{
			Index: table.ByA, Reverse: rapid.Bool().Draw(t, "reverse"), Limit: rapid.IntRange(0, 4).Draw(t, "limit"),
			Min: rapid.SampledFrom([]string{"", "03"}).Draw(t, "min"), Max: rapid.SampledFrom([]string{"", "20"}).Draw(t, "max"),
		}

		moved := &restless{Table: records, writes: map[int][]table.Op{}}
		var ops []table.Op
		var want []string
		for n := range rapid.IntRange(1, 25).Draw(t, "items") {
			place := fmt.Sprintf("%02d", n)
			ops = append(ops, filed(place))
			when := rapid.IntRange(0, 30).Draw(t, "the query that it moves before")
			moved.writes[when] = append(moved.writes[when], filed(place))
			if place >= query.Min && (query.Max == "" || place <= query.Max) {
				want = append(want, place)
			}
		}
		if query.Reverse {
			slices.Reverse(want)
		}
		if err := records.Write(ctx, ops...); err != nil {
			t.Fatal(err)
		}

		list := table.Moving{Stretch: rapid.IntRange(0, 30).Draw(t, "stretch")}
		for n := range partitions {
			query.PK = partition(n)
			list.Queries = append(list.Queries, query)
		}
		var got []string
		for it, err := range list.All(ctx, moved) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, it.SK)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAListThatIsKnownToBeWholeIsReadOnce(t *testing.T) {
	unknown := errors.New("the count cannot be read")
	for _, test := range []struct {
		whole   bool
		err     error
		queries int
	}{{whole: true, queries: 2}, {whole: false, queries: 4}, {err: unknown, queries: 2}} {
		records := &restless{Table: tabletest.Temp(t)}
		list := table.Moving{
			Queries: []table.Query{{Index: table.ByA, PK: "a"}, {Index: table.ByA, PK: "b"}}, Stretch: 10,
			Whole: func([]table.Item) (bool, error) { return test.whole, test.err },
		}
		if _, err := table.Collect(list.All(t.Context(), records), 0); !errors.Is(err, test.err) || records.queries != test.queries {
			t.Errorf("%+v: %d queries, %v", test, records.queries, err)
		}
	}
}
