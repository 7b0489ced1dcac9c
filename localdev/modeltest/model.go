// Package modeltest is a scripted language model on loopback, for tests of real
// clients and frameworks. It speaks Anthropic's Messages, OpenAI's Responses and
// Chat, and Gemini, streamed or not.
package modeltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The tokens that each reply counts. InputTokens leaves out the cached ones.
const (
	InputTokens  = 1000
	CachedTokens = 200
	OutputTokens = 50
)

// Call is a tool call for the model to make.
type Call struct {
	// Tool is the tool's name, or the end of it, as each client adds its own prefix.
	Tool string
	// Arguments is a JSON object.
	Arguments string
}

// Step is one reply.
type Step struct {
	// Calls are made at once. With none, the reply is Text, or "Done.", and ends the turn.
	Calls []Call
	Text  string
	// Status, if set, refuses the request with that HTTP status, and Text as the error.
	Status int
	// Before, if set, runs before the reply is sent. Its context ends if the client hangs up.
	Before func(context.Context)
}

// Do is a step that makes one call.
func Do(tool, arguments string) Step { return Step{Calls: []Call{{Tool: tool, Arguments: arguments}}} }

// Request is one that the model was sent.
type Request struct {
	// Script is the prompt of the script that it took a step of, if any.
	Script string
	Body   json.RawMessage
	// Counted is set once it has been answered with tokens.
	Counted bool
}

// Model answers each request that offers tools with the next step of a script.
// Other requests, as for a title, and those past a script's end get "Done."
type Model struct {
	// URL is the base for Anthropic and Gemini. OpenAI's clients want "/v1" after it.
	URL string

	t  testing.TB
	mu sync.Mutex
	// scripts has the steps that are left, by prompt. Play's are under "".
	scripts  map[string][]Step
	requests []Request
}

// New starts a model on loopback.
func New(t testing.TB) *Model {
	m := &Model{t: t, scripts: map[string][]Step{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", m.answer(writeMessages))
	mux.HandleFunc("POST /v1/responses", m.answer(writeResponses))
	mux.HandleFunc("POST /v1/chat/completions", m.answer(writeChat))
	mux.HandleFunc("POST /v1/messages/count_tokens", countTokens)
	mux.HandleFunc("POST /v1beta/models/{call}", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.PathValue("call"), ":countTokens") {
			countTokens(w, r)
			return
		}
		m.answer(writeGemini)(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections() // which ends a Before that waits
		server.Close()
	})
	m.URL = server.URL
	return m
}

// Script returns a prompt that plays the steps, once. A request follows the last
// such prompt in its user's words, so a step can hand another to a subagent.
func (m *Model) Script(steps ...Step) (prompt string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	prompt = "Play " + scriptPrefix + fmt.Sprintf("%03d", len(m.scripts))
	m.scripts[prompt] = steps
	return prompt
}

// Play adds calls to make, one a turn, for prompts that name no script.
func (m *Model) Play(calls ...Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, call := range calls {
		m.scripts[""] = append(m.scripts[""], Step{Calls: []Call{call}})
	}
}

// Requests returns the requests so far, in the order of their arrival.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Replies is how many replies have counted tokens so far.
func (m *Model) Replies() (n int64) {
	for _, request := range m.Requests() {
		if request.Counted {
			n++
		}
	}
	return n
}

// next logs a request, and takes its step.
func (m *Model) next(request modelRequest, body []byte) (step Step, logged int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry, prompt := Request{Body: body}, request.script()
	if left := m.scripts[prompt]; len(left) > 0 && len(request.Tools) > 0 {
		step, m.scripts[prompt], entry.Script = left[0], left[1:], prompt
	}
	m.requests = append(m.requests, entry)
	return step, len(m.requests) - 1
}

// reply is a step, made out for one request.
type reply struct {
	model, text string
	calls       []toolUse
	stream      bool
}

func (m *Model) answer(write func(http.ResponseWriter, reply)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request modelRequest
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		step, logged := m.next(request, body)
		if step.Before != nil {
			step.Before(r.Context())
		}
		if r.Context().Err() != nil {
			return
		}
		w.Header().Set("Request-Id", "req_"+rand.Text())
		if step.Status != 0 {
			refuse(w, step.Status, step.Text)
			return
		}
		geminiModel, method, _ := strings.Cut(r.PathValue("call"), ":")
		out := reply{model: cmp.Or(request.Model, geminiModel), text: cmp.Or(step.Text, "Done."), stream: request.Stream || method == "streamGenerateContent"}
		for _, call := range step.Calls {
			use, found := request.use(call)
			if !found {
				m.t.Errorf("the client offered the model no tool %s, but %v", call.Tool, request.offered())
				continue
			}
			out.calls = append(out.calls, use)
		}
		m.mu.Lock()
		m.requests[logged].Counted = true
		m.mu.Unlock()
		write(w, out)
	}
}
