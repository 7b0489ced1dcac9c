package trace

import (
	"fmt"
	"testing"
)

func TestAFullTraceTakesOnlyTheSpansThatCouldEndIt(t *testing.T) {
	p := &parcel{log: newLog(ref{})}
	p.log.graph.add(&pointer{Spans: []outline{{ID: "child", ParentID: "agent", Kind: KindModel}}})
	for i := range MaxSpans - 2 {
		p.log.supplementIDs[fmt.Sprint(i)] = true
	}
	var b batch
	for _, span := range []Span{{ID: "child"}, {ID: "last", ParentID: "agent"}, {ID: "over", ParentID: "agent"}, {ID: "agent", ParentID: "root"}, {ID: "root"}} {
		b.spans = append(b.spans, cleanSpan{Span: span})
	}
	var taken []string
	for _, span := range p.withoutKnown([]batch{b}).spans {
		taken = append(taken, span.ID)
	}
	if fmt.Sprint(taken) != "[last agent root]" || p.excess != 1 {
		t.Errorf("took %v, and refused %d", taken, p.excess)
	}
}
