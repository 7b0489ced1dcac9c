package fleetpages

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"perch/shared/fleet"
)

func callEvent(span, parent string, from, to int64) fleet.Event {
	return fleet.Event{
		Kind: fleet.KindToolCall, At: time.Unix(to, 0),
		Call: fleet.ToolCall{Name: span, SpanID: span, ParentSpanID: parent, DurationMS: new((to - from) * 1000)},
	}
}

func TestWaterfallNestsCallsUnderTheirParents(t *testing.T) {
	w := newWaterfall([]fleet.Event{
		callEvent("task", "", 0, 100), {Kind: fleet.KindStatus}, callEvent("orphan", "lost", 10, 20),
		callEvent("test", "task", 50, 90), callEvent("compile", "test", 50, 60), callEvent("read", "task", 5, 10),
	})
	var got []string
	for _, s := range w.Spans {
		got = append(got, fmt.Sprintf("%d %s %.0f+%.0f", s.Depth, s.Call.Name, s.X, s.Width))
	}
	if want := []string{"0 task 0+100", "1 read 5+5", "1 test 50+40", "2 compile 50+10", "0 orphan 10+10"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWaterfallShowsEachCallOnceWhateverItsParent(t *testing.T) {
	spans := rapid.SampledFrom([]string{"", "a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		calls := rapid.SliceOf(rapid.Custom(func(t *rapid.T) fleet.Event {
			from := rapid.Int64Range(0, 50).Draw(t, "from")
			return callEvent(spans.Draw(t, "span"), spans.Draw(t, "parent"), from, from+rapid.Int64Range(0, 50).Draw(t, "length"))
		})).Draw(t, "calls")
		w := newWaterfall(calls)
		if len(w.Spans) != len(calls) {
			t.Fatalf("%d calls made %d rows", len(calls), len(w.Spans))
		}
		for _, s := range w.Spans {
			if !(s.X >= 0 && s.Width > 0 && s.X+s.Width <= 100.001) || s.Depth > maxIndent {
				t.Fatalf("a bar is at %g, %g wide, %d deep", s.X, s.Width, s.Depth)
			}
		}
	})
}
