package fleet

import "perch/shared/fleet/vocab"

// The fleet's words are declared in vocab, which clients import too.
type (
	State      = vocab.State
	Health     = vocab.Health
	Attention  = vocab.Attention
	Outcome    = vocab.Outcome
	Severity   = vocab.Severity
	CallStatus = vocab.CallStatus
	WaitReason = vocab.WaitReason
	Kind       = vocab.Kind
	StopStatus = vocab.StopStatus
)

// See vocab for what each means.
const (
	Starting  = vocab.Starting
	Running   = vocab.Running
	Warning   = vocab.Warning
	Error     = vocab.Error
	Completed = vocab.Completed
	Offline   = vocab.Offline
	Paused    = vocab.Paused
	Errored   = vocab.Errored
	Stopping  = vocab.Stopping
	Stopped   = vocab.Stopped
	Awaiting  = vocab.Awaiting

	Failed  = vocab.Failed
	Looping = vocab.Looping
	Silent  = vocab.Silent
	Waiting = vocab.Waiting
	Working = vocab.Working
	Done    = vocab.Done

	StopIgnored = vocab.StopIgnored

	OutcomeSucceeded = vocab.OutcomeSucceeded
	OutcomeFailed    = vocab.OutcomeFailed
	OutcomeStopped   = vocab.OutcomeStopped
	OutcomeLost      = vocab.OutcomeLost

	SeverityWarning  = vocab.SeverityWarning
	SeverityError    = vocab.SeverityError
	SeverityCritical = vocab.SeverityCritical

	CallSuccess = vocab.CallSuccess
	CallError   = vocab.CallError
	CallTimeout = vocab.CallTimeout
	CallUnknown = vocab.CallUnknown

	WaitPermission = vocab.WaitPermission
	WaitAnswer     = vocab.WaitAnswer
	WaitTurn       = vocab.WaitTurn

	KindStatus    = vocab.KindStatus
	KindError     = vocab.KindError
	KindToolCall  = vocab.KindToolCall
	KindUsage     = vocab.KindUsage
	KindHeartbeat = vocab.KindHeartbeat
	KindMessage   = vocab.KindMessage

	StopPending      = vocab.StopPending
	StopAcknowledged = vocab.StopAcknowledged
	StopCancelled    = vocab.StopCancelled
	StopExpired      = vocab.StopExpired
)

// The lists of them.
var (
	States     = vocab.States
	Healths    = vocab.Healths
	Severities = vocab.Severities
)
