package mcp

import (
	"bytes"
	"encoding/json"
	"maps"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/settings"
)

// Implementation is how Perch names itself to clients.
var Implementation = mcpgo.Implementation{Name: "perch", Title: "Perch", Version: settings.Version}

// ListFields names the array in the result of each list method.
var ListFields = map[mcpgo.MCPMethod]string{
	mcpgo.MethodToolsList:              "tools",
	mcpgo.MethodPromptsList:            "prompts",
	mcpgo.MethodResourcesList:          "resources",
	mcpgo.MethodResourcesTemplatesList: "resourceTemplates",
}

// Revision is the one that a request names in its _meta, or "".
func (m Message) Revision() string {
	return m.Params.Object("_meta").Text(mcpgo.MetaKeyProtocolVersion)
}

// Modern reports whether a request is of revision 2026-07-28 or later, which
// has no sessions. The earlier revisions are called legacy.
func (m Message) Modern() bool { return mcpgo.IsModernProtocol(m.Revision()) }

// Headers returns what a modern request repeats in HTTP headers. schema, unless
// nil, is the called tool's input schema, which may name arguments to repeat.
func (m Message) Headers(schema json.RawMessage) map[string]string {
	if !m.Modern() {
		return nil
	}
	headers := mcpgo.StandardHeaders(m.Revision(), m.Method, m.Subject())
	headers[mcpgo.HeaderProtocolVersion] = m.Revision()
	if WantsHeaders(schema) {
		maps.Copy(headers, mcpgo.GenerateParamHeaders(&mcpgo.Tool{RawInputSchema: schema}, Encode(m.Params)))
	}
	return headers
}

// Subject is the part of a request's params that the header Mcp-Name repeats.
func (m Message) Subject() json.RawMessage {
	return Encode(Object{"name": m.Params["name"], "uri": m.Params["uri"]})
}

// WantsHeaders reports whether a tool's input schema may name arguments to repeat in headers.
func WantsHeaders(schema json.RawMessage) bool { return bytes.Contains(schema, []byte("x-mcp-header")) }

// Handshake is Perch's result for initialize or server/discover. notifies says
// whether the transport can tell a client that a list has changed.
func (m Message) Handshake(instructions string, notifies bool) Object {
	lists := Object{}
	if notifies && m.Method == mcpgo.MethodInitialize {
		lists = lists.With("listChanged", true)
	}
	capabilities := map[string]Object{"tools": lists, "prompts": lists, "resources": lists, "completions": {}}
	result := Object{}.With("capabilities", capabilities).With("instructions", instructions)
	if m.Method == mcpgo.MethodServerDiscover {
		return result.With("supportedVersions", mcpgo.ValidProtocolVersions)
	}
	revision := mcpgo.NegotiateLegacyVersion(m.Params.Text("protocolVersion"))
	return result.With("protocolVersion", revision).With("serverInfo", Implementation)
}

// NeedsInput reports whether a result is a modern server's request for
// elicitation, sampling or roots, which only a modern client can answer.
func NeedsInput(result Object) bool {
	return result.Text("resultType") == string(mcpgo.ResultTypeInputRequired)
}

// resultForClient gives a result the form that a client's revision requires.
// Another server's identity is left out: to the client, the server is Perch.
func resultForClient(method mcpgo.MCPMethod, result Object, modern bool) Object {
	meta := result.Object("_meta")
	if !modern {
		return resultForLegacy(result, meta)
	}
	result = result.With("_meta", meta.With(mcpgo.MetaKeyServerInfo, Implementation))
	if NeedsInput(result) {
		return result
	}
	result["resultType"] = Encode(mcpgo.ResultTypeComplete)
	if ListFields[method] != "" || method == mcpgo.MethodResourcesRead || method == mcpgo.MethodServerDiscover {
		// What one key may read, another may not.
		result["cacheScope"] = Encode("private")
		if result["ttlMs"] == nil {
			result["ttlMs"] = Encode(0)
		}
	}
	return result
}

func resultForLegacy(result, meta Object) Object {
	result = result.Without("ttlMs", "cacheScope")
	if meta[mcpgo.MetaKeyServerInfo] != nil {
		delete(result, "_meta")
		if len(meta) > 1 {
			result["_meta"] = Encode(meta.Without(mcpgo.MetaKeyServerInfo))
		}
	}
	// Legacy revisions allow only an object here, and their clients enforce that.
	if structured := result["structuredContent"]; len(structured) > 0 && structured[0] != '{' {
		delete(result, "structuredContent")
		if len(result.Objects("content")) == 0 {
			result["content"] = Encode([]mcpgo.TextContent{mcpgo.NewTextContent(string(structured))})
		}
	}
	return result
}

// ToolForLegacy drops an output schema that is not for an object, as legacy revisions require.
func ToolForLegacy(tool Object) (legacy Object, changed bool) {
	if tool["outputSchema"] == nil || tool.Object("outputSchema").Text("type") == "object" {
		return tool, false
	}
	return tool.Without("outputSchema"), true
}
