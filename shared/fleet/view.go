package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// AgentView is an agent as it is now.
type AgentView struct {
	Agent
	Health Health
	// Lead is the run that gives the agent its health, else Run.
	Lead RunView
	// State and Message are those of Run. An agent with no run is Offline.
	State   State
	Message Preview
	// Run is the most recently active live run, else the latest. Its ID is empty
	// if the agent has none.
	Run RunView
	// LastError is the latest error of any run. Its At is zero if there was none.
	LastError Preview
	// LastSeen is zero if the agent never reported.
	LastSeen time.Time
	// Current are the runs that are live or need attention, the most urgent first
	// and then the most recently active. Of very many, it has only some.
	Current []RunView `json:"-"`
	// LiveRuns and AttentionRuns count all of them.
	LiveRuns, AttentionRuns int
	// NextRun and MissedRun are scheduled times, or zero.
	NextRun, MissedRun time.Time
	// Activity counts events in each of the last 24 hours, oldest first. It is
	// as fresh as the rollups.
	Activity []int `json:"-"`
}

// ReplyBytes implements paging.Sized.
func (v *AgentView) ReplyBytes() int {
	const otherFields = 600
	return otherFields + paging.TextBytes(v.Name, v.Description, string(v.Metadata), v.Message.Text, v.LastError.Text,
		v.Run.ID, v.Lead.ID, v.Schedule.Cron, v.Schedule.Timezone)
}

// latest picks the run whose state the agent shows: the most recently active
// live one, passing over a silent or failed one once a newer has started; else
// the most recently active.
func latest(runs []RunView) RunView {
	var newestStart time.Time
	for _, run := range runs {
		newestStart = later(newestStart, run.StartedAt)
	}
	var ended RunView
	for _, run := range runs {
		passedOver := (run.Health == Silent || run.Health == Failed) && newestStart.After(run.StartedAt)
		if run.Live() && !passedOver {
			return run
		}
		if !run.Live() && ended.ID == "" {
			ended = run
		}
	}
	return ended
}

// contribution is the health that a run can give its agent. Trouble that needs
// no attention gives none.
func (r RunView) contribution() Health {
	switch {
	case r.Attention != "" || r.Health == Working || r.Health == Waiting:
		return r.Health
	case r.Health == Looping:
		return Working
	}
	return Done
}

// urgency is lower for a run that has the better claim to its agent's health.
func (r RunView) urgency() int {
	if r.Attention != "" {
		return slices.Index(Healths, r.Health)
	}
	return len(Healths) + slices.Index([]Health{Working, Waiting, Done}, r.contribution())
}

func (a *agentState) view(now time.Time) AgentView {
	v := AgentView{
		Agent: a.agent, Health: Done, State: Offline, LastError: a.summary.LastError, LastSeen: a.lastSeen(),
		NextRun: a.watch.Next, Activity: a.summary.Activity.Until(now),
	}
	runs := make([]RunView, len(a.runs))
	for i, run := range a.runs {
		runs[i] = run.view(a.agent, now)
		if run.aged(now) && run.LastSeen.Before(v.LastSeen) {
			runs[i].Attention = "" // as the sweep is about to find
		}
	}
	v.Run = latest(runs)
	if v.Run.ID != "" {
		v.State, v.Message = v.Run.State, v.Run.Message
	}
	for _, run := range runs {
		if run.Error.At.After(v.LastError.At) || (!run.Error.At.IsZero() && run.Error.At.Equal(v.LastError.At) && run.ID == v.Run.ID) {
			v.LastError = run.Error
		}
	}
	v.countRuns(runs, a)

	v.Lead = v.Run
	if len(v.Current) > 0 && v.Current[0].contribution() != Done {
		v.Lead, v.Health = v.Current[0], v.Current[0].contribution()
	}
	if missed := a.watch.Missed; !missed.IsZero() && !metBy(v.LastSeen, missed) {
		v.MissedRun = missed
		if v.Lead.Attention == "" {
			v.Health = Silent
		}
	}
	return v
}

// countRuns counts what was read of the agent, which is current, unless there is more. It takes runs over.
func (v *AgentView) countRuns(runs []RunView, state *agentState) {
	for _, run := range runs {
		if run.Live() {
			v.LiveRuns++
		}
		if run.Attention != "" {
			v.AttentionRuns++
		}
	}
	v.Current = slices.DeleteFunc(runs, func(run RunView) bool { return !run.Live() && run.Attention == "" })
	slices.SortStableFunc(v.Current, func(a, b RunView) int { return a.urgency() - b.urgency() })
	if state.more {
		counted := state.summary.tally().counts()
		v.LiveRuns, v.AttentionRuns = max(v.LiveRuns, counted.LiveRuns.Total()), max(v.AttentionRuns, counted.Attention.Total())
	}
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
	return view, errors.Join(s.expand(ctx, at, &view.Message), s.expand(ctx, at, &view.LastError), s.expand(ctx, at, &view.Lead.Message))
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
