package connector

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/config"
	"perch/localdev/server/daemon"
	"perch/shared/fleet/vocab"
	"perch/shared/gateway"
	"perch/shared/mcp"
)

// forwardTimeout bounds a request with its retries. It leaves Perch time to end a slow call itself, and say so.
const forwardTimeout = gateway.LocalRequestTimeout + 5*time.Second

const mcpPath = "/mcp"

// remote is the Perch to which the connector forwards.
type remote struct {
	Options
	// finding is held while Perch is looked for, or started.
	finding chan struct{}
	found   *client.Client
	// needed is set once a request has asked for Perch to be started.
	needed atomic.Bool
	// opensLinks is set if the client's handshake said that it takes URL elicitation.
	opensLinks atomic.Bool

	mu         sync.Mutex
	clientName string
	// schemas holds the input schemas last listed, which say what arguments go in headers.
	schemas map[string]json.RawMessage
}

func newRemote(o Options) *remote {
	return &remote{Options: o, finding: make(chan struct{}, 1), schemas: map[string]json.RawMessage{}}
}

// client returns a client of Perch. With start, it starts a local one if need be.
func (r *remote) client(ctx context.Context, start bool) (*client.Client, error) {
	r.needed.CompareAndSwap(false, start)
	select {
	case r.finding <- struct{}{}:
		defer func() { <-r.finding }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r.found == nil {
		endpoint, err := config.Resolve(r.Getenv, r.Dirs, config.AsAgent)
		if err != nil && start {
			endpoint, err = daemon.Ensure(ctx, r.Getenv, r.Dirs, config.AsAgent)
		}
		if err != nil {
			return nil, err
		}
		r.found = client.For(endpoint)
	}
	return r.found, nil
}

// startUnasked starts a local Perch for the session's hooks, unless a request has already tried to.
func (r *remote) startUnasked(ctx context.Context) {
	if !r.needed.Load() {
		_, _ = r.client(ctx, true) // the first call reports a failure
	}
}

// unsent reports whether a request never left. If so Perch is looked for
// anew next time, since a local one may be back on another port.
func (r *remote) unsent(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	if !ok || failure.Op != "dial" {
		return false
	}
	r.forget()
	return true
}

// forget makes the next request look for Perch, and its credential, anew.
func (r *remote) forget() {
	r.finding <- struct{}{}
	r.found = nil
	<-r.finding
}

func (r *remote) introduce(clientName string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clientName = clientName
}

// introduced is the name that the client gave itself.
func (r *remote) introduced() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clientName
}

// header says who is calling and for which run, and repeats what m's revision asks for.
func (r *remote) header(on run, m mcp.Message) http.Header {
	r.mu.Lock()
	defer r.mu.Unlock()
	header := http.Header{}
	header.Set(daemon.ClientHeader, daemon.Client{PID: os.Getpid(), Name: r.clientName}.Encode())
	if r.opensLinks.Load() {
		header.Set(mcp.ElicitationHeader, mcp.ElicitsURLs)
	}
	if on.agent != "" {
		header.Set("X-Perch-Agent", on.agent)
	}
	if on.id != "" {
		header.Set("X-Perch-Run", on.id)
	}
	if on.parent != "" {
		header.Set("X-Perch-Parent", on.parent)
	}
	for name, value := range m.Headers(r.schemas[m.Params.Text("name")]) {
		header.Set(name, value)
	}
	return header
}

// repeatable reports whether a request is safe to send twice.
func repeatable(m mcp.Message) bool {
	if m.Method == mcpgo.MethodToolsCall {
		own, ok := ownTool(m.Params.Text("name"))
		return ok && (own.ReadOnly || own.Idempotent || slices.Contains(vocab.ReportTools, own.Name))
	}
	return mcp.ListFields[m.Method] != ""
}

// forward sends a request to Perch in the client's own revision. A report
// carries one idempotency key through its retries, and a call that may have
// run on another server is never sent again.
func (r *remote) forward(ctx context.Context, m mcp.Message, on run) (mcp.Object, error) {
	return r.forwardTo(ctx, mcpPath, m, on)
}

func (r *remote) forwardTo(ctx context.Context, path string, m mcp.Message, on run) (mcp.Object, error) {
	header := r.header(on, m)
	header.Set("Idempotency-Key", rand.Text())
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	var result mcp.Object
	again := false
	err := retry.Brief.Do(ctx, func(error) bool { return again }, func() error {
		again = false
		perch, err := r.client(ctx, true)
		if err != nil {
			return err
		}
		result, err = post(ctx, perch, path, m, header)
		if retry.Unauthorized(err) {
			r.forget() // the user may sign in, or save another key, without restarting the client
		}
		if _, answered := mcp.AsError(err); answered || !retry.Passing(err) {
			return err
		}
		again = r.unsent(err) || repeatable(m)
		if !again {
			return fmt.Errorf("%w. The request may have run, so it was not sent again", err)
		}
		return err
	})
	return result, err
}

// remember keeps what later calls need of the tools that Perch has listed.
func (r *remote) remember(tools []mcp.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range tools {
		delete(r.schemas, t.Text("name"))
		if mcp.WantsHeaders(t["inputSchema"]) {
			r.schemas[t.Text("name")] = slices.Clone(t["inputSchema"]) // so as not to keep the whole list
		}
	}
}

func post(ctx context.Context, perch *client.Client, path string, m mcp.Message, header http.Header) (mcp.Object, error) {
	m.ID = mcp.Encode(1)
	answer, err := perch.Exchange(ctx, http.MethodPost, path, header, m.Encode())
	if err != nil {
		return nil, err
	}
	reply, err := mcp.Parse(answer.Body)
	if err != nil || (reply.Result == nil && reply.Error == nil) {
		return nil, perch.Refusal(answer)
	}
	return reply.Outcome()
}
