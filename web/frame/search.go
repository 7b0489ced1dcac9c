package frame

import (
	"strings"
	"sync"

	"perch/shared/base/fault"
)

const (
	maxQueryChars = 2000
	paletteHits   = 4
	pageHits      = 10
)

type searchView struct {
	Query  string
	Groups []hitGroup
}

type hitGroup struct {
	Label   string
	Hits    []Hit
	Problem string
}

// search asks every finder at once. One that fails is shown as failed, beside
// what the others found.
func (d *Dashboard) search(r *Request) (Reply, error) {
	view := searchView{Query: r.Field("q")}
	if err := fault.MaxChars("q", view.Query, maxQueryChars); err != nil {
		return nil, err
	}
	limit := pageHits
	if r.Partial() {
		limit = paletteHits
	}
	if view.Query != "" {
		groups := make([]hitGroup, len(d.finders))
		var finding sync.WaitGroup
		for i, finder := range d.finders {
			finding.Go(func() { groups[i] = d.find(r, finder, view.Query, limit) })
		}
		finding.Wait()
		for _, group := range append(groups, d.findPages(r, view.Query)) {
			if len(group.Hits) > 0 || group.Problem != "" {
				view.Groups = append(view.Groups, group)
			}
		}
	}
	if r.Partial() {
		return Fragment{Template: "hits", Data: view}, nil
	}
	return Page{Template: "search", Title: "Search", Data: view}, nil
}

func (d *Dashboard) find(r *Request, finder Finder, query string, limit int) hitGroup {
	hits, err := finder.Find(r.Context(), r.Workspace, query, limit)
	if refusal, ok := fault.As(err); ok {
		return hitGroup{Label: finder.Label, Problem: refusal.Message}
	}
	if err != nil {
		d.Log.Error("search", "finder", finder.Label, "err", err)
		return hitGroup{Label: finder.Label, Problem: "This search failed. Perch's log has the cause."}
	}
	return hitGroup{Label: finder.Label, Hits: hits}
}

func (d *Dashboard) findPages(r *Request, query string) hitGroup {
	group := hitGroup{Label: "Pages"}
	for _, link := range d.navFor(r) {
		if strings.HasPrefix(strings.ToLower(link.Label), strings.ToLower(query)) {
			group.Hits = append(group.Hits, Hit{Title: link.Label, URL: link.Path})
		}
	}
	return group
}
