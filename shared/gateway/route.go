package gateway

import (
	"context"
	"encoding/json"
	"strings"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/ask"
	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// The methods here return a result in the form of upstream.Client.Do. Their
// errors are a server's own *mcp.Error, or a fault: NotFound for a name
// that leads nowhere, and another kind for a call that was refused or got no
// answer.

// ToolCall is a call of one server's tool.
type ToolCall struct {
	Server string
	// Tool is the tool's own name, or its prefixed one.
	Tool string
	// Params are those of tools/call. Their name is ignored.
	Params mcp.Object
	// Check, unless nil, may refuse the call once the tool's definition is known.
	Check func(definition mcp.Object) error
}

// CallTool calls a tool of one of the workspace's servers or, failing that, of
// the catalog's. A call that the policy holds waits for its answer, and then returns a *HeldError.
func (s *Service) CallTool(ctx context.Context, caller Caller, call ToolCall) (mcp.Object, error) {
	result, err := s.callTool(ctx, caller, call, nil)
	closed, err := s.awaitAnswer(ctx, caller.Principal, err, s.hasWholeLimit)
	if closed != nil {
		return s.callTool(ctx, caller, call, closed)
	}
	return result, err
}

func (s *Service) callTool(ctx context.Context, caller Caller, call ToolCall, waited *ask.Question) (mcp.Object, error) {
	srv, grant, err := s.locate(ctx, caller.Principal, call.Server)
	if err != nil {
		return nil, err
	}
	if srv.public != nil {
		return s.callCatalog(ctx, caller, grant, srv, call, waited)
	}
	tool := srv.tools.find(call.Tool)
	if tool == nil {
		asksIfConnected := srv.takesConnect() && (call.Tool == ConnectTool || call.Tool == mcp.Prefixed(srv.Name, ConnectTool))
		if asksIfConnected && srv.lacksAccount() == nil && !srv.unlisted() && grant.Reach(srv.target("")).Listed() {
			return srv.connectedResult(grant), nil
		}
		return nil, s.refuseUnknown(ctx, caller, srv, grant, Tools, call.Tool, call.Params["arguments"])
	}
	decision := grant.Decide(srv.target(tool.name))
	if call.Check != nil && decision.Listed() {
		if err := call.Check(tool.original); err != nil {
			return nil, err
		}
	}
	result, err := s.relay(ctx, caller, srv, relayRequest{
		Request: upstream.Request{Method: mcpgo.MethodToolsCall, Params: call.Params.With("name", tool.name), Tool: tool.original},
		label:   tool.prefixed, input: call.Params["arguments"], decision: decision, waited: waited,
	})
	if err == nil && srv.about.Resources && HasLinks(result) {
		// The call has run, so its result goes out even if this cannot be read.
		if view, err := s.usable(ctx, caller.Principal); err == nil {
			result = view.resourceServers().relink(srv.Name, result)
		}
	}
	return result, err
}

// lookUp reads one of the workspace's own servers, the key's account on it and the key's policy, all current.
func (s *Service) lookUp(ctx context.Context, key access.Principal, name string) (srv Offer, grant policy.Grant, err error) {
	if err := key.Require(access.Report); err != nil {
		return srv, grant, err
	}
	at := serverKey(key.Workspace, name)
	expected, _ := s.accountKinds.Get(at)
	err = table.Retry(ctx, func() error {
		holder, err := s.holderOf(ctx, key, expected)
		if err != nil {
			return err
		}
		items, err := s.Table.Get(ctx, append([]table.Key{at, policyKey(key.Workspace)}, accountKeys(key.Workspace, name, holder, expected)...)...)
		if err != nil {
			return err
		}
		p, err := s.policies.of(items[1])
		if err != nil {
			return err
		}
		grant = p.Grant(key)
		if !items[0].Exists() {
			return noSuchServer(name)
		}
		srv.record, err = s.servers.of(items[0])
		if err != nil {
			return err
		}
		if srv.accountKind() != expected {
			expected = srv.accountKind()
			s.accountKinds.Add(at, expected)
			return table.ErrConflict
		}
		srv, err = srv.heldBy(holder, items[2:])
		if err != nil {
			return err
		}
		srv.prepared, err = s.offerOf(ctx, srv.record)
		return err
	})
	return srv, grant, err
}

// explainUnknown explains why a server has no tool or prompt of this name.
func (srv Offer) explainUnknown(list ListKind, name string, grant policy.Grant) error {
	if err := grant.Reach(srv.target("")).Err(); err != nil {
		return err
	}
	if own, held := srv.heldName(list, name); held {
		target := srv.target(own)
		if list != Tools {
			target.Tool, target.Held = "", true
		}
		return grant.Decide(target).Err()
	}
	if srv.ListedAt.IsZero() && srv.Checked.Failure != "" {
		return fault.Unavailable("%s", srv.Checked.explain(srv.Name))
	}
	return fault.NotFound("Unknown %s: server %s has none named %.200q", strings.TrimSuffix(string(list), "s"), srv.Name, name)
}

// GetPrompt answers prompts/get.
func (s *Service) GetPrompt(ctx context.Context, caller Caller, params mcp.Object) (mcp.Object, error) {
	name := params.Text("name")
	server, prefixed := mcp.ServerOf(name)
	if !prefixed {
		text, err := s.Instructions(ctx, caller.Workspace)
		if err == nil && (name != InstructionsPrompt || text == "") {
			err = fault.NotFound("Unknown prompt %.200q", name)
		}
		return instructionsResult("", text), err
	}
	srv, grant, err := s.lookUp(ctx, caller.Principal, server)
	if err == nil {
		srv, err = s.withLists(ctx, caller.Principal, srv, grant)
	}
	if err != nil {
		return nil, err
	}
	if name == srv.customPrompt() && grant.Reach(srv.target("")).Listed() {
		return instructionsResult(server, srv.Instructions), nil
	}
	prompt := srv.prompts.byKey[name]
	if prompt == nil {
		return nil, s.refuseUnknown(ctx, caller, srv, grant, Prompts, name, mcp.Encode(params.Without("_meta")))
	}
	return s.relay(ctx, caller, srv, relayRequest{
		Request: upstream.Request{Method: mcpgo.MethodPromptsGet, Params: params.With("name", prompt.name)},
		label:   server + " prompts/get", input: mcp.Encode(params.Without("_meta")), decision: grant.Decide(srv.target("")),
	})
}

// ReadResource answers resources/read.
func (s *Service) ReadResource(ctx context.Context, caller Caller, params mcp.Object) (mcp.Object, error) {
	asked := params.Text("uri")
	srv, grant, uri, err := s.findResource(ctx, caller, asked)
	if err != nil {
		return nil, err
	}
	result, err := s.relay(ctx, caller, srv, relayRequest{
		Request: upstream.Request{Method: mcpgo.MethodResourcesRead, Params: params.With("uri", uri)},
		label:   srv.Name + " resources/read", input: mcp.Encode(mcp.Object{}.With("uri", uri)), decision: grant.Decide(srv.target("")),
	})
	return RestoreURI(result, uri, asked), err
}

// findResource also returns the server's spelling of the URI.
func (s *Service) findResource(ctx context.Context, caller Caller, uri string) (Offer, policy.Grant, string, error) {
	if err := caller.Require(access.Report); err != nil {
		return Offer{}, policy.Grant{}, "", err
	}
	view, err := s.usable(ctx, caller.Principal)
	if err != nil {
		return Offer{}, policy.Grant{}, "", err
	}
	srv, theirs, err := view.resourceServers().route(uri)
	if err == nil {
		srv, err = s.withAccount(ctx, caller.Principal, srv)
	}
	return srv, view.grant, theirs, err
}

// Complete answers completion/complete. Completions come with each keystroke,
// so they are not recorded.
func (s *Service) Complete(ctx context.Context, caller Caller, params mcp.Object) (mcp.Object, error) {
	srv, grant, ref, err := s.findCompleter(ctx, caller, params.Object("ref"))
	if err != nil {
		return nil, err
	}
	if ref == nil || !srv.about.Completions {
		return mcp.Object{"completion": json.RawMessage(`{"values":[]}`)}, nil
	}
	return s.relay(ctx, caller, srv, relayRequest{
		Request:  upstream.Request{Method: mcpgo.MethodCompletionComplete, Params: params.With("ref", ref)},
		decision: grant.Decide(srv.target("")),
	})
}

// findCompleter returns the reference in its server's spelling, or nil for a
// prompt of Perch's own.
func (s *Service) findCompleter(ctx context.Context, caller Caller, ref mcp.Object) (Offer, policy.Grant, mcp.Object, error) {
	if ref.Text("type") == "ref/resource" {
		srv, grant, uri, err := s.findResource(ctx, caller, ref.Text("uri"))
		return srv, grant, ref.With("uri", uri), err
	}
	if ref.Text("type") != "ref/prompt" {
		return Offer{}, policy.Grant{}, nil, fault.Invalid("ref", "ref must have the type ref/prompt or ref/resource")
	}
	name := ref.Text("name")
	server, prefixed := mcp.ServerOf(name)
	if !prefixed {
		return Offer{}, policy.Grant{}, nil, nil
	}
	srv, grant, err := s.lookUp(ctx, caller.Principal, server)
	if err != nil || name == srv.customPrompt() {
		return srv, grant, nil, err
	}
	prompt := srv.prompts.byKey[name]
	if prompt == nil {
		return srv, grant, nil, srv.explainUnknown(Prompts, name, grant)
	}
	return srv, grant, ref.With("name", prompt.name), nil
}
