package fleetpages

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/store/paging"
	"perch/web/frame"
)

// attentionRows is how many agents the top of the overview names.
const attentionRows = 8

type overviewView struct {
	Total, Working, NeedAttention int
	Counts                        fleet.Counts
	Healths                       []fleet.Health
	Day                           rollup.Sums
	Attention                     []concern
	Agents                        paging.Of[fleet.AgentView]
}

// concern is an agent that needs a person, and the run that makes it so.
type concern struct {
	fleet.AgentView
	Why fleet.Health
	Run fleet.RunView
}

const attentionFilter = "attention"

func (p pages) overview(r *frame.Request) (frame.Page, error) {
	ctx := r.Context()
	health := r.Field("health")
	filter := fleet.Filter{Name: r.Field("q")}
	if health == attentionFilter {
		filter.Healths = fleet.NeedAttention
	} else if health != "" {
		filter.Healths = []fleet.Health{fleet.Health(health)}
	}
	agents, err := p.fleet.Agents(ctx, r.Workspace, filter, r.Paging())
	if err != nil {
		return frame.Page{}, err
	}
	counts, err := p.fleet.Counts(ctx, r.Workspace)
	if err != nil {
		return frame.Page{}, err
	}
	total := counts.Of(fleet.Healths...)
	firstPage := r.Paging().Cursor == ""
	if firstPage && filter.Name == "" && health == "" && len(agents.Rows) == 0 && total == 0 {
		return setupPage(""), nil
	}
	stats, err := p.fleet.Stats(ctx, r.Workspace, "", rollup.Day)
	if err != nil {
		return frame.Page{}, err
	}
	view := overviewView{
		Total: total, Working: counts[fleet.Working], NeedAttention: counts.Of(fleet.NeedAttention...),
		Day: stats.Total, Counts: counts, Healths: fleet.Healths, Agents: agents,
	}
	// The list stays while a name is typed, so that the field does not jump.
	if firstPage && health == "" {
		view.Attention, err = p.concerns(ctx, r.Workspace)
		if err != nil {
			return frame.Page{}, err
		}
		masked := maskedConcerns(agents.Rows)
		view.NeedAttention += len(masked)
		view.Attention = append(view.Attention, masked...)
		view.Attention = view.Attention[:min(len(view.Attention), attentionRows)]
	}
	// The summary counts masked agents, so the list that it leads to has to show them.
	if firstPage && health == attentionFilter && counts[fleet.Working] > 0 {
		working, err := p.fleet.Agents(ctx, r.Workspace, fleet.Filter{Healths: []fleet.Health{fleet.Working}, Name: filter.Name}, r.Paging())
		if err != nil {
			return frame.Page{}, err
		}
		for _, masked := range maskedConcerns(working.Rows) {
			masked.Health, masked.Message = masked.Why, masked.Run.Message
			view.Agents.Rows = append(view.Agents.Rows, masked.AgentView)
			view.NeedAttention++
		}
	}
	title := "Overview"
	if view.NeedAttention > 0 {
		title = fmt.Sprintf("(%d) Overview", view.NeedAttention)
	}
	return frame.Page{Template: "overview", Title: title, Data: view}, nil
}

// concerns asks for each health in turn, so that many waiting agents cannot
// push a failed one off the list.
func (p pages) concerns(ctx context.Context, workspace string) ([]concern, error) {
	var concerns []concern
	for _, h := range fleet.NeedAttention {
		if len(concerns) == attentionRows {
			break
		}
		found, err := p.fleet.Agents(ctx, workspace, fleet.Filter{Healths: []fleet.Health{h}}, paging.Request{Limit: attentionRows - len(concerns)})
		if err != nil {
			return nil, err
		}
		for _, agent := range found.Rows {
			concerns = append(concerns, concernOf(agent))
		}
	}
	return concerns, nil
}

func concernOf(agent fleet.AgentView) concern {
	return concern{AgentView: agent, Why: agent.Health, Run: agent.Run}
}

// maskedConcerns finds the agents that look fine because one run is working,
// while another waits for a person or loops.
func maskedConcerns(agents []fleet.AgentView) []concern {
	var concerns []concern
	for _, agent := range agents {
		i := slices.IndexFunc(agent.Live, func(run fleet.RunView) bool { return run.Health == fleet.Waiting || run.Health == fleet.Looping })
		if agent.Health == fleet.Working && i >= 0 {
			concerns = append(concerns, concern{AgentView: agent, Why: agent.Live[i].Health, Run: agent.Live[i]})
		}
	}
	return concerns
}

func (p pages) activity(r *frame.Request) (frame.Page, error) {
	events, err := p.fleet.Feed(r.Context(), r.Workspace, r.Paging())
	return frame.Page{Template: "activity", Title: "Activity", Data: timeline{Events: events, NameAgents: true}}, err
}

func (p pages) findAgents(ctx context.Context, workspace, query string, limit int) ([]frame.Hit, error) {
	agents, err := p.fleet.Agents(ctx, workspace, fleet.Filter{Name: query}, paging.Request{Limit: limit})
	return paging.Map(agents, func(a fleet.AgentView) frame.Hit {
		detail := string(a.Health)
		if a.Message.Text != "" {
			detail += " · " + a.Message.Text
		}
		return frame.Hit{Title: a.Name, Detail: detail, URL: agentURL(a.ID)}
	}).Rows, err
}
