package dialect

import (
	"slices"
	"strings"

	"perch/shared/trace"
)

// codex is read from its events. Its spans are of its own workings, hundreds to a prompt, and its metrics name no session.
var codex = client{
	name: "codex",
	sent: func(r *record) bool {
		return slices.Contains([]string{"codex_exec", "codex_cli_rs", "codex_tui", "codex-tui", "codex_vscode", "codex-app-server", "codex_mcp_server"}, r.from.service) ||
			strings.HasPrefix(r.scope, "codex_otel") || strings.HasPrefix(r.name, "codex.") && r.has("conversation.id")
	},
	sessionKeys: []string{"conversation.id"},
	readEvent:   readCodexEvent,
	advice:      "Perch reads Codex's events, and not its traces or metrics. In its [otel] settings, point only `exporter` at Perch.",
}

var codexUsage = spelling{
	input: []string{"input_token_count"}, output: []string{"output_token_count"},
	cacheRead: []string{"cached_token_count"}, cacheWrite: []string{"cache_write_token_count"},
}

func readCodexEvent(r *record) verdict {
	s := &r.span
	switch r.name {
	case "codex.user_prompt":
		r.becomePrompt(r.take("prompt"))
	case "codex.api_request", "codex.sse_event", "codex.websocket_request", "codex.websocket_event":
		failure := r.take("error.message")
		if failure == "" && !r.has(codexUsage.input...) {
			return skip // a piece of a stream
		}
		s.Model, s.Usage = r.take("model"), r.usage(codexUsage)
		r.becomeSpan(trace.KindModel, "chat "+s.Model, "")
		if failure != "" {
			s.Error = r.boundedError(trace.Error{Message: failure})
		}
	case "codex.tool_result":
		s.Tool, s.CallID = r.take("tool_name"), r.take("call_id")
		r.becomeSpan(trace.KindTool, s.Tool, s.CallID)
		if s.Tool == "spawn_agent" { // only this result ties the subagent's events to the session
			r.noteSubagent(inside(r.peek("output"), "agent_id"), s.Session)
		}
		r.setCall(r.take("arguments"), r.take("output"))
		if r.take("success") == "false" {
			s.Error = &trace.Error{} // only the result says why, and that is content
		}
	default:
		return skip
	}
	return keep
}
