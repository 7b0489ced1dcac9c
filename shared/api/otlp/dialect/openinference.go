package dialect

import (
	"cmp"
	"strings"

	"perch/shared/trace"
)

// openInference is the conventions of Arize's instrumentations.
var openInference = dialect{
	name: "openinference",
	speaks: func(r *record) bool {
		return r.has("openinference.span.kind", "llm.model_name", "llm.token_count.prompt")
	},
	read: readOpenInference,
}

var openInferenceUsage = spelling{
	input:      []string{"llm.token_count.prompt"},
	output:     []string{"llm.token_count.completion"},
	cacheRead:  []string{"llm.token_count.prompt_details.cache_read", "llm.token_count.prompt_details.cache_input"},
	cacheWrite: []string{"llm.token_count.prompt_details.cache_write"},
	reasoning:  []string{"llm.token_count.completion_details.reasoning"},
	total:      []string{"llm.token_count.total"},
	cost:       []string{"llm.cost.total"},
}

var openInferenceFlat = flatKeys{
	role: "message.role", content: "message.content", name: "message.name", callID: "message.tool_call_id",
	parts: "message.contents.", partType: "message_content.type", partText: "message_content.text",
	calls: "message.tool_calls.", idOfCall: "tool_call.id", tool: "tool_call.function.name", argumentsOfCall: "tool_call.function.arguments",
}

func readOpenInference(r *record) verdict {
	s := &r.span
	s.Kind = openInferenceKind(r)
	if r.hasPrefix("llm.token_count.") || r.has(openInferenceUsage.cost...) {
		s.Usage = r.usage(openInferenceUsage.or(genAIUsage))
	}
	s.Model, s.Provider = r.take("llm.model_name", "embedding.model_name"), r.take("llm.provider", "llm.system")
	s.Agent = r.take("agent.name")
	if r.scope == "openinference.instrumentation.openai_agents" && s.Agent == "" {
		// It ends the spans around an agent as successes, whatever became of the agent.
		s.OutcomeUntold = s.Kind == trace.KindAgent || s.Kind == trace.KindStep && s.Name != "turn"
	}
	if s.Kind == trace.KindAgent {
		s.Agent = cmp.Or(s.Agent, s.Name)
	}
	if s.Kind == trace.KindTool {
		s.Tool, s.CallID = r.take("tool.name"), r.take("tool.id", "tool_call.id")
	}
	if r.keepContent {
		r.readOpenInferenceContent()
	} else if s.Kind == trace.KindTool {
		r.setCall(r.peek("input.value"), "")
	}
	return readGenAI(r)
}

func openInferenceKind(r *record) trace.Kind {
	switch strings.ToUpper(r.peek("openinference.span.kind")) {
	case "LLM", "EMBEDDING", "":
		return trace.KindModel
	case "TOOL":
		return trace.KindTool
	case "AGENT":
		// Any of LangGraph's nodes that has "agent" in its name is given this kind.
		if !r.isNamedBy("langgraph_node") || r.isNamedBy("lc_agent_name") {
			return trace.KindAgent
		}
	case "CHAIN":
		// LangChain's agents and graphs are chains like their nodes, but go by their own names.
		if r.name == "LangGraph" || r.isNamedBy("lc_agent_name") {
			return trace.KindAgent
		}
	}
	return trace.KindStep
}

// isNamedBy reports whether LangChain's metadata has the span's name under a key.
func (r *record) isNamedBy(key string) bool {
	return strings.Contains(r.peek("metadata"), `"`+key+`": "`+r.name+`"`)
}

func (r *record) readOpenInferenceContent() {
	r.take("input.mime_type", "output.mime_type")
	input := r.flatConversation(roleUser, "llm.input_messages.", openInferenceFlat)
	output := r.flatConversation(roleAssistant, "llm.output_messages.", openInferenceFlat)
	if r.span.Kind != trace.KindModel && r.has("input.value", "output.value") {
		result := r.take("output.value")
		if r.span.Kind == trace.KindTool && inside(result, "type") == "tool" { // LangChain's message around it
			result = cmp.Or(inside(result, "data", "content"), result)
		}
		r.setCall(r.take("input.value"), result)
		return
	}
	r.content.Input, r.content.Output = input, output
	if r.incomplete {
		return // the raw values may have the messages that were dropped, so they stay as attributes
	}
	// They repeat the messages, in the provider's own shape.
	rawInput, rawOutput := r.take("input.value"), r.take("output.value")
	if len(input) == 0 {
		r.content.Input = r.conversation(roleUser, rawInput)
	}
	if len(output) == 0 {
		r.content.Output = r.conversation(roleAssistant, rawOutput)
	}
}
