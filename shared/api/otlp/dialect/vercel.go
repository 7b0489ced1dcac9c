package dialect

import (
	"cmp"
	"strings"

	"perch/shared/trace"
)

// vercel is the Vercel AI SDK's own conventions. From release 7 it uses GenAI's, unless it is asked for these.
var vercel = dialect{
	name:   "vercel",
	speaks: func(r *record) bool { return r.has("ai.operationId", "ai.toolCall.name", "ai.model.id") },
	read:   readVercel,
}

// vercelScope is the scope of the SDK's spans when they use GenAI's names.
const vercelScope = "gen_ai"

var vercelUsage = spelling{
	input:      []string{"ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"},
	output:     []string{"ai.usage.outputTokens", "ai.usage.completionTokens"},
	cacheRead:  []string{"ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"},
	cacheWrite: []string{"ai.usage.inputTokenDetails.cacheWriteTokens"},
	reasoning:  []string{"ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"},
	total:      []string{"ai.usage.totalTokens"},
}

func readVercel(r *record) verdict {
	s := &r.span
	operation := cmp.Or(r.take("ai.operationId"), r.name)
	r.take("operation.name", "resource.name") // they repeat the operation and the function
	s.Agent, s.Model = r.take("ai.telemetry.functionId"), r.take("ai.response.model", "ai.model.id")
	// The provider is followed by its API, as in openai.chat.
	s.Provider, _, _ = strings.Cut(r.take("ai.model.provider", "gen_ai.system"), ".")
	switch {
	case r.has("gen_ai.operation.name"): // GenAI's span, with some of these attributes added
	case operation == "ai.toolCall" || r.has("ai.toolCall.name"):
		s.Kind, s.Tool, s.CallID = trace.KindTool, r.take("ai.toolCall.name"), r.take("ai.toolCall.id")
		r.setCall(r.take("ai.toolCall.args", "ai.toolCall.input"), r.take("ai.toolCall.result", "ai.toolCall.output"))
	case strings.Contains(operation, ".do"):
		s.Kind, s.ResponseID = trace.KindModel, r.take("ai.response.id", "gen_ai.response.id")
	case hasAnyPrefix(operation, "ai.embed", "ai.rerank"):
		s.Kind = trace.KindStep
	default:
		s.Kind = trace.KindAgent
	}
	// A stream hands a model's error to its reader, and ends as a success.
	s.OutcomeUntold = operation == "ai.streamText" || operation == "ai.streamObject"
	if s.Kind != trace.KindOther && r.hasPrefix("ai.usage.") {
		usage := vercelUsage.or(genAIUsage)
		// Before release 6, which added the details, the SDK passed on these providers' input as they count it.
		usage.cachedApart = (s.Provider == "anthropic" || s.Provider == "amazon-bedrock") && !r.hasPrefix("ai.usage.inputTokenDetails.")
		s.Usage = r.usage(usage)
	}
	if r.keepContent {
		r.readVercelContent()
	}
	return readGenAI(r)
}

func (r *record) readVercelContent() {
	prompt := membersOf(parse(r.take("ai.prompt")))
	input := r.instructions(prompt.text("system", "instructions"))
	r.content.Input = append(input, r.conversation(roleUser, cmp.Or(r.take("ai.prompt.messages"), prompt.text("messages", "prompt")))...)

	parts := r.appendText(nil, trace.PartReasoning, r.take("ai.response.reasoning"))
	parts = r.appendText(parts, trace.PartText, r.take("ai.response.text", "ai.result.text", "ai.response.object", "ai.result.object"))
	for call := range parse(r.take("ai.response.toolCalls", "ai.result.toolCalls")).Entries() {
		parts = r.readCall(parts, membersOf(call))
	}
	r.content.Output = r.appendMessage(nil, roleAssistant, parts)
}
