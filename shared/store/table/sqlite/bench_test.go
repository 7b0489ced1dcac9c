package sqlite_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/table"
)

const (
	writers = 32
	agents  = 1000
)

var payload = []byte(strings.Repeat("x", 400))

func event(agent, n int) table.Item {
	stamp := fmt.Sprintf("%020d", n)
	return table.Item{
		Key:  table.Key{PK: fmt.Sprint("ws#E#", table.Hash(fmt.Sprint(agent))), SK: stamp},
		A:    table.Key{PK: fmt.Sprint("ws#R#", table.Hash(fmt.Sprint(agent))), SK: stamp},
		Data: payload,
	}
}

// BenchmarkWrites has 32 writers each read a run and then store it with an
// event and a mark, as a report does. The two tables take turns, so that both
// meet the same machine.
func BenchmarkWrites(b *testing.B) {
	const rounds, each = 5, 150
	sizes := []int{100_000, 1_000_000}
	tables := []table.Table{seeded(b, sizes[0]), seeded(b, sizes[1])}
	spent := make([]time.Duration, len(tables))
	for round := range rounds {
		for i, t := range tables {
			start := time.Now()
			var group errgroup.Group
			for writer := range writers {
				group.Go(func() (err error) {
					for n := 0; n < each && err == nil; n++ {
						err = report(b, t, writer, sizes[i]+round*each+n)
					}
					return err
				})
			}
			must(b, group.Wait())
			spent[i] += time.Since(start)
		}
	}
	for i, size := range sizes {
		b.ReportMetric(rounds*writers*each/spent[i].Seconds(), fmt.Sprintf("writes/s@%d-rows", size))
	}
}

func seeded(b *testing.B, size int) table.Table {
	opened := open(b, filepath.Join(b.TempDir(), "perch.db"))
	var seeding errgroup.Group
	seeding.SetLimit(256)
	for rows := 0; rows < size; rows += table.MaxOps {
		ops := make([]table.Op, table.MaxOps)
		for i := range ops {
			ops[i] = table.Overwrite(event(rows/table.MaxOps%agents, rows+i))
		}
		seeding.Go(func() error { return opened.Write(b.Context(), ops...) })
	}
	must(b, seeding.Wait())
	return opened
}

func report(b *testing.B, t table.Table, agent, n int) error {
	added := event(agent, n)
	items, err := t.Get(b.Context(), table.Key{PK: added.A.PK, SK: "RUN"}, table.Key{PK: added.A.PK, SK: "IDEM#" + table.Hash(added.SK)})
	if err != nil {
		return err
	}
	run, mark := items[0], items[1]
	run.Data, mark.Expires = payload, time.Now().Add(time.Hour)
	return t.Write(b.Context(), table.Put(run), table.Put(mark), table.Overwrite(added))
}
