package connector

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/connector/toolkit"
	mcpapi "perch/shared/api/mcp"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream"
)

// list puts what runs here after the first page of the Perch's list. While the
// Perch cannot be reached its own tools are still listed, and a call says why it fails.
func (c *connector) list(ctx context.Context, m message) (upstream.Object, error) {
	field, first := mcpapi.ListField(m.Method), m.Params.Text("cursor") == ""
	brief, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	result, err := c.perch.forward(brief, m, run{})
	entries := append([]upstream.Object{}, result.Objects(field)...)
	if _, refused := errors.AsType[*upstream.RPCError](err); refused || (err != nil && !first) {
		return nil, err
	}
	if err != nil {
		c.Log.Warn("Perch did not give its list", "method", m.Method, "err", err)
		if m.modern() {
			result = private(result)
		}
	}
	if m.Method == mcp.MethodToolsList {
		c.perch.remember(entries)
		if err != nil {
			for _, t := range perchTools() {
				entries = append(entries, upstream.ObjectOf(t.MCP()))
			}
		}
		if first {
			on := c.toolsOn(c.likelyFolders(ctx))
			c.offered.Store(on)
			for _, t := range toolkit.Tools(on) {
				entries = append(entries, upstream.ObjectOf(t.MCP()))
			}
		}
	}
	if m.Method == mcp.MethodToolsList || m.Method == mcp.MethodPromptsList {
		// The user's own server hides one of the same name in the Perch.
		entries = slices.DeleteFunc(entries, func(e upstream.Object) bool { return c.servers.owning(e.Text("name")) != nil })
	}
	if first {
		entries = append(entries, c.localEntries(ctx, m)...)
	}
	return result.With(field, entries), nil
}

// localEntries lists what the key may use of the user's stdio servers.
func (c *connector) localEntries(ctx context.Context, m message) (entries []upstream.Object) {
	if len(c.servers.own) == 0 {
		return nil
	}
	grant, _ := c.grant(ctx) // without one all is listed, and each call is still asked about
	for _, s := range c.servers.listAll(ctx) {
		switch {
		case s.err != nil:
			c.Log.Warn("a server is left out", "err", s.err)
		case m.Method == mcp.MethodToolsList:
			for _, t := range s.permitted(grant, s.Lists) {
				entries = append(entries, upstream.ToolForClient(t.With("name", gateway.Prefixed(s.name, t.Text("name"))), m.modern()))
			}
		case grant.Allows(s.name, ""):
			entries = append(entries, s.offers(m.Method, s.Lists)...)
		}
	}
	return entries
}

func (s *server) offers(method mcp.MCPMethod, lists upstream.Lists) (entries []upstream.Object) {
	switch method {
	case mcp.MethodResourcesList:
		return lists.Resources
	case mcp.MethodResourcesTemplatesList:
		return lists.Templates
	}
	for _, prompt := range lists.Prompts {
		entries = append(entries, prompt.With("name", gateway.Prefixed(s.name, prompt.Text("name"))))
	}
	return entries
}

func (c *connector) grant(ctx context.Context) (gateway.Grant, error) {
	return insist[gateway.Grant](ctx, c, run{}, http.MethodGet, "/gateway/grant", nil)
}

// allTools returns every page of tools/list.
func (c *connector) allTools(ctx context.Context) (tools []upstream.Object, err error) {
	for params := (upstream.Object{}); ; {
		page, err := c.list(ctx, message{Method: mcp.MethodToolsList, Params: params})
		if tools = append(tools, page.Objects("tools")...); err != nil || page.Text("nextCursor") == "" {
			return tools, err
		}
		params = params.With("cursor", page.Text("nextCursor"))
	}
}
