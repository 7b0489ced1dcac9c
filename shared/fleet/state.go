package fleet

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

var (
	// Healths lists every health, the most urgent first.
	Healths = []Health{Failed, Looping, Silent, Waiting, Working, Done}
	// NeedAttention are the healths that call for a person.
	NeedAttention = Healths[:4:4]
)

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
)

// CallStatuses lists them all.
var CallStatuses = []CallStatus{CallSuccess, CallError, CallTimeout}

// WaitReason is what a waiting run waits for, where that is known.
type WaitReason string

// The reasons to wait.
const (
	WaitPermission WaitReason = "permission" // a person must allow a tool call
	WaitTurn       WaitReason = "turn"       // the agent has answered, and it is the person's turn
)

// WaitReasons lists them all.
var WaitReasons = []WaitReason{WaitPermission, WaitTurn}
