package fleet

// metered returns a report's event, without its usage if another meter counts
// for this run: a hook and its client's telemetry tell of the same tokens. kept
// is false if the event has nothing for the timeline.
func (r *Run) metered(report *Report) (event Event, kept bool) {
	event = report.event()
	measured := report.Meter != "" && event.Usage != (Usage{})
	if measured && r.Internal.Meter == "" {
		r.Internal.Meter = report.Meter
	}
	if measured && r.Internal.Meter != report.Meter {
		event.Usage, event.Model = Usage{}, ""
		return event, event.Kind != KindUsage
	}
	return event, event.Kind != KindHeartbeat
}
