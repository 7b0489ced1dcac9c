// Package knowledgepages is the dashboard's section for uploading, searching,
// reading and deleting documents.
package knowledgepages

import (
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
	"perch/shared/knowledge/extract"
	"perch/shared/store/paging"
	"perch/web/frame"
)

const (
	maxHits = 10
	// readingWait is how long the list waits for a file that is being read. After that it polls.
	readingWait = 3 * time.Second
)

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(documents *knowledge.Service) frame.Section {
	p := pages{documents}
	return frame.Section{
		Templates: templates,
		Funcs:     template.FuncMap{"aboutFile": aboutFile},
		Nav:       []frame.NavLink{{Label: "Knowledge", Path: "/knowledge", Icon: "book", Order: 60}},
		Routes: []frame.Route{
			{Pattern: "GET /knowledge", Need: access.View, Handle: p.list},
			{Pattern: "GET /knowledge/search", Need: access.View, Handle: p.search},
			{Pattern: "GET /knowledge/document", Need: access.View, Handle: p.read},
			{Pattern: "GET /knowledge/file", Need: access.View, Handle: p.download},
			{Pattern: "POST /knowledge", Need: access.Act, Handle: p.upload, Back: p.list},
			{Pattern: "PUT /knowledge/parts", Need: access.Act, Handle: p.putPart},
			{Pattern: "POST /knowledge/uploads/answer", Need: access.Act, Handle: p.answer, Back: p.list},
			{Pattern: "POST /knowledge/uploads/dismiss", Need: access.Act, Handle: p.dismiss, Back: p.list},
			{Pattern: "POST /knowledge/delete", Need: access.Manage, Handle: p.delete},
			// MCPolly's other addresses for these pages.
			{Pattern: "GET /embeddings", Need: access.View, Handle: func(*frame.Request) (frame.Reply, error) { return frame.Redirect{To: "/knowledge"}, nil }},
			{Pattern: "GET /embeddings/search", Need: access.View, Handle: p.search},
		},
		Finders: []frame.Finder{{Label: "Documents", Find: p.find}},
	}
}

type pages struct{ documents *knowledge.Service }

type listView struct {
	knowledge.Summary
	Sources paging.Of[knowledge.Source]
	knowledge.Results
	Uploads []knowledge.Upload
}

// The limits of the upload form, and where its script leads afterwards.
func (listView) MaxFiles() int        { return maxFiles }
func (listView) PartBytes() int       { return knowledge.PartBytes }
func (listView) MaxFileMiB() int      { return extract.MaxFileBytes >> 20 }
func (listView) WhileReading() string { return whileReading }

// Settled are the uploads that need nothing more.
func (v listView) Settled() []knowledge.Upload {
	return slices.DeleteFunc(slices.Clone(v.Uploads), func(u knowledge.Upload) bool { return !u.Final() && u.Status != knowledge.StatusReceiving })
}

func isPending(u knowledge.Upload) bool { return u.Status == knowledge.StatusPending }

// uploads lists the person's uploads, after a wait for the newest that is pending if the address asks for one.
func (p pages) uploads(r *frame.Request) ([]knowledge.Upload, error) {
	uploads, err := p.documents.Uploads(r.Context(), r.Principal)
	i := slices.IndexFunc(uploads, isPending)
	if err != nil || i < 0 || r.Field("reading") == "" {
		return uploads, err
	}
	if _, err := p.documents.Await(r.Context(), r.Principal, uploads[i].ID, readingWait); err != nil {
		return nil, err
	}
	return p.documents.Uploads(r.Context(), r.Principal)
}

func (p pages) list(r *frame.Request) (frame.Reply, error) {
	uploads, err := p.uploads(r)
	if err != nil {
		return nil, err
	}
	summary, err := p.documents.Summarize(r.Context(), r.Workspace)
	if err != nil {
		return nil, err
	}
	sources, err := p.documents.Sources(r.Context(), r.Workspace, r.URL.Query().Get("source_type"), r.Paging())
	view := listView{Summary: summary, Sources: sources, Uploads: uploads}
	return frame.Page{Template: "knowledge", Title: "Knowledge", Data: view, Live: summary.Pending > 0 || slices.ContainsFunc(uploads, isPending)}, err
}

func (p pages) search(r *frame.Request) (frame.Reply, error) {
	results, err := p.documents.Search(r.Context(), r.Workspace, knowledge.Query{Text: r.Field("q"), Type: r.Field("source_type"), TopK: maxHits})
	if err != nil {
		return nil, err
	}
	summary, err := p.documents.Summarize(r.Context(), r.Workspace)
	// During a rebuild the types cannot be listed, and the search has said why.
	if fault.Is(err, fault.KindUnavailable) {
		err = nil
	}
	view := listView{Summary: summary, Results: results}
	return frame.Page{Template: "knowledge-search", Title: "Search documents", Data: view, Under: "/knowledge"}, err
}

func (p pages) find(ctx context.Context, workspace, query string, limit int) ([]frame.Hit, error) {
	results, err := p.documents.Search(ctx, workspace, knowledge.Query{Text: query, TopK: limit})
	var hits []frame.Hit
	for _, hit := range results.Hits {
		// The list is short, and has no room to say that a hit is weak.
		if hit.Score < 0.25 {
			break
		}
		title := strings.TrimSuffix(hit.Name+", "+hit.Place, ", ")
		if hit.Trail != "" {
			title += " · " + hit.Trail
		}
		query := url.Values{"source_type": {hit.Type}, "source_name": {hit.Name}, "chunk": {strconv.Itoa(hit.N)}}
		hits = append(hits, frame.Hit{Title: title, Detail: hit.Content, URL: fmt.Sprintf("/knowledge/document?%s#chunk-%d", query.Encode(), hit.N)})
	}
	return hits, err
}
