package fair

import (
	"context"
	"errors"

	"golang.org/x/sync/singleflight"
)

// Reads lets concurrent callers who ask the same question share one answer.
// A caller joins only a read that has yet to begin, so its answer is as fresh
// as a read of its own. The zero value is ready for use.
type Reads[V any] struct {
	// waiting has the callers of each key's next read, and turns holds that back until the one under way ends.
	waiting singleflight.Group
	turns   Turns[string]
}

// Do returns what read returns, or what another caller's read of the same key
// does. Others may hold the same value, so the caller must not change it.
func (r *Reads[V]) Do(ctx context.Context, key string, read func(context.Context) (V, error)) (V, error) {
	own := false
	answer, err, _ := r.waiting.Do(key, func() (any, error) {
		own = true
		release, err := r.turns.Take(ctx, key)
		if err != nil {
			return nil, err
		}
		defer release()
		r.waiting.Forget(key)
		return read(ctx)
	})
	if !own && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		return read(ctx) // it was another caller who left
	}
	value, _ := answer.(V) // there is none if the turn never came
	return value, err
}
