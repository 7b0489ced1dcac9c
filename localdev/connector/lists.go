package connector

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/connector/toolkit"
	mcpapi "perch/shared/api/mcp"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
)

// list puts what runs here after the first page of Perch's list. While Perch
// cannot be reached its own tools are still listed, and a call says why it fails.
func (c *connector) list(ctx context.Context, m mcp.Message, lean bool) (mcp.Object, error) {
	field, first := mcp.ListFields[m.Method], m.Params.Text("cursor") == ""
	brief, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	path := mcpPath
	if lean {
		path = mcpapi.LeanPath
	}
	result, err := c.perch.forwardTo(brief, path, m, run{})
	if _, refused := mcp.AsError(err); refused || (err != nil && !first) {
		return nil, err
	}
	if err != nil {
		c.Log.Warn("Perch did not give its list", "method", m.Method, "err", err)
	}
	listed := result.Objects(field)
	if m.Method == mcpgo.MethodToolsList {
		c.perch.remember(listed)
		c.noteUnconnected(listed)
	}
	entries := []json.RawMessage{}
	for _, entry := range listed {
		// The user's own server hides the tools and prompts of Perch's of the same name.
		if entry["uri"] != nil || entry["uriTemplate"] != nil || c.servers.owning(entry.Text("name")) == nil {
			entries = append(entries, mcp.Encode(entry))
		}
	}
	if first && m.Method == mcpgo.MethodToolsList {
		entries = append(entries, c.builtInTools(ctx, err != nil, lean)...)
	}
	if first {
		view, _ := c.localView(ctx)
		entries = append(entries, view.List(m.Method, m.Modern())...)
	}
	return result.With(field, entries), nil
}

// builtInTools lists the workspace tools, and Perch's own if it could not.
func (c *connector) builtInTools(ctx context.Context, withPerchs, lean bool) (entries []json.RawMessage) {
	if withPerchs {
		tools := perchTools()
		if lean {
			tools = mcpapi.Lean(tools)
		}
		for _, t := range tools {
			entries = append(entries, mcp.Encode(t.MCP()))
		}
	}
	on := c.toolsOn(c.likelyFolders(ctx))
	c.offered.Store(on)
	for _, t := range toolkit.Listed(on, lean) {
		entries = append(entries, mcp.Encode(t.MCP()))
	}
	return entries
}

// localView is the user's stdio servers as the key sees them, and those that gave no lists.
func (c *connector) localView(ctx context.Context) (view gateway.View, failed []gateway.ServerBrief) {
	if len(c.servers.own) == 0 {
		return view, nil
	}
	grant, _ := c.grant(ctx) // without one all is listed, and each call still needs Perch's authorization
	names := slices.Sorted(maps.Keys(c.servers.own))
	offers, errs := make([]gateway.Offer, len(names)), make([]error, len(names))
	var reads sync.WaitGroup
	for i, name := range names {
		reads.Go(func() { offers[i], errs[i] = c.servers.own[name].listBriefly(ctx) })
	}
	reads.Wait()
	var listed []gateway.Offer
	for i, name := range names {
		if errs[i] == nil {
			listed = append(listed, offers[i])
		} else if grant.Reach(policy.Target{Server: name}).Listed() {
			c.Log.Warn("a server is left out", "err", errs[i])
			failed = append(failed, gateway.ServerBrief{Name: name, Error: errs[i].Error()})
		}
	}
	return gateway.NewView(listed, grant), failed
}

func (c *connector) grant(ctx context.Context) (policy.Grant, error) {
	return askOrStart[policy.Grant](ctx, c, run{}, http.MethodGet, "/gateway/grant", nil)
}

// allTools returns every page of the whole tools/list, even if the client gets the lean one.
func (c *connector) allTools(ctx context.Context) (tools []mcp.Object, err error) {
	for params := (mcp.Object{}); ; {
		page, err := c.list(ctx, mcp.Message{Method: mcpgo.MethodToolsList, Params: params}, false)
		tools = append(tools, page.Objects("tools")...)
		if err != nil || page.Text("nextCursor") == "" {
			return tools, err
		}
		params = params.With("cursor", page.Text("nextCursor"))
	}
}
