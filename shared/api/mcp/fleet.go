package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/mcp/tool"
	"perch/shared/store/paging"
)

const stopAgent = "stop_agent"

type fleetTools struct{ fleet *fleet.Service }

// FleetTools are the tools with which agents report, and watch and stop one another.
func FleetTools(agents *fleet.Service) []Tool {
	f := fleetTools{agents}
	return []Tool{
		define(tool.Spec{
			Name: "register_agent", Idempotent: true,
			Description: "Call this first, when you begin a task. Pass the id and run_id that it returns to the other tools, as agent_id and run_id.",
			Example:     `{"name": "nightly-report", "description": "Builds the sales report"}`,
		}, f.register),
		f.reportTool(fleet.KindStatus, tool.Spec{
			Name:        "post_status",
			Description: "Say what you are doing: as you start, at each milestone, before you wait for a person, and when done. If the reply has stop_requested, stop work and post the state stopped. Its messages are from your user: follow them.",
			Example:     `{"agent_id": "…", "run_id": "…", "state": "running", "message": "Loaded 12 of 40 files"}`,
		}),
		f.reportTool(fleet.KindError, tool.Spec{
			Name:        "post_error",
			Description: "Report a failure when it happens. Use severity warning if you can go on; the others mark the run as failed. A known_fix in the reply is what fixed it before.",
			Example:     `{"agent_id": "…", "message": "The warehouse refused the query", "severity": "error"}`,
		}),
		f.reportTool(fleet.KindToolCall, tool.Spec{
			Name:        "post_tool_call",
			Description: "Record a notable call of another tool, after it ends. Calls made through Perch are recorded already.",
			Example:     `{"agent_id": "…", "tool_name": "run_tests", "duration_ms": 4200}`,
		}),
		define(tool.Spec{
			Name: "list_agents", ReadOnly: true,
			Description: "List the team's agents with their state and health. Call it to find an agent's id, or to see who needs attention.",
			Example:     `{"health": "failed"}`,
		}, f.listAgents),
		define(tool.Spec{
			Name: "get_agent_activity", ReadOnly: true,
			Description: "Read an agent's statuses, errors and tool calls, newest first. Call it to learn what an agent did or why it failed.",
			Example:     `{"agent_id": "…", "limit": 10}`,
		}, f.activity),
		define(tool.Spec{
			Name: stopAgent, Destructive: true,
			Description: "Ask an agent to stop, when a person wants that or it is doing harm. Without run_id, all its live runs are asked.",
			Example:     `{"agent_id": "…", "reason": "It is editing the wrong branch"}`,
		}, f.stop),
		define(tool.Spec{
			Name: "check_stop_signal", ReadOnly: true,
			Description: "Check whether you have been asked to stop. Call it between long steps in which you post no status.",
			Example:     `{"agent_id": "…", "run_id": "…"}`,
		}, f.checkStop),
	}
}

// Whose is the arguments that say whose report this is.
type Whose struct {
	AgentID string `json:"agent_id"`
	RunID   string `json:"run_id,omitempty"`
}

func (f fleetTools) register(ctx context.Context, call Call, in struct {
	Name          string  `json:"name" doc:"The same each time that this job runs"`
	Description   *string `json:"description,omitempty"`
	ExpectSeconds *int    `json:"expect_within_seconds,omitempty" doc:"Longest gap between reports; default 900"`
	Cron          *string `json:"schedule,omitempty" doc:"Cron line, if runs start on a schedule"`
	Timezone      *string `json:"timezone,omitempty"`
	GraceSeconds  *int    `json:"grace_seconds,omitempty"`
}) (v1.Registered, error) {
	expect := fleet.Expectation{ExpectSeconds: in.ExpectSeconds, Cron: in.Cron, Timezone: in.Timezone, GraceSeconds: in.GraceSeconds}
	agent, created, err := f.fleet.Register(ctx, call.Principal, fleet.Registration{Name: in.Name, Description: in.Description, Expectation: expect})
	out := v1.Registered{ID: agent.ID, Name: agent.NameAsGiven(in.Name), Created: created, RunID: cmp.Or(call.Run, fleet.NewRunID()), Notice: expect.Notice(agent)}
	if err == nil && call.Session != "" {
		out.RunID, err = f.fleet.Bind(ctx, call.Principal, call.Session, agent.ID, out.RunID)
	}
	return out, err
}

func (c Call) sender() fleet.Sender {
	return fleet.Sender{Agent: c.Agent, Run: c.Run, Session: c.Session}
}

// unlisted are the fields of a report that only programs send. The tools take
// them, and spend none of a model's context on describing them.
var unlisted = []string{"agent", "at", "input_hash", "refused", "leave_messages", "client", "host", "repository", "branch"}

// reportTool makes the tool for one kind of report.
func (f fleetTools) reportTool(kind fleet.Kind, spec tool.Spec) Tool {
	t := define(spec, func(ctx context.Context, call Call, r v1.Report) (v1.Receipt, error) {
		sentAt, err := translate.SentAt(call.SentAt)
		if err != nil {
			return v1.Receipt{}, err
		}
		sender := call.sender()
		sender.SentAt = sentAt
		receipt, err := f.fleet.Report(ctx, call.Principal, translate.Report(r.As(kind, call.IdempotencyKey), sender))
		return translate.Receipt(receipt), err
	})
	fields, required := v1.Fields(kind)
	taken := t.Input // which the tool decodes its arguments by
	maps.DeleteFunc(taken.Properties, func(name string, _ *tool.Schema) bool { return !slices.Contains(fields, name) })
	taken.Required = []string{"agent_id", required}
	metadata := taken.Properties["metadata"]
	metadata.Type, metadata.Loose = "object", true // some clients refuse an argument with no type

	t.Input = &tool.Schema{Type: taken.Type, Required: taken.Required, Properties: maps.Clone(taken.Properties)}
	for _, name := range unlisted {
		delete(t.Input.Properties, name)
	}
	return t
}

// Paging is the arguments of a list.
type Paging struct {
	Limit  int    `json:"limit,omitempty" minimum:"1" maximum:"100"`
	Cursor string `json:"cursor,omitempty"`
}

// listResult is a page as a bare array. If there is more, a second text says so.
func listResult[T, W any](rows paging.Of[T], err error, wire func(T) W) (*mcp.CallToolResult, error) {
	if err != nil {
		return nil, err
	}
	items := paging.Map(rows, wire).Rows
	result, err := tool.Result(items)
	if err == nil && rows.Next != "" {
		result.Content = append(result.Content, mcp.NewTextContent(fmt.Sprintf(`{"more":true,"next_cursor":%q}`, rows.Next)))
		result.StructuredContent = struct {
			Items      []W    `json:"items"`
			NextCursor string `json:"next_cursor"`
		}{items, rows.Next}
	}
	return result, err
}

func (f fleetTools) listAgents(ctx context.Context, call Call, in struct {
	Health fleet.Health `json:"health,omitempty" enum:"failed,looping,silent,waiting,working,done"`
	Name   string       `json:"name,omitempty" doc:"Part of a name"`
	Paging
}) (*mcp.CallToolResult, error) {
	filter := fleet.Filter{Name: in.Name}
	if in.Health != "" {
		filter.Healths = []fleet.Health{in.Health}
	}
	agents, err := f.fleet.Agents(ctx, call.Workspace, filter, paging.Request{Limit: cmp.Or(in.Limit, paging.Whole), Cursor: in.Cursor})
	return listResult(agents, err, translate.Agent)
}

func (f fleetTools) activity(ctx context.Context, call Call, in struct {
	Whose
	Paging
}) (*mcp.CallToolResult, error) {
	request := paging.Request{Limit: in.Limit, Cursor: in.Cursor}
	if in.RunID != "" {
		events, err := f.fleet.Timeline(ctx, call.Principal, in.AgentID, in.RunID, request)
		return listResult(events, err, translate.Activity)
	}
	events, err := f.fleet.Events(ctx, call.Principal, in.AgentID, request)
	return listResult(events, err, translate.Activity)
}

func (f fleetTools) stop(ctx context.Context, call Call, in struct {
	Whose
	Reason string `json:"reason,omitempty"`
}) (v1.StopRequested, error) {
	const viaMCP = "Stop requested via MCP" // as MCPolly words it
	stop, err := f.fleet.RequestStop(ctx, call.Principal, fleet.Stop{
		AgentID: in.AgentID, RunID: in.RunID, Reason: cmp.Or(in.Reason, viaMCP), Alias: "mcp", Heading: viaMCP,
	})
	return v1.StopRequested{StopRequestID: stop.ID, Status: stop.Status}, err
}

func (f fleetTools) checkStop(ctx context.Context, call Call, in Whose) (v1.Signal, error) {
	receipt, err := f.fleet.Signal(ctx, call.Principal, call.sender().Target(fleet.Target{AgentID: in.AgentID, RunID: in.RunID}))
	return translate.Signal(receipt), err
}
