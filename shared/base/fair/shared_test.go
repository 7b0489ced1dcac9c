package fair_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"perch/shared/base/fair"
)

// Each caller makes a change and then reads. No answer may be from before the caller's own change.
func TestASharedReadNeverMissesAnEarlierWrite(t *testing.T) {
	var reads fair.Reads[int64]
	var stored atomic.Int64
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range 300 {
				written := stored.Add(1)
				got, err := reads.Do(t.Context(), "key", func(context.Context) (int64, error) {
					value := stored.Load()
					runtime.Gosched()
					return value, nil
				})
				if err != nil || got < written {
					t.Errorf("read %d, %v after writing %d", got, err, written)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestCallersWhoComeDuringAReadShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads fair.Reads[int64]
		var begun atomic.Int64
		finish := make(chan struct{})
		read := func(context.Context) (int64, error) {
			number := begun.Add(1)
			<-finish
			return number, nil
		}
		answers := make([]int64, 5)
		var callers sync.WaitGroup
		for i, key := range []string{"a", "b", "a", "a", "a"} {
			callers.Go(func() { answers[i], _ = reads.Do(t.Context(), key, read) })
			synctest.Wait()
		}
		close(finish)
		callers.Wait()
		if want := []int64{1, 2, 3, 3, 3}; !slices.Equal(answers, want) {
			t.Errorf("the callers got the reads %v, want %v", answers, want)
		}
	})
}

func TestACallerWhoLeavesFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads fair.Reads[string]
		finish := make(chan struct{})
		read := func(context.Context) (string, error) {
			<-finish
			return "answer", nil
		}
		leaving, leave := context.WithCancel(t.Context())
		answers, errs := make([]string, 3), make([]error, 3)
		var callers sync.WaitGroup
		for i, ctx := range []context.Context{t.Context(), leaving, t.Context()} {
			callers.Go(func() { answers[i], errs[i] = reads.Do(ctx, "key", read) })
			synctest.Wait()
		}
		leave()
		synctest.Wait()
		close(finish)
		callers.Wait()
		if !errors.Is(errs[1], context.Canceled) || errs[2] != nil || answers[2] != "answer" {
			t.Errorf("got %q and %v", answers, errs)
		}
	})
}
