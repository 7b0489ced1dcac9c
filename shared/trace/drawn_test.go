package trace_test

import (
	"testing"

	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/table/tabletest"
	"perch/shared/trace"
)

func TestALargeTreeIsDrawnAgainOnlyWhenItsTraceGrows(t *testing.T) {
	var meter *tabletest.Meter
	w := start(t, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table = meter
	})
	w.send(span(agent, 1, 0, 0, 100))
	for export := range 20 {
		var spans []trace.Span
		for i := range 30 {
			spans = append(spans, span(step, 2+export*30+i, 1, 1, 2))
		}
		w.send(spans...)
	}
	agentID := w.Register("bot")
	reader := apptest.Start(t, w.Beside)
	read := func() (spans int, units float64) {
		meter.Take()
		tree := apptest.Must(reader.Traces.Tree(t.Context(), w.by.Workspace, agentID, w.traceID))
		return len(tree.Nodes), meter.Take().ReadUnits
	}
	_, first := read()
	if spans, again := read(); spans != 601 || again > 4 || again >= first {
		t.Errorf("%d spans for %v read units, after %v the first time", spans, again, first)
	}
	w.send(span(step, 1000, 1, 1, 2))
	if spans, _ := read(); spans != 602 {
		t.Errorf("after one more span, the tree has %d", spans)
	}
}
