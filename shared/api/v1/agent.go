package v1

import (
	"encoding/json"
	"time"

	"perch/shared/fleet"
)

// Agent is an agent with the run that stands for it.
type Agent struct {
	ID               string       `json:"id"`
	Name             string       `json:"name"`
	Description      string       `json:"description"`
	CurrentState     fleet.State  `json:"current_state"`
	LastMessage      *string      `json:"last_message" doc:"In a list, a message over 1 KiB is cut and ends in an ellipsis"`
	LastErrorMessage *string      `json:"last_error_message"`
	RegisteredAt     Timestamp    `json:"registered_at"`
	LastUpdateAt     *string      `json:"last_update_at"`
	Health           fleet.Health `json:"health" enum:"failed,looping,silent,waiting,working,done"`
	RunID            *string      `json:"run_id" doc:"The run whose state and health these are"`
	LiveRuns         int          `json:"live_runs" doc:"Counted up to 100"`

	ExpectWithinSeconds int       `json:"expect_within_seconds,omitempty"`
	Schedule            string    `json:"schedule,omitempty"`
	Timezone            string    `json:"timezone,omitempty"`
	GraceSeconds        int       `json:"grace_seconds,omitempty"`
	NextRunAt           time.Time `json:"next_run_at,omitzero"`
}

// AgentOf translates an agent.
func AgentOf(a fleet.AgentView) Agent {
	out := Agent{
		ID: a.ID, Name: a.Name, Description: a.Description, CurrentState: a.State,
		RegisteredAt: TimestampOf(a.RegisteredAt), LastUpdateAt: OptionalTimestamp(a.LastSeen),
		Health: a.Health, RunID: Optional(a.Run.ID), LiveRuns: len(a.Live), NextRunAt: a.NextRun,
		ExpectWithinSeconds: a.ExpectSeconds, Schedule: a.Schedule.Cron, Timezone: a.Schedule.Timezone, GraceSeconds: a.Schedule.GraceSeconds,
	}
	if !a.LastSeen.IsZero() {
		out.LastMessage = &a.Message.Text
	}
	if !a.LastError.At.IsZero() {
		out.LastErrorMessage = &a.LastError.Text
	}
	return out
}

// Registered answers a registration.
type Registered struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Created bool   `json:"created"`
	RunID   string `json:"run_id" doc:"An id to pass with this run's reports"`
}

// Run is one execution of an agent.
type Run struct {
	RunID       string           `json:"run_id"`
	State       fleet.State      `json:"state"`
	Health      fleet.Health     `json:"health" enum:"failed,looping,silent,waiting,working,done"`
	LastMessage string           `json:"last_message" doc:"In a list, a message over 1 KiB is cut and ends in an ellipsis"`
	StartedAt   time.Time        `json:"started_at"`
	LastSeenAt  time.Time        `json:"last_seen_at"`
	EndedAt     *time.Time       `json:"ended_at"`
	WaitReason  fleet.WaitReason `json:"wait_reason,omitempty"`
	Interactive bool             `json:"interactive"`
	Enforced    bool             `json:"stop_enforced" doc:"Whether Perch can make the run stop, or only ask"`
	StopStatus  fleet.StopStatus `json:"stop_status,omitempty"`
	Usage       Usage            `json:"usage,omitzero"`
}

// RunOf translates a run.
func RunOf(r fleet.RunView) Run {
	return Run{
		RunID: r.ID, State: r.State, Health: r.Health, LastMessage: r.Message.Text,
		StartedAt: r.StartedAt, LastSeenAt: r.LastSeen, EndedAt: Optional(r.EndedAt), WaitReason: r.WaitReason,
		Interactive: r.Interactive, Enforced: r.Enforced, StopStatus: r.Stop.Status, Usage: UsageOf(r.Usage),
	}
}

// Usage is tokens and cost. In a report it is what was used since the last.
type Usage struct {
	Model            string  `json:"model,omitempty"`
	InputTokens      int64   `json:"input_tokens,omitempty"`
	OutputTokens     int64   `json:"output_tokens,omitempty"`
	CacheReadTokens  int64   `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64   `json:"cache_write_tokens,omitempty"`
	CostUSD          float64 `json:"cost_usd,omitempty"`
}

// UsageOf translates a usage.
func UsageOf(u fleet.Usage) Usage {
	return Usage{"", u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens, u.CostUSD}
}

// Counts is the usage without its model.
func (u Usage) Counts() fleet.Usage {
	return fleet.Usage{InputTokens: u.InputTokens, OutputTokens: u.OutputTokens, CacheReadTokens: u.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens, CostUSD: u.CostUSD}
}

// Activity is a status, an error or a tool call, in one shape.
type Activity struct {
	ID        string     `json:"id"`
	EventType fleet.Kind `json:"event_type" enum:"status,error,tool_call,usage"`
	Severity  string     `json:"severity" doc:"A status's state, an error's severity or a tool call's status"`
	Message   string     `json:"message"`
	CreatedAt Timestamp  `json:"created_at"`
	At        time.Time  `json:"at"`
	RunID     string     `json:"run_id"`
	// Metadata is any JSON value.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Usage    Usage           `json:"usage,omitzero"`
}

// ActivityOf translates an event.
func ActivityOf(e fleet.Event) Activity {
	a := Activity{ID: e.ID, EventType: e.Kind, Message: e.Message, CreatedAt: TimestampOf(e.At), At: e.At, RunID: e.RunID, Metadata: e.Metadata, Usage: UsageOf(e.Usage)}
	switch a.Usage.Model = e.Model; e.Kind {
	case fleet.KindStatus:
		a.Severity = string(e.State)
	case fleet.KindError:
		a.Severity = string(e.Severity)
	case fleet.KindToolCall:
		if a.Severity, a.Message = string(e.Call.Status), e.Call.Name; e.Call.Input != nil {
			a.Message += " — " + *e.Call.Input
		}
	}
	return a
}

// Receipt answers a report.
type Receipt struct {
	Status string `json:"status" enum:"ok"`
	// ID is the event's.
	ID      string `json:"id,omitempty"`
	AgentID string `json:"agent_id"`
	Signal
}

// ReceiptOf translates a receipt.
func ReceiptOf(r fleet.Receipt) Receipt { return Receipt{"ok", r.EventID, r.AgentID, SignalOf(r)} }

// Signal says whether a run is to stop.
type Signal struct {
	RunID         string    `json:"run_id,omitempty"`
	StopRequested bool      `json:"stop_requested" doc:"A stop request awaits an answer: finish, and report the state stopped"`
	StopInForce   bool      `json:"stop_in_force,omitempty" doc:"The run's tool calls are refused, as they are from a stop request until it is cancelled"`
	Reason        string    `json:"reason,omitempty"`
	RequestedAt   Timestamp `json:"requested_at,omitempty"`
}

// SignalOf translates a receipt's stop signal.
func SignalOf(r fleet.Receipt) Signal {
	s := Signal{RunID: r.RunID, StopRequested: r.StopRequested, StopInForce: r.Stop.InForce()}
	if s.StopInForce {
		s.Reason, s.RequestedAt = r.Stop.Reason, TimestampOf(r.Stop.CreatedAt)
	}
	return s
}

// StopRequested answers a stop request.
type StopRequested struct {
	StopRequestID string           `json:"stop_request_id"`
	Status        fleet.StopStatus `json:"status" enum:"pending"`
}
