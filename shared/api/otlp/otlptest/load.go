package otlptest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	resource "go.opentelemetry.io/proto/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// The export that Perch's figures for spans are stated for.
const (
	BusyTraces = 25
	BusySpans  = 500
	// LoadTokens is the input of each model span that Load makes.
	LoadTokens = 1000
)

// Load makes up the spans of the agent Service, the same ones for the same seed.
type Load struct{ dice *rand.Rand }

// NewLoad returns a load.
func NewLoad(seed uint64) *Load { return &Load{dice: rand.New(rand.NewPCG(seed, 0))} }

// Busy returns an export of BusySpans in BusyTraces, in protobuf.
func (l *Load) Busy(end time.Time) []byte {
	var spans []*trace.Span
	for range BusyTraces {
		spans = append(spans, l.Trace(BusySpans/BusyTraces, end)...)
	}
	return Protobuf(spans)
}

// Trace returns a whole trace in the order that its spans ended: model calls with
// 1 KB of content and tool calls in turn, and then their agent's span with the total.
func (l *Load) Trace(spans int, end time.Time) (all []*trace.Span) {
	const step = 300 * time.Millisecond
	traceID, rootID, start := l.id(16), l.id(8), end.Add(-time.Duration(spans)*step)
	var output int64
	for i := range spans - 1 {
		from := start.Add(time.Duration(i)*step + l.duration(step/10))
		span := &trace.Span{
			TraceId: traceID, SpanId: l.id(8), ParentSpanId: rootID, Flags: uint32(trace.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK),
			StartTimeUnixNano: uint64(from.UnixNano()), EndTimeUnixNano: uint64(from.Add(l.duration(step * 9 / 10)).UnixNano()),
		}
		if i%2 == 0 {
			tokens := 1 + l.dice.Int64N(300)
			output += tokens
			span.Name, span.Attributes = "chat gpt-4o", l.chat(tokens)
		} else {
			tool := fmt.Sprint("look_up_", l.dice.IntN(5))
			span.Name, span.Attributes = "execute_tool "+tool, l.call(tool)
		}
		all = append(all, span)
	}
	return append(all, &trace.Span{
		TraceId: traceID, SpanId: rootID, Name: "invoke_agent support", StartTimeUnixNano: uint64(start.UnixNano()), EndTimeUnixNano: uint64(end.UnixNano()),
		Attributes: []*common.KeyValue{
			textValue("gen_ai.operation.name", "invoke_agent"), textValue("gen_ai.agent.name", "support"),
			intValue("gen_ai.usage.input_tokens", int64(spans/2)*LoadTokens), intValue("gen_ai.usage.output_tokens", output),
		},
	})
}

func (l *Load) chat(outputTokens int64) []*common.KeyValue {
	message := func(role string, size int) string {
		return fmt.Sprintf(`[{"role":%q,"parts":[{"type":"text","content":%q}]}]`, role, l.prose(size))
	}
	return []*common.KeyValue{
		textValue("gen_ai.operation.name", "chat"), textValue("gen_ai.provider.name", "openai"), textValue("gen_ai.request.model", "gpt-4o"),
		textValue("gen_ai.response.id", fmt.Sprintf("chatcmpl-%x", l.id(12))), textValue("server.address", "models.example.com"),
		intValue("gen_ai.usage.input_tokens", LoadTokens), intValue("gen_ai.usage.output_tokens", outputTokens),
		textValue("gen_ai.input.messages", message("user", 768)), textValue("gen_ai.output.messages", message("assistant", 256)),
	}
}

func (l *Load) call(tool string) []*common.KeyValue {
	return []*common.KeyValue{
		textValue("gen_ai.operation.name", "execute_tool"), textValue("gen_ai.tool.name", tool),
		textValue("gen_ai.tool.call.id", fmt.Sprintf("call_%x", l.id(12))),
		textValue("gen_ai.tool.call.arguments", fmt.Sprintf(`{"order":%d}`, l.dice.Uint32())),
	}
}

// prose is made-up words, which compress less than real ones do.
func (l *Load) prose(size int) string {
	var text strings.Builder
	for text.Len() < size {
		for range 1 + l.dice.IntN(8) {
			text.WriteByte("etaoinshrdlucmfw"[l.dice.IntN(16)])
		}
		text.WriteByte(' ')
	}
	return text.String()[:size]
}

func (l *Load) duration(most time.Duration) time.Duration {
	return time.Duration(l.dice.Int64N(int64(most)))
}

func (l *Load) id(size int) []byte {
	id := make([]byte, size)
	for i := range id {
		id[i] = byte(l.dice.UintN(256))
	}
	return id
}

// Protobuf returns an export of some spans of Service.
func Protobuf(spans []*trace.Span) []byte {
	return must(proto.Marshal(&trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{
		Resource:   &resource.Resource{Attributes: []*common.KeyValue{textValue("service.name", Service)}},
		ScopeSpans: []*trace.ScopeSpans{{Spans: spans}},
	}}}))
}

func textValue(key, value string) *common.KeyValue {
	return &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}}}
}

func intValue(key string, value int64) *common.KeyValue {
	return &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: value}}}
}
