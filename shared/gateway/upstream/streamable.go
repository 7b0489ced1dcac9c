package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

const (
	// maxStreamBytes bounds all that a server sends in reply to one request,
	// notifications included.
	maxStreamBytes = 4 * MaxMessageBytes
	// lingerTimeout is how long the end of a stream is awaited after its
	// answer. Only a stream that was read to its end leaves a connection to reuse.
	lingerTimeout = 5 * time.Millisecond
	// minResumePause keeps a server that ends each stream at once from being
	// polled in a tight loop.
	minResumePause = 50 * time.Millisecond
)

var errOldTransport = errors.New("speaks only the HTTP+SSE transport")

// streamable is the Streamable HTTP transport: one POST for each request.
type streamable struct {
	*peer
	// sessionID and version are written only during the handshake.
	sessionID string
	version   string
	forgotten atomic.Bool
}

func (s *streamable) header(r route) http.Header {
	header := http.Header{"Accept": {"application/json, " + eventStream}}
	if r.version != "" {
		header.Set(mcpgo.HeaderProtocolVersion, r.version)
	}
	if s.sessionID != "" {
		header.Set(mcpgo.HeaderSessionID, s.sessionID)
	}
	for name, value := range r.headers {
		header.Set(name, value)
	}
	return header
}

func (s *streamable) call(ctx context.Context, m mcp.Message, r route) (mcp.Object, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	resp, err := s.request(ctx, http.MethodPost, s.address, s.header(r), m.Encode())
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	opening := m.Method == mcpgo.MethodInitialize || m.Method == mcpgo.MethodServerDiscover
	if opening {
		s.sessionID = resp.Header.Get(mcpgo.HeaderSessionID)
	}
	if resp.StatusCode == http.StatusOK && mediaType(resp) == eventStream {
		result, err := s.follow(ctx, hangUp, resp.Body, m, r)
		if _, denied := errors.AsType[*Denial](err); denied { // of a later exchange, so this request may have run
			err = fmt.Errorf("%w: it stopped accepting the token during the call", ErrHungUp)
		}
		return result, err
	}

	body, err := s.readBody(ctx, resp)
	if err != nil {
		return nil, err
	}
	reply, err := parseMessage(body)
	answered := err == nil && isReplyTo(reply, m.ID)
	switch {
	case resp.StatusCode < 300 && answered:
		return reply.Outcome()
	case resp.StatusCode < 300 && err != nil:
		return nil, err
	case resp.StatusCode < 300:
		return nil, fmt.Errorf("%w: it answers another request", ErrMalformed)
	case challenged(resp):
		return nil, s.refusal(resp, body)
	case !opening && s.stale(resp.StatusCode, body, reply, r):
		s.forgotten.Store(resp.StatusCode == http.StatusNotFound)
		return nil, fmt.Errorf("%w (%w)", errStale, s.refusal(resp, body))
	case !opening && answered && reply.Error != nil && bytes.Equal(reply.ID, m.ID):
		return nil, reply.Error // modern revisions give some errors a status
	}
	return nil, s.refusal(resp, body)
}

// stale reports whether a refusal says that the session no longer holds. The
// rule is 404, but servers modelled on the TypeScript SDK's examples say 400.
// A modern server that is rolled back refuses the revision instead.
func (s *streamable) stale(status int, body []byte, reply mcp.Message, r route) bool {
	if mcpgo.IsModernProtocol(r.version) {
		return reply.Error != nil && reply.Error.Code == mcpgo.UNSUPPORTED_PROTOCOL_VERSION
	}
	return s.sessionID != "" && (status == http.StatusNotFound ||
		status == http.StatusBadRequest && bytes.Contains(bytes.ToLower(body), []byte("session id")))
}

// follow reads a request's stream up to its answer. A server of legacy revisions
// may end the stream early and expect to be asked for the rest, which does not
// run the request again.
func (s *streamable) follow(ctx context.Context, hangUp func(), body io.ReadCloser, m mcp.Message, r route) (mcp.Object, error) {
	defer func() { body.Close() }()
	events := newEventReader(body, maxStreamBytes)
	for {
		event, err := events.next()
		if err != nil {
			if ctx.Err() != nil || errors.Is(err, ErrTooLarge) || events.lastID == "" || mcpgo.IsModernProtocol(r.version) {
				return nil, s.failure(ctx, ErrHungUp, err)
			}
			rest, err := s.resume(ctx, events, r)
			if err != nil {
				return nil, err
			}
			body.Close()
			body = rest
			events.reset(body)
			continue
		}
		if event.name == "endpoint" {
			return nil, errOldTransport
		}
		if !event.isMessage() {
			continue
		}
		reply, err := parseMessage(event.data)
		switch {
		case err != nil:
			return nil, err
		case isReplyTo(reply, m.ID):
			defer time.AfterFunc(lingerTimeout, hangUp).Stop()
			_, _ = io.Copy(io.Discard, body)
			return reply.Outcome()
		case isRequest(reply):
			if err := s.send(ctx, answerTo(reply), route{version: r.version}); err != nil {
				return nil, err
			}
		}
	}
}

func (s *streamable) resume(ctx context.Context, events *eventReader, r route) (io.ReadCloser, error) {
	select {
	case <-ctx.Done():
		return nil, interrupted(ctx)
	case <-time.After(max(events.retry, minResumePause)):
	}
	header := s.header(r)
	header.Set(mcpgo.HeaderLastEventID, events.lastID)
	resp, err := s.request(ctx, http.MethodGet, s.address, header, nil)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK || mediaType(resp) != eventStream {
		resp.Body.Close()
		return nil, ErrHungUp
	}
	return resp.Body, nil
}

func (s *streamable) send(ctx context.Context, m mcp.Message, r route) error {
	if m.Method == mcpgo.MethodNotificationInitialized {
		s.version = r.version
	}
	return s.deliver(ctx, s.address, s.header(r), m)
}

func (s *streamable) alive() bool { return true }

func (s *streamable) close() {
	if s.sessionID == "" || s.forgotten.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), bestEffortTimeout)
	defer cancel()
	if resp, err := s.request(ctx, http.MethodDelete, s.address, s.header(route{version: s.version}), nil); err == nil {
		resp.Body.Close()
	}
}
