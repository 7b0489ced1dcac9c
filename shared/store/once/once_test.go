package once_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/store/once"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// rig is one table, on a clock that the test moves.
type rig struct {
	*testing.T
	table table.Table
	now   time.Time
	runs  atomic.Int32
}

func newRig(t *testing.T) *rig {
	unknown := func(_ context.Context, key table.Key) { t.Errorf("%v is of no declared kind", key) }
	return &rig{T: t, table: once.RecordKinds.GuardTable(tabletest.Temp(t), unknown), now: time.Date(2077, 3, 1, 9, 0, 0, 0, time.UTC)}
}

// instance shares nothing with another but the table.
func (r *rig) instance() *once.Store[string] {
	return once.New[string](r.table, func() time.Time { return r.now }, slog.New(slog.DiscardHandler))
}

func (r *rig) do(request, answer string) (string, error) {
	return r.instance().Do(r.Context(), request, func() (string, bool) {
		r.runs.Add(1)
		return answer, true
	})
}

func TestCopiesAtManyInstancesRunOnceAndShareTheAnswer(t *testing.T) {
	r := newRig(t)
	answers := make([]string, 8)
	var copies sync.WaitGroup
	for i := range answers {
		copies.Go(func() {
			var err error
			if answers[i], err = r.do("request", rand.Text()); err != nil {
				t.Error(err)
			}
		})
	}
	copies.Wait()
	for _, answer := range answers {
		if answer != answers[0] || answer == "" || r.runs.Load() != 1 {
			t.Fatalf("%d runs gave %q", r.runs.Load(), answers)
		}
	}
	if answer, _ := r.do("another request", "its own"); answer != "its own" {
		t.Errorf("another request got %q", answer)
	}
}

func TestTableHoldsNeitherTheRequestNorTheAnswer(t *testing.T) {
	r := newRig(t)
	if _, err := r.do("private-request", "private-answer"); err != nil {
		t.Fatal(err)
	}
	page, err := r.table.Scan(t.Context(), "")
	if err != nil || len(page.Items) != 2 {
		t.Fatalf("got %v, %v", page.Items, err)
	}
	for _, item := range page.Items {
		if strings.Contains(item.PK+item.SK, "private") || bytes.Contains(item.Data, []byte("private")) || item.Expires.IsZero() {
			t.Errorf("stored %+v", item)
		}
	}
}

func TestAnswerLargerThanAnItemComesBackWhole(t *testing.T) {
	r := newRig(t)
	var large strings.Builder
	for large.Len() < 4*table.MaxItemBytes {
		large.WriteString(rand.Text())
	}
	if _, err := r.do("request", large.String()); err != nil {
		t.Fatal(err)
	}
	if answer, err := r.do("request", ""); answer != large.String() {
		t.Errorf("got %d of %d bytes, %v", len(answer), large.Len(), err)
	}
}

func TestLateRepeatIsRefusedAndDoesNotRun(t *testing.T) {
	r := newRig(t)
	if _, err := r.do("request", "first"); err != nil {
		t.Fatal(err)
	}
	r.now = r.now.Add(once.Answered - time.Second)
	if answer, err := r.do("request", "second"); answer != "first" {
		t.Errorf("got %q, %v", answer, err)
	}
	r.now = r.now.Add(time.Second)
	if answer, err := r.do("request", "third"); !errors.Is(err, once.ErrNoAnswer) || r.runs.Load() != 1 {
		t.Errorf("got %q, %v after %d runs", answer, err, r.runs.Load())
	}
}

func TestWorkThatWasCutOffIsNotRunAgain(t *testing.T) {
	r := newRig(t)
	func() {
		defer func() { _ = recover() }()
		_, _ = r.instance().Do(t.Context(), "request", func() (string, bool) { panic("killed") })
	}()
	r.now = r.now.Add(time.Minute)
	if _, err := r.do("request", "second"); !errors.Is(err, once.ErrNoAnswer) || r.runs.Load() != 0 {
		t.Errorf("got %v after %d runs", err, r.runs.Load())
	}
}

func TestAnswerThatIsNotFinalLetsARepeatRun(t *testing.T) {
	r := newRig(t)
	if answer, err := r.instance().Do(t.Context(), "request", func() (string, bool) { return "busy", false }); answer != "busy" {
		t.Fatalf("got %q, %v", answer, err)
	}
	if answer, err := r.do("request", "done"); answer != "done" {
		t.Errorf("got %q, %v", answer, err)
	}
}

// resent writes twice, as an SDK does that missed the first reply.
type resent struct{ table.Table }

func (t resent) Write(ctx context.Context, ops ...table.Op) error {
	if err := t.Table.Write(ctx, ops...); err != nil {
		return err
	}
	return t.Table.Write(ctx, ops...)
}

func TestClaimThatMeetsItsOwnWriteStillRuns(t *testing.T) {
	r := newRig(t)
	r.table = resent{r.table}
	if answer, err := r.do("request", "done"); answer != "done" {
		t.Errorf("got %q, %v", answer, err)
	}
}
