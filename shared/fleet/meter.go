package fleet

import (
	"time"

	"perch/shared/fleet/vocab"
)

// A hook and its client's telemetry tell of the same tokens and the same calls,
// and the telemetry may do so in several ways. This file counts each once.

// metered returns a report's event, without what the run has from elsewhere.
// kept is false if the event has nothing for the timeline.
func (r *Run) metered(report *Report) (event Event, kept bool) {
	event, kept = report.event(), true
	if !r.takesUsageOf(report) {
		event.Usage, event.Model = Usage{}, ""
		kept = event.Kind != KindUsage
	}
	if event.Kind == KindToolCall && !r.takesCallOf(report) {
		kept = event.Usage != (Usage{})
		if kept || !report.Enforced {
			// Of what is told second, only the hook's call moves the run's state.
			event = Event{Kind: KindUsage, Model: event.Model, Usage: event.Usage}
		}
	}
	return event, kept && event.Kind != KindHeartbeat
}

// takesUsageOf reports whether a report's usage counts, and notes the run's first meter.
func (r *Run) takesUsageOf(report *Report) bool {
	measured := report.Usage != (Usage{})
	if r.Internal.Meter == "" && (measured || report.ClaimsMeter) {
		r.Internal.Meter = report.Meter
	}
	if !measured {
		return !report.ClaimsMeter
	}
	if report.HiddenFromHooks && r.Internal.Meter == vocab.HookMeter {
		return true
	}
	return report.Meter == "" || report.Meter == r.Internal.Meter
}

// callSource is where a run's tool calls come from. Telemetry tells them only
// until a hook does, which knows more of each.
type callSource struct {
	// Direct is set once a hook or the gateway has told of a call.
	Direct bool `json:"direct,omitempty"`
	// Meter is the first by which telemetry told of a call, and the only one that counts.
	Meter string `json:"meter,omitempty"`
	// Ahead counts the calls that telemetry told of before the hook. Until is the last one's time, by its sender's clock.
	Ahead int       `json:"ahead,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// hookRunsWithin is how long after a call's end its hook may note the time.
const hookRunsWithin = 10 * time.Second

// takesCallOf reports whether a report's tool call is new to the run.
func (r *Run) takesCallOf(report *Report) bool {
	source := &r.Internal.Calls
	switch {
	case report.Enforced:
		if !source.Direct && source.Ahead > 0 {
			r.Internal.Loop = loop{} // the hook tells the same steps again
		}
		// A hook sends its calls in order, so its first are those that telemetry was ahead with.
		repeated := source.Ahead > 0 && !report.sendersTime().IsZero() && report.sendersTime().Before(source.Until.Add(hookRunsWithin))
		if repeated {
			source.Direct = true
			source.Ahead--
		} else {
			*source = callSource{Direct: true}
		}
		return !repeated
	case report.Meter == "":
		return true
	case source.Direct, source.Meter != "" && source.Meter != report.Meter:
		return false
	}
	source.Meter, source.Until = report.Meter, later(source.Until, report.sendersTime())
	source.Ahead++
	return true
}

// outranksCallOf reports whether a wait or a failure that a hook has told of stands, though telemetry then tells of a call.
func (r *Run) outranksCallOf(report *Report) bool {
	return r.Enforced && !report.Enforced && report.Meter != "" && r.said().Health() != Working
}

// sendersTime is when a report happened by its sender's own clock, or zero.
func (r *Report) sendersTime() time.Time {
	if r.sendersAt.IsZero() {
		return r.At.UTC()
	}
	return r.sendersAt
}
