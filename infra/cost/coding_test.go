package cost

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/origin"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
)

// The assumed day of an engineer, as docs/cost.md states it.
const (
	engineers, workdays = 12, 22
	sessionsADay        = 8
	turnsASession       = 10
	turnTakes           = 6 * time.Minute
	callsATurn          = 12
	// The model thinks before each call, which then runs.
	thinking, running = 10 * time.Second, 5 * time.Second
	// One call of each turn waits for permission, and one goes through the gateway.
	askingCall, gatewayCall = 3, 7
	permissionTakes         = 20 // seconds
)

// The parts of a session's cost.
const (
	partQuestions = "The hook's question, before and after each call"
	partReports   = "The hook's reports"
	partFollowing = "The sender's questions, while a call waits for permission"
	partTelemetry = "Telemetry"
	partConnector = "The connector, with its gateway calls"
	partRollups   = "Rollups"
)

var sessionParts = []string{partQuestions, partReports, partFollowing, partTelemetry, partConnector, partRollups}

// codingSession plays a session of Claude Code to the real hook and its real
// sender, whose requests go to a counter.
type codingSession struct {
	*counter
	id, key string
	perch   *client.Client
	store   *hook.Store
	// parts has what each part has used, and calls counts the tool calls.
	parts map[string]Usage
	calls int
}

func (c *counter) newSession(key string, parts map[string]Usage) *codingSession {
	return &codingSession{counter: c, id: uuid.NewString(), key: key, perch: client.New(c.URL, key), store: hook.Open(c.T.TempDir()), parts: parts}
}

// charge notes a request to a function as one of a part.
func (s *codingSession) charge(part, function string) {
	s.request(function)
	s.parts[part], s.usage = s.parts[part].Plus(1, s.usage), Usage{}
}

// wait moves the clock, and runs the jobs at each minute that it passes.
func (s *codingSession) wait(d time.Duration) {
	end := s.Now().Add(d)
	for next := s.Now().Truncate(time.Minute).Add(time.Minute); !next.After(end); next = next.Add(time.Minute) {
		s.Clock.Add(next.Sub(s.Now()))
		s.tick("Silence", "Alerts")
		s.parts[partRollups], s.usage = s.parts[partRollups].Plus(1, s.usage).Plus(-1, s.ticks), Usage{}
	}
	s.Clock.Add(end.Sub(s.Now()))
}

// ask has no deadline, as a busy machine is no outage of Perch.
func (s *codingSession) ask(part string) hook.Ask {
	return func(_ context.Context, agent, runID string) (v1.Signal, error) {
		defer s.charge(part, "Api")
		return s.perch.StopSignal(s.T.Context(), agent, runID)
	}
}

func noEnvironment(string) string { return "" }

var checkout = origin.Place{Agent: "shop", Origin: v1.Origin{Host: "ana-macbook-pro", Repository: "github.com/acme/shop", Branch: "fix/checkout-rounding"}}

// spool runs the hook for an event.
func (s *codingSession) spool(event, more string) {
	input := fmt.Sprintf(`{"session_id":%q,"cwd":"/src/shop","permission_mode":"default","hook_event_name":%q%s}`, s.id, event, more)
	in := hook.Invocation{
		Client: "claude", Getenv: noEnvironment, Ancestors: func() []coding.Process { return nil },
		Settings: func(string) (hook.Settings, error) {
			return hook.Settings{Place: checkout, Ask: s.ask(partQuestions)}, nil
		},
	}
	if err := s.store.Handle(in, strings.NewReader(input), io.Discard); err != nil {
		s.T.Fatal(err)
	}
}

// send runs the sender until the spool is empty.
func (s *codingSession) send() {
	ctx, stop := context.WithCancel(s.T.Context())
	defer stop()
	deliver := func(_ context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
		defer stop()
		defer s.charge(partReports, "Api")
		results, err := s.perch.Report(s.T.Context(), reports...)
		for _, result := range results {
			if result.Error != "" {
				s.T.Errorf("a report was refused: %s", result.Error)
			}
		}
		return results, err
	}
	if err := s.store.Send(ctx, hook.Destination(noEnvironment), hook.Perch{Deliver: deliver}); err != nil && !errors.Is(err, context.Canceled) {
		s.T.Fatal(err)
	}
}

// event is a hook whose reports leave at once, as they do while Perch answers.
func (s *codingSession) event(name, more string) {
	s.spool(name, more)
	s.send()
}

// toolCall is a call as Claude Code tells of it.
type toolCall struct{ id, tool, input string }

func (s *codingSession) nextCall() toolCall {
	s.calls++
	call := toolCall{id: "toolu_" + rand.Text(), tool: "Bash", input: fmt.Sprintf(`{"command":"go test ./internal/checkout -run TestRounding%d"}`, s.calls)}
	if s.calls%3 != 0 {
		call.tool, call.input = []string{"Read", "Edit"}[s.calls%2], fmt.Sprintf(`{"file_path":"/src/shop/internal/checkout/%s.go"}`, strings.ToLower(rand.Text()[:8]))
	}
	return call
}

func (c toolCall) fields() string {
	return fmt.Sprintf(`,"tool_name":%q,"tool_use_id":%q,"tool_input":%s`, c.tool, c.id, c.input)
}

// export sends one event of Claude Code's telemetry. pairs are its attributes, as name=value.
func (s *codingSession) export(event string, pairs ...string) {
	var attributes []string
	for _, pair := range append(pairs, "event.name="+event, "session.id="+s.id) {
		name, value, _ := strings.Cut(pair, "=")
		attributes = append(attributes, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, name, value))
	}
	s.Do(s.key, "POST //v1/logs", fmt.Sprintf(`{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"claude-code"}}]},
		"scopeLogs":[{"logRecords":[{"timeUnixNano":"%d","body":{"stringValue":"claude_code.%s"},"attributes":[%s]}]}]}]}`,
		s.Now().UnixNano(), event, strings.Join(attributes, ","))).Expect(http.StatusOK)
	s.charge(partTelemetry, "Api")
}

const outputTokens = 400

func (s *codingSession) think() {
	s.wait(thinking)
	s.export("api_request", "request_id=req_"+rand.Text(), "model=claude-sonnet-4-5", "duration_ms=10000", "input_tokens=12",
		fmt.Sprint("output_tokens=", outputTokens), "cache_read_tokens=61000", "cache_creation_tokens=900", "cost_usd=0.0277")
}

// connect sends a request as the connector does.
func (s *codingSession) connect(method, params string, headers ...string) {
	request := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	reply := s.Do(s.key, "POST //mcp", request, append(headers, "Idempotency-Key", rand.Text())...).Expect(http.StatusOK, `"result"`)
	if strings.Contains(string(reply.Body), `"isError":true`) {
		s.T.Fatalf("%s: %s", method, reply.Body)
	}
	s.charge(partConnector, "Mcp")
}

func (s *codingSession) callGateway(call toolCall) {
	run, joined := s.store.Join(hook.Call{Tool: "up__look", Arguments: []byte(call.input), ToolUseID: call.id})
	if !joined {
		s.T.Fatal("the connector finds no session for its call")
	}
	s.connect("tools/call", `{"name":"up__look","arguments":`+call.input+`}`, "X-Perch-Agent", run.Agent, "X-Perch-Run", run.RunID)
	s.parts[partConnector] = s.parts[partConnector].Plus(1, Usage{Functions: map[string]Work{"Mcp": {Wait: upstreamWait}}})
}

// waitForPermission asks as the sender's following does of a distant Perch: once a second.
func (s *codingSession) waitForPermission(call toolCall) {
	s.event("PermissionRequest", call.fields())
	for range permissionTakes {
		s.wait(time.Second)
		apptest.Must(s.ask(partFollowing)(s.T.Context(), checkout.Agent, s.id))
	}
}

func (s *codingSession) turn() {
	began := s.Now()
	s.event("UserPromptSubmit", `,"prompt":"Fix the rounding of totals"`)
	s.export("user_prompt", "prompt_length=26")
	for n := range callsATurn {
		s.think()
		call := s.nextCall()
		if n == gatewayCall {
			call.tool, call.input = "mcp__perch__up__look", fmt.Sprintf(`{"query":%q}`, steadyMessage(s.calls))
		}
		s.event("PreToolUse", call.fields())
		switch n {
		case askingCall:
			s.waitForPermission(call)
		case gatewayCall:
			s.callGateway(call)
		}
		s.wait(running)
		s.event("PostToolUse", call.fields())
		s.export("tool_result", "tool_name="+call.tool, "tool_use_id="+call.id, "success=true", "duration_ms=5000")
	}
	s.think()
	s.event("Stop", "")
	s.wait(turnTakes - s.Now().Sub(began))
}

// countSession returns what each part of one session uses, until it is rolled up.
func countSession(t *testing.T) map[string]Usage {
	c, parts := newCounter(t), map[string]Usage{}
	s := c.newSession(c.Person(access.DefaultWorkspace, "ana.lindqvist@example.com", access.Member).Key, parts)
	c.Register(checkout.Agent)
	c.forget()
	s.connect("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"claude-code","version":"2"}}`)
	for _, list := range []string{"tools/list", "prompts/list", "resources/list"} {
		s.connect(list, "{}")
	}
	s.event("SessionStart", `,"source":"startup"`)
	for range turnsASession {
		s.turn()
	}
	s.event("SessionEnd", "")
	s.wait(6 * time.Minute)
	parts[partTelemetry] = parts[partTelemetry].Plus(1, Usage{BucketBytes: float64(c.bucket.bytes.Load())})

	runs := apptest.Get[[]v1.Run](c.Perch, "/runs")
	if len(runs) != 1 || runs[0].EndedAt == nil || runs[0].Usage.OutputTokens != turnsASession*(callsATurn+1)*outputTokens {
		t.Fatalf("the session made %+v", runs)
	}
	if calls := c.toolCalls(); calls != s.calls {
		t.Fatalf("Perch counts %d of the session's %d calls", calls, s.calls)
	}
	return parts
}

// countHookEvents returns what a tool call's report uses, when the sender delivers some together each minute.
func countHookEvents(t *testing.T, together int) Usage {
	c, parts := newCounter(t), map[string]Usage{}
	s := c.newSession(c.Person(access.DefaultWorkspace, "ana.lindqvist@example.com", access.Member).Key, parts)
	const warmUp, minutes = 6, 10 // the first rollup makes its items
	for minute := range warmUp + minutes {
		if minute == warmUp {
			clear(parts)
		}
		for range together {
			s.spool("PostToolUse", s.nextCall().fields())
		}
		s.send()
		s.wait(time.Minute)
	}
	if requests := parts[partReports].Requests; requests != minutes {
		t.Fatalf("the sender made %v requests in %d minutes", requests, minutes)
	}
	return parts[partReports].Plus(1, parts[partRollups]).Times(1 / float64(minutes*together))
}
