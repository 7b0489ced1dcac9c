package trace

import (
	"context"
	"slices"

	"perch/shared/fleet"
	"perch/shared/store/table"
)

// memo is all that format 1 kept of a trace, for 30 days. With it, a trace that
// was under way at the upgrade goes on in its run.
type memo struct {
	// Agent is the agent's name.
	Agent string `json:"agent,omitempty"`
	// Meter says which spans' usage counted. The others' may repeat spans that were not kept.
	Meter string `json:"meter,omitempty"`
}

const (
	byModelSpans = "model spans"
	byAgentSpans = "agent spans"
)

// decodeMemo returns nil for the memo of a trace that had no run.
func decodeMemo(it table.Item) (*memo, error) {
	m, err := table.Decode[*memo](it)
	if err != nil || m == nil || m.Agent == "" {
		return nil, err
	}
	return m, nil
}

// ending is for a trace whose agent's spans all came before the upgrade.
func (m *memo) ending(g *graph) ending {
	i := slices.IndexFunc(g.spans, func(n *node) bool { return n.RemoteParent && n.Service == m.Agent })
	if i >= 0 {
		return ending{top: g.spans[i], sure: true}
	}
	return ending{top: g.root, sure: true}
}

// discountReported marks the spans that format 1 has told the run of, by the
// idempotency keys of its reports, and takes out the usage that it has counted.
func (s *Service) discountReported(ctx context.Context, t ref, run *runRef, outlines []outline) error {
	parts := []string{"end", "call", "warning", "usage"}
	var keys []string
	for _, o := range outlines {
		for _, part := range parts {
			keys = append(keys, "otlp-"+table.Hash(o.ID, part, t.id))
		}
	}
	reported, err := s.fleet.Reported(ctx, t.workspace, run.AgentID, keys)
	if err != nil {
		return err
	}
	for i := range outlines {
		o, own := &outlines[i], reported[i*len(parts):][:len(parts)]
		o.Ended, o.Reported = own[0], slices.Contains(own, true)
		meter := run.Memo.Meter
		if o.Reported || (meter == byModelSpans && o.Kind != KindModel) || (meter == byAgentSpans && o.Kind != KindAgent) {
			o.Usage = fleet.Usage{}
		}
	}
	return nil
}
