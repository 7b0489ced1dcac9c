package trace

import (
	"cmp"
	"slices"
)

// graph is the spans of one trace, linked to their parents. What it concludes
// depends on which spans it has, and not on their order. Adding some takes time
// in proportion to them and their ancestors, however large the trace is.
type graph struct {
	byID map[string]*node
	// spans are the nodes that have arrived.
	spans []*node
	// gaps stand for parents that have not. Some may have arrived since.
	gaps []*node
	// hosts are the agent spans that have usage of their own.
	hosts []*node
	// root is the span with no parent, or the last of them to end.
	root *node

	progress
	accounts
	// subagents are the agent spans found to be inside an agent, and not yet taken from here.
	subagents []*node

	// touched are the nodes to look at again, and walks counts the walks up from such nodes.
	touched []*node
	walks   int
}

// maxHosts bounds the search for a gap's place.
const maxHosts = 1000

// node is a span or, until that arrives, the gap where its children say that it is.
// A gap has only the ID.
type node struct {
	outline
	// from is nil for a gap.
	from *pointer

	// reach encloses the span and its descendants.
	reach interval

	// up is the parent. That of a gap is the span that it is presumed to be in.
	up       *node
	children []*node
	// slot is the node's index among its parent's children.
	slot int
	// unlinked is set if the span was taken from its parent, to break a cycle.
	unlinked bool
	// lastChild is the child that ends last.
	lastChild *node
	walk      int

	share
	// passes is what the node's children inherit.
	passes inheritance
	// loose is set on an agent's span while no agent span or entry is known to hold it.
	loose    bool
	subagent bool
}

// interval is a stretch of time, in Unix microseconds. The zero value is none.
type interval struct{ from, to int64 }

func (i interval) with(j interval) interval {
	return interval{from: min(cmp.Or(i.from, j.from), j.from), to: max(i.to, j.to)}
}

// within reports whether the interval lies in the time of a span, which may be nil.
func (i interval) within(n *node) bool { return n != nil && n.Start <= i.from && i.to <= n.end() }

// inheritance is what follows for a node from those above it.
type inheritance struct {
	// inAgent is set below any span of an agent, and held below an agent span or an entry.
	inAgent, held bool
	paid          payment
}

func (n *node) arrived() bool { return n.from != nil }

// entry reports whether no more spans are to be expected above this one from its process.
func (n *node) entry() bool { return n.ParentID == "" || n.RemoteParent || n.unlinked }

// cause returns the span whose error this one failed with, or nil if it has not failed.
func (n *node) cause() *node {
	const maxDepth = 16 // which also ends a cycle
	for depth := 0; n != nil && depth < maxDepth; depth++ {
		if n.failed() {
			return n
		}
		if !n.OutcomeUntold {
			break
		}
		n = n.lastChild
	}
	return nil
}

func byStart(a, b *node) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) }

// lastToEnd returns b if a is nil.
func lastToEnd(a, b *node) *node {
	if a == nil || cmp.Or(cmp.Compare(b.end(), a.end()), byStart(a, b)) > 0 {
		return b
	}
	return a
}

func newGraph() *graph {
	return &graph{byID: map[string]*node{}, progress: newProgress(), accounts: newAccounts()}
}

// span returns a span that has arrived, or nil.
func (g *graph) span(id string) *node {
	if n := g.byID[id]; n != nil && n.arrived() {
		return n
	}
	return nil
}

// add takes in the spans of some pointers.
func (g *graph) add(pointers ...*pointer) {
	hosts, root := len(g.hosts), g.root
	var widened []*node
	for _, p := range pointers {
		for _, o := range p.Spans {
			if gap := g.insert(o, p).widen(); gap != nil {
				widened = append(widened, gap)
			}
		}
	}
	g.placeGaps(widened, g.hosts[hosts:], root != g.root)
	g.breakCycles()

	order := g.topDown()
	for _, n := range slices.Backward(order) {
		g.addUp(n)
	}
	for _, n := range order {
		g.inherit(n)
	}
	g.touched = nil
}

// insert adds one span, and returns its node.
func (g *graph) insert(o outline, from *pointer) *node {
	n := g.byID[o.ID]
	if n == nil {
		n = &node{}
		g.byID[o.ID] = n
	}
	n.outline, n.from = o, from
	g.spans = append(g.spans, n)
	g.note(n)
	g.findTwins(n)
	g.findInnerTwins(n)
	if n.Kind == KindAgent && n.used() && len(g.hosts) < maxHosts {
		g.hosts = append(g.hosts, n)
	}
	if o.ParentID == "" {
		g.root = lastToEnd(g.root, n)
		g.link(n, nil)
		return n
	}

	parent := g.byID[o.ParentID]
	if parent == nil {
		parent = &node{outline: outline{ID: o.ParentID}}
		g.byID[o.ParentID], g.gaps = parent, append(g.gaps, parent)
	}
	parent.lastChild = lastToEnd(parent.lastChild, n)
	g.link(n, parent)
	return n
}

// widen adds a new span's time to the reach of its ancestors. It returns the gap above them if that has grown.
func (n *node) widen() (gap *node) {
	const maxDepth = 1000 // which keeps a very deep chain from taking quadratic time
	reach := n.reach.with(interval{from: n.Start, to: n.end()})
	for depth := 0; n != nil && depth < maxDepth; depth++ {
		if depth > 0 && n.reach.with(reach) == n.reach {
			break
		}
		n.reach = n.reach.with(reach)
		if !n.arrived() {
			return n
		}
		n = n.up
	}
	return nil
}

// link moves a node, with all that it has counted, under another or to the top.
func (g *graph) link(n, up *node) {
	if was := n.up; was != nil {
		last := was.children[len(was.children)-1]
		was.children[n.slot], last.slot = last, n.slot
		was.children = was.children[:len(was.children)-1]
		was.below = was.below.minus(n.total)
		g.touched = append(g.touched, was)
	}
	n.up = up
	if up != nil {
		n.slot, up.children = len(up.children), append(up.children, n)
		up.below = up.below.plus(n.total)
	}
	g.touched = append(g.touched, n)
}

// placeGaps presumes each missing span to be in the shortest agent span with
// usage whose time encloses it, or else in the root. So a span that is late, or
// was filtered out, does not make the usage above and below it add up.
func (g *graph) placeGaps(widened, newHosts []*node, newRoot bool) {
	g.walks++
	for _, gap := range widened {
		if !gap.arrived() && gap.walk != g.walks {
			gap.walk = g.walks
			g.place(gap, nil, g.hosts)
		}
	}
	if len(newHosts) == 0 && !newRoot {
		return
	}
	g.gaps = slices.DeleteFunc(g.gaps, (*node).arrived)
	for _, gap := range g.gaps {
		g.place(gap, gap.up, newHosts)
	}
}

// place puts a gap in the best of its present host, which may be nil, and some others.
func (g *graph) place(gap, present *node, hosts []*node) {
	var best *node
	consider := func(host *node) {
		// A host that is longer than the gap's reach cannot be below the gap.
		encloses := gap.reach.within(host) && host.Length > gap.reach.to-gap.reach.from
		if encloses && (best == nil || cmp.Or(cmp.Compare(host.Length, best.Length), byStart(host, best)) < 0) {
			best = host
		}
	}
	if present != nil && present.Kind == KindAgent && present.used() {
		consider(present)
	}
	for _, host := range hosts {
		consider(host)
	}
	if up := cmp.Or(best, g.root); up != gap.up {
		g.link(gap, up)
	}
}

// walkUp calls visit, for each touched node, with the path up from it to a node
// that an earlier path had, or to the top. A path that meets itself ends with the cycle.
func (g *graph) walkUp(visit func(path, cycle []*node)) {
	first := g.walks + 1
	var path []*node
	for _, n := range g.touched {
		g.walks++
		for path = path[:0]; n != nil && n.walk < first; n = n.up {
			n.walk, path = g.walks, append(path, n)
		}
		var cycle []*node
		if n != nil && n.walk == g.walks {
			cycle = path[slices.Index(path, n):]
		}
		visit(path, cycle)
	}
}

// breakCycles takes a gap of each cycle from its host or, if it has none, its earliest span from its parent.
func (g *graph) breakCycles() {
	g.walkUp(func(_, cycle []*node) {
		if len(cycle) == 0 {
			return
		}
		gaps := slices.DeleteFunc(slices.Clone(cycle), (*node).arrived)
		if len(gaps) > 0 {
			cycle = gaps
		}
		top := slices.MinFunc(cycle, byStart)
		top.unlinked = top.arrived()
		g.link(top, nil)
	})
}

// topDown returns the touched nodes and their ancestors, each after its parent.
func (g *graph) topDown() (order []*node) {
	g.walkUp(func(path, _ []*node) {
		slices.Reverse(path)
		order = append(order, path...)
	})
	return order
}

// inherit brings a node in line with its parent, and its descendants too if that changes what it passes on.
func (g *graph) inherit(n *node) {
	var got inheritance
	if n.up != nil {
		got = n.up.passes
	}
	passes := inheritance{paid: got.paid} // a gap's place is presumed only for counting
	if n.arrived() {
		passes = inheritance{
			inAgent: got.inAgent || n.ofAgent(),
			held:    got.held || n.Kind == KindAgent || n.entry(),
			paid:    g.count(n, got.paid),
		}
		g.setLoose(n, n.ofAgent() && !passes.held)
	}
	if n.Kind == KindAgent && got.inAgent && !n.subagent {
		n.subagent, g.subagents = true, append(g.subagents, n)
	}
	if passes == n.passes {
		return
	}
	n.passes = passes
	for _, child := range n.children {
		g.inherit(child)
	}
}
