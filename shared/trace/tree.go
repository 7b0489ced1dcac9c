package trace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/store/table"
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

	stored storedSpan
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

// maxNodes is the size at which a tree takes no more of its run's traces.
const maxNodes = 2 * MaxSpans

// Tree reads the spans of a run, without opening a blob. A run that has none gives no nodes.
// Other requests may get the same tree, so the caller must not change it.
func (s *Service) Tree(ctx context.Context, workspace, agentID, runID string) (*Tree, error) {
	run, err := s.fleet.Run(ctx, workspace, agentID, runID)
	if err != nil {
		return nil, err
	}
	tracesPK := runTracesPK(workspace, run.AgentID, run.ID)
	listed, err := table.Collect(table.All(ctx, s.table, table.Query{PK: tracesPK}), 0)
	if err != nil {
		return nil, fmt.Errorf("list traces: %w", err)
	}
	if tree, err := s.kept(ctx, tracesPK, workspace, run, listed); err != nil || tree != nil {
		return tree, err
	}
	// If not all fit, the latest are shown.
	slices.SortStableFunc(listed, func(a, b table.Item) int { return cmp.Compare(b.A.SK, a.A.SK) })
	var logs []*log
	var spans int
	for some := range slices.Chunk(listed, parallel) {
		if spans >= maxNodes {
			break
		}
		read := make([]*log, len(some))
		err := inParallel(ctx, len(some), func(ctx context.Context, i int) (err error) {
			read[i], err = s.readWhole(ctx, ref{workspace: workspace, id: some[i].SK})
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, l := range read {
			spans += len(l.graph.spans)
		}
		logs = append(logs, read...)
	}

	tree := &Tree{FirstFailure: -1, Nodes: make([]Node, 0, spans), owner: run.Owner}
	if len(logs) < len(listed) {
		tree.cut(fmt.Sprintf("The run has %d traces, of which the latest %d are shown.", len(listed), len(logs)))
	}
	ofOtherRun := func(l *log) bool { return l.run == nil || l.run.AgentID != run.AgentID || l.run.RunID != run.ID }
	tree.draw(slices.DeleteFunc(slices.Clone(logs), ofOtherRun), run.Internal.Meter)
	s.keep(tracesPK, drawnTree{tree: tree, meter: run.Internal.Meter}, logs)
	return tree, nil
}

// readWhole reads a trace in one step, for showing. The log does not know what the run has been told.
func (s *Service) readWhole(ctx context.Context, t ref) (l *log, err error) {
	var pointers []*pointer
	err = table.Retry(ctx, func() error {
		l, pointers = newLog(t), nil
		return s.read(ctx, l, table.Query{PK: t.key("").PK, Prefix: pointerPrefix}, func(p *pointer) {
			l.index(p)
			pointers = append(pointers, p)
		})
	})
	l.graph.add(pointers...)
	for _, p := range pointers {
		p.Spans = nil
	}
	return l, err
}
