package fleetpages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/figure"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/trace"
	"perch/web/frame"
)

// attentionRows is how many runs the top of the overview names.
const attentionRows = 8

// The overview's filters that list runs in place of agents.
const attentionFilter, mineFilter = "attention", "me"

type overviewView struct {
	Counts  fleet.Counts
	Healths []fleet.Health
	Day     fleet.DayTotals
	Unread  []trace.Unread
	// LostSecrets counts those that lack their sealing key.
	LostSecrets int
	// Urgent is the top of what needs attention, and Found the runs whose id was typed.
	Urgent, Found runList
	// The main list has Runs if ListsRuns is set, and otherwise Agents.
	ListsRuns bool
	Runs      runList
	Agents    paging.Of[fleet.AgentView]
}

// Working is how many agents are working.
func (v overviewView) Working() int { return v.Counts.Agents[fleet.Working] }

// Troubles says what the things that need attention are, the most urgent first.
func (v overviewView) Troubles() string {
	var parts []string
	others := v.Counts.Attention.Total()
	for _, health := range []fleet.Health{fleet.Failed, fleet.Looping, fleet.Silent, fleet.Waiting} {
		if n := v.Counts.Attention[health]; n > 0 {
			parts, others = append(parts, figure.Count(n)+" "+string(health)), others-n
		}
	}
	if others > 0 { // which is the one trouble that is no health
		parts = append(parts, figure.Plural(others, "ignored stop"))
	}
	if v.Counts.MissedSchedules > 0 {
		parts = append(parts, figure.Plural(v.Counts.MissedSchedules, "missed schedule"))
	}
	return cmp.Or(strings.Join(parts, ", "), "right now")
}

// liveOverview takes the page's version and its counts from one read.
func (p pages) liveOverview(r *frame.Request) (frame.Reply, error) {
	glance, err := p.fleet.Glance(r.Context(), r.Workspace)
	if err != nil {
		return nil, err
	}
	version := func(*frame.Request) (string, error) { return glance.Version, nil }
	return frame.Live(version, func(r *frame.Request) (frame.Page, error) { return p.overview(r, glance) })(r)
}

func (p pages) overview(r *frame.Request, glance fleet.Glance) (page frame.Page, err error) {
	ctx, counts := r.Context(), glance.Counts
	listAgents := p.fleet.Agents
	if r.Partial() {
		listAgents = p.fleet.RefreshAgents
	}
	health, name, firstPage := r.Field("health"), r.Field("q"), r.Paging().Cursor == ""
	ownerID := ""
	if r.Field("owner") == mineFilter {
		ownerID = r.Owner.ID
	}
	view := overviewView{Counts: counts, Healths: fleet.Healths, ListsRuns: health == attentionFilter || ownerID != ""}
	if view.ListsRuns {
		view.Runs, err = p.overviewRuns(r, ownerID, counts)
	} else {
		view.Agents, err = listAgents(ctx, r.Workspace, fleet.Filter{Healths: healthsOf(health), Name: name}, r.Paging())
	}
	if err != nil {
		return frame.Page{}, err
	}
	unfiltered := firstPage && name == "" && health == "" && !view.ListsRuns
	if unfiltered && len(view.Agents.Rows) == 0 && counts.Agents.Total() == 0 {
		return p.setupPage(r, "")
	}
	view.Unread, err = p.traces.Unread(ctx, r.Workspace)
	if err != nil {
		return frame.Page{}, err
	}
	view.LostSecrets, err = p.secrets.Lost(ctx, r.Workspace)
	if err != nil {
		return frame.Page{}, err
	}
	// The list stays while a name is typed, so that the field does not jump.
	if firstPage && health == "" {
		if view.Urgent, err = p.urgent(r, ownerID, counts); err != nil {
			return frame.Page{}, err
		}
	}
	if firstPage && !view.ListsRuns {
		view.Found = runList{From: fromOverview, NameAgents: true, ID: "found"}
		if view.Found.Rows, err = p.fleet.FindRuns(ctx, r.Workspace, name, attentionRows); err != nil {
			return frame.Page{}, err
		}
	}
	view.Day, err = p.fleet.LastDay(ctx, glance)

	title := "Overview"
	if n := counts.NeedAttention(); n > 0 {
		title = fmt.Sprintf("(%d) Overview", n)
	}
	return frame.Page{Template: "overview", Title: title, Data: view}, err
}

func healthsOf(field string) []fleet.Health {
	if field == "" {
		return nil
	}
	return []fleet.Health{fleet.Health(field)}
}

// urgent is the most urgent of what needs attention: all of it, or one person's.
func (p pages) urgent(r *frame.Request, ownerID string, counts fleet.Counts) (list runList, err error) {
	list = runList{From: fromOverview, NameAgents: true, ID: "urgent"}
	if ownerID != "" {
		list.From = fromMine
	}
	list.Rows, err = p.fleet.MostUrgent(r.Context(), r.Workspace, ownerID, counts, attentionRows)
	if err == nil && ownerID == "" && counts.MissedSchedules > 0 && len(list.Rows) < attentionRows {
		list.Missed, err = p.fleet.MissedSchedules(r.Context(), r.Workspace, attentionRows-len(list.Rows))
	}
	return list, err
}

// overviewRuns is a page of a person's runs, or of all that needs attention.
func (p pages) overviewRuns(r *frame.Request, ownerID string, counts fleet.Counts) (list runList, err error) {
	list = runList{From: fromMine, NameAgents: true, ID: "run"}
	filter := fleet.RunFilter{OwnerID: ownerID, Text: r.Field("q")}
	if r.Field("health") == attentionFilter {
		filter.Attention = new(true)
	} else {
		filter.Healths = healthsOf(r.Field("health"))
	}
	if list.Of, err = p.fleet.WorkspaceRuns(r.Context(), r.Workspace, filter, r.Paging()); err != nil || ownerID != "" {
		return list, err
	}
	list.From = fromAttention
	if counts.MissedSchedules > 0 && r.Paging().Cursor == "" {
		list.Missed, err = p.fleet.MissedSchedules(r.Context(), r.Workspace, paging.MaxLimit)
		list.Missed = slices.DeleteFunc(list.Missed, func(agent fleet.AgentView) bool { return !filter.Finds(agent.ID, agent.Name) })
	}
	return list, err
}

func (p pages) activity(r *frame.Request) (frame.Page, error) {
	events, err := p.fleet.Feed(r.Context(), r.Principal, r.Paging())
	return frame.Page{Template: "activity", Title: "Activity", Data: timeline{Events: events, NameAgents: true}}, err
}
