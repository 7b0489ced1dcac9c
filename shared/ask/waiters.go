package ask

import (
	"strings"
	"sync"
)

// waiters lets a change that this instance makes wake its own waiters before their next read.
// Nothing depends on it.
type waiters struct {
	mu sync.Mutex
	// waiting has the id of each waiter's question.
	waiting map[chan struct{}]string
}

// add returns a channel that receives after each change of a question, until remove is called.
func (w *waiters) add(id string) (changed <-chan struct{}, remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[chan struct{}]string{}
	}
	wake := make(chan struct{}, 1)
	w.waiting[wake] = strings.ToLower(id)
	return wake, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiting, wake)
	}
}

func (w *waiters) wake(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for wake, awaited := range w.waiting {
		if awaited != id {
			continue
		}
		select {
		case wake <- struct{}{}:
		default: // it has yet to act on an earlier change
		}
	}
}
