package upstream

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/mark3labs/mcp-go/mcp"
)

// relayed are the client capabilities that revision 2026-07-28 serves by a
// result and a retry, which needs no state in between.
var relayed = []string{"elicitation", "sampling", "roots"}

// paramsFor rewrites a request's params for a server that speaks version.
func paramsFor(params Object, version string) Object {
	theirs := params.Object("_meta")
	// Progress, logs and tasks would need a stream or a memory that Perch lacks.
	meta := theirs.Without(mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities,
		mcp.MetaKeyLogLevel, "progressToken")
	params = params.Without("_meta", "task")
	if mcp.IsModernProtocol(version) {
		capabilities, offered := Object{}, theirs.Object(mcp.MetaKeyClientCapabilities)
		for _, name := range relayed {
			if value, ok := offered[name]; ok {
				capabilities[name] = value
			}
		}
		meta[mcp.MetaKeyProtocolVersion] = Encode(version)
		meta[mcp.MetaKeyClientInfo] = clientInfo
		meta[mcp.MetaKeyClientCapabilities] = Encode(capabilities)
	}
	if len(meta) > 0 {
		params["_meta"] = Encode(meta)
	}
	return params
}

func modernHeaders(req Request, version string, params json.RawMessage) map[string]string {
	headers := mcp.StandardHeaders(version, req.Method, params)
	if schema := req.Tool["inputSchema"]; bytes.Contains(schema, []byte("x-mcp-header")) {
		maps.Copy(headers, mcp.GenerateParamHeaders(&mcp.Tool{RawInputSchema: schema}, params))
	}
	return headers
}

// neutral drops the mark with which a modern server says that a result is an
// ordinary one.
func neutral(result Object) Object {
	if result.Text("resultType") == string(mcp.ResultTypeComplete) {
		delete(result, "resultType")
	}
	return result
}

// NeedsInput reports whether a result is a modern server's request for
// elicitation, sampling or roots, which only a modern client can answer.
func NeedsInput(result Object) bool {
	return result.Text("resultType") == string(mcp.ResultTypeInputRequired)
}

// ForClient gives a result of Client.Do the form that a downstream client's
// era requires. What a server says in _meta of its own identity is left out:
// to that client, the server is Perch.
func ForClient(method mcp.MCPMethod, result Object, modern bool) Object {
	result = result.Without()
	if meta := result.Object("_meta"); meta[mcp.MetaKeyServerInfo] != nil {
		delete(result, "_meta")
		if delete(meta, mcp.MetaKeyServerInfo); len(meta) > 0 {
			result["_meta"] = Encode(meta)
		}
	}
	if !modern {
		return forLegacy(result)
	}
	if NeedsInput(result) {
		return result
	}
	result["resultType"] = Encode(mcp.ResultTypeComplete)
	if method == mcp.MethodResourcesRead {
		// What one key may read, another may not.
		result["cacheScope"] = Encode("private")
		if result["ttlMs"] == nil {
			result["ttlMs"] = Encode(0)
		}
	}
	return result
}

func forLegacy(result Object) Object {
	delete(result, "ttlMs")
	delete(result, "cacheScope")
	// The legacy era allows only an object here, and its clients enforce that.
	if structured := result["structuredContent"]; len(structured) > 0 && structured[0] != '{' {
		delete(result, "structuredContent")
		if len(result.Objects("content")) == 0 {
			result["content"] = Encode([]mcp.TextContent{mcp.NewTextContent(string(structured))})
		}
	}
	return result
}

// ToolForClient gives a tool's definition the form that a downstream client's
// era requires: the legacy one allows only an output schema for an object.
func ToolForClient(tool Object, modern bool) Object {
	if !modern && tool["outputSchema"] != nil && tool.Object("outputSchema").Text("type") != "object" {
		return tool.Without("outputSchema")
	}
	return tool
}

// ForClient gives the error the code that a downstream client's era uses. Only
// one differs: the modern era retired the code for a missing resource, and its
// successor is valid in both.
func (e *RPCError) ForClient(modern bool) *RPCError {
	if modern && e.Code == mcp.RESOURCE_NOT_FOUND {
		return &RPCError{Code: mcp.INVALID_PARAMS, Message: e.Message, Data: e.Data}
	}
	return e
}
