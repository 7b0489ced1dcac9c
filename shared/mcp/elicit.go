package mcp

import mcpgo "github.com/mark3labs/mcp-go/mcp"

// ElicitationHeader is how perch connect, which has no session with Perch, says
// that its client of a legacy revision can open links. Its value is ElicitsURLs.
const ElicitationHeader, ElicitsURLs = "X-Perch-Elicitation", "url"

// OpensLinks reports whether a request declares that its client takes URL
// elicitation. In legacy revisions only initialize can.
func (m Message) OpensLinks() bool {
	capabilities := m.Params.Object("_meta").Object(mcpgo.MetaKeyClientCapabilities)
	if m.Method == mcpgo.MethodInitialize {
		capabilities = m.Params.Object("capabilities")
	}
	return capabilities.Object("elicitation").Object(ElicitsURLs) != nil
}
