package upstream

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"perch/shared/mcp"
)

// NewStdio returns a client for a server that reads and writes one message on
// each line. start launches it, on first use and again after it has gone; its
// context ends with that one request, and must not bound the process. Closing
// what start returned has to end the process and unblock reads and writes.
func NewStdio(start func(ctx context.Context) (io.ReadWriteCloser, error)) *Client {
	return newClient(func(ctx context.Context) (*session, error) {
		pipe, err := start(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		w := newPipeTransport(pipe)
		// The handshake goes first here, because some older servers exit on a
		// method that they do not know.
		s, err := initialize(ctx, w, TransportStdio)
		if _, refused := mcp.AsError(err); refused {
			if modern, modernErr := discover(ctx, w, TransportStdio); modernErr == nil {
				return modern, nil
			}
		}
		if err != nil {
			w.close()
			return nil, err
		}
		return s, nil
	})
}

func newPipeTransport(pipe io.ReadWriteCloser) *duplex {
	lines := newLineScanner(pipe)
	next := func() (mcp.Message, error) {
		for lines.Scan() {
			// Many servers print a banner or a log among their messages.
			if m, err := parseMessage(bytes.Clone(lines.Bytes())); err == nil {
				return m, nil
			}
		}
		return mcp.Message{}, endOfLines(lines)
	}

	// A write to a process that has stopped reading blocks until the pipe is
	// closed. It keeps the turn until then, while its caller is free to leave.
	turn := make(chan struct{}, 1)
	write := func(ctx context.Context, m mcp.Message) error {
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return interrupted(ctx)
		}
		written := make(chan error, 1)
		go func() {
			defer func() { <-turn }()
			_, err := pipe.Write(append(m.Encode(), '\n'))
			written <- err
		}()
		select {
		case err := <-written:
			if err != nil {
				return ErrHungUp
			}
			return nil
		case <-ctx.Done():
			return interrupted(ctx)
		}
	}
	return newDuplex(next, write, func() { _ = pipe.Close() })
}
