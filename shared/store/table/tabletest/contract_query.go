package tabletest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"perch/shared/store/table"
)

func (s suite) query(q table.Query) []table.Item {
	s.Helper()
	items, err := table.Collect(table.All(s.Context(), s.table, q), 0)
	s.is(err, nil)
	return items
}

func (s suite) sortKeys(q table.Query) (keys []string) {
	s.Helper()
	for _, it := range s.query(q) {
		keys = append(keys, it.SK)
	}
	return keys
}

func (s suite) queryRanges() {
	const all = "B a a#1 a#2 a#é a$ b é 🐦"
	for _, sk := range slices.Backward(strings.Fields(all)) {
		it := item(sk)
		it.B = table.Key{PK: "p", SK: sk}
		s.put(it)
	}
	s.put(table.Item{Key: table.Key{PK: "p2", SK: "a#1"}})
	for q, keys := range map[table.Query]string{
		{}:                                     all,
		{Prefix: "a#"}:                         "a#1 a#2 a#é",
		{Prefix: "a%"}:                         "",
		{Min: "b"}:                             "b é 🐦",
		{Max: "a#1"}:                           "B a a#1",
		{Min: "a#2", Max: "b"}:                 "a#2 a#é a$ b",
		{Prefix: "a#", Min: "a#2"}:             "a#2 a#é",
		{Prefix: "a#", Min: "B", Max: "a#2"}:   "a#1 a#2",
		{Min: "b", Max: "a"}:                   "",
		{Prefix: "a#", Max: "a#" + table.Last}: "a#1 a#2 a#é",
	} {
		q.PK = "p"
		for _, q.Index = range []table.Index{table.Primary, table.ByB} {
			for _, q.Limit = range []int{0, 2} {
				want := strings.Fields(keys)
				for _, q.Reverse = range []bool{false, true} {
					if got := s.sortKeys(q); !slices.Equal(got, want) {
						s.Errorf("%+v gave %q, want %q", q, got, want)
					}
					slices.Reverse(want)
				}
			}
		}
	}
	s.equal(len(s.query(table.Query{})), 0)
	_, err := s.table.Query(s.Context(), table.Query{PK: "p", Max: "a\xff"})
	s.is(err, table.ErrLimit)
}

func (s suite) indexesFollowTheirItems() {
	in := func(index table.Index, pk string) []table.Item { return s.query(table.Query{Index: index, PK: pk}) }
	it := item("x")
	it.A, it.C = table.Key{PK: "one", SK: "1"}, table.Key{PK: "two", SK: "1"}
	it = s.put(it)
	s.equal(in(table.ByA, "one"), []table.Item{it})
	s.equal(in(table.ByC, "two"), []table.Item{it})
	s.equal(len(in(table.ByB, "one"))+len(in(table.ByA, "two")), 0)

	it.A, it.C = it.C, table.Key{}
	it = s.put(it)
	s.equal(in(table.ByA, "two"), []table.Item{it})
	s.equal(len(in(table.ByA, "one"))+len(in(table.ByC, "two")), 0)

	s.write(table.Delete(it))
	s.equal(len(in(table.ByA, "two")), 0)
}

func (s suite) pagesCrossEqualIndexKeys() {
	want := strings.Fields("a b c d e f g")
	for _, sk := range want {
		s.put(table.Item{Key: key(sk), A: table.Key{PK: "same", SK: "same"}})
	}
	for _, reverse := range []bool{false, true} {
		got := s.sortKeys(table.Query{Index: table.ByA, PK: "same", Limit: 2, Reverse: reverse})
		s.equal(slices.Sorted(slices.Values(got)), want)
	}
}

func (s suite) cursorOutlivesItsItem() {
	s.write(table.Put(item("a")), table.Put(item("b")), table.Put(item("c")))
	page, err := s.table.Query(s.Context(), table.Query{PK: "p", Limit: 1})
	s.is(err, nil)
	s.equal(len(page.Items), 1)
	s.write(table.Remove(key("a")))
	s.equal(s.sortKeys(table.Query{PK: "p", Cursor: page.Next}), []string{"b", "c"})
	s.put(item("a"))
	s.equal(s.sortKeys(table.Query{PK: "p", Cursor: page.Next}), []string{"b", "c"})
}

func (s suite) badCursorsAreRefused() {
	s.write(table.Put(item("a")), table.Put(item("b")))
	page, err := s.table.Query(s.Context(), table.Query{PK: "p", Limit: 1})
	s.is(err, nil)
	for _, cursor := range []string{"!", ".", "....", "_w._w", page.Next} {
		_, err := s.table.Query(s.Context(), table.Query{PK: "p", Prefix: "b", Cursor: cursor})
		s.is(err, table.ErrCursor)
	}
	_, err = s.table.Scan(s.Context(), "!")
	s.is(err, table.ErrCursor)
}

func (s suite) dueIndexHoldsKeysOnly() {
	var want []table.Item
	for i := range 12 {
		it := table.Item{
			Key: table.Key{PK: fmt.Sprint("run", i), SK: "RUN"},
			Due: table.Due{Queue: "q", At: instant.Add(time.Duration(i) * time.Millisecond)},
		}
		want = append(want, it)
		it.Data, it.A, it.Expires, it.Due.Wake = []byte("data"), key("a"), instant, true
		s.put(it)
	}
	s.put(table.Item{Key: key("other"), Due: table.Due{Queue: "other", At: instant}})
	got, err := table.Collect(table.DueItems(s.Context(), s.table, "q", want[9].Due.At), 0)
	s.is(err, nil)
	s.equal(got, want[:10])
}

func (s suite) largeResultsComeInWholePages() {
	var want []table.Item
	for i := range 6 {
		want = append(want, s.put(table.Item{Key: key(fmt.Sprint(i)), Data: slices.Repeat([]byte{byte(i)}, 290<<10)}))
	}
	first, err := s.table.Query(s.Context(), table.Query{PK: "p"})
	s.is(err, nil)
	s.equal(len(first.Items) < len(want), true)
	s.equal(s.query(table.Query{PK: "p"}), want)

	var scanned []table.Item
	for page := (table.Page{}); ; {
		page, err = s.table.Scan(s.Context(), page.Next)
		s.is(err, nil)
		scanned = append(scanned, page.Items...)
		if page.Next == "" {
			break
		}
	}
	slices.SortFunc(scanned, func(a, b table.Item) int { return strings.Compare(a.SK, b.SK) })
	s.equal(scanned, want)
}
