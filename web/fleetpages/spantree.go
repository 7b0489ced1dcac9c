package fleetpages

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"perch/shared/trace"
)

const (
	// treeRows is how many spans one page of a tree has.
	treeRows = 300
	// Each level is indented by levelWidth pixels, as far as maxLevels.
	levelWidth, maxLevels = 12, 12
)

// treePlace is where a reader is in a tree. It lives in the page's address, so that a refresh keeps it.
type treePlace struct {
	// page is the address of the run's page.
	page string
	// folded has the keys of the spans whose descendants are hidden.
	folded []string
}

// spanKey names a span within a run, which may have several traces.
func spanKey(n trace.Node) string { return n.TraceID + "-" + n.ID }

func findSpan(tree *trace.Tree, key string) int {
	traceID, spanID, qualified := strings.Cut(key, "-")
	if !qualified {
		return tree.Find("", key)
	}
	return tree.Find(traceID, spanID)
}

func (p treePlace) link(n trace.Node) string {
	return p.page + "&" + url.Values{"span": {spanKey(n)}, "fold": p.folded}.Encode()
}

// toggled is the place with one span folded, or unfolded.
func (p treePlace) toggled(key string) treePlace {
	others := slices.DeleteFunc(slices.Clone(p.folded), func(other string) bool { return other == key })
	if len(others) == len(p.folded) {
		others = append(others, key)
	}
	return treePlace{page: p.page, folded: others}
}

// spanTree is the page of a tree that has the selected span.
type spanTree struct {
	*trace.Tree
	Rows []spanRow
	// First and Last number the rows among the Shown that are not folded away.
	First, Last, Shown int
	Failures           int
	// These links are empty where there is nothing to go to.
	Earlier, Later, PreviousFailure, NextFailure string
}

type spanRow struct {
	trace.Node
	Key, Link string
	// Fold folds or unfolds a span that has descendants.
	Fold             string
	Folded, Selected bool
	Indent           int
	Bar              stretch
}

// Took is the span's duration.
func (r spanRow) Took() time.Duration { return r.End.Sub(r.Start) }

// Length is the time from the first span's start to the last one's end.
func (t spanTree) Length() time.Duration { return t.End.Sub(t.Start) }

func newSpanTree(tree *trace.Tree, selected int, place treePlace) spanTree {
	view, nodes := spanTree{Tree: tree}, tree.Nodes
	shown := unfolded(nodes, selected, place.folded)
	from := slices.Index(shown, selected) / treeRows * treeRows
	to := min(from+treeRows, len(shown))
	view.First, view.Last, view.Shown = from+1, to, len(shown)
	if from > 0 {
		view.Earlier = place.link(nodes[shown[from-1]])
	}
	if to < len(shown) {
		view.Later = place.link(nodes[shown[to]])
	}
	view.linkFailures(selected, place)

	extents := traceExtents(nodes)
	for _, i := range append(nearestAncestors(nodes, shown[from]), shown[from:to]...) {
		n, key := nodes[i], spanKey(nodes[i])
		row := spanRow{Node: n, Key: key, Link: place.link(n), Selected: i == selected, Indent: min(n.Depth, maxLevels) * levelWidth}
		row.Bar = extents[n.TraceID].place(n.Start, n.End)
		if n.Descendants > 0 {
			row.Fold, row.Folded = place.toggled(key).link(n), hides(nodes, i, selected, place.folded)
		}
		view.Rows = append(view.Rows, row)
	}
	return view
}

// hides reports whether a span is folded. One above the selected span never is.
func hides(nodes []trace.Node, i, selected int, folded []string) bool {
	above := i < selected && selected <= i+nodes[i].Descendants
	return len(folded) > 0 && !above && slices.Contains(folded, spanKey(nodes[i]))
}

func unfolded(nodes []trace.Node, selected int, folded []string) (shown []int) {
	for i := 0; i < len(nodes); i++ {
		shown = append(shown, i)
		if hides(nodes, i, selected, folded) {
			i += nodes[i].Descendants
		}
	}
	return shown
}

// nearestAncestors gives a page that starts within a subtree its context, from the top.
func nearestAncestors(nodes []trace.Node, i int) (above []int) {
	for parent := nodes[i].Parent; parent >= 0 && len(above) < maxLevels; parent = nodes[parent].Parent {
		above = append(above, parent)
	}
	slices.Reverse(above)
	return above
}

// linkFailures counts the spans at which a failure began, as those above them mostly repeat it.
func (t *spanTree) linkFailures(selected int, place treePlace) {
	previous, next := -1, -1
	for i, n := range t.Nodes {
		if !n.Failed || n.FailedBelow > 0 {
			continue
		}
		t.Failures++
		if i < selected {
			previous = i
		} else if i > selected && next < 0 {
			next = i
		}
	}
	if previous >= 0 {
		t.PreviousFailure = place.link(t.Nodes[previous])
	}
	if next >= 0 {
		t.NextFailure = place.link(t.Nodes[next])
	}
}

// traceExtents gives each trace an axis of its own, as a session's traces may be hours apart.
func traceExtents(nodes []trace.Node) map[string]extent {
	extents := map[string]extent{}
	for _, n := range nodes {
		e, seen := extents[n.TraceID]
		if !seen || n.Start.Before(e.start) {
			e.start = n.Start
		}
		if n.End.After(e.end) {
			e.end = n.End
		}
		extents[n.TraceID] = e
	}
	return extents
}

func kindIcon(kind trace.Kind) string {
	switch kind {
	case trace.KindAgent:
		return "person"
	case trace.KindModel:
		return "message"
	case trace.KindTool:
		return "terminal"
	}
	return "dot"
}
