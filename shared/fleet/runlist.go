package fleet

import (
	"cmp"
	"context"
	"fmt"
	"iter"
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
	var lists []string
	for _, h := range Healths {
		for _, attention := range []bool{true, false} {
			if f.keeps(h, attention) {
				lists = append(lists, listName(h, attention))
			}
		}
	}
	entries, position := paging.MovingItems(ctx, s.table, r, table.Moving{Queries: newestFirst(runListQueries(workspace, f.OwnerID, lists))})
	return s.pageOfRuns(ctx, entries, position, f, r)
}

func newestFirst(queries []table.Query) []table.Query {
	for i := range queries {
		queries[i].Reverse = true
	}
	return queries
}

// pageOfRuns fills a page with those runs of some entries that the filter keeps as they now are.
func (s *Service) pageOfRuns(ctx context.Context, entries iter.Seq2[table.Item, error], position func(table.Item) string, f RunFilter, r paging.Request) (paging.Of[RunView], error) {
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
func (s *Service) MostUrgent(ctx context.Context, workspace, ownerID string, counts Counts, limit int) ([]RunView, error) {
	counted := slices.DeleteFunc(slices.Clone(Healths), func(h Health) bool { return counts.Attention[h] == 0 })
	urgent, err := s.addUrgent(ctx, nil, workspace, ownerID, counted, limit)
	if err == nil && len(urgent) < min(limit, counts.Attention.Total()) {
		// A run may have moved to a list that was read already, or that was counted as empty.
		urgent, err = s.addUrgent(ctx, urgent, workspace, ownerID, Healths, limit)
	}
	slices.SortStableFunc(urgent, func(a, b RunView) int {
		return cmp.Or(slices.Index(Healths, a.Health)-slices.Index(Healths, b.Health), strings.Compare(b.place(), a.place()))
	})
	return urgent, err
}

// addUrgent adds, up to limit, the runs that are filed as needing attention under some healths, and that still need it.
func (s *Service) addUrgent(ctx context.Context, urgent []RunView, workspace, ownerID string, healths []Health, limit int) ([]RunView, error) {
	isNew := func(it table.Item) (bool, error) {
		return !slices.ContainsFunc(urgent, func(run RunView) bool { return run.entryKey(ref{workspace, run.AgentID}) == it.Key }), nil
	}
	for _, h := range healths {
		if len(urgent) >= limit {
			break
		}
		r := paging.Request{Limit: limit - len(urgent)}
		entries, position := paging.Items(ctx, s.table, r, newestFirst(runListQueries(workspace, ownerID, []string{listName(h, true)}))...)
		found, err := s.pageOfRuns(ctx, table.Where(entries, isNew), position, RunFilter{Attention: new(true)}, r)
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
