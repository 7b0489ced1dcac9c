package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"perch/shared/store/paging"
	"perch/shared/store/table"
)

const (
	// maxShown bounds the agents that an instance remembers for open pages, and the next two each of them.
	maxShown      = 512
	maxShownRuns  = 8
	maxShownBytes = 4 << 10
	// shownFor is how long one is shown again. A heartbeat leaves no event, so only this brings it to an open page.
	shownFor = time.Minute
	// writeTime allows for a report that arrived before a read, and was stored after it.
	writeTime = 2 * time.Second
	// newsPerFeed is how far back a refresh reads each feed: about one read unit.
	newsPerFeed = 12
)

// shownAgent is an agent as it was read for an open page.
type shownAgent struct {
	state  *agentState
	readAt time.Time
}

// RefreshAgents is Agents for a page that is open already, and that follows
// Version. It reads again only the agents that the feeds or their summaries tell
// of, so like Version it lags with the indexes, and can miss a heartbeat for a minute.
func (s *Service) RefreshAgents(ctx context.Context, workspace string, f Filter, r paging.Request) (paging.Of[AgentView], error) {
	return s.listAgents(ctx, workspace, f, r, func(ctx context.Context, summaries []table.Item) ([]*agentState, error) {
		return s.readChanged(ctx, workspace, summaries)
	})
}

func (s *Service) readChanged(ctx context.Context, workspace string, summaries []table.Item) ([]*agentState, error) {
	now := s.now()
	states, err := s.stillAsShown(ctx, workspace, summaries, now)
	if err != nil {
		return nil, err
	}
	changed := slices.DeleteFunc(slices.Clone(summaries), func(it table.Item) bool { return states[refOf(it.Key)] != nil })
	read, err := s.readListed(ctx, changed)
	if err != nil {
		return nil, err
	}
	for _, state := range read {
		states[state.agent.ref()] = state
		if len(state.runs) <= maxShownRuns && len(state.agent.Description)+len(state.agent.Metadata) <= maxShownBytes {
			s.shown.Add(state.agent.ref(), shownAgent{state: state, readAt: now})
		}
	}
	var inOrder []*agentState
	for _, it := range summaries {
		if state := states[refOf(it.Key)]; state != nil {
			inOrder = append(inOrder, state)
		}
	}
	return inOrder, nil
}

// stillAsShown returns those remembered agents of some summaries that show no sign of a change.
func (s *Service) stillAsShown(ctx context.Context, workspace string, summaries []table.Item, now time.Time) (map[ref]*agentState, error) {
	var remembered []shownAgent
	var oldest time.Time
	for _, it := range summaries {
		shown, ok := s.shown.Get(refOf(it.Key))
		if ok && shown.state.summaryItem.Version == it.Version && shown.holdsAt(now) {
			remembered, oldest = append(remembered, shown), earlier(oldest, shown.readAt)
		}
	}
	states := map[ref]*agentState{}
	if len(remembered) == 0 {
		return states, nil
	}
	latest, err := s.readNews(ctx, workspace, oldest.Add(-writeTime))
	if err != nil {
		return nil, err
	}
	for _, shown := range remembered {
		if at := shown.state.agent.ref(); !latest.mayHave(at, shown.readAt.Add(-writeTime)) {
			states[at] = shown.state
		}
	}
	return states, nil
}

// holdsAt reports whether time alone gives no reason to read the agent again.
// A deadline that has passed is one, as a heartbeat may have moved it.
func (a shownAgent) holdsAt(now time.Time) bool {
	fellDue := func(run storedRun) bool {
		return run.Live() && run.Deadline.After(a.readAt) && !run.Deadline.After(now)
	}
	return now.Sub(a.readAt).Abs() < shownFor && !slices.ContainsFunc(a.state.runs, fellDue)
}

// news is the newest part of a workspace's feeds, as places in them. A place begins with the time of arrival.
type news struct {
	// latest has the place of each agent's latest event.
	latest map[ref]string
	// unread, unless empty, is the place up to which some events were not read.
	unread string
}

func (n news) mayHave(agent ref, since time.Time) bool {
	return max(n.latest[agent], n.unread) >= table.Stamp(since)
}

func (s *Service) readNews(ctx context.Context, workspace string, since time.Time) (news, error) {
	found := news{latest: map[ref]string{}}
	for _, q := range feeds(workspace) {
		q.Min, q.Limit = table.Stamp(since), newsPerFeed
		items, err := table.Collect(table.All(ctx, s.table, q), q.Limit)
		if err != nil {
			return news{}, fmt.Errorf("read the latest events: %w", err)
		}
		for _, it := range items {
			found.latest[refOf(it.Key)] = max(found.latest[refOf(it.Key)], it.B.SK)
		}
		if len(items) == q.Limit {
			found.unread = max(found.unread, items[len(items)-1].B.SK)
		}
	}
	return found, nil
}
