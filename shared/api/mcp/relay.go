package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/fault"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp/tool"
)

// listFields names the array in the result of each list method.
var listFields = map[mcp.MCPMethod]string{
	mcp.MethodToolsList: "tools", mcp.MethodPromptsList: "prompts",
	mcp.MethodResourcesList: "resources", mcp.MethodResourcesTemplatesList: "resourceTemplates",
}

// ListField names the array in a list method's result. It is empty for other methods.
func ListField(method mcp.MCPMethod) string { return listFields[method] }

// amend gives the gateway its say on a request that mcp-go has accepted, and
// answered as if Perch had no other servers. With neither a result nor an error,
// that answer stands. JSON passes undecoded, which mcp-go's types do not allow.
func (e *endpoint) amend(ctx context.Context, r *http.Request, x *exchange) (upstream.Object, error) {
	params, caller := x.call.params, x.call.gatewayCaller()
	brief := r.URL.Query().Get("tools") == "search"
	switch x.Method {
	case mcp.MethodInitialize, mcp.MethodServerDiscover:
		if !brief {
			return e.addGuidance(ctx, x)
		}
	case mcp.MethodToolsList, mcp.MethodPromptsList, mcp.MethodResourcesList, mcp.MethodResourcesTemplatesList:
		if !brief || x.Method != mcp.MethodToolsList {
			return e.addEntries(ctx, x)
		}
	case mcp.MethodToolsCall:
		if server, ok := gateway.ServerOf(params.Text("name")); ok {
			return e.relayTool(ctx, r, x, server)
		}
		return x.relayed, nil
	case mcp.MethodPromptsGet:
		if !e.hasPrompt(params.Text("name")) {
			return e.Gateway.GetPrompt(ctx, caller, params)
		}
	case mcp.MethodResourcesRead:
		result, err := e.Gateway.ReadResource(ctx, caller, params)
		if f, ok := fault.As(err); ok && f.Kind == fault.KindNotFound {
			err = &upstream.RPCError{Code: mcp.RESOURCE_NOT_FOUND, Message: f.Message, Data: upstream.Encode(upstream.Object{"uri": params["uri"]})}
		}
		return result, err
	case mcp.MethodCompletionComplete:
		if !e.hasPrompt(params.Object("ref").Text("name")) {
			return e.Gateway.Complete(ctx, caller, params)
		}
	}
	return nil, nil
}

func (e *endpoint) hasPrompt(name string) bool {
	return slices.ContainsFunc(e.Prompts, func(p Prompt) bool { return p.Name == name })
}

func (e *endpoint) addGuidance(ctx context.Context, x *exchange) (upstream.Object, error) {
	own := x.ownResult()
	guidance, err := e.Gateway.Guidance(ctx, x.call.Principal)
	if err != nil || guidance == "" || own == nil {
		return nil, err
	}
	return own.With("instructions", Instructions+"\n\n"+guidance), nil
}

func (e *endpoint) addEntries(ctx context.Context, x *exchange) (upstream.Object, error) {
	field, cursor := ListField(x.Method), x.call.params.Text("cursor")
	listing, err := e.Gateway.List(ctx, x.call.Principal, x.Method, cursor, x.modern)
	if err != nil || (cursor == "" && len(listing.Entries) == 0) {
		return nil, err
	}
	entries := []json.RawMessage{}
	if cursor == "" {
		_ = json.Unmarshal(x.ownResult()[field], &entries) // which mcp-go has just encoded
	}
	result := upstream.Object{field: upstream.Encode(append(entries, listing.Entries...))}
	if listing.Next != "" {
		result["nextCursor"] = upstream.Encode(listing.Next)
	}
	if x.modern {
		result["ttlMs"], result["cacheScope"] = upstream.Encode(0), upstream.Encode("private")
	}
	return result, nil
}

func (e *endpoint) relayTool(ctx context.Context, r *http.Request, x *exchange, server string) (upstream.Object, error) {
	call := gateway.ToolCall{Server: server, Tool: x.call.params.Text("name"), Params: x.call.params}
	if x.modern {
		call.Check = func(definition upstream.Object) error { return checkParamHeaders(r.Header, definition, x.Params) }
	}
	result, err := e.Gateway.CallTool(ctx, x.call.gatewayCaller(), call)
	if _, verbatim := errors.AsType[*upstream.RPCError](err); err == nil || verbatim || fault.Is(err, fault.KindNotFound) {
		return result, err
	}
	// A model reads a tool's failure, but seldom a protocol error.
	return upstream.ObjectOf(tool.Failure(e.explain(ctx, call.Tool, err).Message)), nil
}

// checkParamHeaders refuses a call whose Mcp-Param headers differ from its arguments.
func checkParamHeaders(header http.Header, definition upstream.Object, params json.RawMessage) error {
	lookUp := func(name string) (string, bool) { return header.Get(name), len(header.Values(name)) > 0 }
	if err := mcp.ValidateParamHeadersLookup(lookUp, &mcp.Tool{RawInputSchema: definition["inputSchema"]}, params); err != nil {
		return &upstream.RPCError{Code: mcp.HEADER_MISMATCH, Message: err.Error()}
	}
	return nil
}

// rpcError is an error as the client's revision of the protocol has it.
func (e *endpoint) rpcError(ctx context.Context, x *exchange, err error) *upstream.RPCError {
	if verbatim, ok := errors.AsType[*upstream.RPCError](err); ok {
		return verbatim.ForClient(x.modern)
	}
	f, code := e.explain(ctx, string(x.Method), err), mcp.INTERNAL_ERROR
	if f.Kind == fault.KindNotFound || f.Kind == fault.KindInvalid {
		code = mcp.INVALID_PARAMS
	}
	return &upstream.RPCError{Code: code, Message: f.Message}
}
