package mcp

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/mcp"
)

// requestTypes has, for each method that may need the gateway, whether a body decodes as its request.
var requestTypes = map[mcpgo.MCPMethod]func(body []byte) bool{
	mcpgo.MethodInitialize:             decodesAs[mcpgo.InitializeRequest],
	mcpgo.MethodServerDiscover:         decodesAs[mcpgo.DiscoverRequest],
	mcpgo.MethodToolsList:              decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodPromptsList:            decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodResourcesList:          decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodResourcesTemplatesList: decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodToolsCall:              decodesAs[mcpgo.CallToolRequest],
	mcpgo.MethodPromptsGet:             decodesAs[mcpgo.GetPromptRequest],
	mcpgo.MethodResourcesRead:          decodesAs[mcpgo.ReadResourceRequest],
	mcpgo.MethodCompletionComplete:     decodesAs[mcpgo.CompleteRequest],
}

func decodesAs[T any](body []byte) bool { return json.Unmarshal(body, new(T)) == nil }

// wellFormed reports whether mcp-go would accept a request. One that it would
// not is left to mcp-go, so that every method is refused in the same words.
func wellFormed(header http.Header, m mcp.Message, body []byte) bool {
	var id mcpgo.RequestId
	if json.Unmarshal(m.ID, &id) != nil || id.IsNil() || m.Version != mcpgo.JSONRPC_VERSION || m.Result != nil ||
		!requestTypes[m.Method](body) || ambiguous(body, true) {
		return false
	}
	announced, revision := header.Get(mcpgo.HeaderProtocolVersion), m.Revision()
	known := func(revision string) bool { return revision == "" || mcpgo.IsValidProtocolVersion(revision) }
	if !mcpgo.IsModernProtocol(announced) && !mcpgo.IsModernProtocol(revision) {
		// initialize is where a client learns which revisions Perch knows.
		return known(revision) && (known(announced) || m.Method == mcpgo.MethodInitialize) && m.Method != mcpgo.MethodServerDiscover
	}
	capabilities := m.Params.Object("_meta")[mcpgo.MetaKeyClientCapabilities]
	return known(revision) && announced == revision && m.Method != mcpgo.MethodInitialize && header.Get(mcpgo.HeaderLastEventID) == "" &&
		string(capabilities) != "null" && decodesAs[mcpgo.ClientCapabilities](capabilities) &&
		mcpgo.ValidateStandardHeaders(header.Get, revision, m.Method, mcp.Encode(m.Params.Without("arguments"))) == nil
}

// protocolMembers are the members of a request and of its params that decide what it does.
var protocolMembers = strings.Fields("jsonrpc id method params name arguments uri cursor ref argument context task inputResponses requestState _meta")

// ambiguous reports whether an envelope or its params repeats a protocol member,
// or spells one in another case. Perch and a server might then read different calls.
func ambiguous(data []byte, envelope bool) bool {
	object := json.NewDecoder(bytes.NewReader(data))
	if first, _ := object.Token(); first != json.Delim('{') { // the body is valid JSON, so nothing here fails
		return false
	}
	seen := map[string]bool{}
	for object.More() {
		token, _ := object.Token()
		name, _ := token.(string)
		i := slices.IndexFunc(protocolMembers, func(member string) bool { return strings.EqualFold(member, name) })
		if i >= 0 && (seen[name] || protocolMembers[i] != name) {
			return true
		}
		seen[name] = true
		var value json.RawMessage
		_ = object.Decode(&value)
		if envelope && name == "params" && ambiguous(value, false) {
			return true
		}
	}
	return false
}
