package mcp

import (
	"context"
	"sync"
)

// Running holds the requests that are under way, so that a client can cancel
// its own. client tells apart the clients that share it.
type Running struct{ cancels sync.Map }

// Start returns a request's context. finish releases it, and reports whether the client still wants a reply.
func (r *Running) Start(ctx context.Context, client string, request Message) (_ context.Context, finish func() bool) {
	ctx, cancel := context.WithCancel(ctx)
	key := [2]string{client, string(request.ID)}
	r.cancels.Store(key, cancel)
	return ctx, func() bool {
		cancel()
		_, wanted := r.cancels.LoadAndDelete(key)
		return wanted
	}
}

// Cancel acts on a notifications/cancelled.
func (r *Running) Cancel(client string, notification Message) {
	if cancel, ok := r.cancels.LoadAndDelete([2]string{client, string(notification.Params["requestId"])}); ok {
		cancel.(context.CancelFunc)()
	}
}

// Waiting matches the replies on a stream with the requests that were sent on it.
type Waiting struct{ replies sync.Map }

// Add returns the channel on which a request's reply will come. Call forget when done waiting.
func (w *Waiting) Add(request Message) (_ <-chan Message, forget func()) {
	reply := make(chan Message, 1)
	w.replies.Store(string(request.ID), reply)
	return reply, func() { w.replies.Delete(string(request.ID)) }
}

// Deliver passes a reply on, or drops it if no request waits for it.
func (w *Waiting) Deliver(reply Message) {
	if waiting, ok := w.replies.LoadAndDelete(string(reply.ID)); ok {
		waiting.(chan Message) <- reply
	}
}
