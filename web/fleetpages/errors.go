package fleetpages

import (
	"cmp"
	"context"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/fleet/errorgroup"
	"perch/shared/knowledge/fixes"
	"perch/shared/store/paging"
	"perch/web/frame"
)

var errorLists = []string{"open", "resolved", "fixes", "latest"}

type errorsView struct {
	// List says which of Groups and Latest is filled in.
	List   string
	Lists  []string
	Groups paging.Of[errorgroup.Known]
	Latest timeline
}

func (p pages) errorList(r *frame.Request) (frame.Page, error) {
	list := cmp.Or(r.Field("list"), errorLists[0])
	err := fault.OneOf("list", list, errorLists)
	if err != nil {
		return frame.Page{}, err
	}
	view := errorsView{List: list, Lists: errorLists, Latest: timeline{NameAgents: true}}
	if list == "latest" {
		view.Latest.Events, err = p.fleet.Errors(r.Context(), r.Workspace, r.Paging())
	} else {
		filter := errorgroup.Filter{Resolved: list == "resolved", Fixed: list == "fixes", Text: r.Field("q")}
		view.Groups, err = p.fleet.ErrorGroups(r.Context(), r.Workspace, filter, r.Paging())
	}
	return frame.Page{Template: "errors", Title: "Errors", Data: view}, err
}

type groupView struct {
	errorgroup.Known
	Similar fixes.Similar
	Chart   chart
	// Sample is the newest error on the page that has a stack trace, if any has.
	Sample      fleet.Event
	Occurrences timeline
}

// Settings is what the form for the fix edits.
func (v groupView) Settings() access.Settings { return fleet.FixSettings(v.Fix.Text) }

func (p pages) errorGroup(r *frame.Request) (frame.Page, error) {
	group, err := p.fleet.ErrorGroup(r.Context(), r.Workspace, r.PathValue("fingerprint"))
	if err != nil {
		return frame.Page{}, err
	}
	events, err := p.fleet.Occurrences(r.Context(), r.Workspace, group.Fingerprint, r.Paging())
	view := groupView{Known: group, Occurrences: timeline{Events: events, NameAgents: true}}
	if err == nil && !group.Resolved() {
		view.Similar, err = p.fixes.Similar(r.Context(), r.Workspace, group)
	}
	for _, e := range events.Rows {
		if e.StackTrace != "" {
			view.Sample = e
			break
		}
	}
	var points []point
	total := 0
	counts := group.Trend.Until(r.Now())
	for i, n := range counts {
		points = append(points, point{label: hoursAgo(len(counts) - 1 - i), value: float64(n)})
		total += n
	}
	view.Chart = newChart("Last 24 hours", figure.Plural(total, "occurrence"), "bad", points, inCounts)
	return frame.Page{Template: "error-group", Title: text.Chars(group.Title, 60), Data: view}, err
}

// resolve takes a fix from the group's page. The list's button has no such field.
func (p pages) resolve(r *frame.Request) (frame.Reply, error) {
	change, fix := fleet.Resolution{Resolved: new(true)}, r.Field("fix")
	if r.Form.Has("fix") {
		change.Fix = &fix
	}
	_, err := p.fixes.Resolve(r.Context(), r.Principal, r.PathValue("fingerprint"), change)
	return frame.Redirect{To: "/errors", Notice: "Error resolved. It reopens if it occurs again."}, err
}

func (p pages) reopen(r *frame.Request) (frame.Reply, error) {
	_, err := p.fixes.Resolve(r.Context(), r.Principal, r.PathValue("fingerprint"), fleet.Resolution{Resolved: new(false)})
	return frame.Redirect{To: "/errors", Notice: "Error reopened."}, err
}

func (p pages) saveFix(r *frame.Request) (frame.Reply, error) {
	group, err := p.fixes.Resolve(r.Context(), r.Principal, r.PathValue("fingerprint"), fleet.Resolution{Fix: new(r.Field("fix"))})
	to := frame.Redirect{To: "/errors/" + group.Fingerprint, Notice: "Fix saved. An agent that reports this error gets it in the reply."}
	if group.Fix.Text == "" {
		to.Notice = "Fix removed."
		if group.Gone() {
			to.To = "/errors?list=fixes"
		}
	}
	return to, err
}

// findErrors gives open groups, then resolved ones.
func (p pages) findErrors(ctx context.Context, workspace, query string, limit int) ([]frame.Hit, error) {
	var hits []frame.Hit
	for _, list := range []string{"open", "resolved"} {
		groups, err := p.fleet.ErrorGroups(ctx, workspace, errorgroup.Filter{Resolved: list == "resolved", Text: query}, paging.Request{Limit: limit})
		if err != nil {
			return nil, err
		}
		for _, g := range groups.Rows {
			hits = append(hits, frame.Hit{Title: g.Title, Detail: list + " · " + figure.Plural(g.Count, "occurrence"), URL: "/errors/" + g.Fingerprint})
		}
		if len(hits) >= limit {
			return hits[:limit], nil
		}
	}
	return hits, nil
}
