package vocab

import (
	"slices"
	"strings"
)

// The tools that Perch serves at /mcp, by purpose.
var (
	// ReportTools are how a run speaks of itself. They are no calls to record.
	ReportTools = []string{"register_agent", "post_status", "post_error", "post_tool_call", "check_stop_signal"}
	// AskTools put a question to a person.
	AskTools = []string{"ask_person", "get_answer"}
	// SearchTools only look things up.
	SearchTools = []string{"search_embeddings", "list_embedding_sources", "search_mcp_servers", "search_mcp_tools"}

	watchTools = []string{"list_agents", "get_agent_activity", "stop_agent"}
	otherTools = []string{
		"read_document", "index_document", "update_prd_embeddings", "update_design_embeddings", "delete_embeddings",
		"spawn_product_manager", "spawn_product_designer", "list_mcp_tools", "describe_mcp_server", "sync_registry",
	}
	// OwnTools is all of them but call_mcp_tool, which stands for another server's tool.
	OwnTools = slices.Concat(ReportTools, SearchTools, watchTools, AskTools, otherTools)
)

// HeldNotice begins the tool error of a call that is held, and so has neither run nor failed.
const HeldNotice = "Held by Perch:"

// ServerPrefix begins the name of every tool that Claude Code or Codex gets from Perch.
const ServerPrefix = "mcp__perch__"

// clientPrefixes are what coding clients put before a tool's name. Cursor's names no server.
var clientPrefixes = []string{ServerPrefix, "mcp__mcpolly__", "mcp_perch_", "mcp_mcpolly_", "perch_", "perch-", "MCP:"}

// ToolName is the name of a tool without the prefix that a coding client gave it.
func ToolName(called string) string {
	for _, prefix := range clientPrefixes {
		if name, ok := strings.CutPrefix(called, prefix); ok {
			return name
		}
	}
	return called
}

// IsOwnTool reports whether a recorded call was of one of Perch's own tools.
// Without a client's prefix, a name as common as read_document is the agent's own.
func IsOwnTool(called string) bool {
	if name := ToolName(called); name != called {
		return slices.Contains(OwnTools, name)
	}
	return slices.Contains(ReportTools, called) || slices.Contains(watchTools, called)
}
