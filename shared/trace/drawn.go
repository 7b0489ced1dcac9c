package trace

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/fleet"
	"perch/shared/store/table"
)

// A reader moves through a large tree with a request for each span or page, so
// an instance keeps the last few. A span takes about 1 KB there.
const (
	keptTrees = 2
	// keepFrom and keepUpTo count a tree's spans.
	keepFrom, keepUpTo = 500, 20_000
)

// drawnTree is a tree, with what tells whether it still holds.
type drawnTree struct {
	tree  *Tree
	meter string
	// lastPointers has the version of each trace's last pointer, by the trace's id.
	lastPointers map[string]string
}

// keep remembers a tree that was drawn from logs, if it is of a size for that.
func (s *Service) keep(key string, drawn drawnTree, logs []*log) {
	spans := 0
	drawn.lastPointers = map[string]string{}
	for _, l := range logs {
		spans += l.size()
		drawn.lastPointers[l.id] = l.last.Version
	}
	if spans >= keepFrom && spans <= keepUpTo {
		s.drawn.Add(key, drawn)
	} else {
		s.drawn.Remove(key)
	}
}

// kept returns the remembered tree of a run, or nil if there is none or it is out of date.
// Pointers are only appended, so a trace is as it was if its last one is.
func (s *Service) kept(ctx context.Context, key, workspace string, run fleet.RunView, listed []table.Item) (*Tree, error) {
	drawn, ok := s.drawn.Get(key)
	if !ok || len(drawn.lastPointers) != len(listed) || drawn.meter != run.Internal.Meter || drawn.tree.owner != run.Owner {
		return nil, nil
	}
	unchanged := make([]bool, len(listed))
	err := inParallel(ctx, len(listed), func(ctx context.Context, i int) error {
		t := ref{workspace: workspace, id: listed[i].SK}
		last, err := table.Collect(table.All(ctx, s.table, table.Query{PK: t.key("").PK, Prefix: pointerPrefix, Reverse: true, Limit: 1}), 1)
		if err != nil {
			return fmt.Errorf("read trace %s: %w", t.id, err)
		}
		unchanged[i] = len(last) == 1 && last[0].Version == drawn.lastPointers[t.id]
		return nil
	})
	if err != nil || slices.Contains(unchanged, false) {
		return nil, err
	}
	return drawn.tree, nil
}
