// Package vocab holds the words that agents and Perch share: states, healths,
// kinds of report and the names of Perch's tools. It imports nothing, so that
// a client such as the hook can speak them without the server.
package vocab

// MaxName is the most characters in a name, an id or a key.
const MaxName = 200

const (
	// MaxMessage is the most bytes in a message to a run. Coding clients show their model no more than 10,000 from a hook.
	MaxMessage = 8 << 10
	// MaxWaitingMessages is how many may wait for one run.
	MaxWaitingMessages = 10
)

// State is what an agent said of itself.
type State string

// The states.
const (
	Starting  State = "starting"
	Running   State = "running"
	Warning   State = "warning"
	Error     State = "error"
	Completed State = "completed"
	Offline   State = "offline"
	Paused    State = "paused"
	Errored   State = "errored"
	Stopping  State = "stopping"
	Stopped   State = "stopped"
	// Awaiting is the state "waiting"; Waiting is the health.
	Awaiting State = "waiting"
)

// States lists every state.
var States = []State{Starting, Running, Warning, Error, Completed, Offline, Paused, Errored, Stopping, Stopped, Awaiting}

// Health is what the state alone implies.
func (s State) Health() Health {
	switch s {
	case Completed, Stopped, Offline:
		return Done
	case Error, Errored:
		return Failed
	case Awaiting, Paused:
		return Waiting
	default:
		return Working
	}
}

// Health is what Perch concludes of a run or an agent.
type Health string

// The healths.
const (
	Failed  Health = "failed"
	Looping Health = "looping"
	Silent  Health = "silent"
	Waiting Health = "waiting"
	Working Health = "working"
	Done    Health = "done"
)

// Healths lists every health, the most urgent first.
var Healths = []Health{Failed, Looping, Silent, Waiting, Working, Done}

// Attention is why a run needs a person: one of four healths, or StopIgnored.
type Attention string

// StopIgnored is the attention of a live run that has not answered a stop in time.
const StopIgnored Attention = "stop_ignored"

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeFailed    Outcome = "failed"
	OutcomeStopped   Outcome = "stopped"
	OutcomeLost      Outcome = "lost" // it was never heard to end
)

// Outcomes lists them all.
var Outcomes = []Outcome{OutcomeSucceeded, OutcomeFailed, OutcomeStopped, OutcomeLost}

// Severity is how bad an error is.
type Severity string

// The severities.
const (
	SeverityWarning  Severity = "warning"
	SeverityError    Severity = "error"
	SeverityCritical Severity = "critical"
)

// Severities lists every severity, the least first.
var Severities = []Severity{SeverityWarning, SeverityError, SeverityCritical}

// CallStatus is how a tool call ended.
type CallStatus string

// The ways that a tool call can end.
const (
	CallSuccess CallStatus = "success"
	CallError   CallStatus = "error"
	CallTimeout CallStatus = "timeout"
	// CallUnknown is a call that ended, and whose client does not tell how. It is
	// neither a success nor a failure.
	CallUnknown CallStatus = "unknown"
)

// CallStatuses lists them all.
var CallStatuses = []CallStatus{CallSuccess, CallError, CallTimeout, CallUnknown}

// Failed reports whether the call is known to have failed.
func (s CallStatus) Failed() bool { return s == CallError || s == CallTimeout }

// HookMeter marks the usage that hooks report, so that it is never added to the same client's telemetry.
const HookMeter = "hook"

// WaitReason is what a waiting run waits for, where that is known.
type WaitReason string

// The reasons to wait.
const (
	WaitPermission WaitReason = "permission" // a person must allow a tool call
	WaitAnswer     WaitReason = "answer"     // a person must answer a question
	WaitTurn       WaitReason = "turn"       // the agent has answered, and it is the person's turn
)

// WaitReasons lists them all.
var WaitReasons = []WaitReason{WaitPermission, WaitAnswer, WaitTurn}

// Kind is what a report or an event is about.
type Kind string

// The kinds.
const (
	KindStatus   Kind = "status"
	KindError    Kind = "error"
	KindToolCall Kind = "tool_call"
	KindUsage    Kind = "usage"
	// KindHeartbeat says only that the run is alive. It leaves no event.
	KindHeartbeat Kind = "heartbeat"
	// KindMessage is the event of a person's message to the run. No report has it.
	KindMessage Kind = "message"
)

// Kinds lists every kind of report.
var Kinds = []Kind{KindStatus, KindError, KindToolCall, KindUsage, KindHeartbeat}

// EventKinds lists the kinds of report that leave an event.
var EventKinds = []Kind{KindStatus, KindError, KindToolCall, KindUsage}

// StopStatus is what has become of a stop request.
type StopStatus string

// The statuses of a stop request.
const (
	StopPending      StopStatus = "pending"
	StopAcknowledged StopStatus = "acknowledged"
	StopCancelled    StopStatus = "cancelled"
	StopExpired      StopStatus = "expired"
)
