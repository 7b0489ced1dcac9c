package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/fleet"
)

// ReportHeaders are the headers that any report may have.
type ReportHeaders struct {
	IdempotencyKey string `header:"Idempotency-Key" doc:"A repeat with the same key, within 7 days, counts once"`
	Agent          string `header:"X-Perch-Agent" doc:"The agent's name, if the body has neither agent_id nor agent"`
	Run            string `header:"X-Perch-Run" doc:"The run, if the body has no run_id"`
}

// ReportBase is what any report may have.
type ReportBase struct {
	AgentID             string          `json:"agent_id,omitempty"`
	Agent               string          `json:"agent,omitempty" doc:"The agent's name, in place of agent_id; a new name is registered"`
	RunID               string          `json:"run_id,omitempty"`
	ExpectWithinSeconds *int            `json:"expect_within_seconds,omitempty" minimum:"1" doc:"The longest that this run may be quiet"`
	At                  time.Time       `json:"at,omitzero" doc:"When it happened, if not just now"`
	Metadata            json.RawMessage `json:"metadata,omitempty"`
	Usage               v1.Usage        `json:"usage,omitzero"`
}

// CallFields describe a tool call.
type CallFields struct {
	ToolName      string           `json:"tool_name,omitempty"`
	InputSummary  *string          `json:"input_summary,omitempty"`
	OutputSummary *string          `json:"output_summary,omitempty"`
	InputHash     string           `json:"input_hash,omitempty" doc:"Stands for the whole input when loops are looked for"`
	DurationMS    *int64           `json:"duration_ms,omitempty" minimum:"0"`
	Status        fleet.CallStatus `json:"status,omitempty" enum:"success,error,timeout"`
	SpanID        string           `json:"span_id,omitempty"`
	ParentSpanID  string           `json:"parent_span_id,omitempty"`
	Refused       bool             `json:"refused,omitempty" doc:"The call was turned away because of a stop request, which this acknowledges"`
}

// StatusReport is the body of POST /status.
type StatusReport struct {
	ReportBase
	State      fleet.State      `json:"state" enum:"starting,running,warning,error,completed,offline,paused,errored,stopping,stopped,waiting"`
	Message    string           `json:"message,omitempty"`
	WaitReason fleet.WaitReason `json:"wait_reason,omitempty" enum:"permission,turn"`
}

// ErrorReport is the body of POST /errors.
type ErrorReport struct {
	ReportBase
	Message    string         `json:"message"`
	Severity   fleet.Severity `json:"severity,omitempty" enum:"warning,error,critical"`
	StackTrace string         `json:"stack_trace,omitempty"`
}

// ToolCallReport is the body of POST /tool-calls.
type ToolCallReport struct {
	ReportBase
	CallFields
}

// Report is a report of any kind, with what hooks and wrappers add.
type Report struct {
	Kind           fleet.Kind `json:"kind" enum:"status,error,tool_call,usage,heartbeat"`
	IdempotencyKey string     `json:"idempotency_key,omitempty"`
	ReportBase
	State      fleet.State      `json:"state,omitempty"`
	WaitReason fleet.WaitReason `json:"wait_reason,omitempty"`
	Message    string           `json:"message,omitempty"`
	Severity   fleet.Severity   `json:"severity,omitempty"`
	StackTrace string           `json:"stack_trace,omitempty"`
	CallFields

	FinishBy    time.Time `json:"finish_by,omitzero" doc:"When the run turns silent whatever it reports"`
	Interactive *bool     `json:"interactive,omitempty" doc:"A person is at the run"`
	Enforced    bool      `json:"stop_enforced,omitempty" doc:"The sender can make the run stop"`
	Resume      bool      `json:"resume,omitempty" doc:"A person has prompted the run, which lifts an earlier stop"`
	Background  bool      `json:"background,omitempty" doc:"The tool call ran beside a wait, and does not end it"`
	End         bool      `json:"end,omitempty" doc:"The run's process or session is over"`
}

func (h ReportHeaders) report(r Report) fleet.Report {
	return fleet.Report{
		Target: fleet.Target{AgentID: r.AgentID, AgentName: cmp.Or(r.Agent, h.Agent), RunID: cmp.Or(r.RunID, h.Run)},
		Kind:   r.Kind, At: r.At, IdempotencyKey: cmp.Or(r.IdempotencyKey, h.IdempotencyKey),
		State: r.State, WaitReason: r.WaitReason, Message: r.Message, Severity: r.Severity, StackTrace: r.StackTrace,
		Call: fleet.ToolCall{
			Name: r.ToolName, Input: r.InputSummary, Output: r.OutputSummary, InputHash: r.InputHash, DurationMS: r.DurationMS,
			Status: r.Status, SpanID: r.SpanID, ParentSpanID: r.ParentSpanID, Refused: r.Refused,
		},
		Metadata: r.Metadata, Model: r.Usage.Model, Usage: r.Usage.Counts(), ExpectSeconds: r.ExpectWithinSeconds,
		FinishBy: r.FinishBy, Interactive: r.Interactive, Enforced: r.Enforced, Resume: r.Resume, Background: r.Background, End: r.End,
	}
}

func (s StatusReport) general() Report {
	return Report{Kind: fleet.KindStatus, ReportBase: s.ReportBase, State: s.State, Message: s.Message, WaitReason: s.WaitReason}
}

type reportRequest[T any] struct {
	ReportHeaders
	Body T
}

func (f fleetRoutes) post(ctx context.Context, c access.Principal, r fleet.Report) (*reply[v1.Receipt], error) {
	receipt, err := f.fleet.Report(ctx, c, r)
	return answer(v1.ReceiptOf(receipt), err)
}

func (f fleetRoutes) postStatus(ctx context.Context, c access.Principal, in *reportRequest[StatusReport]) (*reply[v1.Receipt], error) {
	return f.post(ctx, c, in.report(in.Body.general()))
}

func (f fleetRoutes) postError(ctx context.Context, c access.Principal, in *reportRequest[ErrorReport]) (*reply[v1.Receipt], error) {
	e := in.Body
	return f.post(ctx, c, in.report(Report{Kind: fleet.KindError, ReportBase: e.ReportBase, Message: e.Message, Severity: e.Severity, StackTrace: e.StackTrace}))
}

func (f fleetRoutes) postToolCall(ctx context.Context, c access.Principal, in *reportRequest[ToolCallReport]) (*reply[v1.Receipt], error) {
	return f.post(ctx, c, in.report(Report{Kind: fleet.KindToolCall, ReportBase: in.Body.ReportBase, CallFields: in.Body.CallFields}))
}

// StatusSet answers a status that was set by hand.
type StatusSet struct {
	v1.Receipt
	State fleet.State `json:"state"`
}

func (f fleetRoutes) setStatus(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	ReportHeaders
	Body StatusReport
}) (*reply[StatusSet], error) {
	in.Body.AgentID = in.ID
	receipt, err := f.fleet.SetStatus(ctx, c, in.report(in.Body.general()))
	return answer(StatusSet{v1.ReceiptOf(receipt), in.Body.State}, err)
}

// MaxReports is how many reports one request may carry.
const MaxReports = 100

// Reports is the body of POST /reports.
type Reports struct {
	Reports []Report `json:"reports" maxItems:"100"`
}

// ReportResults has a result for each report, in order.
type ReportResults struct {
	Results []ReportResult `json:"results"`
}

// ReportResult is a receipt, or why the report was refused for good.
type ReportResult struct {
	Receipt v1.Receipt `json:"receipt,omitzero"`
	Error   string     `json:"error,omitempty"`
}

// postReports fails as a whole only for what may pass, so a sender can always
// either drop a report or send them all again.
func (f fleetRoutes) postReports(ctx context.Context, c access.Principal, in *request[Reports]) (*reply[ReportResults], error) {
	if n := len(in.Body.Reports); n > MaxReports {
		return nil, fault.Invalid("reports", "reports has %d entries; the limit is %d", n, MaxReports)
	}
	results := make([]ReportResult, len(in.Body.Reports))
	for i, r := range in.Body.Reports {
		receipt, err := f.fleet.Report(ctx, c, ReportHeaders{}.report(r))
		switch refusal, refused := fault.As(err); {
		case err == nil:
			results[i].Receipt = v1.ReceiptOf(receipt)
		case refused && refusal.Kind != fault.KindUnavailable:
			results[i].Error = refusal.Message
		default:
			return nil, err
		}
	}
	return answer(ReportResults{results}, nil)
}

// ReportOf is a report as a client sends it.
func ReportOf(r fleet.Report) Report {
	usage := v1.UsageOf(r.Usage)
	usage.Model = r.Model
	return Report{
		Kind: r.Kind, IdempotencyKey: r.IdempotencyKey,
		ReportBase: ReportBase{AgentID: r.AgentID, Agent: r.AgentName, RunID: r.RunID, ExpectWithinSeconds: r.ExpectSeconds, At: r.At, Metadata: r.Metadata, Usage: usage},
		State:      r.State, WaitReason: r.WaitReason, Message: r.Message, Severity: r.Severity, StackTrace: r.StackTrace,
		CallFields: CallFields{
			ToolName: r.Call.Name, InputSummary: r.Call.Input, OutputSummary: r.Call.Output, InputHash: r.Call.InputHash, DurationMS: r.Call.DurationMS,
			Status: r.Call.Status, SpanID: r.Call.SpanID, ParentSpanID: r.Call.ParentSpanID, Refused: r.Call.Refused,
		},
		FinishBy: r.FinishBy, Interactive: r.Interactive, Enforced: r.Enforced, Resume: r.Resume, Background: r.Background, End: r.End,
	}
}
