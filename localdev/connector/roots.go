package connector

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// rootsTimeout is how long a call waits for the client to list its roots.
const rootsTimeout = 10 * time.Second

// roots keeps the folders that the client has open.
type roots struct {
	client *peer
	log    *slog.Logger
	// offered is set if the client's handshake said that it has roots.
	offered atomic.Bool
	// fallback is for a client without roots, and chosen for one that lists none.
	fallback, chosen []string
	changed          func(folders []string)

	mu      sync.Mutex
	folders []string
	// asked, unless nil, is closed when the latest request for them is answered.
	asked chan struct{}
}

// project is the folder whose settings apply.
func project(folders []string) string {
	if len(folders) == 0 {
		return ""
	}
	return folders[0]
}

// refresh asks a client that has sessions for its roots.
func (r *roots) refresh() {
	if !r.offered.Load() {
		return
	}
	asked := make(chan struct{})
	r.mu.Lock()
	r.asked = asked
	r.mu.Unlock()
	go func() {
		defer close(asked)
		listed, err := r.client.ask(context.Background(), mcpgo.MethodListRoots)
		if err != nil {
			r.log.Warn("the client did not list its roots", "err", err)
			return
		}
		r.mu.Lock()
		if r.asked == asked {
			r.folders = r.parse(listed)
		}
		r.mu.Unlock()
		r.changed(r.known())
	}()
}

func (r *roots) parse(listed mcp.Object) (folders []string) {
	for _, root := range listed.Objects("roots") {
		if path, err := workspace.PathOfURI(root.Text("uri")); err != nil {
			r.log.Warn("a root is left out", "err", err)
		} else {
			folders = append(folders, path)
		}
	}
	if len(folders) == 0 {
		return r.chosen
	}
	return folders
}

// known returns the folders that the client last listed.
func (r *roots) known() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.folders
}

// wait returns the folders once no request for them is open.
func (r *roots) wait(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, rootsTimeout)
	defer cancel()
	for answered := chan struct{}(nil); ; {
		r.mu.Lock()
		folders, asked := r.folders, r.asked
		r.mu.Unlock()
		if asked == nil && r.offered.Load() { // a call has come before the end of the handshake
			r.refresh()
			continue
		}
		if asked == answered {
			return folders, nil
		}
		select {
		case <-asked:
			answered = asked
		case <-ctx.Done():
			return nil, fault.Unavailable("The client said that it has roots, but has not listed them, so there is no workspace yet")
		}
	}
}

// errAskForRoots means that a call must come again, with the client's roots.
var errAskForRoots = errors.New("the client has not sent its roots")

// rootsRequest is how revision 2026-07-28 asks for them.
var rootsRequest = mcp.Object{}.With("resultType", mcpgo.ResultTypeInputRequired).
	With("inputRequests", mcp.Object{}.With("roots", mcp.Object{}.With("method", mcpgo.MethodListRoots).With("params", struct{}{})))

// forCall returns the folders that a workspace tool may use. Revision
// 2026-07-28 has no notice of a change, so its clients are asked on each call.
func (r *roots) forCall(ctx context.Context, m mcp.Message) ([]string, error) {
	if !m.Modern() {
		return r.wait(ctx)
	}
	if m.Params.Object("_meta").Object(mcpgo.MetaKeyClientCapabilities).Object("roots") == nil {
		return r.fallback, nil
	}
	listed := m.Params.Object("inputResponses").Object("roots")
	if listed == nil {
		return nil, errAskForRoots
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.folders = r.parse(listed)
	return r.folders, nil
}
