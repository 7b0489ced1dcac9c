package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// RunFilter narrows a list of runs. Its zero value keeps all.
type RunFilter struct {
	// Attention, unless nil, keeps the runs that need attention, or those that do not.
	Attention *bool
	// Healths keeps the runs that have any of them.
	Healths []Health
	// OwnerID keeps one person's runs.
	OwnerID string
	// Text keeps the runs whose id or agent's name contains it, in any letter case, or whose agent's id it is.
	Text string
}

// Finds reports whether the filter's text is the agent's id, or a part of one of the names.
func (f RunFilter) Finds(agentID string, names ...string) bool {
	typed := foldCase(strings.TrimSpace(f.Text))
	return typed == agentID || slices.ContainsFunc(names, func(name string) bool { return strings.Contains(foldCase(name), typed) })
}

func (f RunFilter) keeps(health Health, attention bool) bool {
	return (f.Attention == nil || *f.Attention == attention) && (len(f.Healths) == 0 || slices.Contains(f.Healths, health))
}

// listedRun is a run with its place in a list.
type listedRun struct {
	view     RunView
	position string
}

// WorkspaceRuns lists the runs of all a workspace's agents, the latest to start
// first. Which runs are on a page follows their entries; what it shows of each is current.
func (s *Service) WorkspaceRuns(ctx context.Context, workspace string, f RunFilter, r paging.Request) (paging.Of[RunView], error) {
	for _, h := range f.Healths {
		if err := fault.OneOf("health", h, Healths); err != nil {
			return paging.Of[RunView]{}, err
		}
	}
	index := table.ByA
	if f.OwnerID != "" {
		index = table.ByB
	}
	var queries []table.Query
	for _, h := range Healths {
		for _, attention := range []bool{true, false} {
			if f.keeps(h, attention) {
				queries = append(queries, table.Query{Index: index, PK: runListPK(workspace, f.OwnerID, listName(h, attention)), Reverse: true})
			}
		}
	}
	entries, position := paging.MovingItems(ctx, s.table, r, table.Moving{Queries: queries})
	reader := s.newEntryReader(f)
	runs := inBatches(entries, min(r.Size()+1, 200), func(entries []table.Item) ([]listedRun, error) {
		return reader.read(ctx, entries, position)
	})
	found, err := paging.Take(r, runs, func(l listedRun) string { return l.position }, func(l listedRun) (RunView, bool, error) {
		return l.view, f.keeps(l.view.Health, l.view.Attention != ""), nil
	})
	if err != nil {
		return found, fmt.Errorf("list runs: %w", err)
	}
	return found, nil
}

// MostUrgent returns up to limit runs that need attention, by the urgency of
// their health, so that many waiting runs cannot push a failed one off the list.
// It asks only for the healths that counts has.
func (s *Service) MostUrgent(ctx context.Context, workspace, ownerID string, counts Counts, limit int) ([]RunView, error) {
	var urgent []RunView
	for _, h := range Healths {
		if counts.Attention[h] == 0 || len(urgent) >= limit {
			continue
		}
		filter := RunFilter{Attention: new(true), Healths: []Health{h}, OwnerID: ownerID}
		found, err := s.WorkspaceRuns(ctx, workspace, filter, paging.Request{Limit: limit - len(urgent)})
		if err != nil {
			return nil, err
		}
		urgent = append(urgent, found.Rows...)
	}
	return urgent, nil
}

// FindRuns returns up to limit runs whose id is typed, or begins with 8 or more
// characters of it, in any letter case. Exact matches come first. A RunLabel works too.
func (s *Service) FindRuns(ctx context.Context, workspace, typed string, limit int) ([]RunView, error) {
	start, end, _ := strings.Cut(strings.TrimSpace(typed), "…")
	if start == "" || len([]rune(start)) > MaxName {
		return nil, nil
	}
	key := idKey(workspace, start)
	q := table.Query{Index: table.ByC, PK: key.PK, Prefix: key.SK, Limit: limit}
	if end != "" {
		q.Limit = paging.MaxLimit
	}
	found, err := s.table.Query(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("find runs: %w", err)
	}
	listed, err := s.newEntryReader(RunFilter{}).read(ctx, found.Items, func(table.Item) string { return "" })
	var runs []RunView
	for _, l := range listed {
		if strings.HasSuffix(strings.ToLower(l.view.ID), strings.ToLower(end)) && len(runs) < limit {
			runs = append(runs, l.view)
		}
	}
	slices.SortStableFunc(runs, func(a, b RunView) int { return cmp.Compare(len(a.ID), len(b.ID)) })
	return runs, err
}

// entryReader reads the runs of entries, a batch at a time, and each of their agents once.
type entryReader struct {
	*Service
	filter RunFilter
	// agents has only their ids and names, and the zero Agent for one that is gone.
	agents map[ref]Agent
}

func (s *Service) newEntryReader(f RunFilter) entryReader {
	return entryReader{Service: s, filter: f, agents: map[ref]Agent{}}
}

// read leaves out the runs that are gone and, without reading them, those that the filter's text does not find.
func (r entryReader) read(ctx context.Context, entries []table.Item, position func(table.Item) string) ([]listedRun, error) {
	if err := r.readProfiles(ctx, entries); err != nil {
		return nil, err
	}
	var keys []table.Key
	var positions []string
	for _, it := range entries {
		n, err := decodeCached[entry](r.decoded, it)
		if err != nil {
			return nil, err
		}
		agent := r.agents[refOf(it.Key)]
		key := agent.ref().runKey(n.RunID)
		// A lagging index can still have the entry of an earlier run with this id.
		if agent.ID != "" && r.filter.Finds(agent.ID, agent.Name, n.RunID, RunLabel(n.RunID)) && !slices.Contains(keys, key) {
			keys, positions = append(keys, key), append(positions, position(it))
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := r.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	listed, now := make([]listedRun, 0, len(items)), r.now()
	for i, it := range items {
		run, err := decodeCached[Run](r.decoded, it)
		if err != nil {
			return nil, err
		}
		if it.Exists() {
			listed = append(listed, listedRun{view: run.view(r.agents[refOf(it.Key)], now), position: positions[i]})
		}
	}
	return listed, nil
}

func (r entryReader) readProfiles(ctx context.Context, entries []table.Item) error {
	var keys []table.Key
	for _, it := range entries {
		at := refOf(it.Key)
		if _, asked := r.agents[at]; !asked {
			r.agents[at] = Agent{}
			keys = append(keys, at.key(profileSK))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	profiles, err := r.table.Get(ctx, keys...)
	if err != nil {
		return err
	}
	for _, it := range profiles {
		agent, err := decodeCached[Agent](r.decoded, it)
		if err != nil {
			return err
		}
		r.agents[refOf(it.Key)] = Agent{Workspace: agent.Workspace, ID: agent.ID, Name: agent.Name}
	}
	return nil
}
