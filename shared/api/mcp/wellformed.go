package mcp

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/text"
	"perch/shared/mcp"
)

// requestTypes has, for each method but tools/call that Perch may answer itself, whether a body decodes as its request.
var requestTypes = map[mcpgo.MCPMethod]func(body []byte) bool{
	mcpgo.MethodInitialize:             decodesAs[mcpgo.InitializeRequest],
	mcpgo.MethodServerDiscover:         decodesAs[mcpgo.DiscoverRequest],
	mcpgo.MethodToolsList:              decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodPromptsList:            decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodResourcesList:          decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodResourcesTemplatesList: decodesAs[mcpgo.PaginatedRequest],
	mcpgo.MethodPromptsGet:             decodesAs[mcpgo.GetPromptRequest],
	mcpgo.MethodResourcesRead:          decodesAs[mcpgo.ReadResourceRequest],
	mcpgo.MethodCompletionComplete:     decodesAs[mcpgo.CompleteRequest],
}

func decodesAs[T any](body []byte) bool { return json.Unmarshal(body, new(T)) == nil }

// wellFormed reports whether mcp-go would accept a request that mcp.ParseRegular has read. One
// that it would not is left to mcp-go, so that every method is refused in the same words.
func wellFormed(header http.Header, m mcp.Message, body []byte) bool {
	if !validID(m.ID) || m.Version != mcpgo.JSONRPC_VERSION || m.Result != nil || !paramsDecode(m, body) {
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
		mcpgo.ValidateStandardHeaders(header.Get, revision, m.Method, m.Subject()) == nil
}

func validID(written json.RawMessage) bool {
	if _, err := strconv.Atoi(string(written)); err == nil { // as most are
		return true
	}
	var id mcpgo.RequestId
	return id.UnmarshalJSON(written) == nil && !id.IsNil()
}

// paramsDecode reports whether a request's params are of its method's types. A tool's
// arguments are most of its call and may be of any type, so they are not decoded for this.
func paramsDecode(m mcp.Message, body []byte) bool {
	if m.Method != mcpgo.MethodToolsCall {
		return requestTypes[m.Method](body)
	}
	var params mcpgo.CallToolParams
	return params.UnmarshalJSON(mcp.Encode(m.Params.Without("arguments"))) == nil && numbersFit(m.Params["arguments"])
}

// numbersFit reports whether each number of a valid JSON text is within the range of a float64.
func numbersFit(data []byte) bool {
	for at := 0; at < len(data); at++ {
		switch c := data[at]; {
		case c == '"':
			at = text.EndOfJSONString(data, at) - 1
		case '0' <= c && c <= '9':
			end := len(data) - len(bytes.TrimLeft(data[at:], "0123456789.eE+-"))
			if _, err := strconv.ParseFloat(string(data[at:end]), 64); err != nil {
				return false
			}
			at = end - 1
		}
	}
	return true
}
