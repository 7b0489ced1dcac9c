package dialect_test

import (
	"strings"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"

	"perch/shared/api/otlp/dialect"
	"perch/shared/base/text"
	"perch/shared/trace"
)

func TestAnExceptionThatSteersAFrameworkIsNoErrorAndItsMessageIsContent(t *testing.T) {
	const message = "Command(update={'messages': ['My bell rattles.']})"
	for _, name := range []string{"langgraph.errors.GraphInterrupt", "langgraph.errors.ParentCommand", "pydantic_ai.exceptions.ApprovalRequired", "GeneratorExit"} {
		for _, code := range []otlp.Status_StatusCode{otlp.Status_STATUS_CODE_ERROR, otlp.Status_STATUS_CODE_OK} {
			raised := withEvent(span("traceloop.span.kind", "task"), "exception", "exception.type", name, "exception.message", message, "exception.stacktrace", message)
			for _, keepContent := range []bool{contentOff, contentOn} {
				got := readOne(t, withStatus(raised, code, message), keepContent)
				content := string(text.MustJSON(got.Content))
				got.Content = nil
				if got.Error != nil || strings.Contains(string(text.MustJSON(got)), "rattles") || strings.Contains(content, "rattles") != keepContent {
					t.Errorf("%s, %s: got %+v, with the content %s", name, code, got, content)
				}
			}
		}
	}
}

func TestOnlyTheAISDKsStreamsLeaveTheirOutcomeUntold(t *testing.T) {
	for _, c := range []struct {
		scope, key, operation string
		want                  bool
	}{
		{scope: "ai", key: "ai.operationId", operation: "ai.streamText", want: true},
		{scope: "ai", key: "ai.operationId", operation: "ai.streamText.doStream"},
		{scope: "ai", key: "ai.operationId", operation: "ai.generateText"},
		{scope: "gen_ai", key: "gen_ai.operation.name", operation: "invoke_agent", want: true},
		{scope: "gen_ai", key: "gen_ai.operation.name", operation: "agent_step"},
		{scope: "pydantic-ai", key: "gen_ai.operation.name", operation: "invoke_agent"},
	} {
		got := dialect.ReadTraces(export("bot", c.scope, span(c.key, c.operation)), contentOff).Spans[0]
		if got.OutcomeUntold != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestThePartsOfAGraphAreNoSubagents(t *testing.T) {
	inner := func(pairs ...any) *otlp.Span {
		s := span(pairs...)
		s.ParentSpanId = []byte("76543210")
		return s
	}
	for want, spans := range map[trace.Kind][]*otlp.Span{
		trace.KindStep: {
			inner("openinference.span.kind", "AGENT", "metadata", `{"langgraph_node": "work"}`),
			inner("traceloop.span.kind", "workflow", "gen_ai.provider.name", "langgraph"),
		},
		trace.KindAgent: {
			inner("openinference.span.kind", "AGENT", "metadata", `{"langgraph_node": "tools"}`),
			inner("openinference.span.kind", "AGENT", "metadata", `{"langgraph_node": "work", "lc_agent_name": "work"}`),
			inner("traceloop.span.kind", "workflow", "gen_ai.provider.name", "langchain"),
			span("traceloop.span.kind", "workflow", "gen_ai.provider.name", "langgraph"),
		},
	} {
		for _, s := range spans {
			if got := readOne(t, s, contentOff); got.Kind != want {
				t.Errorf("%v: want %s, got %s", s.GetAttributes(), want, got.Kind)
			}
		}
	}
}
