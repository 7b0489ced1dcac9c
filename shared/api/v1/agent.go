package v1

import (
	"encoding/json"
	"time"

	"perch/shared/fleet/vocab"
)

// Agent is an agent with the run that stands for it.
type Agent struct {
	ID               string       `json:"id"`
	Name             string       `json:"name"`
	Description      string       `json:"description"`
	CurrentState     vocab.State  `json:"current_state"`
	LastMessage      *string      `json:"last_message" doc:"In a list, a message over 1 KiB is cut and ends in an ellipsis"`
	LastErrorMessage *string      `json:"last_error_message"`
	RegisteredAt     Timestamp    `json:"registered_at"`
	LastUpdateAt     *string      `json:"last_update_at"`
	Health           vocab.Health `json:"health" enum:"failed,looping,silent,waiting,working,done"`
	RunID            *string      `json:"run_id" doc:"The run whose state and message these are"`
	HealthRunID      *string      `json:"health_run_id" doc:"The run that gives the agent its health"`
	LiveRuns         int          `json:"live_runs"`
	AttentionRuns    int          `json:"runs_needing_attention"`

	ExpectWithinSeconds int       `json:"expect_within_seconds,omitempty"`
	Schedule            string    `json:"schedule,omitempty"`
	Timezone            string    `json:"timezone,omitempty"`
	GraceSeconds        int       `json:"grace_seconds,omitempty"`
	NextRunAt           time.Time `json:"next_run_at,omitzero"`
}

// Expectation says when an agent's reports are due. What is left out stays as it is.
type Expectation struct {
	ExpectSeconds *int    `json:"expect_within_seconds,omitempty" doc:"The longest that a run may be quiet"`
	Cron          *string `json:"schedule,omitempty" doc:"A cron line that says when runs start; empty for none"`
	Timezone      *string `json:"timezone,omitempty" doc:"The schedule's zone, such as Europe/Berlin; UTC by default"`
	GraceSeconds  *int    `json:"grace_seconds,omitempty" doc:"How late a scheduled run may start; 300 by default"`
}

// Registration is the body that registers an agent.
type Registration struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	// KeepProfile is for programs that register only to set a schedule.
	KeepProfile bool `json:"keep_profile,omitempty" doc:"Leave the description and metadata as they are"`
	Expectation
}

// Registered answers a registration.
type Registered struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Created bool   `json:"created"`
	RunID   string `json:"run_id" doc:"An id to pass with this run's reports"`
	Notice  string `json:"notice,omitempty" doc:"Which of the settings given were not taken, because an admin has set them"`
}

// Run is one execution of an agent.
type Run struct {
	RunID     string `json:"run_id"`
	AgentID   string `json:"agent_id"`
	AgentName string `json:"agent_name"`
	Owner     string `json:"owner,omitempty" doc:"The e-mail address of the person whose credential began the run"`
	Origin
	Attention      vocab.Attention  `json:"attention,omitempty" enum:"failed,looping,silent,waiting,stop_ignored" doc:"Why the run needs a person, if it does"`
	Outcome        vocab.Outcome    `json:"outcome,omitempty" enum:"succeeded,failed,stopped,lost" doc:"Set once the run has ended"`
	Failure        string           `json:"failure,omitempty" doc:"The error that a failed run failed with, cut like last_message"`
	State          vocab.State      `json:"state"`
	Health         vocab.Health     `json:"health" enum:"failed,looping,silent,waiting,working,done"`
	LastMessage    string           `json:"last_message" doc:"In a list, a message over 1 KiB is cut and ends in an ellipsis"`
	StartedAt      time.Time        `json:"started_at"`
	LastSeenAt     time.Time        `json:"last_seen_at"`
	EndedAt        *time.Time       `json:"ended_at"`
	WaitReason     vocab.WaitReason `json:"wait_reason,omitempty"`
	Interactive    bool             `json:"interactive"`
	Enforced       bool             `json:"stop_enforced" doc:"Whether Perch can make the run stop, or only ask"`
	StopStatus     vocab.StopStatus `json:"stop_status,omitempty"`
	Usage          Usage            `json:"usage,omitzero"`
	UnpricedTokens int64            `json:"unpriced_tokens,omitempty" doc:"Tokens that are in neither cost of usage, as their model has no known price"`
}

// Counts is how many agents and runs a workspace has of each health.
type Counts struct {
	NeedAttention   int                  `json:"need_attention" doc:"The runs that need attention, and the missed schedules"`
	Agents          map[vocab.Health]int `json:"agents"`
	LiveRuns        map[vocab.Health]int `json:"live_runs"`
	AttentionRuns   map[vocab.Health]int `json:"runs_needing_attention"`
	MissedSchedules int                  `json:"missed_schedules"`
}

// Activity is a status, an error or a tool call, in one shape.
type Activity struct {
	ID          string     `json:"id"`
	EventType   vocab.Kind `json:"event_type" enum:"status,error,tool_call,usage,message"`
	Severity    string     `json:"severity" doc:"A status's state, an error's severity, a tool call's status, or whether a message is waiting, delivered or undelivered"`
	Message     string     `json:"message"`
	CreatedAt   Timestamp  `json:"created_at"`
	At          time.Time  `json:"at"`
	RunID       string     `json:"run_id"`
	Author      string     `json:"author,omitempty" doc:"The key or rule behind a stop, a cancellation, a message or a status set by hand"`
	DeliveredAt time.Time  `json:"delivered_at,omitzero" doc:"When a message reached the run"`
	// Metadata is any JSON value.
	Metadata       json.RawMessage `json:"metadata,omitempty"`
	Usage          Usage           `json:"usage,omitzero"`
	UnpricedTokens int64           `json:"unpriced_tokens,omitempty" doc:"Tokens that are in neither cost of usage, as their model has no known price"`
}

// StopRequested answers a stop request.
type StopRequested struct {
	StopRequestID string           `json:"stop_request_id"`
	Status        vocab.StopStatus `json:"status" enum:"pending"`
}
