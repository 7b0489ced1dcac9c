package dialect

import (
	"cmp"
	"slices"

	common "go.opentelemetry.io/proto/otlp/common/v1"

	"perch/shared/fleet"
	"perch/shared/trace"
)

// genAI is OpenTelemetry's own conventions, under their current and earlier names.
var genAI = dialect{name: "genai", speaks: speaksGenAI, read: readGenAI}

var genAIUsage = spelling{
	input:  []string{"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"},
	output: []string{"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"},
	cacheRead: []string{
		"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_read_tokens",
		"gen_ai.usage.cached_tokens", "gen_ai.usage.cached_input_tokens", "gen_ai.usage.input_tokens.cached",
		"gen_ai.usage.input_tokens_details.cached_tokens", "gen_ai.usage.prompt_tokens_details.cached_tokens",
		"gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.cache_read_input_tokens", "gen_ai.usage.details.cached_tokens",
	},
	cacheWrite: []string{
		"gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
		"gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.cache_creation_input_tokens",
		"gen_ai.usage.cache_write_tokens", "gen_ai.usage.cache_creation_tokens", "gen_ai.usage.input_tokens.cache_write",
		"gen_ai.usage.details.cache_write_tokens", "gen_ai.usage.details.cache_creation_input_tokens",
	},
	reasoning: []string{"gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"},
	total:     []string{"gen_ai.usage.total_tokens", "llm.usage.total_tokens"},
	cost:      []string{"gen_ai.usage.cost", "operation.cost", "gen_ai.usage.total_cost", "gen_ai.cost.total_cost"},
}

// genAIFlat is how messages were told before they were JSON, as gen_ai.prompt.0.role.
var genAIFlat = flatKeys{
	role: "role", content: "content", name: "name", callID: "tool_call_id",
	calls: "tool_calls.", idOfCall: "id", tool: "name", argumentsOfCall: "arguments",
}

// speaksGenAI passes over a plain request that has only inherited its agent's name, as baggage.
func speaksGenAI(r *record) bool {
	if r.has("http.request.method", "http.method", "db.system", "db.system.name", "rpc.system") {
		return r.has("gen_ai.operation.name", "gen_ai.request.model", "gen_ai.tool.name") || r.hasPrefix("gen_ai.usage.")
	}
	return r.hasPrefix("gen_ai.")
}

// readGenAI fills in what the span still lacks, so another dialect may call it after its own names.
func readGenAI(r *record) verdict {
	s := &r.span
	operation := r.peek("gen_ai.operation.name")
	if operation == "create_agent" && s.ParentID == "" && s.Error == nil {
		return skip // building an agent is no execution of it
	}
	s.Agent = cmp.Or(s.Agent, r.take("gen_ai.agent.name", "gen_ai.workflow.name"))
	s.Tool = cmp.Or(s.Tool, r.take("gen_ai.tool.name"))
	s.CallID = cmp.Or(s.CallID, r.take("gen_ai.tool.call.id", "gen_ai.tool.call_id"))
	s.Model = cmp.Or(r.take("gen_ai.response.model"), s.Model, r.peek("gen_ai.request.model"))
	s.Provider = cmp.Or(s.Provider, r.take("gen_ai.provider.name", "gen_ai.system"))
	if s.Usage == (fleet.Usage{}) && (r.hasPrefix("gen_ai.usage.") || r.has(genAIUsage.cost...)) {
		s.Usage = r.usage(genAIUsage)
	}
	if s.Kind == trace.KindOther {
		s.Kind = genAIKind(r, operation)
	}
	if s.Kind == trace.KindAgent && r.scope == vercelScope {
		s.OutcomeUntold = true // a stream ends as a success, though its last step has failed
	}
	if s.Kind == trace.KindModel && s.ResponseID == "" {
		s.ResponseID = r.take("gen_ai.response.id")
	}
	if s.Kind == trace.KindTool {
		r.setCall(r.take("gen_ai.tool.call.arguments", "tool_arguments"), r.take("gen_ai.tool.call.result", "tool_response"))
	}
	if r.keepContent {
		r.readGenAIContent()
	}
	return keep
}

func genAIKind(r *record, operation string) trace.Kind {
	s := &r.span
	switch operation {
	case "chat", "text_completion", "generate_content", "embeddings":
		return trace.KindModel
	case "execute_tool":
		return trace.KindTool
	case "create_agent":
		return trace.KindOther
	case "invoke_agent", "invoke_workflow":
		return trace.KindAgent
	}
	switch {
	case operation == "" && r.has("agent_name"): // Pydantic AI's earlier releases
		s.Agent = cmp.Or(s.Agent, r.take("agent_name"))
		return trace.KindAgent
	case operation == "" && s.Tool != "":
		return trace.KindTool
	case s.Usage != (fleet.Usage{}), operation == "" && s.Model != "":
		return trace.KindModel
	}
	return trace.KindStep
}

func (r *record) readGenAIContent() {
	var told trace.Content
	r.readGenAIMessages(&told, r.attributes)
	if r.hasPrefix("gen_ai.prompt.") || r.hasPrefix("gen_ai.completion.") {
		told.Input = append(told.Input, r.flatConversation(roleUser, "gen_ai.prompt.", genAIFlat)...)
		told.Output = append(told.Output, r.flatConversation(roleAssistant, "gen_ai.completion.", genAIFlat)...)
	}
	if r.span.Kind == trace.KindAgent { // Pydantic AI's
		told.Input = append(told.Input, r.conversation(roleUser, r.take("pydantic_ai.all_messages", "all_messages_events"))...)
		if result := r.take("final_result"); len(told.Input) == 0 {
			told.Output = append(told.Output, r.said(roleAssistant, result)...)
		}
	}
	if r.span.Kind == trace.KindModel && r.scope == "pydantic-ai" { // its earlier releases list their events in an attribute
		for event := range parse(r.take("events")).Entries() {
			r.readMessageEvent(&told, membersOf(event).text("event.name"), event)
		}
	}
	if len(r.content.Input) == 0 {
		r.content.Input = told.Input
	}
	if len(r.content.Output) == 0 {
		r.content.Output = told.Output
	}
}

// readGenAIMessages takes the attributes that hold whole conversations.
func (r *record) readGenAIMessages(into *trace.Content, a attributes) {
	into.Input = slices.Concat(into.Input,
		r.instructions(a.take("gen_ai.system_instructions")),
		r.conversation(roleUser, a.take("gen_ai.input.messages", "gen_ai.prompt")))
	into.Output = append(into.Output, r.conversation(roleAssistant, a.take("gen_ai.output.messages", "gen_ai.completion"))...)
}

const choiceEvent = "gen_ai.choice"

// roleOfEvent returns the role of an event that holds one message, or "".
func roleOfEvent(name string) string {
	switch name {
	case "gen_ai.system.message":
		return roleSystem
	case "gen_ai.user.message":
		return roleUser
	case "gen_ai.assistant.message", choiceEvent:
		return roleAssistant
	case "gen_ai.tool.message":
		return roleTool
	}
	return ""
}

// isGenAIEvent reports whether a span's event or a log record holds messages.
func isGenAIEvent(name string) bool {
	return roleOfEvent(name) != "" ||
		name == "gen_ai.client.inference.operation.details" || name == "gen_ai.content.prompt" || name == "gen_ai.content.completion"
}

// readGenAIEvent reads such an event. A message is in its body, unless an attribute has it as JSON.
func (r *record) readGenAIEvent(into *trace.Content, name string, a attributes, body *common.AnyValue) {
	if roleOfEvent(name) == "" {
		r.readGenAIMessages(into, a)
		return
	}
	r.readMessageEvent(into, name, parse(cmp.Or(a.peek("gen_ai.event.content"), textOf(body))))
}

func (r *record) readMessageEvent(into *trace.Content, name string, message value) {
	if name == choiceEvent {
		into.Output = r.readMessage(into.Output, roleAssistant, message)
	} else {
		into.Input = r.readMessage(into.Input, cmp.Or(roleOfEvent(name), roleUser), message)
	}
}
