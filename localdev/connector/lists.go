package connector

import (
	"context"
	"net/http"
	"slices"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/connector/toolkit"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// list puts what runs here after the first page of the Perch's list. While the
// Perch cannot be reached its own tools are still listed, and a call says why it fails.
func (c *connector) list(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	field, first := mcp.ListFields[m.Method], m.Params.Text("cursor") == ""
	brief, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	result, err := c.perch.forward(brief, m, run{})
	entries := append([]mcp.Object{}, result.Objects(field)...)
	if _, refused := mcp.AsError(err); refused || (err != nil && !first) {
		return nil, err
	}
	if err != nil {
		c.Log.Warn("Perch did not give its list", "method", m.Method, "err", err)
	}
	if m.Method == mcpgo.MethodToolsList {
		c.perch.remember(entries)
		if err != nil {
			for _, t := range perchTools() {
				entries = append(entries, mcp.ObjectOf(t.MCP()))
			}
		}
		if first {
			on := c.toolsOn(c.likelyFolders(ctx))
			c.offered.Store(on)
			for _, t := range toolkit.Tools(on) {
				entries = append(entries, mcp.ObjectOf(t.MCP()))
			}
		}
	}
	if m.Method == mcpgo.MethodToolsList || m.Method == mcpgo.MethodPromptsList {
		// The user's own server hides one of the same name in the Perch.
		entries = slices.DeleteFunc(entries, func(e mcp.Object) bool { return c.servers.owning(e.Text("name")) != nil })
	}
	if first {
		entries = append(entries, c.localEntries(ctx, m)...)
	}
	return result.With(field, entries), nil
}

// localEntries lists what the key may use of the user's stdio servers.
func (c *connector) localEntries(ctx context.Context, m mcp.Message) (entries []mcp.Object) {
	if len(c.servers.own) == 0 {
		return nil
	}
	grant, _ := c.grant(ctx) // without one all is listed, and each call is still asked about
	for _, s := range c.servers.listAll(ctx) {
		switch {
		case s.err != nil:
			c.Log.Warn("a server is left out", "err", s.err)
		case m.Method == mcpgo.MethodToolsList:
			for _, t := range s.permitted(grant, s.Lists) {
				if !m.Modern() {
					t, _ = mcp.ToolForLegacy(t)
				}
				entries = append(entries, t.With("name", mcp.Prefixed(s.name, t.Text("name"))))
			}
		case grant.Allows(s.name, ""):
			entries = append(entries, s.offers(m.Method, s.Lists)...)
		}
	}
	return entries
}

func (s *server) offers(method mcpgo.MCPMethod, lists upstream.Lists) (entries []mcp.Object) {
	switch method {
	case mcpgo.MethodResourcesList:
		return lists.Resources
	case mcpgo.MethodResourcesTemplatesList:
		return lists.Templates
	}
	for _, prompt := range lists.Prompts {
		entries = append(entries, prompt.With("name", mcp.Prefixed(s.name, prompt.Text("name"))))
	}
	return entries
}

func (c *connector) grant(ctx context.Context) (policy.Grant, error) {
	return insist[policy.Grant](ctx, c, run{}, http.MethodGet, "/gateway/grant", nil)
}

// allTools returns every page of tools/list.
func (c *connector) allTools(ctx context.Context) (tools []mcp.Object, err error) {
	for params := (mcp.Object{}); ; {
		page, err := c.list(ctx, mcp.Message{Method: mcpgo.MethodToolsList, Params: params})
		if tools = append(tools, page.Objects("tools")...); err != nil || page.Text("nextCursor") == "" {
			return tools, err
		}
		params = params.With("cursor", page.Text("nextCursor"))
	}
}
