package trace

import (
	"cmp"
	"slices"
	"time"

	"perch/shared/base/figure"
)

// skewFrom is how far ahead a service's clock must be for its spans to be moved.
const skewFrom = time.Minute

func (t *Tree) cut(sentence string) {
	if !slices.Contains(t.Cuts, sentence) {
		t.Cuts = append(t.Cuts, sentence)
	}
}

// drawing is one trace on its way into a tree.
type drawing struct {
	*log
	tree *Tree
	*overlap
	// ahead is how far each service's clock is ahead of Perch's, at least, in microseconds.
	ahead map[string]int64
}

// draw lays out the traces of a run, whose usage is counted by a meter if it has one.
func (t *Tree) draw(logs []*log, meter string) {
	type head struct {
		*node
		in *drawing
	}
	var heads []head
	twice := findOverlap(logs, meter)
	for _, l := range logs {
		d := &drawing{log: l, tree: t, overlap: twice, ahead: map[string]int64{}}
		d.stateCuts()
		for _, n := range l.graph.spans {
			if ahead := n.ahead(); ahead > skewFrom.Microseconds() {
				d.ahead[n.Service] = max(d.ahead[n.Service], ahead)
			}
			if d.hides(n) {
				continue
			}
			if n.up == nil || (!n.up.arrived() && n.up.up == nil) {
				heads = append(heads, head{node: n, in: d})
			}
		}
	}
	slices.SortFunc(heads, func(a, b head) int { return cmp.Or(byStart(a.node, b.node), cmp.Compare(a.in.id, b.in.id)) })
	for _, h := range heads {
		h.in.add(h.node, -1, 0)
	}
	t.sumUp()
}

func (d *drawing) stateCuts() {
	if d.run.Lost {
		d.tree.cut("Some spans came long before the first span of an agent, or were too many to wait for it, and were not kept.")
	}
	if d.run.Memo != nil {
		d.tree.cut("The spans that arrived before Perch was upgraded were not kept.")
	}
	if d.size() >= MaxSpans {
		d.tree.cut("A trace has reached the limit of " + figure.Count(MaxSpans) + " spans, so later ones were refused.")
	}
}

// add appends a span and its descendants. shift is what the times of the span above were moved by.
func (d *drawing) add(n *node, parent int, shift int64) {
	shown := Node{
		TraceID: d.id, ID: n.ID, ParentID: n.ParentID, Parent: parent,
		Name: n.Name, Service: n.Service, Model: n.Model, Kind: n.Kind,
		stored: d.stored(n),
	}
	shown.stored.event = d.eventOf(n)
	shown.HasContent, shown.Counted = shown.stored.hasContent(), d.counted(shown.stored)
	shown.Total = shown.Counted
	if cause := n.cause(); cause != nil {
		shown.Failed, shown.Failure = true, cause.Failure
	}
	var above *Node
	if parent >= 0 {
		above = &d.tree.Nodes[parent]
		shown.Depth = above.Depth + 1
	}
	if above == nil || above.Service != n.Service {
		shift = d.correction(n, above)
		if shift != 0 {
			shown.Cuts = append(shown.Cuts, "Its sender's clock is off, so it is shown "+distance(shift)+", with the spans below it.")
		}
	}
	shown.Start, shown.End = timeOf(n.Start+shift), timeOf(n.end()+shift)
	if n.WildTimes {
		shown.Cuts = append(shown.Cuts, "Its times are missing or cannot be true, so it is shown with no duration.")
	}
	if n.WildTimes && above != nil && (shown.Start.Before(above.Start) || shown.Start.After(above.End)) {
		shown.Start, shown.End = above.Start, above.Start
	}
	switch {
	case n.unlinked:
		shown.Cuts = append(shown.Cuts, "It is its own ancestor, so it is shown at the top.")
	case n.up != nil && !n.up.arrived() && !n.RemoteParent:
		shown.Cuts = append(shown.Cuts, "Its parent span has not arrived.")
	}

	index := len(d.tree.Nodes)
	d.tree.Nodes = append(d.tree.Nodes, shown)
	for _, child := range n.shownChildren() {
		d.add(child, index, shift)
	}
}

// correction is what the times of a service's topmost span must be moved by to
// be possible: it cannot end after it arrived, or start before its parent.
func (d *drawing) correction(n *node, above *Node) int64 {
	shift := -d.ahead[n.Service]
	if above != nil && n.up.arrived() && !n.WildTimes && !n.up.WildTimes {
		if early := above.Start.UnixMicro() - (n.Start + shift); early > time.Second.Microseconds() {
			shift += early
		}
	}
	return shift
}

func distance(micros int64) string {
	d := (time.Duration(micros) * time.Microsecond).Round(time.Second)
	if d < 0 {
		return (-d).String() + " earlier"
	}
	return d.String() + " later"
}

// shownChildren returns the children in order, with those of each gap in its place.
func (n *node) shownChildren() []*node {
	children := make([]*node, 0, len(n.children))
	for _, child := range n.children {
		if child.arrived() {
			children = append(children, child)
		} else {
			children = append(children, child.children...)
		}
	}
	slices.SortFunc(children, byStart)
	return children
}

// sumUp adds each node to those above it, and finds the first failure.
func (t *Tree) sumUp() {
	for i := len(t.Nodes) - 1; i >= 0; i-- {
		n := &t.Nodes[i]
		if n.Failed && n.FailedBelow == 0 && (t.FirstFailure < 0 || !n.End.After(t.Nodes[t.FirstFailure].End)) {
			t.FirstFailure = i
		}
		if t.Start.IsZero() || n.Start.Before(t.Start) {
			t.Start = n.Start
		}
		if n.End.After(t.End) {
			t.End = n.End
		}
		if n.Parent < 0 {
			t.Usage = t.Usage.Plus(n.Total)
			continue
		}
		above := &t.Nodes[n.Parent]
		above.Descendants += n.Descendants + 1
		above.Total = above.Total.Plus(n.Total)
		above.FailedBelow += n.FailedBelow
		if n.Failed {
			above.FailedBelow++
		}
	}
}
