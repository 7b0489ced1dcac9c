package rest

import (
	"context"
	"time"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/spend"
)

func (f fleetRoutes) activity(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	Paging
	RunID string `query:"run_id" doc:"Filter by run"`
}) (*list[v1.Activity], error) {
	if in.RunID != "" {
		events, err := f.fleet.Timeline(ctx, c, in.ID, in.RunID, in.page())
		return listOf(&in.Paging, events, translate.Activity), err
	}
	events, err := f.fleet.Events(ctx, c, in.ID, in.page())
	return listOf(&in.Paging, events, translate.Activity), err
}

// ErrorEvent is a reported error, or a status that tells of a failure.
type ErrorEvent struct {
	ID          string         `json:"id"`
	AgentID     string         `json:"agent_id"`
	Message     string         `json:"message"`
	Severity    fleet.Severity `json:"severity"`
	StackTrace  *string        `json:"stack_trace"`
	CreatedAt   v1.Timestamp   `json:"created_at"`
	AgentName   string         `json:"agent_name"`
	RunID       string         `json:"run_id"`
	Fingerprint string         `json:"fingerprint" doc:"The error's group"`
}

func errorEventOf(e fleet.Event) ErrorEvent {
	return ErrorEvent{e.ID, e.AgentID, e.Message, e.ErrorSeverity(), v1.Optional(e.StackTrace), v1.TimestampOf(e.At), e.AgentName, e.RunID, e.Fingerprint}
}

func (f fleetRoutes) agentErrors(ctx context.Context, c access.Principal, in *agentList) (*list[ErrorEvent], error) {
	events, err := f.fleet.Events(ctx, c, in.ID, in.page(), fleet.KindError)
	return listOf(&in.Paging, events, errorEventOf), err
}

func (f fleetRoutes) errorFeed(ctx context.Context, c access.Principal, in *struct {
	Paging
	Fingerprint string `query:"fingerprint" doc:"Filter by error group"`
}) (*list[ErrorEvent], error) {
	if in.Fingerprint != "" {
		events, err := f.fleet.Occurrences(ctx, c.Workspace, in.Fingerprint, in.page())
		return listOf(&in.Paging, events, errorEventOf), err
	}
	events, err := f.fleet.Errors(ctx, c.Workspace, in.page())
	return listOf(&in.Paging, events, errorEventOf), err
}

// ToolCallEvent is a reported tool call.
type ToolCallEvent struct {
	ID            string           `json:"id"`
	AgentID       string           `json:"agent_id"`
	ToolName      string           `json:"tool_name"`
	InputSummary  *string          `json:"input_summary"`
	OutputSummary *string          `json:"output_summary"`
	DurationMS    *int64           `json:"duration_ms"`
	Status        fleet.CallStatus `json:"status"`
	ParentSpanID  *string          `json:"parent_span_id"`
	CreatedAt     v1.Timestamp     `json:"created_at"`
	RunID         string           `json:"run_id"`
	SpanID        string           `json:"span_id,omitempty"`
	Refused       bool             `json:"refused,omitempty" doc:"The call was turned away because of a stop request"`
}

func toolCallEventOf(e fleet.Event) ToolCallEvent {
	call := e.Call
	return ToolCallEvent{
		e.ID, e.AgentID, call.Name, call.Input, call.Output, call.DurationMS, call.Status,
		v1.Optional(call.ParentSpanID), v1.TimestampOf(e.At), e.RunID, call.SpanID, call.Refused,
	}
}

func (f fleetRoutes) toolCalls(ctx context.Context, c access.Principal, in *agentList) (*list[ToolCallEvent], error) {
	events, err := f.fleet.Events(ctx, c, in.ID, in.page(), fleet.KindToolCall)
	return listOf(&in.Paging, events, toolCallEventOf), err
}

// StatsPeriod is what happened in one hour or one UTC day.
type StatsPeriod struct {
	Start            time.Time           `json:"start"`
	Runs             int64               `json:"runs"`
	FailedRuns       int64               `json:"failed_runs"`
	MeanRunMS        int64               `json:"mean_run_ms"`
	ToolCalls        int64               `json:"tool_calls"`
	FailedToolCalls  int64               `json:"failed_tool_calls"`
	UnknownToolCalls int64               `json:"unknown_tool_calls,omitempty" doc:"Those whose client did not tell how they ended"`
	Errors           int64               `json:"errors"`
	Usage            v1.Usage            `json:"usage"`
	UnpricedTokens   int64               `json:"unpriced_tokens,omitempty" doc:"Tokens that are in neither cost of usage, as their model has no known price"`
	ByModel          map[string]v1.Usage `json:"usage_by_model,omitempty" doc:"The empty name has usage with no model"`
	ByAgent          map[string]v1.Usage `json:"usage_by_agent,omitempty" doc:"By name. Agents that are gone are under '(deleted agents)'. An hour has those past the hundred that cost most under the empty name"`
}

func (f fleetRoutes) stats(ctx context.Context, c access.Principal, in *struct {
	Span    rollup.Span `query:"span" enum:"day,week,month" default:"day"`
	AgentID string      `query:"agent_id"`
}) (*reply[[]StatsPeriod], error) {
	series, err := f.fleet.StatsByAgent(ctx, c.Workspace, in.AgentID, in.Span)
	periods := make([]StatsPeriod, len(series.Periods))
	for i, p := range series.Periods {
		periods[i] = StatsPeriod{
			p.Start, p.Runs.Count, p.Runs.Failed, p.Runs.MeanMS(), p.Calls.Count, p.Calls.Failed, p.Calls.Unknown, p.Errors,
			translate.Usage(p.Usage), p.Usage.UnpricedTokens, usageByName(p.Models), usageByAgent(p.Agents, series.Names),
		}
	}
	return answer(periods, err)
}

func usageByAgent(byID map[string]fleet.Usage, names map[string]string) map[string]v1.Usage {
	byName := make(map[string]fleet.Usage, len(byID))
	for id, u := range byID {
		name := names[id]
		if id == rollup.Deleted {
			name = spend.DeletedAgents
		}
		byName[name] = byName[name].Plus(u)
	}
	return usageByName(byName)
}

func usageByName(usage map[string]fleet.Usage) map[string]v1.Usage {
	out := make(map[string]v1.Usage, len(usage))
	for name, u := range usage {
		out[name] = translate.Usage(u)
	}
	return out
}
