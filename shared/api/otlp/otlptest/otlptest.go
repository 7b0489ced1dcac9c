// Package otlptest has what real frameworks and coding clients exported as they
// played one script on the scripted model. The integration tests of package otlp
// record it again when PERCH_TEST_RECORD is set.
package otlptest

import (
	"bytes"
	"embed"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"time"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// The frameworks' script is this. The agent "support" of the service Service gets
// Prompt. It calls look_up_order and ask_billing, whose subagent "billing" says
// SubagentReply. It then calls FailingTool, which raises Failure. If the framework
// goes on after that, the agent says Reply. A coding client gets Prompt, runs a
// command with Argument that succeeds and one that fails, and says Reply.
const (
	Service       = "support-bot"
	Instructions  = "You look after the customers of a bicycle shop."
	Prompt        = "My bell rattles."
	Argument      = "ORDER-4711"
	Result        = "a copper bell"
	SubagentReply = "It was paid by card."
	FailingTool   = "refund_order"
	Failure       = "the order was already refunded"
	Reply         = "Sorry about the noise."
)

// Contents are the texts that Perch must not keep while content is off.
var Contents = []string{Instructions, Prompt, Argument, Result, SubagentReply, Reply}

// Recording is one execution.
type Recording struct {
	Name string
	// Replies is how many times the model answered, each with the tokens of package modeltest.
	Replies int64
	// Failed is set if the tool's error ended the execution.
	Failed bool
	// NoStack is set if the sender tells no stack trace of that error.
	NoStack bool
}

// Frameworks and Clients list the recordings. Each client's is named as the client is.
var (
	Frameworks = []Recording{
		{Name: "pydantic-ai", Replies: 3, Failed: true},
		{Name: "two-instrumentations", Replies: 3, Failed: true},
		{Name: "langgraph-openinference", Replies: 3, Failed: true},
		{Name: "langgraph-openllmetry", Replies: 3, Failed: true},
		{Name: "openai-agents", Replies: 4},
		{Name: "openai-agents-fatal", Replies: 3, Failed: true, NoStack: true},
		{Name: "vercel", Replies: 4},
		{Name: "vercel-legacy", Replies: 4},
	}
	Clients = []Recording{
		{Name: "claude-code", Replies: 3},
		{Name: "codex", Replies: 3},
		{Name: "gemini-cli", Replies: 3},
		{Name: "copilot-cli", Replies: 3},
		{Name: "opencode", Replies: 3}, // and a last one, which it exits too soon to export
	}
)

// Export is one request's body, in OTLP's JSON.
type Export struct {
	// Signal is traces, logs or metrics, as in the request's path.
	Signal string          `json:"signal"`
	Body   json.RawMessage `json:"body"`
}

//go:embed recordings
var recordings embed.FS

// Exports returns the recording's exports in the order of their arrival, with
// their times moved so that the last is end.
func (r Recording) Exports(end time.Time) (exports []Export) {
	data := must(recordings.ReadFile("recordings/" + r.Name + ".jsonl"))
	times := regexp.MustCompile(`(UnixNano":"?)(\d{19})`)
	var last int64
	for _, match := range times.FindAllSubmatch(data, -1) {
		last = max(last, must(strconv.ParseInt(string(match[2]), 10, 64)))
	}
	data = times.ReplaceAllFunc(data, func(found []byte) []byte {
		match := times.FindSubmatch(found)
		return fmt.Appendf(nil, "%s%d", match[1], must(strconv.ParseInt(string(match[2]), 10, 64))-last+end.UnixNano())
	})
	for line := range bytes.Lines(data) {
		var export Export
		check(json.Unmarshal(line, &export))
		exports = append(exports, export)
	}
	return exports
}

func emptyMessage(signal string) proto.Message {
	switch signal {
	case "logs":
		return &logs.LogsData{}
	case "metrics":
		return &metrics.MetricsData{}
	}
	return &trace.TracesData{}
}

// Message decodes the export. It is a TracesData, a LogsData or a MetricsData.
func (e Export) Message() proto.Message {
	message := emptyMessage(e.Signal)
	body := recodeIDs(e.Body, func(id string) string { return base64.StdEncoding.EncodeToString(must(hex.DecodeString(id))) })
	check(protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, message))
	return message
}

// FromProtobuf turns a body in protobuf into an Export.
func FromProtobuf(signal string, body []byte) Export {
	message := emptyMessage(signal)
	check(proto.Unmarshal(body, message))
	asJSON := must(protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(message))
	return Export{Signal: signal, Body: recodeIDs(asJSON, func(id string) string { return hex.EncodeToString(must(base64.StdEncoding.DecodeString(id))) })}
}

// recodeIDs rewrites ids, which OTLP's JSON has in hex and protobuf's in base64.
func recodeIDs(body []byte, recode func(string) string) []byte {
	ids := regexp.MustCompile(`"(traceId|spanId|parentSpanId)": ?"([^"]*)"`)
	return ids.ReplaceAllFunc(body, func(found []byte) []byte {
		match := ids.FindSubmatch(found)
		return fmt.Appendf(nil, `"%s":"%s"`, match[1], recode(string(match[2])))
	})
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
