// Package knowledgepages is the dashboard's section for uploading, searching,
// reading and deleting documents.
package knowledgepages

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io"
	"mime/multipart"
	"net/url"
	"strconv"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/knowledge"
	"perch/shared/store/paging"
	"perch/web/frame"
)

const (
	maxHits = 10
	// neighbours is how many chunks a document's page shows on each side of the one asked for.
	neighbours = 50
	partBytes  = 256 << 10
	// maxFiles can be stored within the time that a request has.
	maxFiles = 50
)

//go:embed templates
var templates embed.FS

// Section returns the pages.
func Section(documents *knowledge.Service) frame.Section {
	p := pages{documents}
	return frame.Section{
		Templates: templates,
		Nav:       []frame.NavLink{{Label: "Knowledge", Path: "/knowledge", Icon: "book", Order: 60}},
		Routes: []frame.Route{
			{Pattern: "GET /knowledge", Need: access.View, Handle: p.list},
			{Pattern: "GET /knowledge/search", Need: access.View, Handle: p.search},
			{Pattern: "GET /knowledge/document", Need: access.View, Handle: p.read},
			{Pattern: "POST /knowledge", Need: access.Act, Handle: p.upload, Back: p.list},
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
}

func (p pages) list(r *frame.Request) (frame.Reply, error) {
	summary, err := p.documents.Summarize(r.Context(), r.Workspace)
	if err != nil {
		return nil, err
	}
	sources, err := p.documents.Sources(r.Context(), r.Workspace, r.URL.Query().Get("source_type"), r.Paging())
	view := listView{Summary: summary, Sources: sources}
	return frame.Page{Template: "knowledge", Title: "Knowledge", Data: view, Live: summary.Pending > 0}, err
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
		title := hit.Name
		if hit.Trail != "" {
			title += " · " + hit.Trail
		}
		query := url.Values{"source_type": {hit.Type}, "source_name": {hit.Name}, "chunk": {strconv.Itoa(hit.N)}}
		hits = append(hits, frame.Hit{Title: title, Detail: hit.Content, URL: fmt.Sprintf("/knowledge/document?%s#chunk-%d", query.Encode(), hit.N)})
	}
	return hits, err
}

type documentView struct {
	knowledge.Ref
	// Either Passages or Original is shown.
	Passages []knowledge.Passage
	Original knowledge.Text
	// Earlier and Later, unless empty, are the chunks around which the pages beside this one lie.
	Earlier, Later string
}

func refOf(r *frame.Request) knowledge.Ref {
	return knowledge.Ref{Type: r.Field("source_type"), Name: r.Field("source_name")}
}

func (p pages) read(r *frame.Request) (frame.Reply, error) {
	n, badChunk := r.Int("chunk", 0)
	offset, badOffset := r.Int("offset", 0)
	err := fault.First(badChunk, badOffset)
	if err != nil {
		return nil, err
	}
	var view documentView
	if r.Field("offset") != "" {
		view.Original, err = p.documents.Read(r.Context(), r.Workspace, refOf(r), offset, partBytes)
		view.Ref = view.Original.Ref
	} else {
		var excerpt knowledge.Excerpt
		excerpt, err = p.documents.Around(r.Context(), r.Workspace, refOf(r), n, neighbours)
		view.Ref, view.Passages = excerpt.Ref, excerpt.Passages
		if n > neighbours {
			view.Earlier = strconv.Itoa(n - neighbours - 1)
		}
		if n+neighbours+1 < excerpt.ChunkCount {
			view.Later = strconv.Itoa(n + neighbours + 1)
		}
	}
	return frame.Page{Template: "knowledge-document", Title: view.Name, Data: view}, err
}

// upload stores nothing unless every file is valid.
func (p pages) upload(r *frame.Request) (frame.Reply, error) {
	kind := cmp.Or(r.Field("source_type"), knowledge.TypeDoc)
	if r.MultipartForm == nil || len(r.MultipartForm.File["files"]) == 0 {
		return nil, fault.Invalid("files", "Choose at least one file.")
	}
	files := r.MultipartForm.File["files"]
	if len(files) > maxFiles {
		return nil, fault.TooLarge("files", "You chose %d files; the limit is %d. Use perch index for more.", len(files), maxFiles)
	}
	var docs []knowledge.Document
	seen := map[string]bool{}
	for _, file := range files {
		doc, err := readFile(kind, file)
		if err == nil && seen[file.Filename] {
			err = fault.Invalid("files", "two files have this name")
		}
		if refusal, ok := fault.As(err); ok {
			return nil, &fault.Error{Kind: refusal.Kind, Field: "files", Message: fmt.Sprintf("Nothing was indexed. %s: %s.", file.Filename, aboutFile(refusal))}
		} else if err != nil {
			return nil, err
		}
		seen[file.Filename] = true
		docs = append(docs, doc)
	}
	indexed, err := p.documents.IndexAll(r.Context(), r.Principal, docs...)
	if err != nil {
		return nil, err
	}
	subject := files[0].Filename
	if len(files) > 1 {
		subject = figure.Plural(len(files), "file")
	}
	return frame.Redirect{To: "/knowledge", Notice: fmt.Sprintf("Indexed %s as %s.", subject, figure.Plural(indexed.Chunks, "chunk"))}, nil
}

// aboutFile says of a file what a refusal says of a document's fields.
func aboutFile(refusal *fault.Error) string {
	word := map[string]string{"content": "the file", "source_name": "its name"}[refusal.Field]
	if rest, found := strings.CutPrefix(refusal.Message, refusal.Field); found && word != "" {
		return word + rest
	}
	return refusal.Message
}

func readFile(kind string, header *multipart.FileHeader) (knowledge.Document, error) {
	file, err := header.Open()
	if err != nil {
		return knowledge.Document{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return knowledge.Document{}, err
	}
	text, err := knowledge.Decode(data)
	if err != nil {
		return knowledge.Document{}, err
	}
	doc, err := knowledge.NewDocument(knowledge.Ref{Type: kind, Name: header.Filename}, text)
	if err == nil && doc.Blank() {
		err = fault.Invalid("files", "the file is empty")
	}
	return doc, err
}

func (p pages) delete(r *frame.Request) (frame.Reply, error) {
	ref := refOf(r)
	err := p.documents.Delete(r.Context(), r.Principal, ref)
	return frame.Redirect{To: "/knowledge", Notice: "Deleted " + ref.Name + "."}, err
}
