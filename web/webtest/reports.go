package webtest

import (
	"time"

	"perch/shared/fleet"
)

// Status is a report of a state.
func Status(state fleet.State, message string) fleet.Report {
	return fleet.Report{Kind: fleet.KindStatus, State: state, Message: message}
}

// Failure is a report of an error.
func Failure(message, stack string) fleet.Report {
	return fleet.Report{Kind: fleet.KindError, Message: message, StackTrace: stack}
}

// Call is a report of a tool call.
func Call(c fleet.ToolCall, took time.Duration) fleet.Report {
	c.DurationMS = new(took.Milliseconds())
	return fleet.Report{Kind: fleet.KindToolCall, Call: c}
}
