package tabletest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

func item(sk string, size int) table.Item {
	return table.Item{Key: table.Key{PK: "p", SK: sk}, Data: make([]byte, size)}
}

func TestMeterBillsWritesAsDynamoDBDoes(t *testing.T) {
	meter := tabletest.NewMeter(tabletest.Temp(t))
	indexed := func(sk string, size int) table.Item {
		it := item("indexed", size)
		it.A = table.Key{PK: "a", SK: sk}
		return it
	}
	due := func(second int64) table.Item {
		it := item("due", 1500)
		it.Due = table.Due{Queue: "q", At: time.Unix(second, 0)}
		return it
	}
	put := table.Overwrite
	for _, step := range []struct {
		name  string
		units int
		ops   []table.Op
	}{
		{"a plain put", 2, []table.Op{put(item("x", 1100))}},
		{"a failed condition", 2, []table.Op{table.Put(item("x", 1))}},
		{"the larger of old and new", 2, []table.Op{put(item("x", 1))}},
		{"a delete of nothing", 1, []table.Op{table.Remove(item("none", 0).Key)}},
		{"a check", 2, []table.Op{table.Present(item("x", 0).Key)}},
		{"a transaction, and an index at single price", 5, []table.Op{put(item("x", 1)), put(indexed("1", 1))}},
		{"an entry updated", 4, []table.Op{put(indexed("1", 1100))}},
		{"an entry moved", 5, []table.Op{put(indexed("2", 1))}},
		{"an entry deleted", 2, []table.Op{table.Remove(indexed("", 0).Key)}},
		{"due set", 3, []table.Op{put(due(1))}},
		{"due kept", 2, []table.Op{put(due(1))}},
		{"due moved", 4, []table.Op{put(due(2))}},
	} {
		if err := meter.Write(t.Context(), step.ops...); err != nil && !errors.Is(err, table.ErrConflict) {
			t.Fatal(err)
		}
		if got := meter.Take(); got.WriteUnits != step.units || got.Calls != 1 {
			t.Errorf("%s: got %+v, want %d units", step.name, got, step.units)
		}
	}
}

func TestMeterRoundsEachKeyButAWholePage(t *testing.T) {
	meter := tabletest.NewMeter(tabletest.Temp(t))
	a, b := item("a", 4200), item("b", 10)
	b.A = b.Key
	written := meter.Write(t.Context(), table.Put(a), table.Put(b))
	meter.Take()
	_, got := meter.Get(t.Context(), a.Key, b.Key, item("none", 0).Key)
	_, queried := meter.Query(t.Context(), table.Query{PK: "p"})
	_, indexed := meter.Query(t.Context(), table.Query{Index: table.ByA, PK: "p"})
	if err := errors.Join(written, got, queried, indexed); err != nil {
		t.Fatal(err)
	}
	if usage, want := meter.Take(), (tabletest.Usage{Calls: 3, Sequence: 3, ReadUnits: 4 + 2 + 0.5}); usage != want {
		t.Errorf("got %+v, want %+v", usage, want)
	}
}

func TestLaggingIndexShowsAWriteOnlyOnceCaughtUp(t *testing.T) {
	lagging := tabletest.Lag(t, tabletest.Temp(t))
	it := item("x", 1)
	it.A = it.Key
	count := func(index table.Index) int {
		page, err := lagging.Query(t.Context(), table.Query{Index: index, PK: "p"})
		if err != nil {
			t.Fatal(err)
		}
		return len(page.Items)
	}
	for stored, op := range []table.Op{table.Put(it), table.Remove(it.Key)} {
		if err := lagging.Write(t.Context(), op); err != nil {
			t.Fatal(err)
		}
		primary, stale := count(table.Primary), count(table.ByA)
		lagging.CatchUp()
		if primary != 1-stored || stale != stored || count(table.ByA) != primary {
			t.Errorf("write %d: table has %d, index had %d and has %d", stored, primary, stale, count(table.ByA))
		}
	}
}

func TestOnlyALostReplyLeavesItsWriteBehind(t *testing.T) {
	inner := tabletest.Temp(t)
	for faults, want := range map[tabletest.Faults]error{
		{Conflict: 1}:  table.ErrConflict,
		{Throttle: 1}:  table.ErrThrottled,
		{Timeout: 1}:   tabletest.ErrTimeout,
		{LostReply: 1}: tabletest.ErrTimeout,
	} {
		it := item(fmt.Sprint(faults), 1)
		err := tabletest.Inject(inner, 1, faults).Write(t.Context(), table.Put(it))
		stored, getErr := inner.Get(t.Context(), it.Key)
		if getErr != nil || !errors.Is(err, want) || stored[0].Exists() != (faults.LostReply > 0) {
			t.Errorf("%+v gave %v, and left %+v, %v", faults, err, stored, getErr)
		}
	}
}
