package dialect_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	resource "go.opentelemetry.io/proto/otlp/resource/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"perch/shared/api/otlp/dialect"
	"perch/shared/api/otlp/otlptest"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/trace"
)

const contentOn, contentOff = true, false

// attributes takes keys and values in turn. A value is a string, an int or a float64.
func attributes(pairs ...any) (all []*common.KeyValue) {
	for i := 0; i < len(pairs); i += 2 {
		value := &common.AnyValue{}
		switch v := pairs[i+1].(type) {
		case int:
			value.Value = &common.AnyValue_IntValue{IntValue: int64(v)}
		case float64:
			value.Value = &common.AnyValue_DoubleValue{DoubleValue: v}
		default:
			value.Value = &common.AnyValue_StringValue{StringValue: fmt.Sprint(v)}
		}
		all = append(all, &common.KeyValue{Key: fmt.Sprint(pairs[i]), Value: value})
	}
	return all
}

func span(pairs ...any) *otlp.Span {
	return &otlp.Span{TraceId: []byte("0123456789abcdef"), SpanId: []byte("01234567"), Name: "work", Attributes: attributes(pairs...)}
}

func withEvent(s *otlp.Span, name string, pairs ...any) *otlp.Span {
	s.Events = append(s.Events, &otlp.Span_Event{Name: name, Attributes: attributes(pairs...)})
	return s
}

func withStatus(s *otlp.Span, code otlp.Status_StatusCode, message string) *otlp.Span {
	s.Status = &otlp.Status{Code: code, Message: message}
	return s
}

func export(service, scope string, spans ...*otlp.Span) *otlp.TracesData {
	return &otlp.TracesData{ResourceSpans: []*otlp.ResourceSpans{{
		Resource:   &resource.Resource{Attributes: attributes("service.name", service)},
		ScopeSpans: []*otlp.ScopeSpans{{Scope: &common.InstrumentationScope{Name: scope}, Spans: spans}},
	}}}
}

func readOne(t *testing.T, s *otlp.Span, keepContent bool) trace.Span {
	t.Helper()
	batch := dialect.ReadTraces(export("bot", "", s), keepContent)
	if len(batch.Spans) != 1 {
		t.Fatalf("got %+v", batch)
	}
	return batch.Spans[0]
}

func read(message proto.Message, keepContent bool) dialect.Batch {
	switch data := message.(type) {
	case *logs.LogsData:
		return dialect.ReadLogs(data, keepContent)
	case *metrics.MetricsData:
		return dialect.ReadMetrics(data)
	case *otlp.TracesData:
		return dialect.ReadTraces(data, keepContent)
	}
	return dialect.Batch{}
}

func TestCachedTokensAreApartInEverySpelling(t *testing.T) {
	for _, s := range []struct{ input, read, write string }{
		{"gen_ai.usage.input_tokens", "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens"},
		{"gen_ai.usage.input_tokens", "gen_ai.usage.cache_read_tokens", "gen_ai.usage.cache_creation.input_tokens"},
		{"gen_ai.usage.input_tokens", "gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.cache_write_tokens"},
		{"gen_ai.usage.input_tokens", "gen_ai.usage.input_tokens.cached", "gen_ai.usage.cache_write_tokens"},
		{"gen_ai.usage.prompt_tokens", "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_creation_input_tokens"},
		{"llm.token_count.prompt", "llm.token_count.prompt_details.cache_read", "llm.token_count.prompt_details.cache_write"},
		{"ai.usage.inputTokens", "ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.inputTokenDetails.cacheWriteTokens"},
	} {
		for _, input := range []any{1000, "1000", 1000.0, 100} {
			sent := span(s.input, input, s.read, 600, s.write, 300)
			if strings.HasPrefix(s.input, "ai.") {
				sent.Attributes = append(sent.Attributes, attributes("ai.operationId", "ai.generateText.doGenerate")...)
			}
			got := readOne(t, sent, contentOff)
			if got.Usage != (fleet.Usage{InputTokens: 100, CacheReadTokens: 600, CacheWriteTokens: 300}) || got.Kind != trace.KindModel {
				t.Errorf("%v with an input of %#v: got %+v", s, input, got)
			}
		}
	}
}

func TestUsage(t *testing.T) {
	const in, out, cached, total = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.cache_read_tokens", "gen_ai.usage.total_tokens"
	for name, c := range map[string]struct {
		span *otlp.Span
		want fleet.Usage
	}{
		"a total that includes the cache in input": {span(in, 1000, out, 50, cached, 200, total, 1050), fleet.Usage{InputTokens: 800, OutputTokens: 50, CacheReadTokens: 200}},
		"a total that has the cache apart":         {span(in, 1000, out, 50, cached, 200, total, 1250), fleet.Usage{InputTokens: 1000, OutputTokens: 50, CacheReadTokens: 200}},
		"reasoning within output":                  {span(in, 10, out, 50, "gen_ai.usage.reasoning_tokens", 30, total, 60), fleet.Usage{InputTokens: 10, OutputTokens: 50}},
		"reasoning beside output":                  {span(in, 10, out, 50, "gen_ai.usage.reasoning_tokens", 30, total, 90), fleet.Usage{InputTokens: 10, OutputTokens: 80}},
		"two spellings of the same":                {span(in, 1000, cached, 200, "gen_ai.usage.cache_read.input_tokens", 200), fleet.Usage{InputTokens: 800, CacheReadTokens: 200}},
		"an embedding's total":                     {span("openinference.span.kind", "EMBEDDING", "llm.token_count.total", 12), fleet.Usage{InputTokens: 12}},
		"Pydantic AI's cost":                       {span(in, 1, "operation.cost", 0.25), fleet.Usage{InputTokens: 1, CostUSD: 0.25}},
		"OpenInference's cost":                     {span("llm.token_count.prompt", 1, "llm.cost.total", 0.5), fleet.Usage{InputTokens: 1, CostUSD: 0.5}},
		"OpenInference's kind with GenAI's usage":  {span("openinference.span.kind", "LLM", in, 7), fleet.Usage{InputTokens: 7}},
		"OpenInference's tokens with GenAI's cost": {span("llm.token_count.prompt", 1, "operation.cost", 0.5), fleet.Usage{InputTokens: 1, CostUSD: 0.5}},
		"Anthropic in an early Vercel SDK": {
			span("ai.operationId", "ai.streamText.doStream", "ai.model.provider", "anthropic.messages", "ai.usage.inputTokens", 1000, "ai.usage.cachedInputTokens", 200),
			fleet.Usage{InputTokens: 1000, CacheReadTokens: 200},
		},
		"Vercel's span with GenAI's cache": {
			span("ai.operationId", "ai.streamText.doStream", "ai.usage.inputTokens", 1000, "gen_ai.usage.cache_read.input_tokens", 200),
			fleet.Usage{InputTokens: 800, CacheReadTokens: 200},
		},
	} {
		if got := readOne(t, c.span, contentOff).Usage; got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestASpanWithAMalformedFigureIsKeptWithoutItsUsage(t *testing.T) {
	for _, figure := range []any{"lots", "NaN", -1, 1e18} {
		batch := dialect.ReadTraces(export("bot", "", span("gen_ai.usage.prompt_tokens", figure, "gen_ai.usage.output_tokens", 3)), contentOff)
		if batch.Rejected != 1 || !strings.Contains(batch.Reason, "gen_ai.usage.prompt_tokens must be a number") ||
			len(batch.Spans) != 1 || batch.Spans[0].Usage != (fleet.Usage{}) || len(batch.Spans[0].Cuts) != 1 {
			t.Errorf("%v: got %+v", figure, batch)
		}
	}
}

func TestKinds(t *testing.T) {
	for want, spans := range map[string][]*otlp.Span{
		"tool lookup": {
			span("gen_ai.tool.name", "lookup"),
			span("ai.toolCall.name", "lookup"),
			span("openinference.span.kind", "TOOL", "tool.name", "lookup"),
			span("traceloop.span.kind", "tool", "traceloop.entity.name", "lookup"),
		},
		"tool work": {span("gen_ai.operation.name", "execute_tool"), span("openinference.span.kind", "TOOL")},
		"model ":    {span("gen_ai.request.model", "m"), span("llm.request.type", "chat"), span("ai.operationId", "ai.embed.doEmbed")},
		"agent ":    {span("gen_ai.operation.name", "invoke_workflow"), span("agent_name", "a", "gen_ai.usage.input_tokens", 5), span("traceloop.span.kind", "workflow")},
		"step ":     {span("gen_ai.agent.name", "a"), span("openinference.span.kind", "RETRIEVER"), span("gen_ai.operation.name", "retrieval")},
		"other ":    {span(), span("http.request.method", "GET", "gen_ai.agent.name", "a"), span("traceloop.workflow.name", "w")},
	} {
		for _, s := range spans {
			if got := readOne(t, s, contentOff); string(got.Kind)+" "+got.Tool != want {
				t.Errorf("%v: want %s, got %+v", s.GetAttributes(), want, got)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	raised := func(more ...any) *otlp.Span {
		first := withEvent(span(), "exception", "exception.type", "Timeout", "exception.stacktrace", "retry.py:1")
		return withEvent(first, "exception", append(more, "exception.type", "ValueError", "exception.message", "no order", "exception.stacktrace", "shop.py:7")...)
	}
	whole := &trace.Error{Type: "ValueError", Message: "no order", StackTrace: "shop.py:7"}
	for name, c := range map[string]struct {
		span *otlp.Span
		want *trace.Error
	}{
		"the last exception":        {withStatus(raised(), otlp.Status_STATUS_CODE_ERROR, "failed"), whole},
		"one that escaped":          {raised("exception.escaped", "True"), whole},
		"one that was handled":      {raised(), nil},
		"only a status":             {withStatus(span("error.type", "429"), otlp.Status_STATUS_CODE_ERROR, "slow down"), &trace.Error{Type: "429", Message: "slow down"}},
		"only a type":               {span("error.type", "timeout"), &trace.Error{Type: "timeout"}},
		"a type on a success":       {withStatus(span("error.type", "timeout"), otlp.Status_STATUS_CODE_OK, ""), nil},
		"an exception's attributes": {withStatus(span("exception.message", "no order"), otlp.Status_STATUS_CODE_ERROR, ""), &trace.Error{Message: "no order"}},
	} {
		if diff := cmp.Diff(c.want, readOne(t, c.span, contentOff).Error); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

// transcript writes a span's content a part to a line.
func transcript(c *trace.Content) string {
	if c == nil {
		return ""
	}
	var lines []string
	for i, messages := range [][]trace.Message{c.Input, c.Output} {
		for _, m := range messages {
			for _, p := range m.Parts {
				lines = append(lines, text.Squeeze(fmt.Sprintf("%c %s %s %s %s %s %s", "<>"[i], m.Role, p.Type, p.Text, p.Tool, p.CallID, p.JSON)))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func TestOneConversationReadsTheSameInEveryShape(t *testing.T) {
	const want = `< system text Be brief.
< user text Hi
< assistant tool_call find c1 {"q":1}
< tool tool_result c1 "none"
> assistant text Bye`
	inOneAttribute := func(messages string) *otlp.Span {
		return span("gen_ai.system_instructions", "Be brief.", "gen_ai.input.messages", messages, "gen_ai.output.messages", "Bye")
	}
	const openAI = `{"role":"user","content":"Hi"},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"find","arguments":"{\"q\":1}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"none"}`
	events := span("gen_ai.system", "openai")
	withEvent(events, "gen_ai.system.message", "content", "Be brief.")
	withEvent(events, "gen_ai.user.message", "gen_ai.event.content", `{"content":"Hi"}`)
	withEvent(events, "gen_ai.assistant.message", "tool_calls", `[{"id":"c1","function":{"name":"find","arguments":{"q":1}}}]`)
	withEvent(events, "gen_ai.tool.message", "id", "c1", "content", "none")
	withEvent(events, "gen_ai.choice", "index", 0, "message", `{"role":"assistant","content":"Bye"}`)

	for name, s := range map[string]*otlp.Span{
		"GenAI": inOneAttribute(`[{"role":"user","parts":[{"type":"text","content":"Hi"}]},
			{"role":"assistant","parts":[{"type":"tool_call","id":"c1","name":"find","arguments":{"q":1}}]},
			{"role":"tool","parts":[{"type":"tool_call_response","id":"c1","response":"none"}]}]`),
		"OpenAI's Chat": inOneAttribute("[" + openAI + "]"),
		"OpenAI's Responses": inOneAttribute(`[{"type":"message","role":"user","content":[{"type":"input_text","text":"Hi"}]},
			{"type":"function_call","id":"fc","call_id":"c1","name":"find","arguments":"{\"q\":1}"},{"type":"function_call_output","call_id":"c1","output":"none"}]`),
		"Anthropic": inOneAttribute(`[{"role":"user","content":"Hi"},{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"find","input":{"q":1}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"none"}]}]`),
		"Gemini": inOneAttribute(`[{"role":"user","parts":[{"text":"Hi"}]},{"role":"model","parts":[{"functionCall":{"id":"c1","name":"find","args":{"q":1}}}]},
			{"role":"user","parts":[{"functionResponse":{"id":"c1","response":"none"}}]}]`),
		"an event for each message": events,
		"an event for each side": withEvent(withEvent(span("gen_ai.system", "openai"),
			"gen_ai.content.prompt", "gen_ai.prompt", `[{"role":"developer","content":"Be brief."},`+openAI+"]"),
			"gen_ai.content.completion", "gen_ai.completion", `[{"role":"assistant","content":"Bye"}]`),
		"early OpenLLMetry": span("llm.request.type", "chat", "gen_ai.completion.0.content", "Bye",
			"gen_ai.prompt.10.role", "tool", "gen_ai.prompt.10.tool_call_id", "c1", "gen_ai.prompt.10.content", "none",
			"gen_ai.prompt.0.role", "system", "gen_ai.prompt.0.content", "Be brief.", "gen_ai.prompt.1.role", "user", "gen_ai.prompt.1.content", "Hi",
			"gen_ai.prompt.2.role", "assistant", "gen_ai.prompt.2.tool_calls.0.id", "c1", "gen_ai.prompt.2.tool_calls.0.name", "find", "gen_ai.prompt.2.tool_calls.0.arguments", `{"q":1}`),
		"Vercel": span("ai.operationId", "ai.generateText", "ai.response.text", "Bye", "ai.prompt", `{"system":"Be brief.","messages":[{"role":"user","content":"Hi"},
			{"role":"assistant","content":[{"type":"tool-call","toolCallId":"c1","toolName":"find","input":{"q":1}}]},
			{"role":"tool","content":[{"type":"tool-result","toolCallId":"c1","output":{"type":"text","value":"none"}}]}]}`),
	} {
		if diff := cmp.Diff(want, transcript(readOne(t, s, contentOn).Content)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMessagesThatTheSenderCutShortAreShownAsText(t *testing.T) {
	const cut = `[{"role":"user","parts":[{"type":"te`
	if got := transcript(readOne(t, span("gen_ai.input.messages", cut), contentOn).Content); got != "< user text "+cut {
		t.Errorf("got %s", got)
	}
}

func TestWithContentOffNothingUnknownIsKept(t *testing.T) {
	const word, number = "CANARY", 987654321
	var pairs []any
	for key := range strings.FieldsSeq(`input.value output.value metadata tool.parameters url.full url.path http.url db.statement db.query.text logfire.msg
		gen_ai.prompt.0.content gen_ai.request.stop_sequences gen_ai.tool.definitions gen_ai.tool.call.arguments gen_ai.usage.note ai.telemetry.metadata.q
		llm.invocation_parameters retrieval.documents.0.document.content traceloop.entity.input traceloop.association.properties.q process.command_line decision`) {
		pairs = append(pairs, key, word)
	}
	pairs = append(pairs, "tool.arguments.amount", number, word, "a key", "server.address", "api.example")
	for _, mark := range [][]any{
		nil, {"gen_ai.operation.name", "chat"}, {"gen_ai.tool.name", "t"}, {"openinference.span.kind", "TOOL"}, {"traceloop.span.kind", "tool"}, {"ai.operationId", "ai.toolCall"},
	} {
		s := withEvent(withEvent(span(append(mark, pairs...)...), "said "+word, "text", word), "gen_ai.user.message", "content", word)
		off, on := string(text.MustJSON(readOne(t, s, contentOff))), readOne(t, s, contentOn)
		if strings.Contains(off, word) || strings.Contains(off, fmt.Sprint(number)) || !strings.Contains(off, "api.example") {
			t.Errorf("kept %s", off)
		}
		content := string(text.MustJSON(on.Content))
		on.Content = nil
		if !strings.Contains(content, "said "+word) || !strings.Contains(content, fmt.Sprint(number)) || strings.Contains(string(text.MustJSON(on)), word) {
			t.Errorf("with content on, got %+v and %s", on, content)
		}
	}
}

func TestATaskThatIsNamedAfterItsPromptLosesThatName(t *testing.T) {
	s := span("traceloop.span.kind", "task")
	s.Name = "Write to CANARY.task"
	if got := dialect.ReadTraces(export("bot", "opentelemetry.instrumentation.crewai", s), contentOff).Spans[0]; got.Name != "task" {
		t.Errorf("got %+v", got)
	}
}

func TestEqualArgumentsHashAlikeWhateverLangChainAddsToThem(t *testing.T) {
	hash := func(order, call string) string {
		arguments := fmt.Sprintf(`{"tags": [], "inputs": {"order": %q}, "kwargs": {"tool_call_id": %q}}`, order, call)
		return readOne(t, span("traceloop.span.kind", "tool", "gen_ai.tool.call.arguments", arguments), contentOff).InputHash
	}
	if hash("7", "a") != hash("7", "b") || hash("7", "a") == hash("8", "a") {
		t.Error("the hash does not follow the arguments")
	}
}

func TestEveryCutIsStated(t *testing.T) {
	huge := strings.Repeat("é", 600<<10)
	many := span()
	for i := range 300 {
		many.Attributes = append(many.Attributes, attributes(fmt.Sprint("key", i), "value")...)
	}
	dropped := span()
	dropped.DroppedAttributesCount = 4
	for want, s := range map[string]*otlp.Span{
		"A name was cut":                span("gen_ai.tool.name", huge),
		"A message was cut":             span("gen_ai.input.messages", huge),
		"arguments or result was cut":   span("gen_ai.tool.name", "t", "gen_ai.tool.call.result", `{"a":"`+huge+`"}`),
		"An attribute was cut":          span("custom", huge),
		"The error's message was cut":   withStatus(span(), otlp.Status_STATUS_CODE_ERROR, huge),
		"middle of the stack trace":     withStatus(span("exception.stacktrace", "a"+huge), otlp.Status_STATUS_CODE_ERROR, ""),
		"past the first 256":            many,
		"dropped 4 attributes":          dropped,
		"over 200000 parts of messages": span("gen_ai.input.messages", "["+strings.Repeat(`1,`, 200_000)+"1]"),
	} {
		got := readOne(t, s, contentOn)
		if len(got.Cuts) != 1 || !strings.Contains(got.Cuts[0], want) {
			t.Errorf("want %q, got %q", want, got.Cuts)
		}
		checkSpan(t, got)
	}
}

// checkSpan holds a span to what trace.Span promises.
func checkSpan(t *testing.T, s trace.Span) {
	t.Helper()
	if len(s.TraceID) != 32 || len(s.ID) != 16 || s.Kind == "" || s.Kind == trace.KindTool && s.Tool == "" {
		t.Errorf("got %+v", s)
	}
	for _, name := range []string{s.Name, s.Agent, s.Tool, s.CallID, s.Model, s.Provider, s.Session, s.Source.Service} {
		if utf8.RuneCountInString(name) > fleet.MaxName || !utf8.ValidString(name) {
			t.Errorf("got the name %q", name)
		}
	}
	if u := s.Usage; min(u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens) < 0 || !(u.CostUSD >= 0) {
		t.Errorf("got %+v", u)
	}
	if _, err := json.Marshal(s); err != nil {
		t.Error(err)
	}
}

func checkBatches(t *testing.T, message proto.Message) {
	t.Helper()
	on, off := read(message, contentOn), read(message, contentOff)
	for i := range on.Spans {
		checkSpan(t, on.Spans[i])
		on.Spans[i].Content, on.Spans[i].Cuts = nil, nil
	}
	for i := range off.Spans {
		off.Spans[i].Cuts = nil
	}
	// Content may be turned on or off between an export and its repeat.
	if diff := cmp.Diff(string(text.MustJSON(on.Spans)), string(text.MustJSON(off.Spans))); diff != "" {
		t.Errorf("the setting changes more than content: %s", diff)
	}
	for _, supplement := range off.Supplements {
		if supplement.Content != nil {
			t.Errorf("kept %+v", supplement.Content)
		}
	}
}

// FuzzExports changes real exports.
func FuzzExports(f *testing.F) {
	for _, recording := range append(otlptest.Clients[:len(otlptest.Clients):len(otlptest.Clients)], otlptest.Frameworks...) {
		for _, export := range recording.Exports(time.Unix(1_800_000_000, 0)) {
			data, err := proto.Marshal(export.Message())
			if err != nil {
				f.Fatal(err)
			}
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, message := range []proto.Message{&otlp.TracesData{}, &logs.LogsData{}, &metrics.MetricsData{}} {
			if proto.Unmarshal(data, message) == nil {
				checkBatches(t, message)
			}
		}
	})
}

// FuzzContent puts one text in each attribute that is parsed.
func FuzzContent(f *testing.F) {
	f.Add(`[{"role":"tool","parts":[{"type":"tool-result","output":{"type":"json","value":{}}}],"tool_calls":[{"function":{}}]}]`)
	f.Add(`{"message":"{\"content\":[{\"functionCall\":{\"args\":1}}]}","tags":[],"kwargs":{},"type":"tool","data":{"content":"x"}}`)
	f.Add(`"`)
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.ToValidUTF8(value, "") // as protobuf demands
		checkBatches(t, export("bot", "pydantic-ai",
			withEvent(span("gen_ai.request.model", value, "gen_ai.input.messages", value, "gen_ai.system_instructions", value, "events", value), "gen_ai.choice", "message", value),
			span("gen_ai.prompt.0.content", value, "gen_ai.prompt."+value, value, "gen_ai.usage.input_tokens", value, "gen_ai.usage.total_tokens", value),
			span("openinference.span.kind", "TOOL", "input.value", value, "output.value", value),
			span("traceloop.span.kind", "tool", "traceloop.entity.input", value, "traceloop.entity.output", value),
			span("ai.operationId", "ai.generateText", "ai.prompt", value, "ai.response.toolCalls", value),
		))
	})
}
