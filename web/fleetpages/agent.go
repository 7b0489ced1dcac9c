package fleetpages

import (
	"cmp"
	"encoding/json"
	"time"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/paging"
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
	Recent []fleet.RunView
	Week   rollup.Sums
	// Tab says which of Runs and Timeline is filled in.
	Tab      string
	Tabs     []string
	Runs     runList
	Timeline timeline
}

type runList struct {
	AgentID string
	paging.Of[fleet.RunView]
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
	switch tab {
	case "runs":
		view.Runs, err = p.runList(r, agent.ID)
	case "errors":
		view.Timeline.Events, err = p.fleet.Events(ctx, r.Workspace, agent.ID, r.Paging(), fleet.KindError)
	default:
		view.Timeline.Events, err = p.fleet.Events(ctx, r.Workspace, agent.ID, r.Paging())
	}
	return frame.Page{Template: "agent", Title: agent.Name, Under: "/", Data: view}, err
}

func (p pages) runList(r *frame.Request, agentID string) (runList, error) {
	runs, err := p.fleet.Runs(r.Context(), r.Workspace, agentID, r.Paging())
	return runList{AgentID: agentID, Of: runs}, err
}

type runView struct {
	fleet.RunView
	Agent     fleet.Agent
	Status    statusView
	Waterfall waterfall
	Timeline  timeline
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
	events, err := p.fleet.Timeline(ctx, r.Workspace, agent.ID, run.ID, paging.Request{Limit: runEvents, Cursor: r.Paging().Cursor})
	view := runView{
		RunView: run, Agent: agent, Status: runStatus(agent, run),
		Waterfall: newWaterfall(events.Rows), Timeline: timeline{Events: events, SingleRun: true},
	}
	return frame.Page{Template: "run", Title: "Run of " + agent.Name, Under: "/", Data: view}, err
}

// agentOrRun is the page that holds a control.
func (p pages) agentOrRun(r *frame.Request) (frame.Page, error) {
	if r.FormValue("run_id") != "" {
		return p.run(r)
	}
	return p.agent(r)
}

// statusView is the card that says how an agent or one run is doing, and stops it.
type statusView struct {
	Concern concern
	Message string
	// RunID is empty if the controls reach every live run.
	RunID string
	// Stoppable counts the runs that a stop would reach, and Enforced those of
	// them that Perch can make stop.
	Stoppable, Enforced int
	// Stop is the request that can be cancelled, if it is in force.
	Stop fleet.StopRequest
}

func agentStatus(agent fleet.AgentView) statusView {
	status := statusView{Concern: concernOf(agent), Message: agent.Message.Text}
	if agent.Run.Stop.Forced {
		status.Stop = agent.Run.Stop
	}
	for _, run := range agent.Live {
		status.count(run)
	}
	return status
}

func runStatus(agent fleet.Agent, run fleet.RunView) statusView {
	status := statusView{
		Concern: concern{AgentView: fleet.AgentView{Agent: agent}, Why: run.Health, Run: run},
		Message: run.Message.Text, RunID: run.ID,
	}
	status.count(run)
	return status
}

func (s *statusView) count(run fleet.RunView) {
	if run.Stop.InForce() {
		s.Stop = run.Stop
	}
	if !run.Stoppable() {
		return
	}
	s.Stoppable++
	if run.Enforced {
		s.Enforced++
	}
}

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
