package codingtest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"perch/shared/base/text"
)

// The tokens that each of the model's replies counts.
const (
	InputTokens  = 1000
	OutputTokens = 50
)

// Call is a tool call for the model to make.
type Call struct {
	// Tool is the end of the tool's name, which each client prefixes in its own way.
	Tool string
	// Arguments is a JSON object.
	Arguments string
}

// Model speaks Anthropic's Messages and OpenAI's Responses, as streams. It makes
// the calls that it was given, one a turn, and then says "Done."
type Model struct {
	URL string

	t     testing.TB
	mu    sync.Mutex
	calls []Call
}

// NewModel starts a model on loopback.
func NewModel(t testing.TB) *Model {
	m := &Model{t: t}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", m.answer(messagesReply))
	mux.HandleFunc("POST /v1/responses", m.answer(responsesReply))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Play adds calls for the model to make.
func (m *Model) Play(calls ...Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = append(m.calls, calls...)
}

// offeredTool is a tool or, in Responses, a namespace of them.
type offeredTool struct {
	Name  string        `json:"name"`
	Tools []offeredTool `json:"tools"`
}

type modelRequest struct {
	Model string        `json:"model"`
	Tools []offeredTool `json:"tools"`
}

// turn is one reply. With no tool, it is the last of its prompt.
type turn struct {
	model, namespace, tool, arguments string
}

// next takes the next call. A request with no tools, as for a title, gets none.
func (m *Model) next(request modelRequest) turn {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.calls) == 0 || len(request.Tools) == 0 {
		return turn{model: request.Model}
	}
	call := m.calls[0]
	m.calls = m.calls[1:]
	for _, offered := range request.Tools {
		if strings.HasSuffix(offered.Name, call.Tool) {
			return turn{model: request.Model, tool: offered.Name, arguments: call.Arguments}
		}
		for _, inner := range offered.Tools {
			if strings.HasSuffix(inner.Name, call.Tool) {
				return turn{model: request.Model, namespace: offered.Name, tool: inner.Name, arguments: call.Arguments}
			}
		}
	}
	m.t.Errorf("the client offered the model no tool %s, but %v", call.Tool, request.Tools)
	return turn{model: request.Model}
}

func (m *Model) answer(reply func(turn) []event) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request modelRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Request-Id", "req_"+rand.Text())
		for _, e := range reply(m.next(request)) {
			fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", e.kind, e.members)
		}
	}
}

// event is one of a stream. members is JSON text, with a comma before each.
type event struct{ kind, members string }

func messagesReply(t turn) []event {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`, "end_turn"
	if t.tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%q,"input":{}}`, rand.Text(), t.tool)
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, text.MustJSON(t.arguments))
		stop = "tool_use"
	}
	message := fmt.Sprintf(`{"id":"msg_%s","type":"message","role":"assistant","model":%q,"content":[],"usage":{"input_tokens":%d,"output_tokens":1}}`, rand.Text(), t.model, InputTokens)
	return []event{
		{"message_start", `,"message":` + message},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", fmt.Sprintf(`,"delta":{"stop_reason":%q},"usage":{"output_tokens":%d}`, stop, OutputTokens)},
		{"message_stop", ""},
	}
}

func responsesReply(t turn) []event {
	item := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`
	if t.tool != "" {
		namespace := "null"
		if t.namespace != "" {
			namespace = fmt.Sprintf("%q", t.namespace)
		}
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%s","namespace":%s,"name":%q,"arguments":%s}`, rand.Text(), namespace, t.tool, text.MustJSON(t.arguments))
	}
	id := "resp_" + rand.Text()
	usage := fmt.Sprintf(`{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}`, InputTokens, OutputTokens, InputTokens+OutputTokens)
	return []event{
		{"response.created", fmt.Sprintf(`,"response":{"id":%q}`, id)},
		{"response.output_item.done", `,"output_index":0,"item":` + item},
		{"response.completed", fmt.Sprintf(`,"response":{"id":%q,"usage":%s}`, id, usage)},
	}
}
