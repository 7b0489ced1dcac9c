package connector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/sync/semaphore"

	"perch/shared/mcp"
)

const (
	// drainTimeout is how long requests under way have to finish once the client has gone.
	drainTimeout = 5 * time.Second
	// Requests of over largeLine bytes take turns once those under way have maxLine together.
	largeLine = 256 << 10
)

// peer is the client at the other end of stdio. Results pass through it
// undecoded, which mcp-go's stdio server does not allow.
type peer struct {
	// request runs in a goroutine of its own. notice runs in the order of arrival.
	request func(context.Context, mcp.Message) (mcp.Object, error)
	notice  func(mcp.Message)

	writing sync.Mutex
	out     io.Writer

	serial  atomic.Int64
	waiting mcp.Waiting
	running mcp.Running
	large   *semaphore.Weighted
}

// serve answers until the input or ctx ends.
func (p *peer) serve(ctx context.Context, in io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var requests sync.WaitGroup
	p.large = semaphore.NewWeighted(maxLine)
	lines, failed := readLines(ctx, in)
	for {
		select {
		case line := <-lines:
			p.receive(ctx, line, &requests)
		case <-ctx.Done():
			requests.Wait()
			return nil
		case err := <-failed:
			defer time.AfterFunc(drainTimeout, cancel).Stop()
			requests.Wait()
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

func (p *peer) receive(ctx context.Context, l line, requests *sync.WaitGroup) {
	text := bytes.TrimSpace(bytes.TrimPrefix(l.text, []byte("\ufeff")))
	if len(text) == 0 {
		return
	}
	err := mcp.CheckSize(text)
	if l.tooLong {
		err = fmt.Errorf("the request is over the limit of %d MiB", maxLine>>20)
	}
	if err != nil {
		p.send(mcp.Message{ID: l.id(), Error: &mcp.Error{Code: mcpgo.INVALID_REQUEST, Message: err.Error()}})
		return
	}
	m, err := mcp.Parse(text)
	switch id := string(m.ID); {
	case err != nil && id == "":
		p.send(mcp.Unparsable("Each line must be one JSON-RPC message: " + err.Error()))
	case err != nil:
		p.send(mcp.Message{ID: m.ID, Error: &mcp.Error{Code: mcpgo.INVALID_REQUEST, Message: err.Error()}})
	case m.Method == "":
		p.waiting.Deliver(m)
	case m.Method == mcpgo.MethodNotificationCancelled:
		p.running.Cancel("", m)
	default:
		p.notice(m)
		if id == "" {
			return
		}
		weight := int64(0)
		if len(text) > largeLine {
			weight = int64(len(text))
		}
		if p.large.Acquire(ctx, weight) != nil {
			return // the session is over
		}
		ctx, finish := p.running.Start(ctx, "", m)
		requests.Go(func() {
			defer p.large.Release(weight)
			reply := m.Reply(p.answer(ctx, m))
			if finish() {
				p.send(reply)
			}
		})
	}
}

// answer keeps a parser's panic on one file from ending the client's session.
func (p *peer) answer(ctx context.Context, m mcp.Message) (result mcp.Object, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &mcp.Error{Code: mcpgo.INTERNAL_ERROR, Message: fmt.Sprintf("perch connect failed on this request: %v", cause)}
		}
	}()
	return p.request(ctx, m)
}

func (p *peer) send(m mcp.Message) {
	line := append(m.Encode(), '\n')
	p.writing.Lock()
	defer p.writing.Unlock()
	_, _ = p.out.Write(line) // a client that has gone also ends the input
}

// ask sends the client a request, and waits for its result.
func (p *peer) ask(ctx context.Context, method mcpgo.MCPMethod) (mcp.Object, error) {
	request := mcp.Message{ID: mcp.Encode(fmt.Sprint("perch-", p.serial.Add(1))), Method: method}
	reply, forget := p.waiting.Add(request)
	defer forget()
	p.send(request)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case m := <-reply:
		return m.Outcome()
	}
}
