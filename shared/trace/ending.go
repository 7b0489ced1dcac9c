package trace

import "cmp"

// progress is what a graph keeps in order to tell whether its run has ended.
// All of it is about the spans of an agent, and none about plain ones.
type progress struct {
	// lastAgent is the agent span that ends last, and lastWork that among the
	// model and tool spans. lastStep is for a trace that has neither.
	lastAgent, lastWork, lastStep *node
	// asked is set once there is a model span.
	asked bool
	// first is the earliest span of each service. Services may not share a clock.
	first map[string]*node
	// work encloses them all.
	work interval
	// looseSpans counts those that are still waiting for the span that holds them.
	looseSpans int
}

func newProgress() progress { return progress{first: map[string]*node{}} }

func (p *progress) note(n *node) {
	switch n.Kind {
	case KindOther:
		return
	case KindAgent:
		p.lastAgent = lastToEnd(p.lastAgent, n)
	case KindStep:
		p.lastStep = lastToEnd(p.lastStep, n)
	case KindModel, KindTool:
		p.lastWork, p.asked = lastToEnd(p.lastWork, n), p.asked || n.Kind == KindModel
	}
	p.work = p.work.with(interval{from: n.Start, to: n.end()})
	if first := p.first[n.Service]; first == nil || byStart(n, first) < 0 {
		p.first[n.Service] = n
	}
}

func (p *progress) setLoose(n *node, loose bool) {
	if loose && !n.loose {
		p.looseSpans++
	} else if !loose && n.loose {
		p.looseSpans--
	}
	n.loose = loose
}

// anchor is the span above which the top span is looked for, or nil.
func (p *progress) anchor() *node {
	agent, work := p.lastAgent, p.lastWork
	if agent != nil && work != nil && work.Service != agent.Service && work.end() > agent.end() {
		return work // the agent may be that of a service which this one called
	}
	return cmp.Or(agent, work, p.lastStep)
}

// ending is whether a trace's run is over.
type ending struct {
	// top is the span that ends it, or nil if it goes on.
	top *node
	// sure is unset if spans that may yet arrive could show that top is not the top.
	sure bool
}

// ending finds the agent's own top span: the outermost agent span or, where
// there is none, the span at which the work entered the agent's service.
func (g *graph) ending() ending {
	if g.root != nil && g.root.ofAgent() {
		return ending{top: g.root, sure: true}
	}
	anchor := g.anchor()
	if anchor == nil {
		return ending{}
	}
	top, highest := topAbove(anchor)
	switch {
	case g.looseSpans > 0 && (g.work.within(top) || g.work.within(g.root)):
		return ending{top: cmp.Or(top, g.root)}
	case g.looseSpans > 0 || top == nil:
		return ending{}
	}
	// Under a parent that has not arrived, top may be a subagent. That is worth
	// a wait if the parent is sure to come, and before anyone is paged.
	doubt := !highest.entry() && (highest.LocalParent || top.cause() != nil)
	// A service that only runs tools for another process is likely to be one that the agent called.
	called := highest.RemoteParent && g.lastAgent == nil && !g.asked && top.cause() != nil
	return ending{top: top, sure: !doubt && !called}
}

// topAbove returns the top span among a span and its ancestors, or nil, and the highest of those that has arrived.
func topAbove(anchor *node) (top, highest *node) {
	var outermost, entry *node
	for n := anchor; n != nil && n.arrived(); n = n.up {
		if n.ofAgent() {
			outermost, entry = n, nil
		}
		if entry == nil && (n.entry() || (n.up.arrived() && n.up.Service != n.Service)) {
			entry = n
		}
		highest = n
	}
	// A step around the rest, such as a chain, is the agent once it is known that nothing is around the step.
	if outermost.Kind == KindAgent || (outermost.Kind == KindStep && outermost != anchor && entry != nil) {
		return outermost, highest
	}
	return entry, highest
}

// start is when the run began, as a Unix microsecond, or zero if that is not known. top may be nil.
func (g *graph) start(top *node) int64 {
	latest := cmp.Or(top, g.anchor())
	if latest == nil {
		return 0
	}
	start := latest.Start
	if first := g.first[latest.Service]; first != nil {
		start = min(start, first.Start)
	}
	return start - latest.ahead()
}

// ahead is how far the span's end is past its arrival, which shows a clock that is ahead of Perch's.
func (n *node) ahead() int64 { return max(0, n.end()-n.from.At.UnixMicro()) }
