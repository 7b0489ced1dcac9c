package connector

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit"
	"perch/localdev/connector/toolkit/workspace"
	mcpapi "perch/shared/api/mcp"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/fleet/vocab"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/shared/mcp/tool"
)

// perchTools are the tools of every Perch, for their descriptions only. They are
// made on first use, since every hook would otherwise pay for them at its start.
var perchTools = sync.OnceValue(func() []mcpapi.Tool {
	return slices.Concat(mcpapi.FleetTools(nil), mcpapi.KnowledgeTools(nil, nil), mcpapi.GatewayTools(nil), mcpapi.CatalogTools(nil))
})

func ownTool(name string) (tool.Spec, bool) {
	for _, t := range perchTools() {
		if t.Name == name {
			return t.Spec, true
		}
	}
	return tool.Spec{}, false
}

// caller makes tool calls for one run, in one workspace.
type caller struct {
	*connector
	on      run
	folders []string
	// parents are the runs that started this one. A stop of any holds for it too.
	parents []run
	// arguments is the run that the call's arguments name. If that has replaced on, sessionRun is what on was.
	arguments  fleet.Target
	sessionRun run
	// notes, in a workflow, gathers what approvers have said of its steps, and of those of workflows that it calls.
	notes *[]string
}

func (c *connector) isWorkspaceTool(name string) bool { return !c.bridgeOnly && toolkit.Has(name) }

func (c *connector) callFromClient(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	var folders []string
	var err error
	if c.isWorkspaceTool(m.Params.Text("name")) {
		folders, err = c.roots.forCall(ctx, m)
	} else {
		folders = c.likelyFolders(ctx)
	}
	if errors.Is(err, errAskForRoots) {
		return rootsRequest, nil
	}
	if err != nil {
		return nil, err
	}
	return caller{connector: c, on: c.runOf(m, folders), folders: folders}.call(ctx, m)
}

// likelyFolders is for requests that open no file, and so need not wait long for the roots.
func (c *connector) likelyFolders(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = c.roots.wait(ctx)
	return c.roots.known()
}

// call makes a tool call. One that is held here gets the result that Perch gives to those that it holds.
func (c caller) call(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	result, err := c.route(ctx, m)
	if held, isHeld := errors.AsType[heldError](err); isHeld {
		return held.Result(held), nil
	}
	return result, err
}

// route sends a tool call to where the tool runs.
func (c caller) route(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	name := m.Params.Text("name")
	switch s := c.servers.owning(name); {
	case c.isWorkspaceTool(name):
		return c.callWorkspace(ctx, name, m.Params["arguments"])
	case s != nil:
		return c.callTool(ctx, s, name, m.Params)
	case name == "search_mcp_tools" && len(c.servers.own) > 0:
		return c.search(ctx, m)
	case name == "list_mcp_tools" || name == "call_mcp_tool":
		return c.callGatewayTool(ctx, m)
	case slices.Contains(vocab.ReportTools, name):
		return c.forwardReport(ctx, m)
	}
	return c.forwardCall(ctx, m)
}

// forwardCall has Perch run a tool, and records what hooks have left to the connector.
func (c caller) forwardCall(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	mayAsk := c.mayAskOnOwnRun(m)
	if mayAsk {
		c.tellOrigin(ctx)
	}
	name, began := m.Params.Text("name"), time.Now()
	result, err := c.forwardHeld(ctx, m)
	if result.Flag("isError") {
		c.signal(ctx, c.on) // it may have been refused for a stop, which must hold if Perch goes down
	}
	if err == nil {
		c.noticeConnection(m, result)
		result = c.relink(ctx, serverOfCall(m), result)
	}
	if _, own := ownTool(name); !own || name == "call_mcp_tool" { // which the gateway records
		if err == nil {
			c.used(ctx)
		}
	} else if c.on.given && err == nil {
		c.record(ctx, privateCall(name, m.Params["arguments"], result, began))
	} else if mayAsk && err == nil {
		c.used(ctx) // its question may have begun the run, which must end with the session
	}
	return result, err
}

// serverOfCall returns the server that a call's name or its arguments give, or "".
func serverOfCall(m mcp.Message) string {
	if server, prefixed := mcp.ServerOf(m.Params.Text("name")); prefixed {
		return server
	}
	return m.Params.Object("arguments").Text("server")
}

// forwardReport keeps the model's reports on the run that it is part of.
func (c caller) forwardReport(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	args := m.Params.Object("arguments")
	if m.Params.Text("name") == "register_agent" {
		return c.register(ctx, m)
	}
	on, agentID, runID := c.on, args.Text("agent_id"), args.Text("run_id")
	if !on.given {
		on = c.runs.ofReport(agentID)
	}
	if !on.given && m.Params.Text("name") != "check_stop_signal" {
		m.Params = m.Params.With("arguments", c.withOrigin(args))
	}
	if on.leavesMessages && m.Params.Text("name") != "check_stop_signal" {
		m.Params = m.Params.With("arguments", args.With("leave_messages", true))
	}
	result, err := c.perch.forward(ctx, m, on)
	c.runs.hearReceipt(on, result)
	reported := err == nil && !result.Flag("isError") && m.Params.Text("name") != "check_stop_signal"
	elsewhere := !on.given && on.id != "" && runID != "" && runID != on.id
	if reported && elsewhere && !c.signal(ctx, on).StopOutstanding {
		c.runs.follow(agentID, runID)
	}
	return result, err
}

// register begins a run for the model, unless it is part of one that it cannot leave.
func (c caller) register(ctx context.Context, m mcp.Message) (mcp.Object, error) {
	args := m.Params.Object("arguments")
	var kept run
	if c.on.given || c.signal(ctx, c.on).StopOutstanding {
		kept = c.on
	} else if earlier := c.runs.registeredAs(args.Text("name")); earlier != c.on && c.signal(ctx, earlier).StopOutstanding {
		kept = earlier
	}
	if kept.id != "" {
		m.Params = m.Params.With("arguments", args.With("name", kept.agent))
	}
	result, err := c.perch.forward(ctx, m, kept)
	var agent v1.Registered
	if !kept.given && json.Unmarshal(result["structuredContent"], &agent) == nil && agent.ID != "" {
		c.runs.adopt(agent.ID, run{agent: cmp.Or(kept.agent, agent.Name), id: agent.RunID})
	}
	return result, err
}

// callWorkspace runs a tool of the toolkit, even while Perch is down.
func (c caller) callWorkspace(ctx context.Context, name string, args json.RawMessage) (mcp.Object, error) {
	admission := c.admit(ctx, gateway.LocalTool{Tool: name})
	if admission != nil && !errors.Is(admission, errNoAnswer) {
		return nil, admission
	}
	began, host := time.Now(), &host{caller: c}
	result, err := host.runTool(ctx, name, args)
	if err != nil {
		result = mcp.Failure(err)
	}
	// A workflow is a run of its own, and needs no second one to show that it was called.
	if admission == nil && (!host.began || c.on.given) {
		c.record(ctx, privateCall(name, args, result, began))
	}
	return result, nil
}

func (h *host) runTool(ctx context.Context, name string, args json.RawMessage) (mcp.Object, error) {
	settings, err := config.Load(h.Dirs, project(h.folders))
	if err != nil {
		return nil, err
	}
	for _, warning := range settings.Warnings {
		if _, seen := h.warned.LoadOrStore(warning, true); !seen {
			h.Log.Warn(warning)
		}
	}
	t, err := toolkit.Find(settings.Tools, name)
	if err != nil {
		return nil, err
	}
	if toolkit.LoadsFile(name) {
		if err := h.fileTurn.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer h.fileTurn.Release(1)
	}
	return mcp.ResultOf(t.Call(ctx, toolkit.Call{
		Workspace: workspace.New(h.folders, h.Dirs, settings.Settings), Config: settings, Dirs: h.Dirs, Engine: h.engine, Host: h, Now: time.Now,
	}, args))
}

const maxRecordedPath = 4096

// privateCall is the record of a call whose input and output may be the user's
// files. It has the path, and a digest by which a loop is known.
func privateCall(name string, args json.RawMessage, result mcp.Object, began time.Time) gateway.LocalCall {
	var kept struct {
		Path   string `json:"path,omitempty"`
		Digest string `json:"digest"`
	}
	_ = json.Unmarshal(args, &kept) // other arguments have no path
	sum := sha256.New()
	sum.Write(args)
	sum.Write(result["content"])
	kept.Path, kept.Digest = text.Bytes(kept.Path, maxRecordedPath), hex.EncodeToString(sum.Sum(nil)[:6])
	call := gateway.LocalCall{LocalTool: gateway.LocalTool{Tool: name}, Arguments: mcp.Encode(kept), DurationMS: time.Since(began).Milliseconds()}
	if result.Flag("isError") {
		call.Error = "The call failed"
	}
	return call
}

// textOf is the first text of a tool's result.
func textOf(result mcp.Object) string {
	for _, block := range result.Objects("content") {
		if block.Text("type") == mcpgo.ContentTypeText {
			return block.Text("text")
		}
	}
	return ""
}
