package fleetpages

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/paging"
	"perch/shared/trace"
	"perch/web/frame"
)

const (
	recentRuns = 12
	// runEvents is how much of a run one page, and so one waterfall, covers.
	runEvents = 200
)

var agentTabs = []string{"activity", "runs", "errors"}

type agentView struct {
	fleet.AgentView
	Status statusView
	// Others are the current runs beside the one that Status shows.
	Others runList
	// HasUnlistedRuns is set if there are too many of those to show them all.
	HasUnlistedRuns bool
	Recent          []fleet.RunView
	Week            rollup.Sums
	// Tab says which of Runs and Timeline is filled in.
	Tab      string
	Tabs     []string
	Runs     paging.Of[fleet.RunView]
	Timeline timeline
}

// timeline is a page of events. The flags say whether it links to agents and runs.
type timeline struct {
	Events                paging.Of[fleet.Event]
	NameAgents, SingleRun bool
}

func (p pages) agent(r *frame.Request) (frame.Page, error) {
	ctx := r.Context()
	tab := cmp.Or(r.Field("tab"), agentTabs[0])
	if err := fault.OneOf("tab", tab, agentTabs); err != nil {
		return frame.Page{}, err
	}
	agent, err := p.fleet.Agent(ctx, r.Workspace, r.PathValue("id"))
	if err != nil {
		return frame.Page{}, err
	}
	recent, err := p.fleet.Runs(ctx, r.Workspace, agent.ID, paging.Request{Limit: recentRuns})
	if err != nil {
		return frame.Page{}, err
	}
	week, err := p.fleet.Stats(ctx, r.Workspace, agent.ID, rollup.Week)
	if err != nil {
		return frame.Page{}, err
	}
	view := agentView{AgentView: agent, Status: agentStatus(agent), Recent: recent.Rows, Week: week.Total, Tab: tab, Tabs: agentTabs}
	view.Others = runList{ID: "other", From: fromAgent}
	view.HasUnlistedRuns = len(agent.Current) < max(agent.LiveRuns, agent.AttentionRuns)
	view.Others.Rows = slices.DeleteFunc(agent.Current, func(run fleet.RunView) bool { return run.ID == agent.Lead.ID })
	switch tab {
	case "runs":
		view.Runs, err = p.fleet.Runs(ctx, r.Workspace, agent.ID, r.Paging())
	case "errors":
		view.Timeline.Events, err = p.fleet.Events(ctx, r.Principal, agent.ID, r.Paging(), fleet.KindError)
	default:
		view.Timeline.Events, err = p.fleet.Events(ctx, r.Principal, agent.ID, r.Paging())
	}
	return frame.Page{Template: "agent", Title: agent.Name, Under: "/", Data: view}, err
}

type runView struct {
	fleet.RunView
	Agent  fleet.Agent
	Status statusView
	// Trace is nil unless the run has spans.
	Trace     *traceView
	Waterfall waterfall
	Timeline  timeline
}

// Sent lists the messages on this page of the timeline, oldest first.
func (v runView) Sent() (messages []fleet.Event) {
	for _, event := range slices.Backward(v.Timeline.Events.Rows) {
		if event.Kind == fleet.KindMessage {
			messages = append(messages, event)
		}
	}
	return messages
}

func (p pages) run(r *frame.Request) (frame.Page, error) {
	ctx := r.Context()
	agent, err := p.fleet.Profile(ctx, r.Workspace, r.PathValue("id"))
	if err != nil {
		return frame.Page{}, err
	}
	run, err := p.fleet.Run(ctx, r.Workspace, agent.ID, r.FormValue("run_id"))
	if err != nil {
		return frame.Page{}, err
	}
	spans, err := p.traceOf(r, run)
	if err != nil {
		return frame.Page{}, err
	}
	events, err := p.fleet.Timeline(ctx, r.Principal, agent.ID, run.ID, paging.Request{Limit: runEvents, Cursor: r.Paging().Cursor})
	view := runView{
		RunView: run, Agent: agent, Status: statusView{control: control{RunView: run}, Health: run.Health},
		Trace: spans, Timeline: timeline{Events: events, SingleRun: true},
	}
	if spans == nil || !slices.ContainsFunc(spans.Tree.Nodes, func(n trace.Node) bool { return n.Kind == trace.KindTool }) {
		view.Waterfall = newWaterfall(events.Rows)
	}
	return frame.Page{Template: "run", Title: fleet.RunLabel(run.ID) + " · " + agent.Name, Under: "/", Data: view}, err
}

// statusView is the card that says how an agent or one run is doing. Its
// controls act on the run that it shows, which an agent may lack.
type statusView struct {
	control
	// Health is the agent's on its page, and so can differ from the run's.
	Health    fleet.Health
	MissedRun time.Time
}

func agentStatus(agent fleet.AgentView) statusView {
	shown := agent.Lead
	shown.AgentID = agent.ID
	return statusView{control: control{RunView: shown, From: fromAgent}, Health: agent.Health, MissedRun: agent.MissedRun}
}

// Control is what the card's forms act on.
func (s statusView) Control() control { return s.control }

// States lists what an admin can set.
func (statusView) States() []fleet.State { return fleet.States }

// DefaultExpected and DefaultGrace are what an empty field stands for.
func (agentView) DefaultExpected() time.Duration { return fleet.DefaultExpectWithin }
func (agentView) DefaultGrace() time.Duration    { return fleet.DefaultGrace }

// metadataFacts gives an object's members as text, or any other JSON as one value.
func metadataFacts(metadata json.RawMessage) map[string]string {
	var members map[string]json.RawMessage
	if len(metadata) > 0 && json.Unmarshal(metadata, &members) != nil {
		members = map[string]json.RawMessage{"value": metadata}
	}
	facts := map[string]string{}
	for name, member := range members {
		value := string(member)
		_ = json.Unmarshal(member, &value) // only a string loses its quotes
		facts[name] = value
	}
	return facts
}
