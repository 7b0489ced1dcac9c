package v1

import (
	"encoding/json"
	"net/url"
	"slices"
	"time"

	"perch/shared/fleet/vocab"
)

// Report is anything that an agent says. POST /reports takes all of it; the
// route and the tool of each kind take the part that Fields names.
type Report struct {
	Kind           vocab.Kind `json:"kind,omitempty" required:"true" enum:"status,error,tool_call,usage,heartbeat"`
	IdempotencyKey string     `json:"idempotency_key,omitempty"`

	AgentID       string          `json:"agent_id,omitempty"`
	Agent         string          `json:"agent,omitempty" doc:"The agent's name, in place of agent_id; a new name is registered"`
	RunID         string          `json:"run_id,omitempty"`
	ExpectSeconds *int            `json:"expect_within_seconds,omitempty" minimum:"1" doc:"Longest gap between this run's reports"`
	At            time.Time       `json:"at,omitzero" doc:"When it happened, if not just now"`
	Metadata      json.RawMessage `json:"metadata,omitempty"`
	Usage         Usage           `json:"usage,omitzero" doc:"Since the last report, if known"`
	Model         string          `json:"model,omitempty" writeOnly:"true" doc:"For a usage that names none, as a provider's does not"`
	LeaveMessages bool            `json:"leave_messages,omitempty" doc:"No model will read the reply, so the run's messages go on waiting"`

	State      vocab.State      `json:"state,omitempty" enum:"starting,running,warning,error,completed,offline,paused,errored,stopping,stopped,waiting"`
	WaitReason vocab.WaitReason `json:"wait_reason,omitempty" enum:"permission,turn"`
	Message    string           `json:"message,omitempty"`
	Severity   vocab.Severity   `json:"severity,omitempty" enum:"warning,error,critical"`
	StackTrace string           `json:"stack_trace,omitempty"`
	ToolCall
	Origin
	Control
}

// Origin is where a run executes. A report need give it only once, or when it changes.
type Origin struct {
	Client     string `json:"client,omitempty" doc:"The program that runs the agent, such as claude-code"`
	Host       string `json:"host,omitempty"`
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch,omitempty"`
}

// ToolCall describes a finished call.
type ToolCall struct {
	Name         string           `json:"tool_name,omitempty"`
	Input        *string          `json:"input_summary,omitempty"`
	Output       *string          `json:"output_summary,omitempty"`
	InputHash    string           `json:"input_hash,omitempty" doc:"Stands for the whole input in loop detection"`
	DurationMS   *int64           `json:"duration_ms,omitempty" minimum:"0"`
	Status       vocab.CallStatus `json:"status,omitempty" enum:"success,error,timeout,unknown"`
	SpanID       string           `json:"span_id,omitempty"`
	ParentSpanID string           `json:"parent_span_id,omitempty" doc:"The id of the call that this one is part of"`
	Refused      bool             `json:"refused,omitempty" doc:"The call was turned away because of a stop request, which this acknowledges"`
}

// Control is what hooks and wrappers add to a report.
type Control struct {
	FinishBy    time.Time `json:"finish_by,omitzero" doc:"When the run turns silent whatever it reports"`
	Interactive *bool     `json:"interactive,omitempty" doc:"A person is at the run"`
	Enforced    bool      `json:"stop_enforced,omitempty" doc:"The sender can make the run stop. It stands beside the agent, so this implies leave_messages"`
	Resume      bool      `json:"resume,omitempty" doc:"A person typed a prompt, which lifts an earlier stop of their own interactive run, unless a budget made it"`
	Background  bool      `json:"background,omitempty" doc:"The tool call ran in the background, and does not end a wait"`
	Meter       string    `json:"meter,omitempty" doc:"How usage was measured. Only the first meter that gives a run usage counts for it; usage with no meter always counts"`
	End         bool      `json:"end,omitempty" doc:"The run's process or session is over"`
	// ShownMessages delivers messages that were read by PeekMessagesPath.
	ShownMessages []string `json:"shown_messages,omitempty" doc:"The ids of messages that were read with peek_messages, and that the model has now been shown"`
}

var (
	commonFields = []string{"agent_id", "agent", "run_id", "expect_within_seconds", "at", "metadata", "usage", "model", "leave_messages", "client", "host", "repository", "branch"}
	kindFields   = map[vocab.Kind][]string{
		vocab.KindStatus:   {"state", "message", "wait_reason"},
		vocab.KindError:    {"message", "severity", "stack_trace"},
		vocab.KindToolCall: {"tool_name", "input_summary", "output_summary", "input_hash", "duration_ms", "status", "span_id", "parent_span_id", "refused"},
	}
)

// Fields names what the route and the tool of one kind take, and the field that they require.
func Fields(kind vocab.Kind) (all []string, required string) {
	return slices.Concat(commonFields, kindFields[kind]), kindFields[kind][0]
}

// As is the report as the route or the tool of one kind takes it.
func (r Report) As(kind vocab.Kind, idempotencyKey string) Report {
	r.Kind, r.IdempotencyKey, r.Control = kind, idempotencyKey, Control{}
	return r
}

// Receipt answers a report.
type Receipt struct {
	Status string `json:"status" enum:"ok"`
	// ID is the event's.
	ID       string `json:"id,omitempty"`
	AgentID  string `json:"agent_id"`
	KnownFix string `json:"known_fix,omitempty" doc:"What a teammate said fixed this error before"`
	Signal
}

// StopSignalPath is the request, a GET below Prefix, by which a hook asks about
// its run before a call. The answer is a Signal, read consistently, and in one
// table call once the run exists. Until then it has no stop and no RunID.
func StopSignalPath(agentName, runID string) string {
	return "/stop-signal?" + url.Values{"agent": {agentName}, "run_id": {runID}}.Encode()
}

// PeekMessagesPath is StopSignalPath for a Signal that also has the messages
// that wait. They are delivered only by a report that names them in ShownMessages.
func PeekMessagesPath(agentName, runID string) string {
	return StopSignalPath(agentName, runID) + "&peek_messages=true"
}

// Message is text that a person has sent to a run.
type Message struct {
	ID     string    `json:"id"`
	From   string    `json:"from" doc:"The person or key that sent it"`
	Text   string    `json:"text"`
	SentAt time.Time `json:"sent_at"`
}

// Signal says whether a run is to stop, and what people have to tell it.
type Signal struct {
	RunID         string    `json:"run_id,omitempty"`
	StopRequested bool      `json:"stop_requested" doc:"A stop request awaits an answer: finish, and report the state stopped"`
	StopInForce   bool      `json:"stop_in_force,omitempty" doc:"The run's tool calls are refused, as they are from a stop request until it is cancelled"`
	Reason        string    `json:"reason,omitempty"`
	RequestedAt   Timestamp `json:"requested_at,omitempty"`
	// The rest describe a stop that is in force.
	StopID          string `json:"stop_request_id,omitempty"`
	StoppedBy       string `json:"stopped_by,omitempty" doc:"The person, key or rule that asked for the stop"`
	PromptLifts     bool   `json:"prompt_lifts,omitempty" doc:"A report with resume from this credential, timed after the stop, would lift it"`
	StopOutstanding bool   `json:"stop_outstanding,omitempty" doc:"The run has yet to say that it has ended, so its session may not begin another"`

	Messages        []Message `json:"messages,omitempty" doc:"From the run's owner or an admin, for the model to act on. A report gets each once"`
	MessagesWaiting int       `json:"messages_waiting,omitempty" doc:"How many messages wait for the run's next report"`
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
	Receipt Receipt `json:"receipt,omitzero"`
	Error   string  `json:"error,omitempty"`
}
