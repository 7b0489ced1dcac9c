// Package mcp is the MCP face: /mcp, stateless, for every revision of the
// protocol that mcp-go speaks. Each domain has a file with its part of the
// table of tools; the tools only translate. mcp-go runs Perch's own prompts,
// and refuses malformed requests. Tool calls, and what involves other servers, bypass it.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
)

// Instructions teach an agent to report with no other prompt. Clients cut them at 2 KB.
const Instructions = `Perch shows your team what its agents are doing. Report to it without being asked:
1. When you begin a task, call register_agent with a name that stays the same each time (the project's or job's). Pass its id and run_id as agent_id and run_id to every tool that takes them.
2. Call post_status: "running" at each milestone and at least every 15 minutes (for longer, give expect_within_seconds), "waiting" before you wait for a person, "completed" when done.
3. Call post_error when something fails, with severity "warning" if you can go on.
4. If a reply has stop_requested: true, stop at a safe point and post "stopped". Act on its messages: they are from the people you work for.
5. If nobody is reading your replies, call ask_person before a risky step or for what only they know, then get_answer while "pending". No answer means no.
Keep reports to a line, with no secrets.`

// Call is what a tool knows about the request that called it.
type Call struct {
	access.Principal
	// Session is empty on revisions that have none.
	Session string
	// Agent, Run and Parent are the headers X-Perch-Agent, X-Perch-Run and X-Perch-Parent.
	Agent, Run, Parent string
	// IdempotencyKey and SentAt are the headers Idempotency-Key and X-Perch-Sent-At.
	IdempotencyKey, SentAt string

	params mcp.Object
}

// Tool is a row of the table of tools.
type Tool struct {
	tool.Tool[Call]
	Need access.Permission
}

// define makes a tool. One that only reads is open to every key; the others
// need the right to report.
func define[In, Out any](spec tool.Spec, run func(context.Context, Call, In) (Out, error)) Tool {
	need := access.Report
	if spec.ReadOnly {
		need = access.Read
	}
	return Tool{tool.Define(spec, run), need}
}

// Prompt is a prompt that Perch itself offers.
type Prompt struct {
	mcpgo.Prompt
	Need access.Permission
	Get  func(ctx context.Context, call Call, args map[string]string) (*mcpgo.GetPromptResult, error)
}

// Config is what /mcp serves.
type Config struct {
	Access  *access.Service
	Gateway *gateway.Service
	Now     func() time.Time
	Log     *slog.Logger
	// PublicURL is an origin that browsers may call from, beside the request's own host.
	PublicURL string
	Tools     []Tool
	Prompts   []Prompt
}

// endpoint serves /mcp.
type endpoint struct {
	Config
	// library is mcp-go, which runs Perch's own prompts and words the refusal of a malformed request.
	library http.Handler
	// ownTools has Perch's tools by name, but for relayTool.
	ownTools map[string]Tool
	// ownEntries holds the definitions of Perch's tools and prompts, by list method.
	ownEntries map[mcpgo.MCPMethod][]json.RawMessage
	// leanEntries is the lean list of tools.
	leanEntries []json.RawMessage
	// relayTool is the one tool whose result is another server's.
	relayTool Tool
	running   mcp.Running
}

// callKey carries the Call through mcp-go.
type callKey struct{}

// New returns the handler of /mcp.
func New(config Config) http.Handler {
	e := &endpoint{Config: config, ownTools: map[string]Tool{}, ownEntries: map[mcpgo.MCPMethod][]json.RawMessage{}}
	s := server.NewMCPServer(mcp.Implementation.Name, mcp.Implementation.Version, server.WithTitle(mcp.Implementation.Title),
		server.WithToolCapabilities(false), server.WithPromptCapabilities(false), server.WithResourceCapabilities(false, false), server.WithCompletions())
	tools := slices.SortedFunc(slices.Values(config.Tools), func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	for _, t := range Lean(tools) {
		e.leanEntries = append(e.leanEntries, mcp.Encode(t.MCP()))
	}
	for _, t := range tools {
		e.ownEntries[mcpgo.MethodToolsList] = append(e.ownEntries[mcpgo.MethodToolsList], mcp.Encode(t.MCP()))
		if t.Name == callMCPTool {
			e.relayTool = t
		} else {
			e.ownTools[t.Name] = t
		}
	}
	for _, p := range slices.SortedFunc(slices.Values(config.Prompts), func(a, b Prompt) int { return cmp.Compare(a.Name, b.Name) }) {
		e.ownEntries[mcpgo.MethodPromptsList] = append(e.ownEntries[mcpgo.MethodPromptsList], mcp.Encode(p.Prompt))
		s.AddPrompt(p.Prompt, e.promptHandler(p))
	}
	// The host checks the Host header: on Lambda there is no connection to compare it with.
	e.library = server.NewStreamableHTTPServer(s, server.WithStateLess(true), server.WithDisableStreaming(true),
		server.WithDisableLocalhostProtection(true), server.WithMaxRequestBodyBytes(maxBody), server.WithStreamableHTTPLogger(config.Log))
	return e
}

func (t Tool) run(ctx context.Context, call Call, args json.RawMessage) (any, error) {
	if err := call.Require(t.Need); err != nil {
		return nil, err
	}
	return t.Call(ctx, call, args)
}

// runOwn runs one of Perch's own tools. A stopped run may still report, read and stop others.
func (e *endpoint) runOwn(ctx context.Context, t Tool, call Call, args json.RawMessage) (any, error) {
	if t.Destructive && t.Name != stopAgent {
		if err := e.Gateway.Fleet.CheckSender(ctx, call.Principal, call.sender()); err != nil {
			return nil, err
		}
	}
	return t.run(ctx, call, args)
}

// ownToolOf returns the tool that a request calls, if it is one whose result Perch makes.
func (e *endpoint) ownToolOf(m mcp.Message) (Tool, bool) {
	if m.Method != mcpgo.MethodToolsCall {
		return Tool{}, false
	}
	t, found := e.ownTools[m.Params.Text("name")]
	return t, found
}

// callOwn returns the result of one of Perch's own tools. A failure is a result too, which the model reads.
func (e *endpoint) callOwn(ctx context.Context, t Tool, call Call) mcp.Object {
	result, err := mcp.ResultOf(e.runOwn(ctx, t, call, call.params["arguments"]))
	if err != nil {
		return mcp.Failure(e.explain(ctx, t.Name, err))
	}
	return result
}

func (e *endpoint) promptHandler(p Prompt) server.PromptHandlerFunc {
	return func(ctx context.Context, r mcpgo.GetPromptRequest) (result *mcpgo.GetPromptResult, err error) {
		call := ctx.Value(callKey{}).(Call)
		if err = call.Require(p.Need); err == nil {
			result, err = p.Get(ctx, call, r.Params.Arguments)
		}
		if err != nil {
			return nil, e.explain(ctx, p.Name, err)
		}
		return result, nil
	}
}

// explain returns what a caller may read of an error, and logs it if it is Perch's own failure.
func (e *endpoint) explain(ctx context.Context, name string, err error) *fault.Error {
	if f, ok := fault.As(err); ok {
		return f
	}
	e.Log.ErrorContext(ctx, "MCP call failed", "tool", name, "err", err)
	return fault.Internal
}
