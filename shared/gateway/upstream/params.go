package upstream

import (
	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

// relayed are the client capabilities that revision 2026-07-28 serves by a
// result and a retry, which needs no state in between.
var relayed = []string{"elicitation", "sampling", "roots"}

// paramsFor rewrites a request's params for a server that speaks version.
func paramsFor(params mcp.Object, version string) mcp.Object {
	theirs := params.Object("_meta")
	// Progress, logs and tasks would need a stream or a memory that Perch lacks.
	meta := theirs.Without(mcpgo.MetaKeyProtocolVersion, mcpgo.MetaKeyClientInfo, mcpgo.MetaKeyClientCapabilities,
		mcpgo.MetaKeyLogLevel, "progressToken")
	params = params.Without("_meta", "task")
	if mcpgo.IsModernProtocol(version) {
		capabilities, offered := mcp.Object{}, theirs.Object(mcpgo.MetaKeyClientCapabilities)
		for _, name := range relayed {
			if value, ok := offered[name]; ok {
				capabilities[name] = value
			}
		}
		meta[mcpgo.MetaKeyProtocolVersion] = mcp.Encode(version)
		meta[mcpgo.MetaKeyClientInfo] = clientInfo
		meta[mcpgo.MetaKeyClientCapabilities] = mcp.Encode(capabilities)
	} else { // a legacy server asked for neither: Perch did, in its name
		params = params.Without("inputResponses", "requestState")
	}
	if len(meta) > 0 {
		params["_meta"] = mcp.Encode(meta)
	}
	return params
}

// neutral drops the mark with which a modern server says that a result is an
// ordinary one.
func neutral(result mcp.Object) mcp.Object {
	if result.Text("resultType") == string(mcpgo.ResultTypeComplete) {
		delete(result, "resultType")
	}
	return result
}
