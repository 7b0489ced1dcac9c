package fleetpages

import (
	"slices"
	"time"

	"perch/shared/fleet"
)

// maxIndent is the deepest nesting that the stylesheet draws.
const maxIndent = 6

// waterfall is tool calls on one axis of time, each below its parent.
type waterfall struct {
	Length time.Duration
	Spans  []span
}

type span struct {
	fleet.Event
	Depth int
	stretch
}

// extent is an axis of time.
type extent struct{ start, end time.Time }

// stretch is a place on an axis, in percent of its length.
type stretch struct{ X, Width float64 }

// place is wide enough to be seen, however short the time.
func (e extent) place(start, end time.Time) stretch {
	percentOf := func(d time.Duration) float64 { return 100 * float64(d) / float64(max(e.end.Sub(e.start), 1)) }
	width := max(percentOf(end.Sub(start)), 0.6)
	return stretch{X: min(percentOf(start.Sub(e.start)), 100-width), Width: width}
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// callTime is how long a call took, or zero if it did not say.
func callTime(call fleet.ToolCall) time.Duration {
	if call.DurationMS == nil {
		return 0
	}
	return milliseconds(*call.DurationMS)
}

func callStart(e fleet.Event) time.Time { return e.At.Add(-callTime(e.Call)) }

// newWaterfall shows every call among events once. A call whose parent is
// missing, or is its own descendant, is at the top level.
func newWaterfall(events []fleet.Event) waterfall {
	calls := slices.DeleteFunc(slices.Clone(events), func(e fleet.Event) bool { return e.Kind != fleet.KindToolCall })
	if len(calls) == 0 {
		return waterfall{}
	}
	slices.Reverse(calls) // calls that began together stay in the order that they came
	slices.SortStableFunc(calls, func(a, b fleet.Event) int { return callStart(a).Compare(callStart(b)) })
	axis := extent{callStart(calls[0]), slices.MaxFunc(calls, func(a, b fleet.Event) int { return a.At.Compare(b.At) }).At}
	w := waterfall{Length: axis.end.Sub(axis.start)}

	known, children := map[string]bool{}, map[string][]int{}
	for i, e := range calls {
		known[e.Call.SpanID] = e.Call.SpanID != ""
		if parent := e.Call.ParentSpanID; parent != "" {
			children[parent] = append(children[parent], i)
		}
	}
	placed := make([]bool, len(calls))
	var place func(i, depth int)
	place = func(i, depth int) {
		if placed[i] {
			return
		}
		placed[i] = true
		e := calls[i]
		w.Spans = append(w.Spans, span{Event: e, Depth: min(depth, maxIndent), stretch: axis.place(callStart(e), e.At)})
		for _, child := range children[e.Call.SpanID] {
			place(child, depth+1)
		}
	}
	for i, e := range calls {
		if !known[e.Call.ParentSpanID] {
			place(i, 0)
		}
	}
	for i := range calls {
		place(i, 0)
	}
	return w
}
