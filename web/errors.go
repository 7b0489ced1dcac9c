package web

import (
	"cmp"
	"context"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/store/paging"
)

var errorLists = []string{"open", "resolved", "latest"}

type errorsView struct {
	// List says which of Groups and Latest is filled in.
	List   string
	Lists  []string
	Groups paging.Of[fleet.ErrorGroup]
	Latest timeline
}

func (p fleetPages) errorList(r *Request) (Page, error) {
	view := errorsView{List: cmp.Or(r.Field("list"), errorLists[0]), Lists: errorLists, Latest: timeline{NameAgents: true}}
	err := fault.OneOf("list", view.List, errorLists)
	if view.List == "latest" {
		view.Latest.Events, err = p.fleet.Errors(r.Context(), r.Workspace, r.Paging())
	} else if err == nil {
		filter := fleet.GroupFilter{Resolved: view.List == "resolved", Text: r.Field("q")}
		view.Groups, err = p.fleet.ErrorGroups(r.Context(), r.Workspace, filter, r.Paging())
	}
	return Page{Template: "errors", Title: "Errors", Data: view}, err
}

type groupView struct {
	fleet.ErrorGroup
	Chart chart
	// Sample is the newest error on the page that has a stack trace, if any has.
	Sample      fleet.Event
	Occurrences timeline
}

func (p fleetPages) errorGroup(r *Request) (Page, error) {
	group, err := p.fleet.ErrorGroup(r.Context(), r.Workspace, r.PathValue("fingerprint"))
	if err != nil {
		return Page{}, err
	}
	events, err := p.fleet.Occurrences(r.Context(), r.Workspace, group.Fingerprint, r.Paging())
	view := groupView{ErrorGroup: group, Occurrences: timeline{Events: events, NameAgents: true}}
	for _, e := range events.Rows {
		if e.StackTrace != "" {
			view.Sample = e
			break
		}
	}
	var points []point
	total, counts := 0, group.Trend.Until(r.dashboard.Now())
	for i, n := range counts {
		points, total = append(points, point{label: hoursAgo(len(counts) - 1 - i), value: float64(n)}), total+n
	}
	view.Chart = newChart("Last 24 hours", plural(int64(total), "time"), "bad", points, roundTop, compact)
	return Page{Template: "error-group", Title: text.Chars(group.Title, 60), Data: view}, err
}

func (p fleetPages) resolve(r *Request) (Reply, error) {
	return p.setResolved(r, true, Redirect{To: "/errors", Notice: "Resolved. The error reopens if it comes back."})
}

func (p fleetPages) reopen(r *Request) (Reply, error) {
	return p.setResolved(r, false, Redirect{To: "/errors", Notice: "The error is open again."})
}

func (p fleetPages) setResolved(r *Request, resolved bool, next Redirect) (Reply, error) {
	_, err := p.fleet.Resolve(r.Context(), r.Principal, r.PathValue("fingerprint"), resolved)
	return next, err
}

// findErrors gives open groups, then resolved ones.
func (p fleetPages) findErrors(ctx context.Context, workspace, query string, limit int) ([]Hit, error) {
	var hits []Hit
	for _, list := range []string{"open", "resolved"} {
		groups, err := p.fleet.ErrorGroups(ctx, workspace, fleet.GroupFilter{Resolved: list == "resolved", Text: query}, paging.Request{Limit: limit})
		if err != nil {
			return nil, err
		}
		for _, g := range groups.Rows {
			hits = append(hits, Hit{Title: g.Title, Detail: list + " · " + plural(int64(g.Count), "time"), URL: "/errors/" + g.Fingerprint})
		}
		if len(hits) >= limit {
			return hits[:limit], nil
		}
	}
	return hits, nil
}
