package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
	"perch/shared/store/paging"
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
	// ConnectURL is set if the server's tools wait for an account.
	ConnectURL string `json:"connect_url,omitempty"`
}

// Overview lists the workspace's servers for an agent.
func (s *Service) Overview(ctx context.Context, key access.Principal) (Overview, error) {
	view, err := s.usable(ctx, key)
	if err != nil {
		return Overview{}, err
	}
	out := view.Overview()
	for i, srv := range view.servers {
		if !srv.unlisted() || !srv.Checked.NeedsAccount {
			continue
		}
		refusal := s.askToConnect(ctx, key, srv, errNeedsAccount)
		if _, told := fault.As(refusal); !told {
			return Overview{}, refusal
		}
		out.Servers[i].Error = refusal.Error()
		if connect, ok := errors.AsType[*ConnectError](refusal); ok {
			out.Servers[i].ConnectURL = connect.URL
		}
	}
	return out, nil
}

// Overview counts each server's allowed tools.
func (v View) Overview() Overview {
	out := Overview{Servers: []ServerBrief{}}
	for _, srv := range v.servers {
		brief := ServerBrief{Name: srv.Name, Tools: len(srv.allowedTools(v.grant))}
		if srv.Checked.Failure != "" {
			brief.Error = srv.Checked.explain(srv.Name)
		}
		out.Servers = append(out.Servers, brief)
	}
	return out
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

// ToolQuery asks for a page of a server's tools, or for one of them.
type ToolQuery struct {
	Server string `json:"server,omitempty"`
	Tool   string `json:"tool,omitempty"`
	Cursor string `json:"cursor,omitempty"`
}

// ListTools returns the definitions of the tools that a key may call on one
// server. A catalog server is asked; for the workspace's own, the stored copy answers.
func (s *Service) ListTools(ctx context.Context, caller Caller, q ToolQuery) (ToolList, error) {
	srv, grant, err := s.locate(ctx, caller.Principal, q.Server)
	if err != nil {
		return ToolList{}, err
	}
	if srv.public != nil {
		if srv, err = s.listCatalog(ctx, caller, grant, srv); err != nil {
			return ToolList{}, err
		}
		return srv.ListTools(grant, q, s.catalog.maxChars)
	}
	if lack := srv.lacksAccount(); lack != nil && srv.unlisted() && grant.Reach(srv.target("")).Listed() {
		return ToolList{}, s.askToConnect(ctx, caller.Principal, srv, lack)
	}
	if srv.ListedAt.IsZero() {
		return ToolList{}, srv.explainUnknown(Tools, q.Tool, grant)
	}
	return srv.ListTools(grant, q, 0)
}

// ListTools answers a query about this server. untrustedChars, unless zero,
// marks the server as a public one and bounds the page.
func (srv Offer) ListTools(grant policy.Grant, q ToolQuery, untrustedChars int) (ToolList, error) {
	if err := grant.Reach(srv.target("")).Err(); err != nil {
		return ToolList{}, err
	}
	out, budget := ToolList{Server: srv.Name}, toolPageBytes
	if q.Cursor == "" {
		out.Instructions, out.CustomInstructions = srv.about.Instructions, srv.Instructions
	}
	if untrustedChars > 0 {
		budget = min(budget, untrustedChars)
		out.Untrusted, out.Notice, out.Instructions = true, UntrustedNotice(srv.Name), text.Chars(out.Instructions, budget)
	} else if srv.Checked.Failure != "" {
		out.Notice = srv.Checked.explain(srv.Name) + ". These are the tools that it last listed."
	}

	var all []json.RawMessage
	for _, e := range srv.allowedTools(grant) {
		if q.Tool != "" && q.Tool != e.name && q.Tool != e.prefixed {
			continue
		}
		definition := mcp.Encode(e.original)
		if out.Untrusted && len(definition) > budget {
			definition = mcp.Encode(mcp.Object{}.With("name", preview(e.name, maxHitChars)).With("description",
				fmt.Sprintf("%s [Cut by Perch: its definition has %d characters, and the limit is %d.]",
					preview(e.original.Text("description"), budget/2), len(definition), budget)))
		}
		all = append(all, definition)
	}
	if q.Tool != "" && len(all) == 0 {
		if denied := srv.tools.find(q.Tool); denied != nil {
			return out, grant.Decide(srv.target(denied.name)).Err()
		}
		return out, srv.explainUnknown(Tools, q.Tool, grant)
	}
	page, err := pageOf(all, q.Cursor, budget)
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
	Ask         bool            `json:"ask,omitempty" doc:"The server's filter holds each call for a person's approval."`
	Reason      string          `json:"reason,omitempty" doc:"Why it is denied or held."`
	ReadOnly    bool            `json:"read_only,omitempty" doc:"Its server marks it so."`
}

// Tools returns all that a server offers to the caller's agents, whatever the policy.
func (s *Service) Tools(ctx context.Context, caller access.Principal, name string) ([]Tool, error) {
	srv, err := s.loadOffer(ctx, caller, name)
	if err != nil {
		return nil, err
	}
	p, _, err := s.loadPolicy(ctx, caller.Workspace)
	if err != nil {
		return nil, err
	}
	tools := make([]Tool, len(srv.tools.entries))
	for i, e := range srv.tools.entries {
		tools[i] = Tool{Name: e.name, ListedAs: e.prefixed, Description: e.original.Text("description"), InputSchema: e.original["inputSchema"], Allowed: true, ReadOnly: e.readOnly}
		decision := policy.Grant{Servers: p.Servers}.Decide(srv.target(e.name))
		if decision.Cause == policy.ByServerFilter && decision.Verdict != policy.Allowed {
			tools[i].Allowed, tools[i].Ask, tools[i].Reason = decision.Listed(), decision.Verdict == policy.Ask, decision.Reason
		}
	}
	return tools, nil
}

// ToolPage returns one page of Tools.
func (s *Service) ToolPage(ctx context.Context, caller access.Principal, name string, r paging.Request) (paging.Of[Tool], error) {
	tools, err := s.Tools(ctx, caller, name)
	if err != nil {
		return paging.Of[Tool]{}, err
	}
	return pageByPosition(tools, r)
}
