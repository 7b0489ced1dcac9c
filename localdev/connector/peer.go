package connector

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"perch/shared/gateway/upstream"
)

const (
	// maxLine leaves room for the largest file that a tool writes, escaped.
	maxLine = 64 << 20
	// lastWords is how long requests under way have to finish once the client has gone.
	lastWords = 5 * time.Second
)

// message is one line of JSON-RPC, in either direction.
type message struct {
	Version string             `json:"jsonrpc"`
	ID      json.RawMessage    `json:"id,omitempty"`
	Method  mcp.MCPMethod      `json:"method,omitempty"`
	Params  upstream.Object    `json:"params,omitzero"`
	Result  upstream.Object    `json:"result,omitzero"`
	Error   *upstream.RPCError `json:"error,omitempty"`
}

// peer is the client at the other end of stdio. Results pass through it
// undecoded, which mcp-go's stdio server does not allow.
type peer struct {
	// request runs in a goroutine of its own. notice runs in the order of arrival.
	request func(context.Context, message) (upstream.Object, *upstream.RPCError)
	notice  func(message)

	writing sync.Mutex
	out     io.Writer

	serial  atomic.Int64
	waiting sync.Map // from the id of our request to its chan message
	running sync.Map // from the id of the client's request to its context.CancelFunc
}

// serve answers until the input or ctx ends.
func (p *peer) serve(ctx context.Context, in io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var requests sync.WaitGroup
	lines, failed := readLines(ctx, in)
	for {
		select {
		case line := <-lines:
			p.receive(ctx, line, &requests)
		case <-ctx.Done():
			requests.Wait()
			return nil
		case err := <-failed:
			defer time.AfterFunc(lastWords, cancel).Stop()
			requests.Wait()
			return err
		}
	}
}

func readLines(ctx context.Context, in io.Reader) (<-chan []byte, <-chan error) {
	lines, failed := make(chan []byte), make(chan error, 1)
	go func() {
		scanner := bufio.NewScanner(in)
		scanner.Buffer(nil, maxLine)
		for scanner.Scan() {
			select {
			case lines <- bytes.Clone(scanner.Bytes()):
			case <-ctx.Done():
				return
			}
		}
		err := scanner.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("the client sent a message over the limit of %d MiB", maxLine>>20)
		}
		failed <- err
	}()
	return lines, failed
}

func (p *peer) receive(ctx context.Context, line []byte, requests *sync.WaitGroup) {
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return
	}
	var m message
	err := json.Unmarshal(line, &m)
	switch id := string(m.ID); {
	case err != nil && id == "":
		p.send(message{ID: json.RawMessage("null"), Error: &upstream.RPCError{Code: mcp.PARSE_ERROR, Message: "Each line must be one JSON-RPC message: " + err.Error()}})
	case err != nil:
		p.send(message{ID: m.ID, Error: &upstream.RPCError{Code: mcp.INVALID_REQUEST, Message: err.Error()}})
	case m.Method == "":
		if reply, ok := p.waiting.LoadAndDelete(id); ok {
			reply.(chan message) <- m
		}
	case m.Method == mcp.MethodNotificationCancelled:
		if cancel, ok := p.running.LoadAndDelete(string(m.Params["requestId"])); ok {
			cancel.(context.CancelFunc)()
		}
	default:
		p.notice(m)
		if id == "" {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		p.running.Store(id, cancel)
		requests.Go(func() {
			defer cancel()
			result, failure := p.answer(ctx, m)
			if _, wanted := p.running.LoadAndDelete(id); wanted {
				p.send(message{ID: m.ID, Result: result, Error: failure})
			}
		})
	}
}

// answer keeps a parser's panic on one file from ending the client's session.
func (p *peer) answer(ctx context.Context, m message) (result upstream.Object, failure *upstream.RPCError) {
	defer func() {
		if cause := recover(); cause != nil {
			result, failure = nil, &upstream.RPCError{Code: mcp.INTERNAL_ERROR, Message: fmt.Sprintf("perch connect failed on this request: %v", cause)}
		}
	}()
	return p.request(ctx, m)
}

func (p *peer) send(m message) {
	m.Version = mcp.JSONRPC_VERSION
	line := append(upstream.Encode(m), '\n')
	p.writing.Lock()
	defer p.writing.Unlock()
	_, _ = p.out.Write(line) // a client that has gone also ends the input
}

// ask sends the client a request, and waits for its result.
func (p *peer) ask(ctx context.Context, method mcp.MCPMethod) (upstream.Object, error) {
	id, reply := strconv.Quote("perch-"+strconv.FormatInt(p.serial.Add(1), 10)), make(chan message, 1)
	p.waiting.Store(id, reply)
	defer p.waiting.Delete(id)
	p.send(message{ID: json.RawMessage(id), Method: method})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case m := <-reply:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	}
}
