package mcp

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"perch/shared/mcp/tool"
)

// LeanPath is the endpoint with the lean list of Perch's own tools.
const LeanPath = "/mcp?tools=lean"

// leanTools is the lean list: the tools that a coding client is shown, each with
// the optional arguments that it is not. All that is left out can still be
// called. A test holds the list under 2,000 tokens.
var leanTools = map[string][]string{
	"register_agent":     {"expect_within_seconds", "schedule", "timezone", "grace_seconds"},
	"post_status":        {"metadata", "usage", "wait_reason"},
	"post_error":         {"metadata", "usage", "expect_within_seconds"},
	"ask_person":         {"expires_in_seconds"},
	"get_answer":         nil,
	"list_agents":        nil,
	"get_agent_activity": nil,
	stopAgent:            nil,
	"search_embeddings":  nil,
	"read_document":      nil,
	"index_document":     nil,
	"search_mcp_tools":   nil,
	"list_mcp_tools":     nil,
	callMCPTool:          nil,
}

// Lean returns the tools of the lean list, as it describes them.
func Lean(tools []Tool) []Tool {
	var lean []Tool
	for _, t := range tools {
		hidden, listed := leanTools[t.Name]
		if !listed {
			continue
		}
		t.Input = &tool.Schema{Type: t.Input.Type, Required: t.Input.Required, Properties: maps.Clone(t.Input.Properties)}
		for _, name := range hidden {
			delete(t.Input.Properties, name)
		}
		lean = append(lean, t)
	}
	return lean
}

// listing is what ?tools= asks of tools/list: "search", "lean", or both with a comma between.
type listing struct {
	// searchOnly leaves out other servers' tools, which a model then finds by searching.
	searchOnly bool
	lean       bool
}

func listingOf(r *http.Request) listing {
	words := strings.Split(strings.Join(r.URL.Query()["tools"], ","), ",")
	return listing{searchOnly: slices.Contains(words, "search"), lean: slices.Contains(words, "lean")}
}
