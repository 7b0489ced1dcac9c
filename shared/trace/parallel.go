package trace

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// parallel bounds the traces or blobs that one request or job works on at once.
const parallel = 16

// inParallel calls do for each index below n, and stops at an error.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(parallel)
	for i := range n {
		work.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i)
		})
	}
	return work.Wait()
}

// onceEach loads the value of each key once, however many goroutines ask for it.
type onceEach[K comparable, V any] struct {
	load func(context.Context, K) (V, error)

	mu     sync.Mutex
	loaded map[K]func() (V, error)
}

func (o *onceEach[K, V]) get(ctx context.Context, key K) (V, error) {
	o.mu.Lock()
	if o.loaded == nil {
		o.loaded = map[K]func() (V, error){}
	}
	if o.loaded[key] == nil {
		o.loaded[key] = sync.OnceValues(func() (V, error) { return o.load(ctx, key) })
	}
	value := o.loaded[key]
	o.mu.Unlock()
	return value()
}
