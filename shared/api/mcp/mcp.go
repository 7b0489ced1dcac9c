// Package mcp is the MCP face: /mcp, stateless, for every revision of the
// protocol that mcp-go speaks. Each domain has a file with its part of the
// table of tools; the tools only translate.
package mcp

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
)

// Instructions teach an agent to report with no other prompt. Clients cut them at 2 KB.
const Instructions = `Perch shows your team what its agents are doing, and lets a person stop one. Report to it without being asked:
1. When you begin a task, call register_agent with a short name that stays the same each time (the project's or the job's). Pass the id and run_id that it returns as agent_id and run_id to every tool that takes them.
2. Call post_status with "running" as you start and at each milestone, at least every 15 minutes. Before a longer step, give expect_within_seconds.
3. Call post_status with "waiting" before you wait for a person, and with "completed" when you are done.
4. Call post_error when something fails; use severity "warning" if you can go on.
5. If a reply has stop_requested: true, stop work at a safe point and call post_status with "stopped".
Keep messages to a line, and put no secrets in them.`

// Call is what a tool knows about the request that called it.
type Call struct {
	access.Principal
	// Session is empty on revisions that have none.
	Session string
	// Agent, Run and Parent are the headers X-Perch-Agent, X-Perch-Run and X-Perch-Parent.
	Agent, Run, Parent string
	IdempotencyKey     string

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
	Log     *slog.Logger
	// PublicURL is an origin that browsers may call from, beside the request's own host.
	PublicURL string
	Tools     []Tool
	Prompts   []Prompt
}

// New returns the handler of /mcp.
func New(config Config) http.Handler {
	var hooks server.Hooks
	hooks.AddBeforeAny(func(ctx context.Context, _ any, _ mcpgo.MCPMethod, _ any) { exchangeOf(ctx).accepted = true })
	s := server.NewMCPServer(mcp.Implementation.Name, mcp.Implementation.Version,
		server.WithTitle(mcp.Implementation.Title), server.WithInstructions(Instructions), server.WithHooks(&hooks),
		server.WithToolCapabilities(false), server.WithPromptCapabilities(false), server.WithResourceCapabilities(false, false), server.WithCompletions())
	e := &endpoint{Config: config}
	for _, t := range config.Tools {
		s.AddTool(t.MCP(), func(ctx context.Context, r mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
			return e.callTool(ctx, t, r.Params.RawArguments), nil
		})
	}
	for _, p := range config.Prompts {
		s.AddPrompt(p.Prompt, func(ctx context.Context, r mcpgo.GetPromptRequest) (*mcpgo.GetPromptResult, error) {
			return e.getPrompt(ctx, p, r.Params.Arguments)
		})
	}
	// The host checks Host, which on Lambda no connection is there to vouch for.
	e.protocol = server.NewStreamableHTTPServer(s, server.WithStateLess(true), server.WithDisableStreaming(true),
		server.WithDisableLocalhostProtection(true), server.WithMaxRequestBodyBytes(maxBody), server.WithStreamableHTTPLogger(config.Log))
	return e
}

func (e *endpoint) callTool(ctx context.Context, t Tool, args json.RawMessage) *mcpgo.CallToolResult {
	x := exchangeOf(ctx)
	var out any
	var result *mcpgo.CallToolResult
	err := x.call.Require(t.Need)
	if err == nil {
		out, err = t.Call(ctx, x.call, args)
	}
	if relayed, ok := out.(mcp.Object); ok && err == nil {
		x.relayed = relayed
		return &mcpgo.CallToolResult{}
	}
	if err == nil {
		result, err = tool.Result(out)
	}
	if err != nil {
		return tool.Failure(e.explain(ctx, t.Name, err).Message)
	}
	return result
}

func (e *endpoint) getPrompt(ctx context.Context, p Prompt, args map[string]string) (result *mcpgo.GetPromptResult, err error) {
	call := exchangeOf(ctx).call
	if err = call.Require(p.Need); err == nil {
		result, err = p.Get(ctx, call, args)
	}
	if err != nil {
		return nil, e.explain(ctx, p.Name, err)
	}
	return result, nil
}

// explain returns what a caller may read of an error, and logs it if it is Perch's own failure.
func (e *endpoint) explain(ctx context.Context, name string, err error) *fault.Error {
	if f, ok := fault.As(err); ok {
		return f
	}
	e.Log.ErrorContext(ctx, "MCP call failed", "tool", name, "err", err)
	return fault.Internal
}
