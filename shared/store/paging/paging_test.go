package paging_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"perch/shared/base/fault"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

func TestPagesShowEachRowOnceWhileNewerOnesArrive(t *testing.T) {
	records, random := tabletest.Temp(t), rand.New(rand.NewPCG(1, 2))
	prefixes, stored := []string{"a#", "b#", "c#"}, 0
	add := func() {
		key := table.Key{PK: "list", SK: fmt.Sprintf("%s%04d", prefixes[random.IntN(3)], stored)}
		if err := records.Write(t.Context(), table.Put(table.Item{Key: key}.With(stored))); err != nil {
			t.Fatal(err)
		}
		stored++
	}
	var queries []table.Query
	for _, prefix := range prefixes {
		queries = append(queries, table.Query{PK: "list", Prefix: prefix, Reverse: true})
	}
	var got, want []int
	for n := range 60 {
		add()
		want = slices.Insert(want, 0, n)
	}
	for cursor, more := "", true; more; more = cursor != "" {
		found, err := paging.Read[int](t.Context(), records, paging.Request{Limit: 1 + random.IntN(9), Cursor: cursor}, queries...)
		if err != nil || len(found.Rows) == 0 {
			t.Fatalf("%v, %v", found, err)
		}
		got, cursor = append(got, found.Rows...), found.Next
		add()
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAPageOfLongRowsEndsEarlyWithACursor(t *testing.T) {
	rows := []string{strings.Repeat("c", 2<<20), "b", "a"}
	initial := func(row string) string { return row[:1] }
	first, _ := paging.Slice(rows, paging.Request{}, initial)
	rest, err := paging.Slice(rows, paging.Request{Cursor: first.Next}, initial)
	if err != nil || len(first.Rows) != 1 || !slices.Equal(rest.Rows, rows[1:]) || rest.Next != "" {
		t.Errorf("%d rows, then %.20q, %v", len(first.Rows), rest, err)
	}
}

func FuzzCursor(f *testing.F) {
	for _, cursor := range []string{"", "%", paging.Cursor("a"), paging.Cursor("\xff"), paging.Cursor("\x00"), paging.Cursor(strings.Repeat("z", 2000))} {
		f.Add(cursor)
	}
	records := tabletest.Temp(f)
	for _, sk := range []string{"a#1", "b#1", "c#1"} {
		if err := records.Write(f.Context(), table.Put(table.Item{Key: table.Key{PK: "list", SK: sk}}.With(sk))); err != nil {
			f.Fatal(err)
		}
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		for _, reverse := range []bool{false, true} {
			found, err := paging.Read[string](t.Context(), records, paging.Request{Cursor: cursor}, table.Query{PK: "list", Prefix: "b#", Reverse: reverse})
			if (err != nil && !fault.Is(err, fault.KindInvalid)) || slices.ContainsFunc(found.Rows, func(row string) bool { return row != "b#1" }) {
				t.Errorf("cursor %q: %v, %v", cursor, found, err)
			}
		}
	})
}
