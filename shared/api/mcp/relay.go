package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/fault"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
)

// amend gives the gateway its say on a request that mcp-go has accepted, and
// answered as if Perch had no other servers. With neither a result nor an error,
// that answer stands. JSON passes undecoded, which mcp-go's types do not allow.
func (e *endpoint) amend(ctx context.Context, r *http.Request, x *exchange) (mcp.Object, error) {
	params, caller := x.call.params, x.call.gatewayCaller()
	brief := r.URL.Query().Get("tools") == "search"
	switch x.Method {
	case mcpgo.MethodInitialize, mcpgo.MethodServerDiscover:
		if !brief {
			return e.addGuidance(ctx, x)
		}
	case mcpgo.MethodToolsList, mcpgo.MethodPromptsList, mcpgo.MethodResourcesList, mcpgo.MethodResourcesTemplatesList:
		if !brief || x.Method != mcpgo.MethodToolsList {
			return e.addEntries(ctx, x)
		}
	case mcpgo.MethodToolsCall:
		if server, ok := mcp.ServerOf(params.Text("name")); ok {
			return e.relayTool(ctx, r, x, server)
		}
		return x.relayed, nil
	case mcpgo.MethodPromptsGet:
		if !e.hasPrompt(params.Text("name")) {
			return e.Gateway.GetPrompt(ctx, caller, params)
		}
	case mcpgo.MethodResourcesRead:
		result, err := e.Gateway.ReadResource(ctx, caller, params)
		if f, ok := fault.As(err); ok && f.Kind == fault.KindNotFound {
			err = &mcp.Error{Code: mcpgo.RESOURCE_NOT_FOUND, Message: f.Message, Data: mcp.Encode(mcp.Object{"uri": params["uri"]})}
		}
		return result, err
	case mcpgo.MethodCompletionComplete:
		if !e.hasPrompt(params.Object("ref").Text("name")) {
			return e.Gateway.Complete(ctx, caller, params)
		}
	}
	return nil, nil
}

func (e *endpoint) hasPrompt(name string) bool {
	return slices.ContainsFunc(e.Prompts, func(p Prompt) bool { return p.Name == name })
}

func (e *endpoint) addGuidance(ctx context.Context, x *exchange) (mcp.Object, error) {
	own := x.ownResult()
	guidance, err := e.Gateway.Guidance(ctx, x.call.Principal)
	if err != nil || guidance == "" || own == nil {
		return nil, err
	}
	return own.With("instructions", Instructions+"\n\n"+guidance), nil
}

func (e *endpoint) addEntries(ctx context.Context, x *exchange) (mcp.Object, error) {
	field, cursor := mcp.ListFields[x.Method], x.call.params.Text("cursor")
	listing, err := e.Gateway.List(ctx, x.call.Principal, x.Method, cursor, x.modern)
	if err != nil || (cursor == "" && len(listing.Entries) == 0) {
		return nil, err
	}
	entries := []json.RawMessage{}
	if cursor == "" {
		_ = json.Unmarshal(x.ownResult()[field], &entries) // which mcp-go has just encoded
	}
	result := mcp.Object{field: mcp.Encode(append(entries, listing.Entries...))}
	if listing.Next != "" {
		result["nextCursor"] = mcp.Encode(listing.Next)
	}
	if x.modern {
		result["ttlMs"], result["cacheScope"] = mcp.Encode(0), mcp.Encode("private")
	}
	return result, nil
}

func (e *endpoint) relayTool(ctx context.Context, r *http.Request, x *exchange, server string) (mcp.Object, error) {
	call := gateway.ToolCall{Server: server, Tool: x.call.params.Text("name"), Params: x.call.params}
	if x.modern {
		call.Check = func(definition mcp.Object) error {
			return checkParamHeaders(r.Header, definition, mcp.Encode(x.Params))
		}
	}
	result, err := e.Gateway.CallTool(ctx, x.call.gatewayCaller(), call)
	if _, verbatim := errors.AsType[*mcp.Error](err); err == nil || verbatim || fault.Is(err, fault.KindNotFound) {
		return result, err
	}
	// A model reads a tool's failure, but seldom a protocol error.
	return mcp.ObjectOf(tool.Failure(e.explain(ctx, call.Tool, err).Message)), nil
}

// checkParamHeaders refuses a call whose Mcp-Param headers differ from its arguments.
func checkParamHeaders(header http.Header, definition mcp.Object, params json.RawMessage) error {
	lookUp := func(name string) (string, bool) { return header.Get(name), len(header.Values(name)) > 0 }
	if err := mcpgo.ValidateParamHeadersLookup(lookUp, &mcpgo.Tool{RawInputSchema: definition["inputSchema"]}, params); err != nil {
		return &mcp.Error{Code: mcpgo.HEADER_MISMATCH, Message: err.Error()}
	}
	return nil
}
