package otlp

import (
	"cmp"
	"strings"

	trace "go.opentelemetry.io/proto/otlp/trace/v1"

	"perch/shared/fleet"
	"perch/shared/store/table"
)

// readSpans makes each trace that has GenAI spans a run.
func (e *export) readSpans(data *trace.TracesData) {
	for _, batch := range data.GetResourceSpans() {
		for _, scope := range batch.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				e.readSpan(batch.GetResource().GetAttributes(), span)
			}
		}
	}
}

func (e *export) readSpan(resource attributes, span *trace.Span) {
	a := attributes(span.GetAttributes())
	traceID, spanID, parentID := idText(span.GetTraceId(), 16), idText(span.GetSpanId(), 8), idText(span.GetParentSpanId(), 8)
	genAI, operation := a.hasPrefix("gen_ai."), a.text("gen_ai.operation.name")
	// A span whose parent is in another process may be the only root that Perch ever sees.
	root := parentID == "" || span.GetFlags()&uint32(trace.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK) != 0
	// Claude Code's events tell of the same requests, and its hooks of the same calls.
	if !genAI && !root || isClaudeCode(resource) {
		return
	}
	usage, bad := spanUsage(a)
	if traceID == "" || spanID == "" {
		bad = "a span needs a trace id of 16 bytes and a span id of 8, in hex in JSON"
	}
	if bad != "" {
		e.reject(bad)
		return
	}

	r := e.run(originOf(traceID, resource))
	start, end := timeOf(span.GetStartTimeUnixNano()), timeOf(span.GetEndTimeUnixNano())
	if genAI {
		r.name(resource, a)
	}
	if r.start == nil {
		r.start = &fleet.Report{Kind: fleet.KindStatus, State: fleet.Running, Message: "Trace started", Interactive: new(false), IdempotencyKey: "otlp-" + table.Hash("start", traceID)}
	}
	if r.start.At.IsZero() || !start.IsZero() && start.Before(r.start.At) {
		r.start.At = start
	}

	failed, isAgent := span.GetStatus().GetCode() == trace.Status_STATUS_CODE_ERROR, operation == "invoke_agent" || operation == "invoke_workflow"
	tool := a.text("gen_ai.tool.name")
	if operation == "execute_tool" || operation == "" && tool != "" || isAgent && !root {
		call := fleet.ToolCall{Name: cmp.Or(tool, span.GetName(), operation), SpanID: spanID, ParentSpanID: parentID}
		if !start.IsZero() && !end.Before(start) {
			call.DurationMS = new(end.Sub(start).Milliseconds())
		}
		if arguments := a.whole("gen_ai.tool.call.arguments"); arguments != "" {
			call.InputHash = table.Hash(traceID, arguments)
		}
		if failed {
			call.Status, call.Output = fleet.CallError, new(failureOf(span))
		}
		e.add(r, fleet.Report{Kind: fleet.KindToolCall, At: end, Call: call}, "", spanID, "call")
	} else if failed && !root {
		// The agent may yet recover from a failed request; its root span tells.
		e.add(r, fleet.Report{Kind: fleet.KindError, At: end, Severity: fleet.SeverityWarning, Message: failureOf(span)}, "", spanID, "warning")
	}
	if usage != (fleet.Usage{}) {
		m := byModelSpans
		if isAgent {
			m = byAgentSpans
		}
		e.add(r, fleet.Report{Kind: fleet.KindUsage, At: end, Model: a.text("gen_ai.response.model", "gen_ai.request.model"), Usage: usage}, m, spanID, "usage")
	}
	switch {
	case !root || r.wrapper.RunID != "": // the wrapper ends its own run
	case failed:
		e.add(r, fleet.Report{Kind: fleet.KindError, At: end, Message: failureOf(span), End: true}, "", spanID, "end")
	default:
		e.add(r, fleet.Report{Kind: fleet.KindStatus, At: end, State: fleet.Completed, Message: span.GetName()}, "", spanID, "end")
	}
}

// name prefers the service to gen_ai.agent.name, which the spans that arrive first, being the innermost, often lack.
func (r *run) name(resource, span attributes) {
	const unnamed = "unknown_service"
	if r.agent != "" && r.agent != unnamed {
		return
	}
	service := resource.text("perch.agent.name", "service.name")
	if strings.HasPrefix(service, unnamed) {
		service = ""
	}
	r.agent = cmp.Or(service, span.text("gen_ai.agent.name"), unnamed)
}

func spanUsage(a attributes) (usage fleet.Usage, bad string) {
	n := numbers{attributes: a}
	usage = fleet.Usage{
		InputTokens:      int64(n.amount("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")),
		OutputTokens:     int64(n.amount("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")),
		CacheReadTokens:  int64(n.amount("gen_ai.usage.cache_read.input_tokens")),
		CacheWriteTokens: int64(n.amount("gen_ai.usage.cache_creation.input_tokens")),
		CostUSD:          n.amount("gen_ai.usage.cost"),
	}
	// GenAI input includes the cached tokens, which Perch counts apart. A smaller figure has them apart already.
	if cached := usage.CacheReadTokens + usage.CacheWriteTokens; usage.InputTokens >= cached {
		usage.InputTokens -= cached
	}
	return usage, n.bad
}

func failureOf(span *trace.Span) string {
	cause := cmp.Or(span.GetStatus().GetMessage(), attributes(span.GetAttributes()).text("error.type"), "failed")
	return span.GetName() + ": " + cause
}
