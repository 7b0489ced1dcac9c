package knowledgepages

import (
	"strconv"

	"perch/shared/base/fault"
	"perch/shared/knowledge"
	"perch/web/frame"
)

const (
	// neighbours is how many chunks a document's page shows on each side of the one asked for.
	neighbours = 50
	partBytes  = 256 << 10
)

type documentView struct {
	knowledge.Source
	// Either Passages or Text is shown.
	Passages []knowledge.Passage
	Text     knowledge.Text
	// Earlier and Later, unless empty, are the chunks around which the pages beside this one lie.
	Earlier, Later string
	// Moved says that the link led to a part of the document that it no longer has.
	Moved bool
}

func refOf(r *frame.Request) knowledge.Ref {
	return knowledge.Ref{Type: r.Field("source_type"), Name: r.Field("source_name")}
}

// explainGone puts a missing document in a person's words.
func explainGone(ref knowledge.Ref, err error) error {
	if fault.Is(err, fault.KindNotFound) {
		return fault.NotFound("The document “%.200s” is gone: it has been deleted, or this workspace never had it.", ref.Name)
	}
	return err
}

func (p pages) read(r *frame.Request) (frame.Reply, error) {
	n, badChunk := r.Int("chunk", 0)
	offset, badOffset := r.Int("offset", 0)
	if err := fault.First(badChunk, badOffset); err != nil {
		return nil, err
	}
	source, err := p.documents.Describe(r.Context(), r.Workspace, refOf(r))
	view := documentView{Source: source}
	switch {
	case err != nil:
	case r.Field("offset") != "":
		err = p.addText(r, &view, offset)
	default:
		err = p.addPassages(r, &view, n)
	}
	return frame.Page{Template: "knowledge-document", Title: view.Name, Data: view}, explainGone(refOf(r), err)
}

func (p pages) addText(r *frame.Request, view *documentView, offset int) (err error) {
	view.Text, err = p.documents.Read(r.Context(), r.Workspace, view.Ref, offset, partBytes)
	if offset > 0 && fault.Is(err, fault.KindInvalid) {
		view.Moved = true
		return p.addText(r, view, 0)
	}
	return err
}

func (p pages) addPassages(r *frame.Request, view *documentView, n int) error {
	excerpt, err := p.documents.Around(r.Context(), r.Workspace, view.Ref, n, neighbours)
	view.Passages, view.Moved = excerpt.Passages, excerpt.Notice != ""
	if view.Moved {
		n = 0
	}
	if n > neighbours {
		view.Earlier = strconv.Itoa(n - neighbours - 1)
	}
	if n+neighbours+1 < excerpt.ChunkCount {
		view.Later = strconv.Itoa(n + neighbours + 1)
	}
	return err
}

// download sends an original as bytes to save, so that no browser shows it as a page of Perch's.
func (p pages) download(r *frame.Request) (frame.Reply, error) {
	n, err := r.Int("part", knowledge.Whole)
	if err != nil {
		return nil, err
	}
	file, err := p.documents.Download(r.Context(), r.Workspace, refOf(r), n, r.Field("sha256"))
	if n == knowledge.Whole && fault.Is(err, fault.KindInvalid) {
		return nil, fault.Invalid("", "This file comes in parts, which the Download button on its page joins. That needs JavaScript.")
	}
	return frame.File{Name: file.FileName, ContentType: "application/octet-stream", Data: file.Data}, explainGone(refOf(r), err)
}

func (p pages) delete(r *frame.Request) (frame.Reply, error) {
	ref := refOf(r)
	err := p.documents.Delete(r.Context(), r.Principal, ref)
	return frame.Redirect{To: "/knowledge", Notice: "Deleted " + ref.Name + "."}, err
}
