package trace

import (
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
)

// Tree is the spans of one run.
type Tree struct {
	// Nodes are in display order: each span is followed by those below it, and
	// siblings, like the run's traces, are in order of start.
	Nodes []Node
	// Start and End enclose all the nodes.
	Start, End time.Time
	// Usage is the sum of what the nodes count.
	Usage fleet.Usage
	// FirstFailure is the index of the span at which the first failure began, or -1.
	FirstFailure int
	// Cuts say, each in a sentence for the reader, what the tree lacks.
	Cuts []string

	owner access.Owner
}

// Node is a span's place in a tree, with what a row shows of it. Details and
// Content read the rest.
type Node struct {
	TraceID, ID string
	// ParentID is as the sender gave it, whether or not that span has arrived.
	ParentID string
	// Parent is the index of the node above, or -1. Depth is 0 there. The next
	// Descendants nodes are the ones below.
	Parent, Depth, Descendants int

	// Name is shortened if it is long. Details has it whole.
	Name, Service, Model string
	Kind                 Kind
	// Start and End are never zero or out of order. Cuts says if they are not the sender's.
	Start, End time.Time
	// Failed spans have the start of their error in Failure. FailedBelow counts those among the descendants.
	Failed      bool
	Failure     string
	FailedBelow int
	// Counted is the part of the span's usage that no other span accounts for,
	// and Total adds what its descendants count.
	Counted, Total fleet.Usage
	HasContent     bool
	// Cuts say, each in a sentence, where the node's place or times are not as they were sent.
	Cuts []string
}

// Find returns the index of a span, or -1. An empty traceID stands for any trace of the run.
func (t *Tree) Find(traceID, spanID string) int {
	return slices.IndexFunc(t.Nodes, func(n Node) bool { return n.ID == spanID && (traceID == "" || n.TraceID == traceID) })
}

// ShowsContentTo reports whether a principal may read the run's content: an
// admin, the run's owner, and any member if it has no owner.
func (t *Tree) ShowsContentTo(by access.Principal) bool {
	if by.Can(access.Manage) {
		return true
	}
	if t.owner.ID == "" {
		return by.Can(access.Act)
	}
	return t.owner.ID == by.Owner.ID && by.Can(access.View)
}
