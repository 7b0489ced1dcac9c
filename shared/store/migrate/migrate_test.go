package migrate_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"perch/shared/store/kind"
	"perch/shared/store/migrate"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// notes is a table of five notes, whose scan has one item on each page.
type notes struct {
	table.Table
	t *testing.T
	// onChange is called with each note that a step is about to change.
	onChange func(table.Item)
	scans    int
}

func newNotes(t *testing.T) *notes {
	n := &notes{Table: tabletest.Temp(t), t: t, onChange: func(table.Item) {}}
	for i := range 5 {
		n.must(n.Write(t.Context(), table.Put(table.Item{Key: table.Key{PK: "NOTE", SK: fmt.Sprint(i)}}.With(""))))
	}
	return n
}

func (n *notes) Scan(ctx context.Context, cursor string) (table.Page, error) {
	n.scans++
	return n.Query(ctx, table.Query{PK: "NOTE", Limit: 1, Cursor: cursor})
}

func (n *notes) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// run takes a step for each letter, which appends it.
func (n *notes) run(ctx context.Context, letters string) error {
	var steps []migrate.Step
	for letter := range strings.SplitSeq(letters, "") {
		steps = append(steps, migrate.Step{Name: letter, Kind: kind.Kind{PK: "NOTE", SK: "{n}"}, Change: func(_ context.Context, it table.Item) ([]table.Op, error) {
			text, err := table.Decode[string](it)
			if err != nil || strings.Contains(text, letter) {
				return nil, err
			}
			n.onChange(it)
			return []table.Op{table.Put(it.With(text + letter))}, nil
		}})
	}
	return migrate.Run(ctx, n, steps, time.Now())
}

func (n *notes) expect(want string) {
	n.t.Helper()
	texts, err := table.Records[string](n.t.Context(), n, table.Query{PK: "NOTE"})
	if got := strings.Join(texts, ","); got != want || err != nil {
		n.t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestOnlyTheStepsAddedSinceAreTaken(t *testing.T) {
	n := newNotes(t)
	n.must(n.run(t.Context(), "a"))
	first := n.scans
	n.must(n.run(t.Context(), "abc"))
	n.must(n.run(t.Context(), "abc"))
	n.expect("abc,abc,abc,abc,abc")
	if n.scans != 3*first {
		t.Errorf("three steps read %d pages, and one %d", n.scans, first)
	}
}

func TestLiveWritesAndDeletionsAreKept(t *testing.T) {
	n := newNotes(t)
	n.onChange = func(it table.Item) {
		switch {
		case it.SK == "1" && string(it.Data) == `""`:
			n.must(n.Write(t.Context(), table.Put(it.With("X"))))
		case it.SK == "3":
			n.must(n.Write(t.Context(), table.Delete(it)))
		}
	}
	n.must(n.run(t.Context(), "a"))
	n.expect("a,Xa,a,a")
}

func TestAPanicHoldsUpLaterStepsButNoOtherItem(t *testing.T) {
	n := newNotes(t)
	n.onChange = func(it table.Item) {
		if it.SK == "1" {
			panic("bad record")
		}
	}
	if err := n.run(t.Context(), "ab"); !strings.Contains(fmt.Sprint(err), "migrate a of {NOTE 1}: panic: bad record") {
		t.Errorf("got %v", err)
	}
	n.expect("a,,a,a,a")
	n.onChange = func(table.Item) {}
	n.must(n.run(t.Context(), "ab"))
	n.expect("ab,ab,ab,ab,ab")
}

func TestARunNearItsDeadlineHandsOverAtItsPage(t *testing.T) {
	n := newNotes(t)
	short, cancel := context.WithTimeout(t.Context(), 59*time.Second)
	defer cancel()
	due := func() int {
		items, err := table.Collect(table.DueItems(t.Context(), n, migrate.Queue, time.Now().Add(time.Hour)), 0)
		n.must(err)
		return len(items)
	}
	n.must(n.run(short, "a"))
	n.must(n.run(short, "a"))
	n.expect("a,a,,,")
	asked := due()
	n.must(n.run(t.Context(), "a"))
	n.expect("a,a,a,a,a")
	if asked != 1 || due() != 0 {
		t.Errorf("%d wake-ups midway, and %d at the end", asked, due())
	}
}

func TestARestoreDuringAStepHasItTakenAgain(t *testing.T) {
	n := newNotes(t)
	n.onChange = func(it table.Item) {
		if it.SK == "4" {
			restored := table.Item{Key: table.Key{PK: "NOTE", SK: "0"}}.With("")
			n.must(n.Write(t.Context(), table.Overwrite(restored), migrate.Restart(time.Now())))
		}
	}
	n.must(n.run(t.Context(), "a"))
	n.must(n.run(t.Context(), "a"))
	n.expect("a,a,a,a,a")
}
