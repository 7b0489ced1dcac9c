package fair

import (
	"context"
	"sync"
)

// Turns queues the goroutines that work on the same thing, and no others. The
// zero value is ready for use.
type Turns[K comparable] struct {
	mu     sync.Mutex
	queues map[K]*turnQueue
}

type turnQueue struct {
	// held has a value while it is somebody's turn. Unlike a mutex, a channel
	// lets a waiter leave when its context ends.
	held chan struct{}
	// members counts the holder and the waiters.
	members int
}

// Take waits for the caller's turn at key, which lasts until it calls release.
func (t *Turns[K]) Take(ctx context.Context, key K) (release func(), err error) {
	queue := t.join(key)
	select {
	case queue.held <- struct{}{}:
		return func() {
			<-queue.held
			t.leave(key, queue)
		}, nil
	case <-ctx.Done():
		t.leave(key, queue)
		return nil, ctx.Err()
	}
}

func (t *Turns[K]) join(key K) *turnQueue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[K]*turnQueue{}
	}
	queue := t.queues[key]
	if queue == nil {
		queue = &turnQueue{held: make(chan struct{}, 1)}
		t.queues[key] = queue
	}
	queue.members++
	return queue
}

func (t *Turns[K]) leave(key K, queue *turnQueue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue.members--
	if queue.members == 0 {
		delete(t.queues, key)
	}
}
