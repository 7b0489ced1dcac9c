package connector

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/localdev/connector/toolkit"
	mcpapi "perch/shared/api/mcp"
	"perch/shared/mcp"
)

// How long a handshake waits for Perch's instructions, with and without a saved copy to fall back on.
const (
	refreshWait = 250 * time.Millisecond
	firstWait   = 2 * time.Second
)

// handshake answers initialize and server/discover.
func (c *connector) handshake(ctx context.Context, m mcp.Message) mcp.Object {
	instructions := cmp.Or(c.perch.instructions(ctx, m), mcpapi.Instructions)
	if tools := toolkit.Instructions(c.toolsOn(c.roots.known()), c.Lean); tools != "" {
		instructions += "\n\n" + tools
	}
	return m.Handshake(instructions, true)
}

// instructions returns Perch's, which include those of its servers. If Perch is
// down or slow it returns the last saved copy, or "". It never starts a daemon.
func (r *remote) instructions(ctx context.Context, m mcp.Message) string {
	endpoint, err := config.Resolve(r.Getenv, r.Dirs, config.AsAgent)
	// Policy makes them differ by key. The local daemon's port changes, so it goes by its folder.
	owner := endpoint.URL + " " + endpoint.Key
	if err != nil || endpoint.Source == config.FromDaemon {
		owner = r.Dirs.Data
	}
	path := filepath.Join(r.Dirs.State, "instructions", fmt.Sprintf("%.12x", sha256.Sum256([]byte(owner))))
	saved, _ := os.ReadFile(path) // there is none before Perch's first answer
	if err != nil {
		return string(saved)
	}

	latest := make(chan string, 1)
	go func() { // outlives the handshake, so that a late answer is saved for the next session
		result, _ := post(context.WithoutCancel(ctx), client.For(endpoint), mcpPath, m, r.header(run{}, m)) // the first call reports a failure
		text := cmp.Or(result.Text("instructions"), string(saved))
		if text != string(saved) {
			if err := config.WritePrivate(path, []byte(text)); err != nil {
				r.Log.Warn("Perch's instructions were not saved", "err", err)
			}
		}
		latest <- text
	}()
	wait := refreshWait
	if saved == nil {
		wait = firstWait
	}
	select {
	case text := <-latest:
		return text
	case <-time.After(wait):
		return string(saved)
	}
}
