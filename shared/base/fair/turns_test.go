package fair

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestATurnHoldsUpOnlyItsOwnKeyAndOnlyWhileTheCallerWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue Turns[int]
		var releases []func()
		for key := range 10_000 {
			release, err := queue.Take(t.Context(), key)
			if err != nil {
				t.Fatal(err)
			}
			releases = append(releases, release)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := queue.Take(ctx, 7); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a second turn at a held key gave %v, want the context's error", err)
		}

		for _, release := range releases {
			release()
		}
		release, err := queue.Take(t.Context(), 7)
		if err != nil {
			t.Fatal(err)
		}
		release()
		if len(queue.queues) != 0 {
			t.Errorf("%d queues are kept with nobody in them", len(queue.queues))
		}
	})
}
