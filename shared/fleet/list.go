package fleet

import (
	"context"
	"fmt"
	"iter"
	"slices"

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

func (f Filter) keeps(h Health) bool { return len(f.Healths) == 0 || slices.Contains(f.Healths, h) }

// agentReader reads the agents of some summaries, and leaves out those that are gone.
type agentReader func(ctx context.Context, summaries []table.Item) ([]*agentState, error)

// listed is an agent with its place in the list.
type listed struct {
	state    *agentState
	position string
}

// Agents lists a workspace's agents, the most recently heard first and those
// never heard last. Which agents are on a page follows their summaries; what
// it shows of each, and their order on it, is current. Concurrent callers may
// get the same rows, so none may change them.
func (s *Service) Agents(ctx context.Context, workspace string, f Filter, r paging.Request) (paging.Of[AgentView], error) {
	question := fmt.Sprintf("%q %q %q %d %d %q", workspace, f.Healths, f.Name, r.Limit, r.Offset, r.Cursor)
	return s.lists.Do(ctx, question, func(ctx context.Context) (paging.Of[AgentView], error) {
		return s.listAgents(ctx, workspace, f, r, s.readListed)
	})
}

func (s *Service) listAgents(ctx context.Context, workspace string, f Filter, r paging.Request, read agentReader) (paging.Of[AgentView], error) {
	for _, h := range f.Healths {
		if err := fault.OneOf("health", h, Healths); err != nil {
			return paging.Of[AgentView]{}, err
		}
	}
	summaries, err := s.filtered(ctx, workspace, f, r)
	if err != nil {
		return paging.Of[AgentView]{}, fmt.Errorf("list agents: %w", err)
	}
	agents := inBatches(distinct(summaries, r.Offset), min(r.Size()+1, 200), func(items []table.Item) ([]listed, error) {
		states, err := read(ctx, items)
		return withPositions(states, items), err
	})
	r.Offset = 0
	found, err := paging.Take(r, agents, func(l listed) string { return l.position }, func(l listed) (*AgentView, bool, error) {
		view := l.state.view(s.now())
		return &view, f.keeps(view.Health), nil
	})
	if err != nil {
		return paging.Of[AgentView]{}, fmt.Errorf("list agents: %w", err)
	}
	slices.SortStableFunc(found.Rows, func(a, b *AgentView) int { return b.LastSeen.Compare(a.LastSeen) })
	return paging.Map(found, func(view *AgentView) AgentView { return *view }), nil
}

// filtered yields the summaries that a filter keeps, in the list's order, from the request's cursor on.
func (s *Service) filtered(ctx context.Context, workspace string, f Filter, r paging.Request) (iter.Seq2[table.Item, error], error) {
	search := newNameSearch(workspace, f.Name, anywhere)
	if search.text == "" {
		return s.summaries(ctx, workspace, f, r), nil
	}
	return s.named(ctx, search, f, r)
}

// summaries yields those that are filed under the filter's healths.
func (s *Service) summaries(ctx context.Context, workspace string, f Filter, r paging.Request) iter.Seq2[table.Item, error] {
	// A fleet is mostly of one health, so no partition gets less than a page.
	list := table.Moving{Queries: f.queries(workspace, r.Size()+2)}
	if len(f.Healths) == 0 && r.Cursor == "" {
		list.Whole = func(found []table.Item) (bool, error) { return s.areAllAgents(ctx, workspace, found) }
	}
	items, _ := paging.MovingItems(ctx, s.table, r, list)
	return items
}

// queries select the summaries of the filter's healths, batch of each at a time.
func (f Filter) queries(workspace string, batch int) (queries []table.Query) {
	for _, h := range Healths {
		if f.keeps(h) {
			queries = append(queries, table.Query{Index: table.ByA, PK: healthPK(workspace, h), Reverse: true, Limit: batch})
		}
	}
	return queries
}

// areAllAgents reports whether summaries are as many as the workspace counts, which costs less than reading them again.
func (s *Service) areAllAgents(ctx context.Context, workspace string, summaries []table.Item) (bool, error) {
	counted := 0
	for _, it := range summaries {
		sum, err := decodeCached[summary](s.decoded, it)
		if err != nil {
			return false, err
		}
		if sum.Counted {
			counted++
		}
	}
	counts, err := s.Counts(ctx, workspace)
	return counted == counts.Agents.Total(), err
}

// distinct yields summaries after the first skip. An agent that moved while they were read comes once.
func distinct(summaries iter.Seq2[table.Item, error], skip int) iter.Seq2[table.Item, error] {
	return func(yield func(table.Item, error) bool) {
		seen := map[string]bool{}
		for it, err := range summaries {
			if err == nil && seen[it.PK] {
				continue
			}
			seen[it.PK] = true
			if (err != nil || len(seen) > skip) && !yield(it, err) {
				return
			}
		}
	}
}

func (s *Service) readListed(ctx context.Context, summaries []table.Item) ([]*agentState, error) {
	refs := make([]ref, len(summaries))
	for i, it := range summaries {
		refs[i] = refOf(it.Key)
	}
	return s.readAgents(ctx, refs, s.decoded)
}

func withPositions(states []*agentState, summaries []table.Item) []listed {
	positions := make(map[ref]string, len(summaries))
	for _, it := range summaries {
		positions[refOf(it.Key)] = it.A.SK
	}
	agents := make([]listed, len(states))
	for i, state := range states {
		agents[i] = listed{state: state, position: positions[state.agent.ref()]}
	}
	return agents
}

// AgentName is an agent's id and name.
type AgentName struct{ ID, Name string }

// AgentNames names the first limit agents of the list, without reading them.
func (s *Service) AgentNames(ctx context.Context, workspace string, limit int) ([]AgentName, error) {
	items, err := table.Collect(distinct(s.summaries(ctx, workspace, Filter{}, paging.Request{Limit: limit}), 0), limit)
	if err != nil {
		return nil, fmt.Errorf("list agents' names: %w", err)
	}
	names := make([]AgentName, len(items))
	for i, it := range items {
		sum, err := decodeCached[summary](s.decoded, it)
		if err != nil {
			return nil, err
		}
		names[i] = AgentName{ID: sum.AgentID, Name: sum.Name}
	}
	return names, nil
}
