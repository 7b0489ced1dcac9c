package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/table"
)

// runsPerClass is how many runs of each class a read of an agent covers. One
// would tell its health; the others are for the most recently active.
const runsPerClass = 20

// agentState is an agent's partition and the runs that it points to. Reading it
// costs the same however many runs the agent has.
type agentState struct {
	agent       Agent
	summary     summary
	summaryItem table.Item
	watch       scheduleWatch
	watchItem   table.Item
	runIDs      []string
	// finished are those of runIDs that are no longer current, and wait for the summary to take that in.
	finished []string
	// more is set if the agent may have current runs beyond runIDs.
	more bool
	// runs are the newest current runs of each class and the latest runs, the
	// most recently active first.
	runs []storedRun
}

func (s *Service) readAgent(ctx context.Context, at ref) (*agentState, error) {
	states, err := s.readAgents(ctx, []ref{at}, nil)
	if err != nil {
		return nil, err
	}
	if len(states) == 0 {
		return nil, errNoAgent
	}
	return states[0], nil
}

// readCurrent is readAgent without the finished runs that wait for their own
// drain, of which a busy agent has many. It is enough to take in a success.
func (s *Service) readCurrent(ctx context.Context, at ref) (*agentState, error) {
	state, err := s.readPartition(ctx, at, nil)
	if err != nil {
		return nil, err
	}
	if state.agent.ID == "" {
		return nil, errNoAgent
	}
	var keys []table.Key
	for _, id := range state.runIDs {
		if !slices.Contains(state.finished, id) || id == state.summary.LastRun || id == state.summary.LatestRun {
			keys = append(keys, at.runKey(id))
		}
	}
	runs, err := s.getRuns(ctx, keys)
	state.runs = byRecency(runs)
	return state, err
}

// readAgents reads agents in two rounds of calls, and leaves out those that are gone.
// Only a caller that will write nothing of them may give a cache.
func (s *Service) readAgents(ctx context.Context, refs []ref, cache *decodedItems) ([]*agentState, error) {
	states := make([]*agentState, len(refs))
	var reads errgroup.Group
	reads.SetLimit(25)
	for i, at := range refs {
		reads.Go(func() (err error) {
			states[i], err = s.readPartition(ctx, at, cache)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	states = slices.DeleteFunc(states, func(state *agentState) bool { return state.agent.ID == "" })

	var keys []table.Key
	for _, state := range states {
		for _, id := range state.runIDs {
			keys = append(keys, state.agent.ref().runKey(id))
		}
	}
	if len(keys) == 0 {
		return states, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for _, state := range states {
		if state.runs, err = decodeRuns(items[:len(state.runIDs)], cache); err != nil {
			return nil, err
		}
		byRecency(state.runs)
		items = items[len(state.runIDs):]
	}
	return states, nil
}

func decodeRuns(items []table.Item, cache *decodedItems) ([]storedRun, error) {
	runs := make([]storedRun, 0, len(items))
	for _, it := range items {
		run, err := decodeCached[Run](cache, it)
		if err != nil {
			return nil, err
		}
		if it.Exists() {
			runs = append(runs, storedRun{Run: run, item: it})
		}
	}
	return runs, nil
}

func (s *Service) getRuns(ctx context.Context, keys []table.Key) ([]storedRun, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	items, err := s.table.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	return decodeRuns(items, nil)
}

// byRecency sorts runs, the most recently active first, and returns them.
func byRecency(runs []storedRun) []storedRun {
	slices.SortStableFunc(runs, func(x, y storedRun) int {
		return cmp.Or(y.LastSeen.Compare(x.LastSeen), y.StartedAt.Compare(x.StartedAt))
	})
	return runs
}

// readPartition takes one query for a usual agent. For one with many runs it
// skips from each class of marker to the next.
func (s *Service) readPartition(ctx context.Context, at ref, cache *decodedItems) (*agentState, error) {
	state := &agentState{}
	q := table.Query{PK: at.key("").PK, Reverse: true, Limit: runsPerClass + 3}
	taken := map[string]int{}
	for {
		items, err := table.Collect(table.All(ctx, s.table, q), q.Limit)
		if err != nil {
			return nil, err
		}
		for _, it := range items {
			if err := state.take(it, taken, cache); err != nil {
				return nil, err
			}
		}
		if len(items) < q.Limit {
			break
		}
		state.more = true
		last := items[len(items)-1].SK
		q.Max = last
		if taken[markerClass(last)] >= runsPerClass {
			q.Max = markerClass(last)
		}
	}
	state.addRunID(state.summary.LastRun)
	state.addRunID(state.summary.LatestRun)
	return state, nil
}

// take keeps an item of the agent's partition. taken counts the markers of each class.
func (a *agentState) take(it table.Item, taken map[string]int, cache *decodedItems) (err error) {
	switch {
	case it.SK == profileSK:
		a.agent, err = decodeCached[Agent](cache, it)
	case it.SK == summarySK:
		a.summaryItem = it
		a.summary, err = decodeCached[summary](cache, it)
	case it.SK == scheduleSK:
		a.watchItem = it
		a.watch, err = decodeCached[scheduleWatch](cache, it)
	case strings.HasPrefix(it.SK, openPrefix) && taken[markerClass(it.SK)] < runsPerClass:
		var m marker
		m, err = decodeCached[marker](cache, it)
		if a.addRunID(m.RunID) {
			taken[markerClass(it.SK)]++
		}
		if strings.HasPrefix(it.SK, openPrefix+classEnded+"."+classCalm) {
			a.finished = append(a.finished, m.RunID)
		}
	}
	return err
}

func (a *agentState) addRunID(id string) (added bool) {
	if id == "" || slices.Contains(a.runIDs, id) {
		return false
	}
	a.runIDs = append(a.runIDs, id)
	return true
}

func (a *agentState) find(runID string) (storedRun, bool) {
	if i := slices.IndexFunc(a.runs, func(run storedRun) bool { return run.ID == runID }); i >= 0 {
		return a.runs[i], true
	}
	return storedRun{}, false
}

// include puts a run among those that were read, in place of an older reading.
func (a *agentState) include(run storedRun) {
	others := slices.DeleteFunc(a.runs, func(other storedRun) bool { return other.ID == run.ID })
	a.runs = byRecency(append(others, run))
}

func (a *agentState) lastSeen() time.Time {
	if len(a.runs) == 0 {
		return a.summary.LastSeen
	}
	return later(a.summary.LastSeen, a.runs[0].LastSeen)
}
