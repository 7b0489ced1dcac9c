package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"perch/shared/mcp"
)

// maxQuiet is how long a stream may be silent and still be trusted. Lambda
// freezes a process between requests, and a stream that died meanwhile would
// swallow the answer to a call that ran.
const maxQuiet = 4 * time.Minute

// sse is the HTTP+SSE transport of 2024-11-05: requests are posted to an
// address that the stream names, and are answered on the stream.
type sse struct {
	*duplex
	// lastEvent is the wall clock of the last event, which unlike the monotonic
	// one is sure to move while the process is frozen.
	lastEvent atomic.Int64
}

func (s *sse) alive() bool {
	return s.duplex.alive() && time.Since(time.Unix(s.lastEvent.Load(), 0)) < maxQuiet
}

func (p *peer) openSSE(ctx context.Context) (*sse, error) {
	// The stream outlives the request that opens it, once it is open.
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	resp, err := p.request(life, http.MethodGet, p.address, http.Header{"Accept": {eventStream}}, nil) //nolint:bodyclose // by shutdown
	if err != nil {
		hangUp()
		return nil, err
	}
	shutdown := func() {
		hangUp()
		resp.Body.Close()
	}
	events := newEventReader(resp.Body, 0)
	postTo, err := p.readEndpoint(resp, events)
	if err != nil {
		shutdown()
		return nil, err
	}

	s := &sse{}
	s.lastEvent.Store(time.Now().Unix())
	next := func() (mcp.Message, error) {
		for {
			e, err := events.next()
			if err != nil {
				return mcp.Message{}, err
			}
			s.lastEvent.Store(time.Now().Unix())
			if e.isMessage() {
				return parseMessage(e.data)
			}
		}
	}
	write := func(ctx context.Context, m mcp.Message) error {
		err := p.deliver(ctx, postTo, nil, m)
		if refusal, ok := errors.AsType[*statusError](err); ok && refusal.status == http.StatusNotFound {
			return errStale
		}
		return err
	}
	s.duplex = newDuplex(next, write, shutdown)
	return s, nil
}

// readEndpoint reads the stream's first event, which says where requests go.
func (p *peer) readEndpoint(resp *http.Response, events *eventReader) (*url.URL, error) {
	if resp.StatusCode != http.StatusOK || mediaType(resp) != eventStream {
		return nil, p.refusal(resp, nil)
	}
	first, err := events.next()
	if err != nil || first.name != "endpoint" {
		return nil, fmt.Errorf("%w: its stream names no endpoint", ErrMalformed)
	}
	postTo, err := resp.Request.URL.Parse(strings.TrimSpace(string(first.data)))
	if err != nil || Origin(postTo) != Origin(p.address) {
		return nil, errForeignEndpoint
	}
	return postTo, nil
}

var errForeignEndpoint = fmt.Errorf("%w: its stream names an endpoint at another origin", ErrMalformed)
