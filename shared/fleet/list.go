package fleet

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Filter narrows a list of agents. Its zero value keeps all.
type Filter struct {
	// Healths keeps the agents that have any of them.
	Healths []Health
	// Name keeps the agents whose name contains it, in any letter case, or whose id it is.
	Name string
}

// listed is an agent with its place in the list.
type listed struct {
	view     AgentView
	position string
}

// Agents lists a workspace's agents, the most recently heard first and those
// never heard last. Which agents are on a page follows their summaries; what
// it shows of each, and their order on it, is current.
func (s *Service) Agents(ctx context.Context, workspace string, f Filter, r paging.Request) (paging.Of[AgentView], error) {
	for _, h := range f.Healths {
		if err := fault.OneOf("health", h, Healths); err != nil {
			return paging.Of[AgentView]{}, err
		}
	}
	wanted := func(h Health) bool { return len(f.Healths) == 0 || slices.Contains(f.Healths, h) }
	var queries []table.Query
	for _, h := range Healths {
		if wanted(h) {
			// A fleet is mostly of one health, so no partition gets less than a page.
			queries = append(queries, table.Query{Index: table.ByA, PK: healthPK(workspace, h), Reverse: true, Limit: r.Size() + 2})
		}
	}
	if f.Name != "" {
		for i := range queries {
			queries[i].Limit = paging.Whole
		}
	}
	summaries, _ := paging.Items(ctx, s.table, r, queries...)
	agents := inBatches(matching(summaries, f.Name, r.Offset), min(r.Size()+1, 200), func(items []table.Item) ([]listed, error) {
		return s.readListed(ctx, items)
	})
	r.Offset = 0
	found, err := paging.Take(r, agents, func(l listed) string { return l.position }, func(l listed) (AgentView, bool, error) {
		return l.view, wanted(l.view.Health), nil
	})
	if err != nil {
		return found, fmt.Errorf("list agents: %w", err)
	}
	slices.SortStableFunc(found.Rows, func(a, b AgentView) int { return b.LastSeen.Compare(a.LastSeen) })
	return found, nil
}

// FindAgents returns up to limit agents that Filter.Name would keep: the one of
// exactly that name, then those whose name begins so, then the rest, each by recency.
func (s *Service) FindAgents(ctx context.Context, workspace, typed string, limit int) ([]AgentView, error) {
	var queries []table.Query
	for _, h := range Healths {
		queries = append(queries, table.Query{Index: table.ByA, PK: healthPK(workspace, h), Reverse: true, Limit: paging.Whole})
	}
	summaries, _ := paging.Items(ctx, s.table, paging.Request{}, queries...)
	typed = strings.ToLower(strings.TrimSpace(typed))
	var exact, beginning, others []table.Item
	for it, err := range matching(summaries, typed, 0) {
		if err != nil {
			return nil, fmt.Errorf("find agents: %w", err)
		}
		sum, err := table.Decode[summary](it)
		if err != nil {
			return nil, err
		}
		switch name := strings.ToLower(sum.Name); {
		case name == typed:
			exact = append(exact, it)
		case strings.HasPrefix(name, typed) && len(beginning) < limit:
			beginning = append(beginning, it)
		case len(others) < limit:
			others = append(others, it)
		}
	}
	best := slices.Concat(exact, beginning, others)
	found, err := s.readListed(ctx, best[:min(len(best), limit)])
	agents := make([]AgentView, len(found))
	for i, l := range found {
		agents[i] = l.view
	}
	return agents, err
}

// matching yields, after the first skip, the summaries whose name contains
// text. An agent that a lagging index has in two places comes once.
func matching(summaries iter.Seq2[table.Item, error], text string, skip int) iter.Seq2[table.Item, error] {
	text = strings.ToLower(strings.TrimSpace(text))
	encoded := bytes.Trim(table.Encode(text), `"`)
	return func(yield func(table.Item, error) bool) {
		seen := map[string]bool{}
		for it, err := range summaries {
			if err == nil && text != "" && text != refOf(it.Key).id {
				if !bytes.Contains(bytes.ToLower(it.Data), encoded) { // far cheaper than decoding
					continue
				}
				var sum summary
				if sum, err = table.Decode[summary](it); err == nil && !strings.Contains(strings.ToLower(sum.Name), text) {
					continue
				}
			}
			if err == nil && seen[it.PK] {
				continue
			}
			seen[it.PK] = true
			skip--
			if (err != nil || skip < 0) && !yield(it, err) {
				return
			}
		}
	}
}

func (s *Service) readListed(ctx context.Context, summaries []table.Item) ([]listed, error) {
	refs := make([]ref, len(summaries))
	positions := make(map[ref]string, len(summaries))
	for i, it := range summaries {
		refs[i] = refOf(it.Key)
		positions[refs[i]] = it.A.SK
	}
	states, err := s.readAgents(ctx, refs)
	if err != nil {
		return nil, err
	}
	now, agents := s.now(), make([]listed, len(states))
	for i, state := range states {
		agents[i] = listed{state.view(now), positions[state.agent.ref()]}
	}
	return agents, nil
}
