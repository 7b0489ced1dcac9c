package trace

import "perch/shared/fleet"

// overlap is what a coding client told twice: in spans, and in the log records
// that were made spans. They are in different traces, so only the tree meets both.
type overlap struct {
	// events has the spans that were made of records, and sent those that were sent as spans, by their requests.
	events map[uint64]*storedSpan
	sent   map[uint64]bool
	// meter is the one whose usage the tree shows.
	meter string
}

// findOverlap prefers the run's own meter, which may be a hook's that no span has.
func findOverlap(logs []*log, runMeter string) *overlap {
	o := &overlap{events: map[uint64]*storedSpan{}, sent: map[uint64]bool{}}
	tokens := map[string]int64{}
	for _, l := range logs {
		for _, n := range l.graph.spans {
			if n.Meter != "" {
				tokens[n.Meter] += n.counted.Tokens()
			}
			if n.Request != 0 && n.FromEvent {
				o.events[n.Request] = new(l.stored(n))
			} else if n.Request != 0 && l.run.Session {
				o.sent[n.Request] = true
			}
		}
	}
	o.meter = runMeter
	if tokens[runMeter] > 0 {
		return o
	}
	for meter, count := range tokens {
		if count > tokens[o.meter] || (count == tokens[o.meter] && meter < o.meter) {
			o.meter = meter
		}
	}
	return o
}

// hides reports whether a real span is shown in the place of this one.
func (o *overlap) hides(n *node) bool { return n.FromEvent && o.sent[n.Request] }

// eventOf returns the span that a real one is shown in the place of, or nil.
func (o *overlap) eventOf(n *node) *storedSpan {
	if n.FromEvent {
		return nil
	}
	return o.events[n.Request]
}

// counted is what the tree counts for a span.
func (o *overlap) counted(span storedSpan) fleet.Usage {
	switch {
	case span.event != nil && span.event.Meter == o.meter:
		return span.event.counted
	case span.Meter == "" || span.Meter == o.meter:
		return span.counted
	}
	return fleet.Usage{}
}
