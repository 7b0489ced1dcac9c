package sqlite_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/table"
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
// event and a mark, as a report does, on tables of two sizes.
func BenchmarkWrites(b *testing.B) {
	opened := open(b, filepath.Join(b.TempDir(), "perch.db"))
	rows := 0
	for _, size := range []int{100_000, 1_000_000} {
		var seeding errgroup.Group
		seeding.SetLimit(256)
		for ; rows < size; rows += table.MaxOps {
			ops := make([]table.Op, table.MaxOps)
			for i := range ops {
				ops[i] = table.Overwrite(event(rows/table.MaxOps%agents, rows+i))
			}
			seeding.Go(func() error { return opened.Write(b.Context(), ops...) })
		}
		must(b, seeding.Wait())

		b.Run(fmt.Sprint("rows=", size), func(b *testing.B) {
			const each = 500
			start := time.Now()
			var group errgroup.Group
			for writer := range writers {
				group.Go(func() (err error) {
					for n := 0; n < each && err == nil; n++ {
						err = report(b, opened, writer, 10*size+n)
					}
					return err
				})
			}
			must(b, group.Wait())
			b.ReportMetric(writers*each/time.Since(start).Seconds(), "writes/s")
		})
	}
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
