package upstream

import (
	"context"
	"errors"
	"sync"

	"perch/shared/mcp"
)

// duplex is a transport whose answers all arrive on one stream, in any order.
type duplex struct {
	write    func(ctx context.Context, m mcp.Message) error
	shutdown func()

	waiting mcp.Waiting

	// life ends with the stream, and its cause is what waiting calls fail with.
	life   context.Context
	cancel context.CancelCauseFunc
}

// newDuplex reads messages with next until that fails.
func newDuplex(next func() (mcp.Message, error), write func(context.Context, mcp.Message) error, shutdown func()) *duplex {
	d := &duplex{write: write, shutdown: sync.OnceFunc(shutdown)}
	d.life, d.cancel = context.WithCancelCause(context.Background())
	go func() {
		for {
			m, err := next()
			if err != nil {
				d.end(err)
				return
			}
			d.dispatch(m)
		}
	}()
	return d
}

func (d *duplex) dispatch(m mcp.Message) {
	if isRequest(m) {
		ctx, cancel := context.WithTimeout(context.Background(), bestEffortTimeout)
		defer cancel()
		_ = d.write(ctx, answerTo(m)) // the call that needed it fails in its own time
		return
	}
	d.waiting.Deliver(m)
}

func (d *duplex) call(ctx context.Context, m mcp.Message, _ route) (mcp.Object, error) {
	answer, forget := d.waiting.Add(m)
	defer forget()
	if err := d.write(ctx, m); err != nil {
		return nil, err
	}
	select {
	case reply := <-answer:
		return reply.Outcome()
	case <-ctx.Done():
		return nil, interrupted(ctx)
	case <-d.life.Done():
		if len(answer) > 0 { // it answered, and then left
			return (<-answer).Outcome()
		}
		return nil, context.Cause(d.life)
	}
}

func (d *duplex) send(ctx context.Context, m mcp.Message, _ route) error { return d.write(ctx, m) }

func (d *duplex) alive() bool { return d.life.Err() == nil }

func (d *duplex) close() { d.end(ErrHungUp) }

// end fails every waiting call, and returns once the stream is shut.
func (d *duplex) end(err error) {
	if !errors.Is(err, ErrTooLarge) && !errors.Is(err, ErrMalformed) {
		err = ErrHungUp
	}
	d.cancel(err)
	d.shutdown()
}
