package dialect

import (
	"cmp"
	"strings"

	otlp "go.opentelemetry.io/proto/otlp/metrics/v1"

	"perch/shared/fleet"
	"perch/shared/trace"
)

// geminiCLI gives each request and each round of calls a trace of its own. Its spans
// make the tree. They leave out cached and thinking tokens, which its events and counters tell.
var geminiCLI = client{
	name: "gemini-cli",
	sent: func(r *record) bool {
		return r.from.service == "gemini-cli" || r.scope == "gemini-cli" || strings.HasPrefix(r.name, "gemini_cli.")
	},
	sessionKeys: []string{"session.id", "gen_ai.conversation.id"},
	readSpan:    readGeminiSpan,
	readEvent:   readGeminiEvent,
	readCounter: readGeminiCounter,
}

func readGeminiSpan(r *record) verdict {
	s := &r.span
	switch cmp.Or(r.peek("gen_ai.operation.name"), r.name) {
	case "llm_call":
		s.Kind = trace.KindModel
	case "tool_call":
		s.Kind = trace.KindTool
		// Its messages are the scheduler's records of the request and of what came of it.
		request, outcome := r.take("gen_ai.input.messages"), r.take("gen_ai.output.messages")
		if r.keepContent {
			outcome = cmp.Or(inside(outcome, "response", "responseParts"), outcome)
		}
		r.setCall(cmp.Or(inside(request, "args"), request), outcome)
	case "schedule_tool_calls":
		s.Kind = trace.KindStep
		r.take("gen_ai.input.messages", "gen_ai.output.messages") // the calls have them
	case "agent_call":
		s.Kind = trace.KindAgent
	}
	return readGenAI(r)
}

// geminiUsage has Gemini's own counts, in which the prompt includes the cached tokens but not those of tools, and the reply no thoughts.
func geminiUsage(prompt, cached, tools, reply, thoughts float64) fleet.Usage {
	return fleet.Usage{
		InputTokens: int64(max(prompt-cached, 0) + tools), CacheReadTokens: int64(cached), OutputTokens: int64(reply + thoughts),
	}
}

func readGeminiEvent(r *record) verdict {
	switch r.name {
	case "gemini_cli.user_prompt":
		// This comes well before the first span, and so keeps the spans' rougher figures from being the ones that count.
		r.count(Count{ID: "events"})
	case "gemini_cli.api_response":
		usage := geminiUsage(r.amount("input_token_count"), r.amount("cached_content_token_count"), r.amount("tool_token_count"),
			r.amount("output_token_count"), r.amount("thoughts_token_count"))
		// Its own requests, such as those that choose a model or compress the history, are in no transcript.
		internal := strings.HasPrefix(r.peek("role"), "utility_")
		r.count(Count{ID: r.identity(), Model: r.peek("model"), Usage: usage, HiddenFromHooks: internal})
	}
	return skip
}

// readGeminiCounter puts together the points of each model, as that of input includes that of the cache.
func readGeminiCounter(e *reader, c counter) {
	if c.name != "gemini_cli.token.usage" {
		return
	}
	type group struct {
		point   *otlp.NumberDataPoint
		amounts map[string]float64
	}
	var ordered []*group
	groups := map[string]*group{}
	for _, point := range c.points {
		amount, ok := e.amountOf(c, point)
		if !ok {
			continue
		}
		tokenType, others := splitByType(point)
		g := groups[others]
		if g == nil {
			g = &group{point: point, amounts: map[string]float64{}}
			groups[others], ordered = g, append(ordered, g)
		}
		g.amounts[tokenType] = amount
		if tokenType == "input" {
			g.point = point
		}
	}
	for _, g := range ordered {
		const priced = false
		e.countPoint(c, g.point, geminiUsage(g.amounts["input"], g.amounts["cache"], g.amounts["tool"], g.amounts["output"], g.amounts["thought"]), priced)
	}
}
