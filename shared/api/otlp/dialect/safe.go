package dialect

import (
	"strings"

	common "go.opentelemetry.io/proto/otlp/common/v1"
)

// isSafe reports whether an attribute is known to hold no prompt, reply or
// argument. Not even a number is safe under an unknown key: it may be an argument.
// A URL's path, a query, a command line and free metadata are not safe either.
func (r *record) isSafe(a attribute) bool {
	switch a.key {
	// How a model was asked, and how it answered.
	case "gen_ai.operation.name", "gen_ai.request.model", "gen_ai.request.temperature", "gen_ai.request.top_p", "gen_ai.request.top_k",
		"gen_ai.request.max_tokens", "gen_ai.request.frequency_penalty", "gen_ai.request.presence_penalty", "gen_ai.request.seed",
		"gen_ai.request.stream", "gen_ai.request.choice.count", "gen_ai.request.reasoning.level", "gen_ai.output.type",
		"gen_ai.response.id", "gen_ai.response.finish_reasons", "gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk",
		"llm.finish_reason", "llm.is_streaming", "ai.response.finishReason", "ai.response.msToFirstChunk",
		"ai.settings.temperature", "ai.settings.maxOutputTokens", "ai.settings.maxRetries":
		return true
	// What a span is part of.
	case "gen_ai.agent.id", "gen_ai.agent.version", "gen_ai.conversation.id", "gen_ai.tool.type", "gen_ai.data_source.id",
		"session.id", "graph.node.id", "graph.node.parent_id", "openinference.span.kind",
		"traceloop.span.kind", "traceloop.association.properties.langgraph_node", "traceloop.association.properties.langgraph_step",
		"mcp.method.name", "mcp.session.id", "mcp.protocol.version":
		return true
	// Requests to other services.
	case "server.address", "server.port", "url.scheme", "http.request.method", "http.method", "http.response.status_code", "http.status_code",
		"http.request.resend_count", "rpc.system", "rpc.service", "rpc.method", "rpc.grpc.status_code",
		"db.system", "db.system.name", "db.operation", "db.operation.name", "messaging.system", "process.exit.code":
		return true
	// The coding clients' own. From another sender, such a plain word may name an argument.
	case "attempt", "status_code", "stop_reason", "ttft_ms", "effort", "speed", "decision", "prompt_length":
		return r.client != nil
	}
	return isNumber(a.value) && hasAnyPrefix(a.key, "gen_ai.usage.", "gen_ai.aggregated_usage.", "llm.token_count.", "llm.cost.", "ai.usage.")
}

func isNumber(value *common.AnyValue) bool {
	switch value.GetValue().(type) {
	case *common.AnyValue_IntValue, *common.AnyValue_DoubleValue:
		return true
	}
	return false
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}
