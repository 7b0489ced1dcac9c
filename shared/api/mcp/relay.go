package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/fault"
	"perch/shared/fleet/vocab"
	"perch/shared/gateway"
	"perch/shared/mcp"
)

// needsGateway reports whether other servers have a part in a request's answer.
func (e *endpoint) needsGateway(m mcp.Message) bool {
	switch m.Method {
	case mcpgo.MethodToolsCall:
		name := m.Params.Text("name")
		_, prefixed := mcp.ServerOf(name)
		return prefixed || name == callMCPTool
	case mcpgo.MethodPromptsGet:
		return !e.hasPrompt(m.Params.Text("name"))
	case mcpgo.MethodCompletionComplete:
		return !e.hasPrompt(m.Params.Object("ref").Text("name"))
	}
	return requestTypes[m.Method] != nil
}

func (e *endpoint) hasPrompt(name string) bool {
	return slices.ContainsFunc(e.Prompts, func(p Prompt) bool { return p.Name == name })
}

// relay answers a request that needs the gateway.
func (e *endpoint) relay(ctx context.Context, r *http.Request, call Call, m mcp.Message) (mcp.Object, error) {
	asked := listingOf(r)
	switch m.Method {
	case mcpgo.MethodInitialize, mcpgo.MethodServerDiscover:
		own := lapseWarning(call.Via.LapsesAt, e.Now()) + Instructions
		if asked.searchOnly {
			return m.Handshake(own, false), nil
		}
		theirs, err := e.Gateway.ServerInstructions(ctx, call.Principal)
		return m.Handshake(own+theirs, false), err
	case mcpgo.MethodToolsCall:
		result, err := e.relayCall(ctx, r.Header, call, m)
		if held, isHeld := errors.AsType[*gateway.HeldError](err); isHeld {
			return held.Result(held), nil
		}
		return result, err
	case mcpgo.MethodPromptsGet:
		return e.Gateway.GetPrompt(ctx, call.gatewayCaller(), m.Params)
	case mcpgo.MethodCompletionComplete:
		return e.Gateway.Complete(ctx, call.gatewayCaller(), m.Params)
	case mcpgo.MethodResourcesRead:
		result, err := e.Gateway.ReadResource(ctx, call.gatewayCaller(), m.Params)
		if fault.Is(err, fault.KindNotFound) {
			err = &mcp.Error{Code: mcpgo.RESOURCE_NOT_FOUND, Message: err.Error(), Data: mcp.Encode(mcp.Object{"uri": m.Params["uri"]})}
		}
		return result, err
	case mcpgo.MethodToolsList:
		return e.list(ctx, call, m, asked)
	}
	return e.list(ctx, call, m, listing{})
}

// lapseWarning is how a client with no hook tells its person that their token will soon lapse. It is usually "".
func lapseWarning(lapsesAt, now time.Time) string {
	if lapsesAt.IsZero() || lapsesAt.Sub(now) > vocab.WarnOfLapse {
		return ""
	}
	return fmt.Sprintf("Tell your user once: their access to Perch lapses on %s (UTC), unless they sign in to its dashboard with single sign-on before then.\n\n", lapsesAt.UTC().Format(time.DateOnly))
}

// list puts Perch's own entries at the start of the first page of the gateway's.
func (e *endpoint) list(ctx context.Context, call Call, m mcp.Message, asked listing) (_ mcp.Object, err error) {
	var page gateway.Page
	cursor := m.Params.Text("cursor")
	if !asked.searchOnly {
		page, err = e.Gateway.List(ctx, call.Principal, m.Method, cursor, m.Modern())
	} else if cursor != "" {
		err = fault.Invalid("cursor", "cursor is not valid: this list has one page")
	}
	entries := []json.RawMessage{}
	if cursor == "" && asked.lean {
		entries = append(entries, e.leanEntries...)
	} else if cursor == "" {
		entries = append(entries, e.ownEntries[m.Method]...)
	}
	result := mcp.Object{}.With(mcp.ListFields[m.Method], append(entries, page.Entries...))
	if page.Next != "" {
		result = result.With("nextCursor", page.Next)
	}
	return result, err
}

func (e *endpoint) relayCall(ctx context.Context, header http.Header, call Call, m mcp.Message) (mcp.Object, error) {
	name := m.Params.Text("name")
	server, prefixed := mcp.ServerOf(name)
	if !prefixed {
		out, err := e.relayTool.run(ctx, call, m.Params["arguments"])
		result, _ := out.(mcp.Object) // nil beside an error
		return result, err
	}
	toolCall := gateway.ToolCall{Server: server, Tool: name, Params: m.Params}
	if m.Modern() {
		toolCall.Check = func(definition mcp.Object) error { return checkParamHeaders(header, definition, m.Params) }
	}
	return e.Gateway.CallTool(ctx, call.gatewayCaller(), toolCall)
}

// checkParamHeaders refuses a call whose Mcp-Param headers differ from its arguments.
func checkParamHeaders(header http.Header, definition, params mcp.Object) error {
	if !mcp.WantsHeaders(definition["inputSchema"]) {
		return nil
	}
	lookUp := func(name string) (string, bool) { return header.Get(name), len(header.Values(name)) > 0 }
	if err := mcpgo.ValidateParamHeadersLookup(lookUp, &mcpgo.Tool{RawInputSchema: definition["inputSchema"]}, mcp.Encode(params)); err != nil {
		return &mcp.Error{Code: mcpgo.HEADER_MISMATCH, Message: err.Error()}
	}
	return nil
}
