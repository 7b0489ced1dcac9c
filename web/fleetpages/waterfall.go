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
	// X and Width are in percent of the waterfall's length.
	X, Width float64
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
	start := callStart(calls[0])
	w := waterfall{Length: slices.MaxFunc(calls, func(a, b fleet.Event) int { return a.At.Compare(b.At) }).At.Sub(start)}
	percentOf := func(d time.Duration) float64 { return 100 * float64(d) / float64(max(w.Length, 1)) }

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
		width := max(percentOf(callTime(e.Call)), 0.6)
		x := min(percentOf(callStart(e).Sub(start)), 100-width)
		w.Spans = append(w.Spans, span{Event: e, Depth: min(depth, maxIndent), X: x, Width: width})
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
