package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/table"
)

// shownRuns is how many of an agent's newest open runs a read of it covers.
const shownRuns = 100

// AgentView is an agent as it is now.
type AgentView struct {
	Agent
	Health Health
	// State and Message are those of Run. An agent with no run is Offline.
	State   State
	Message Preview
	// LastError is the latest error of any run. Its At is zero if there was none.
	LastError Preview
	// LastSeen is zero if the agent never reported.
	LastSeen time.Time
	// Run is the run that stands for the agent. Its ID is empty if there is none.
	Run RunView
	// Live are the live runs, the most recently active first.
	Live []RunView `json:"-"`
	// NextRun and MissedRun are scheduled times, or zero.
	NextRun, MissedRun time.Time
	// Activity counts events in each of the last 24 hours, oldest first. It is
	// as fresh as the rollups.
	Activity []int `json:"-"`
}

// agentState is an agent's partition and the runs that it points to.
type agentState struct {
	agent       Agent
	summary     summary
	summaryItem table.Item
	watch       scheduleWatch
	watchItem   table.Item
	runIDs      []string
	// more is set if the agent has open runs beyond runIDs.
	more bool
	// runs are the open runs and the latest one, the most recently active first.
	runs []storedRun
}

func (s *Service) readAgent(ctx context.Context, at ref) (*agentState, error) {
	states, err := s.readAgents(ctx, []ref{at})
	if err != nil {
		return nil, err
	}
	if len(states) == 0 {
		return nil, errNoAgent
	}
	return states[0], nil
}

// readAgents reads agents in two rounds of calls, and leaves out those that are gone.
func (s *Service) readAgents(ctx context.Context, refs []ref) ([]*agentState, error) {
	states := make([]*agentState, len(refs))
	var reads errgroup.Group
	reads.SetLimit(25)
	for i, at := range refs {
		reads.Go(func() (err error) {
			states[i], err = s.readPartition(ctx, at)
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
		if state.runs, err = decodeRuns(items[:len(state.runIDs)]); err != nil {
			return nil, err
		}
		state.sortRuns()
		items = items[len(state.runIDs):]
	}
	return states, nil
}

func decodeRuns(items []table.Item) ([]storedRun, error) {
	var runs []storedRun
	for _, it := range items {
		run, err := decodeRun(it)
		if err != nil {
			return nil, err
		}
		if it.Exists() {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func (a *agentState) sortRuns() {
	slices.SortStableFunc(a.runs, func(x, y storedRun) int { return y.LastSeen.Compare(x.LastSeen) })
}

func (s *Service) readPartition(ctx context.Context, at ref) (*agentState, error) {
	const limit = shownRuns + 3
	items, err := table.Collect(table.All(ctx, s.table, table.Query{PK: at.key("").PK, Reverse: true, Limit: limit}), limit)
	if err != nil {
		return nil, err
	}
	state := &agentState{more: len(items) == limit}
	for _, it := range items {
		switch {
		case it.SK == profileSK:
			state.agent, err = table.Decode[Agent](it)
		case it.SK == summarySK:
			state.summaryItem = it
			state.summary, err = table.Decode[summary](it)
		case it.SK == scheduleSK:
			state.watchItem = it
			state.watch, err = table.Decode[scheduleWatch](it)
		case strings.HasPrefix(it.SK, openPrefix):
			var pointer runPointer
			pointer, err = table.Decode[runPointer](it)
			state.runIDs = append(state.runIDs, pointer.RunID)
		}
		if err != nil {
			return nil, err
		}
	}
	if last := state.summary.LastRun; last != "" && !slices.Contains(state.runIDs, last) {
		state.runIDs = append(state.runIDs, last)
	}
	return state, nil
}

func (a *agentState) lastSeen() time.Time {
	if len(a.runs) == 0 {
		return a.summary.LastSeen
	}
	return later(a.summary.LastSeen, a.runs[0].LastSeen)
}

// shown picks the run that stands for the agent: the most recently active live
// one, passing over a silent or failed one once a newer has started; else the latest.
func (a *agentState) shown(now time.Time) RunView {
	var newestStart time.Time
	for _, run := range a.runs {
		newestStart = later(newestStart, run.StartedAt)
	}
	var ended RunView
	for _, run := range a.runs {
		view := run.view(now)
		superseded := (view.Health == Silent || view.Health == Failed) && newestStart.After(run.StartedAt)
		if run.Live() && !superseded {
			return view
		}
		if !run.Live() && ended.ID == "" {
			ended = view
		}
	}
	return ended
}

func (a *agentState) view(now time.Time) AgentView {
	v := AgentView{
		Agent: a.agent, Health: Done, State: Offline, LastError: a.summary.LastError, LastSeen: a.lastSeen(),
		Run: a.shown(now), NextRun: a.watch.Next, Activity: a.summary.Activity.Until(now),
	}
	if v.Run.ID != "" {
		v.Health, v.State, v.Message = v.Run.Health, v.Run.State, v.Run.Message
	}
	for _, run := range a.runs {
		if run.Error.At.After(v.LastError.At) || (!run.Error.At.IsZero() && run.Error.At.Equal(v.LastError.At) && run.ID == v.Run.ID) {
			v.LastError = run.Error
		}
		if run.Live() {
			v.Live = append(v.Live, run.view(now))
		}
	}
	if missed := a.watch.Missed; !missed.IsZero() && !metBy(v.LastSeen, missed) {
		v.MissedRun = missed
		if v.Health != Failed {
			v.Health = Silent
		}
	}
	return v
}

// Agent returns one agent, with its message and its last error whole.
func (s *Service) Agent(ctx context.Context, workspace, agentID string) (AgentView, error) {
	at, err := agentRef(workspace, agentID)
	if err != nil {
		return AgentView{}, err
	}
	state, err := s.readAgent(ctx, at)
	if err != nil {
		return AgentView{}, err
	}
	view := state.view(s.now())
	return view, errors.Join(s.expand(ctx, at, &view.Message), s.expand(ctx, at, &view.LastError))
}

// expand replaces a preview with its whole message, if the event is still kept.
func (s *Service) expand(ctx context.Context, at ref, p *Preview) error {
	if !p.Cut() {
		return nil
	}
	event, item, err := table.Load[Event](ctx, s.table, at.eventKey(p.Kind, p.EventID))
	if item.Exists() {
		*p = Preview{Text: event.Message, At: p.At}
	}
	return err
}
