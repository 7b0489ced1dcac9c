// Package upstream is Perch's MCP client. It speaks Streamable HTTP in the
// revisions with and without sessions, the older HTTP+SSE transport, and stdio,
// and finds out by itself which one a server wants.
//
// It exists beside the SDKs' clients because a gateway needs two things that
// they do not give: JSON that passes through undecoded, and certainty that a
// request which may have run is never sent twice. Routing and recording belong
// to package gateway.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

const (
	// MaxMessageBytes bounds one message from a server. With its envelope, it
	// has to fit a Lambda reply.
	MaxMessageBytes = 4 << 20
	// ConnectTimeout is the usual bound on the opening of an HTTP session.
	ConnectTimeout = 20 * time.Second
	// bestEffortTimeout bounds a message whose outcome changes nothing, such as
	// a notice of cancellation.
	bestEffortTimeout = time.Second
)

// Request is one request to a server.
type Request struct {
	Method mcpgo.MCPMethod
	// Params may be those of a downstream client, in any revision. What its _meta
	// says of that client's own connection is replaced.
	Params mcp.Object
	// Tool is the definition of the tool that is called, if known. Revision
	// 2026-07-28 lets it ask for arguments to be repeated in headers.
	Tool mcp.Object
}

// Client talks to one server. It connects on first use and again after a
// session is lost, and is safe for concurrent use.
type Client struct {
	connect func(context.Context) (*session, error)
	// turn guards current and closed. It is a channel so that a caller who
	// waits for another's handshake can still give up.
	turn    chan struct{}
	current *session
	closed  bool
}

func newClient(connect func(context.Context) (*session, error)) *Client {
	return &Client{connect: connect, turn: make(chan struct{}, 1)}
}

// Do sends a request and returns its result, free of the fields that belong to
// one revision: see mcp.Message.Reply. The error is an *mcp.Error if the server answered with
// one. The request is repeated only if the server said that it had no such
// session, and then once.
func (c *Client) Do(ctx context.Context, req Request) (mcp.Object, error) {
	result, err := c.attempt(ctx, req)
	if errors.Is(err, errStale) {
		result, err = c.attempt(ctx, req)
	}
	return result, err
}

func (c *Client) attempt(ctx context.Context, req Request) (mcp.Object, error) {
	s, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	result, err := s.do(ctx, req)
	if errors.Is(err, errStale) {
		s.lost.Store(true)
	}
	return result, err
}

func (c *Client) session(ctx context.Context) (*session, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, interrupted(ctx)
	}
	if c.closed {
		return nil, fmt.Errorf("%w: the connection is closed", ErrUnreachable)
	}
	if c.current != nil && (c.current.lost.Load() || !c.current.transport.alive()) {
		c.current.transport.close()
		c.current = nil
	}
	if c.current == nil {
		s, err := c.connect(ctx)
		if err != nil {
			return nil, err
		}
		c.current = s
	}
	return c.current, nil
}

// Close ends the session: it deletes an HTTP one, and closes the stream of a
// stdio one. Later requests fail.
func (c *Client) Close() {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.current != nil {
		c.current.transport.close()
	}
	c.current, c.closed = nil, true
}

// transport carries the messages of one session.
type transport interface {
	// call sends a request and waits for its answer.
	call(ctx context.Context, m mcp.Message, r route) (mcp.Object, error)
	// send delivers a message that has no answer.
	send(ctx context.Context, m mcp.Message, r route) error
	alive() bool
	close()
}

// route is what HTTP repeats about a message in headers.
type route struct {
	version string
	headers map[string]string
}

type session struct {
	transport transport
	about     About
	lastID    atomic.Int64
	lost      atomic.Bool
}

func (s *session) do(ctx context.Context, req Request) (mcp.Object, error) {
	if ctx.Err() != nil {
		return nil, interrupted(ctx)
	}
	modern := mcpgo.IsModernProtocol(s.about.Protocol)
	m := mcp.Message{ID: mcp.Encode(s.lastID.Add(1)), Method: req.Method, Params: paramsFor(req.Params, s.about.Protocol)}
	r := route{version: s.about.Protocol, headers: m.Headers(req.Tool["inputSchema"])}

	result, err := s.transport.call(ctx, m, r)
	if err == nil {
		return neutral(result), nil
	}
	// Closing a request's own stream cancels it only in modern revisions.
	if _, http := s.transport.(*streamable); ctx.Err() != nil && (!http || !modern) && req.Method != mcpgo.MethodInitialize {
		notice, cancel := context.WithTimeout(context.WithoutCancel(ctx), bestEffortTimeout)
		defer cancel()
		_ = s.transport.send(notice, mcp.Message{Method: mcpgo.MethodNotificationCancelled, Params: mcp.Object{"requestId": m.ID}}, r)
	}
	return nil, err
}
