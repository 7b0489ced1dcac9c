package otlp_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/fleet"
)

const traceID = "5b8efff798038103d269b633813fc60c"

// attributes writes "key=value key=value" as OTLP's JSON, with strings for values as some senders have them.
func attributes(pairs string) string {
	var all []string
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		all = append(all, fmt.Sprintf(`{"key": %q, "value": {"stringValue": %q}}`, key, value))
	}
	return `"attributes": [` + strings.Join(all, ",") + "]"
}

// span is one that ran between two seconds of the hour before the clock's start. A parent of 0 is none.
func span(id, parent, from, to int, name, pairs string) string {
	at := func(s int) int64 { return apptest.Epoch.Add(time.Duration(s)*time.Second - time.Hour).UnixNano() }
	return fmt.Sprintf(`{"traceId": %q, "spanId": "%016x", "parentSpanId": "%016x", "name": %q, "startTimeUnixNano": "%d", "endTimeUnixNano": %d, %s}`,
		traceID, id, parent, name, at(from), at(to), attributes(pairs))
}

func failed(span, message string) string {
	return fmt.Sprintf(`{"status": {"code": 2, "message": %q}, %s`, message, span[1:])
}

func spans(resource string, spans ...string) string {
	return fmt.Sprintf(`{"resourceSpans": [{"resource": {%s}, "scopeSpans": [{"spans": [%s]}]}]}`, attributes(resource), strings.Join(spans, ","))
}

// export sends a body twice, as an exporter does that missed the first reply.
func export(p *apptest.Perch, signal, body string) {
	p.T.Helper()
	for range 2 {
		if reply := p.Do(p.Agent, "POST //v1/"+signal, body).Expect(200); string(reply.Body) != "{}" {
			p.T.Fatalf("got %s", reply.Body)
		}
	}
}

// onlyRun fails unless there is one agent with one run.
func onlyRun(p *apptest.Perch, agent string) (path string, run v1.Run) {
	p.T.Helper()
	path = "/agents/" + p.Register(agent)
	agents, runs := apptest.Get[[]v1.Agent](p, "/agents"), apptest.Get[[]v1.Run](p, path+"/runs")
	if len(agents) != 1 || len(runs) != 1 {
		p.T.Fatalf("want one run of %s, got %+v and %+v", agent, agents, runs)
	}
	return path, runs[0]
}

func TestGenAISpansBecomeARunWithCallsAndUsage(t *testing.T) {
	p := apptest.Start(t)
	export(p, "traces", spans("service.name=support",
		span(3, 2, 1, 2, "chat", "gen_ai.request.model=m gen_ai.response.model=m-1 gen_ai.usage.input_tokens=100 gen_ai.usage.cache_read.input_tokens=30 gen_ai.usage.output_tokens=7 gen_ai.input.messages=CANARY"),
		failed(span(4, 2, 2, 5, "execute_tool lookup", "gen_ai.operation.name=execute_tool gen_ai.tool.name=lookup gen_ai.tool.call.arguments=CANARY"), "no such order"),
		failed(span(5, 2, 5, 6, "chat", "gen_ai.operation.name=chat"), "overloaded"),
		span(6, 2, 5, 6, "GET /orders", "http.route=CANARY"),
	))
	if _, run := onlyRun(p, "support"); run.RunID != traceID || run.Health != fleet.Working || run.Interactive {
		t.Errorf("got %+v", run)
	}
	export(p, "traces", spans("service.name=support",
		span(2, 1, 1, 7, "invoke_agent finder", "gen_ai.operation.name=invoke_agent gen_ai.usage.input_tokens=100"),
		span(7, 1, 7, 8, "chat", "gen_ai.usage.prompt_tokens=5 gen_ai.usage.completion_tokens=1 gen_ai.usage.cost=0.25"),
		span(1, 0, 0, 9, "invoke_agent support", "gen_ai.operation.name=invoke_agent gen_ai.usage.input_tokens=105"),
	))
	path, run := onlyRun(p, "support")
	if run.State != fleet.Completed || run.Usage != (v1.Usage{InputTokens: 75, OutputTokens: 8, CacheReadTokens: 30, CostUSD: 0.25}) {
		t.Errorf("got %+v", run)
	}
	var got []string
	for _, c := range apptest.Get[[]rest.ToolCallEvent](p, path+"/tool-calls") {
		got = append(got, fmt.Sprintf("%s %s %dms, %s under %s", c.ToolName, c.Status, *c.DurationMS, c.SpanID[15:], (*c.ParentSpanID)[15:]))
	}
	if want := []string{"invoke_agent finder success 6000ms, 2 under 1", "lookup error 3000ms, 4 under 2"}; !slices.Equal(got, want) {
		t.Errorf("the calls are %q", got)
	}
	history := p.Do(p.Admin, "GET "+path+"/activity", nil).Expect(200, `"severity":"warning","message":"chat: overloaded"`).Body
	if history = append(history, p.Do(p.Admin, "GET "+path+"/tool-calls", nil).Body...); bytes.Contains(history, []byte("CANARY")) {
		t.Errorf("kept too much: %s", history)
	}
}

func TestLaterExportsStayOnTheTracesRunAndItsPlainRootEndsIt(t *testing.T) {
	p := apptest.Start(t)
	const resource = "service.name=unknown_service:python"
	export(p, "traces", spans(resource, span(2, 1, 1, 2, "chat", "gen_ai.agent.name=triage")))
	export(p, "traces", spans(resource, span(3, 1, 2, 3, "chat", "gen_ai.agent.name=billing gen_ai.usage.output_tokens=3")))
	export(p, "traces", spans(resource, failed(span(1, 0, 0, 4, "POST /ask", "http.route=/ask"), "boom")))
	if _, run := onlyRun(p, "triage"); run.Health != fleet.Failed || run.EndedAt == nil || run.Usage.OutputTokens != 3 {
		t.Errorf("got %+v", run)
	}
}

func TestSpansJoinTheWrappersRunAndLeaveItsEndToIt(t *testing.T) {
	p := apptest.Start(t)
	id := p.Register("nightly")
	p.Status(id, "r1", fleet.Running, "")
	export(p, "traces", spans("service.name=bot perch.run.id=r1 perch.agent.id="+id, span(1, 0, 0, 1, "chat", "gen_ai.usage.output_tokens=3")))
	if _, run := onlyRun(p, "nightly"); run.Health != fleet.Working || run.Usage.OutputTokens != 3 {
		t.Errorf("got %+v", run)
	}
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	apptest.Must(w.Write(data))
	_ = w.Close()
	return packed.Bytes()
}

// repeatedCall is protobuf for five calls with the same structured arguments.
func repeatedCall() []byte {
	text := func(key, value string) *common.KeyValue {
		return &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}}}
	}
	arguments := &common.AnyValue{Value: &common.AnyValue_KvlistValue{KvlistValue: &common.KeyValueList{Values: []*common.KeyValue{text("order", "7")}}}}
	scope := &trace.ScopeSpans{}
	for i := range byte(5) {
		scope.Spans = append(scope.Spans, &trace.Span{
			TraceId: []byte("0123456789abcdef"), SpanId: append([]byte("1234567"), i), ParentSpanId: []byte("12345678"),
			Attributes: []*common.KeyValue{text("gen_ai.agent.name", "bot"), text("gen_ai.tool.name", "lookup"), {Key: "gen_ai.tool.call.arguments", Value: arguments}},
		})
	}
	return apptest.Must(proto.Marshal(&trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{ScopeSpans: []*trace.ScopeSpans{scope}}}}))
}

func TestGzippedProtobufWithARepeatedCallShowsALoop(t *testing.T) {
	p := apptest.Start(t)
	reply := p.Do(p.Agent, "POST //v1/traces", gzipped(repeatedCall()), "Content-Type", "application/x-protobuf", "Content-Encoding", "gzip").Expect(200)
	if _, run := onlyRun(p, "bot"); run.Health != fleet.Looping || len(reply.Body) > 0 || reply.Header.Get("Content-Type") != "application/x-protobuf" {
		t.Errorf("got %+v and %+v", run, reply)
	}
}

func TestBadExportsAreRefusedWithTheCause(t *testing.T) {
	p := apptest.Start(t)
	const post = "POST //v1/traces"
	p.Do("", post, "{}").Expect(401, `"message"`)
	p.Do(p.Viewer, post, "{}").Expect(403)
	p.Do(p.Agent, "GET //v1/logs", nil).Expect(405)
	p.Do(p.Agent, post, "{").Expect(400, "not an OTLP export")
	p.Do(p.Agent, post, "\xff", "Content-Type", "application/x-protobuf").Expect(400, "not an OTLP export")
	p.Do(p.Agent, post, "{}", "Content-Type", "application/grpc").Expect(415, "http/protobuf")
	p.Do(p.Agent, post, "{}", "Content-Encoding", "zstd").Expect(415, "gzip")
	p.Do(p.Agent, post, "{}", "Content-Encoding", "gzip").Expect(400, "not gzip")
	p.Do(p.Agent, post, gzipped(make([]byte, 17<<20)), "Content-Encoding", "gzip").Expect(413, "16 MiB")

	good := span(1, 0, 0, 1, "chat", "gen_ai.usage.output_tokens=3")
	p.Do(p.Agent, post, spans("service.name=bot", span(2, 1, 0, 1, "chat", "gen_ai.usage.input_tokens=lots"), strings.Replace(good, traceID, "abcd", 1), good)).
		Expect(200, `"rejectedSpans":2`, "gen_ai.usage.input_tokens must be a number")
	if _, run := onlyRun(p, "bot"); run.Usage.InputTokens != 0 || run.Usage.OutputTokens != 3 {
		t.Errorf("got %+v", run)
	}
}

func TestHalfACharacterDoesNotCostTheExport(t *testing.T) {
	p := apptest.Start(t)
	cutShort := strings.Replace(span(1, 0, 0, 1, "NAME", "gen_ai.request.model=m"), "NAME", `\ude00 \ud83d\ude00 \\ud83d `+"\xe2\x82"+` \ud83d`, 1)
	export(p, "traces", spans("service.name=bot", cutShort))
	path, _ := onlyRun(p, "bot")
	if name := treeOf(p, allRuns(p)[0]).Nodes[0].Name; name != "\ufffd 😀 \\ud83d ?? \ufffd" {
		t.Errorf("got %q", name)
	}
	halved := bytes.ReplaceAll(repeatedCall(), []byte("lookup"), []byte("look\xe2\x82"))
	p.Do(p.Agent, "POST //v1/traces", halved, "Content-Type", "application/x-protobuf").Expect(200)
	p.Do(p.Admin, "GET "+path+"/tool-calls", nil).Expect(200, `"look??"`)
}

func TestAnExportIsCountedBeforeItIsDecoded(t *testing.T) {
	p := apptest.Start(t)
	inField := func(number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	protobuf := func(spans []byte) apptest.Reply {
		return p.Do(p.Agent, "POST //v1/traces", gzipped(inField(1, inField(2, spans))), "Content-Type", "application/x-protobuf", "Content-Encoding", "gzip")
	}
	asJSON := func(spans string) apptest.Reply {
		return p.Do(p.Agent, "POST //v1/traces", `{"resourceSpans":[{"scopeSpans":[{"spans":[`+spans+`]}]}]}`)
	}
	protobuf(bytes.Repeat(inField(2, nil), 49_000)).Expect(200)
	protobuf(bytes.Repeat(inField(2, nil), 4_000_000)).Expect(413, "too many spans")
	protobuf(inField(2, bytes.Repeat(inField(9, nil), 600_000))).Expect(413, "too many attributes")
	asJSON(strings.Repeat("{},", 49_000) + "{}").Expect(200)
	asJSON(strings.Repeat("{},", 51_000)+"{}").Expect(413, "too many spans")
	asJSON(`{"attributes":[`+strings.Repeat("{},", 600_000)+`{}]}`).Expect(413, "too many attributes")
	asJSON(strings.Repeat("[", 1000)).Expect(400, "nested too deeply")
}

// Any body is taken or refused. A 5xx would have its exporter send it again and again.
func FuzzExport(f *testing.F) {
	f.Add(uint8(0), false, []byte(spans("service.name=bot", failed(span(1, 0, 0, 1, "chat", "gen_ai.tool.name=t gen_ai.usage.cost=1e9"), "no"))))
	f.Add(uint8(0), true, repeatedCall())
	f.Add(uint8(1), false, []byte(apiRequest("s1", "request_id=a cost_usd=0.5")))
	f.Add(uint8(2), false, []byte(counter("s1", "token", 1, "type=input", 5)))
	p := apptest.Start(f)
	handler := apptest.Must(p.Handler())
	f.Fuzz(func(t *testing.T, signal uint8, protobuf bool, body []byte) {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, p.URL+"/v1/"+[]string{"traces", "logs", "metrics"}[signal%3], bytes.NewReader(body))
		request.Header.Set("X-API-Key", p.Agent)
		request.Header.Set("Content-Type", map[bool]string{true: "application/x-protobuf", false: "application/json"}[protobuf])
		reply := httptest.NewRecorder()
		if handler.ServeHTTP(reply, request); reply.Code != 200 && reply.Code != 400 && reply.Code != 413 {
			t.Fatalf("got %d: %s", reply.Code, reply.Body)
		}
	})
}
