package trace

import (
	"context"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/paging"
)

// storedSpan is where all that is known of a span can be read.
type storedSpan struct {
	*node
	traceID     string
	supplements []supplementAt
	// event, unless nil, is the log record in which a coding client told of the same thing.
	event *storedSpan
}

func (at storedSpan) hasContent() bool {
	supplied := slices.ContainsFunc(at.supplements, func(s supplementAt) bool { return s.Content })
	return at.HasContent || supplied || (at.event != nil && at.event.hasContent())
}

func (l *log) stored(n *node) storedSpan {
	return storedSpan{node: n, traceID: l.id, supplements: l.supplements[n.ID]}
}

// Details reads all but the content of some of a tree's spans. The result lines up with nodes.
func (s *Service) Details(ctx context.Context, nodes []Node) ([]Span, error) {
	r, spans := s.newReader(), make([]Span, len(nodes))
	err := inParallel(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		spans[i], err = r.span(ctx, nodes[i].stored)
		return err
	})
	return spans, err
}

// Content reads the content of one of a tree's spans, which is nil if none was
// kept. It refuses a principal who may not see it.
func (s *Service) Content(ctx context.Context, by access.Principal, tree *Tree, node Node) (*Content, error) {
	if tree.ShowsContentTo(by) {
		return s.newReader().content(ctx, node.stored)
	}
	if tree.owner.ID == "" {
		return nil, fault.Forbidden("Only members and admins can see the content of this run")
	}
	return nil, fault.Forbidden("Only %s and admins can see the content of this run", tree.owner.Email)
}

// Listed is a span in a list of them.
type Listed struct {
	Node Node
	// Span has its Content if there is any, and the principal may see it.
	Span Span
}

const (
	// listBatch is how many spans of a list are read at once.
	listBatch = 2 * parallel
	// maxSections is how many sections of blobs a list holds on to.
	maxSections = 64
)

// List returns a page of a run's spans, in display order. The first node also has the tree's cuts.
func (s *Service) List(ctx context.Context, by access.Principal, agentID, runID string, r paging.Request) (paging.Of[Listed], error) {
	after, err := r.Position()
	if err != nil {
		return paging.Of[Listed]{}, err
	}
	tree, err := s.Tree(ctx, by.Workspace, agentID, runID)
	if err != nil {
		return paging.Of[Listed]{}, err
	}
	position := func(l Listed) string { return l.Node.TraceID + l.Node.ID }
	first := 1 + slices.IndexFunc(tree.Nodes, func(n Node) bool { return after != "" && position(Listed{Node: n}) == after })
	if after != "" && first == 0 {
		return paging.Of[Listed]{}, fault.Invalid("cursor", "cursor is not one of this run's; start again from the first page")
	}
	nodes := tree.Nodes[min(first+r.Offset, len(tree.Nodes)):]
	r.Offset = 0

	spans, withContent := s.newReader(), tree.ShowsContentTo(by)
	rows := func(yield func(Listed, error) bool) {
		for some := range slices.Chunk(nodes, listBatch) {
			if spans.sections() > maxSections {
				spans = s.newReader()
			}
			listed, err := spans.list(ctx, some, withContent)
			for _, row := range listed {
				if row.Node.stored.node == tree.Nodes[0].stored.node {
					row.Node.Cuts = slices.Concat(tree.Cuts, row.Node.Cuts)
				}
				if !yield(row, err) {
					return
				}
			}
		}
	}
	return paging.Take(r, rows, position, func(row Listed) (Listed, bool, error) { return row, true, nil })
}
