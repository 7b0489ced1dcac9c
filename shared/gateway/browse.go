package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
)

// Overview names the servers that a key can use.
type Overview struct {
	Servers []ServerBrief `json:"servers"`
}

// ServerBrief is a server in an Overview.
type ServerBrief struct {
	Name  string `json:"name"`
	Tools int    `json:"tools"`
	Error string `json:"error,omitempty"`
}

// Overview lists the workspace's servers for an agent.
func (s *Service) Overview(ctx context.Context, key access.Principal) (Overview, error) {
	view, grant, err := s.usable(ctx, key)
	out := Overview{Servers: []ServerBrief{}}
	for _, srv := range view.servers {
		brief := ServerBrief{Name: srv.Name}
		for _, e := range srv.tools.entries {
			if grant.Allows(srv.Name, e.name) {
				brief.Tools++
			}
		}
		if srv.Checked.Failure != "" {
			brief.Error = srv.Checked.explain(srv.Name)
		}
		out.Servers = append(out.Servers, brief)
	}
	return out, err
}

// ToolList is a page of one server's tools, under their own names.
type ToolList struct {
	Server             string            `json:"server"`
	Notice             string            `json:"notice,omitempty"`
	Untrusted          bool              `json:"untrusted,omitempty"`
	Instructions       string            `json:"instructions,omitempty"`
	CustomInstructions string            `json:"custom_instructions,omitempty"`
	Tools              []json.RawMessage `json:"tools"`
	NextCursor         string            `json:"next_cursor,omitempty"`
}

// toolPageBytes is about what a client lets one result have: 25,000 tokens.
const toolPageBytes = 80_000

// ListTools returns the definitions of the tools that a key may call on one
// server, or of one of them. A catalog server is asked; for the workspace's
// own, the stored copy answers.
func (s *Service) ListTools(ctx context.Context, caller Caller, server, tool, cursor string) (ToolList, error) {
	srv, grant, err := s.lookUp(ctx, caller.Principal, server)
	out, budget := ToolList{Server: server}, toolPageBytes
	switch {
	case fault.Is(err, fault.KindNotFound) && s.catalog != nil && CheckServerName(server) != nil:
		var tools []mcp.Object
		if server, tools, err = s.listCatalog(ctx, caller, grant, server); err != nil {
			return out, err
		}
		out.Server, srv = server, offered{record{Name: server}, &offer{tools: newShelf("catalog", tools, "")}}
		out.Untrusted, out.Notice, budget = true, UntrustedNotice(server), min(budget, s.catalog.maxChars)
	case err != nil:
		return out, err
	case !grant.Reaches(server) || srv.ListedAt.IsZero():
		return out, srv.lacks("tool", tool, grant)
	case srv.Checked.Failure != "":
		out.Notice = srv.Checked.explain(server) + ". These are the tools that it last listed."
	}

	var all []json.RawMessage
	for _, e := range srv.tools.entries {
		if (tool == "" || tool == e.name || tool == e.prefixed) && grant.Allows(server, e.name) {
			definition := mcp.Encode(e.original)
			if out.Untrusted && len(definition) > budget {
				definition = mcp.Encode(mcp.Object{}.With("name", preview(e.name, maxHitChars)).With("description",
					fmt.Sprintf("%s [Cut by Perch: its definition has %d characters, and the limit is %d.]",
						preview(e.original.Text("description"), budget/2), len(definition), budget)))
			}
			all = append(all, definition)
		}
	}
	if tool != "" && len(all) == 0 {
		return out, cmp.Or(grant.Check(server, tool), srv.lacks("tool", tool, grant))
	}
	if cursor == "" {
		out.Instructions, out.CustomInstructions = srv.about.Instructions, srv.Instructions
	}
	page, err := pageOf(all, cursor, budget)
	out.Tools, out.NextCursor = append([]json.RawMessage{}, page.Entries...), page.Next
	return out, err
}

// Tool is a tool as an admin sees it.
type Tool struct {
	Name        string          `json:"name"`
	ListedAs    string          `json:"listed_as"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
	Allowed     bool            `json:"allowed" doc:"Whether the server's filter lets it through."`
}

// Tools returns all that a server offers to agents, whatever the policy.
func (s *Service) Tools(ctx context.Context, workspace, name string) ([]Tool, error) {
	srv, err := s.loadOffered(ctx, workspace, name)
	if err != nil {
		return nil, err
	}
	p, err := s.Policy(ctx, workspace)
	if err != nil {
		return nil, err
	}
	tools := make([]Tool, len(srv.tools.entries))
	for i, e := range srv.tools.entries {
		tools[i] = Tool{e.name, e.prefixed, e.original.Text("description"), e.original["inputSchema"], policy.Grant{Servers: p.Servers}.Allows(name, e.name)}
	}
	return tools, nil
}
