package knowledgepages

import (
	"cmp"
	"fmt"
	"io"
	"mime/multipart"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/base/figure"
	"perch/shared/base/text"
	"perch/shared/knowledge"
	"perch/web/frame"
)

const (
	// maxFiles can be stored within the time that a request has. The page's script sends more one by one.
	maxFiles = 50
	// whileReading is the list, once it has waited a little for files that are being read.
	whileReading = "/knowledge?reading=1"
)

// fileOf describes a file as the upload form says.
func fileOf(r *frame.Request, name string) knowledge.File {
	return knowledge.File{
		Ref:      knowledge.Ref{Type: cmp.Or(r.Field("source_type"), knowledge.TypeDoc), Name: name},
		IfExists: cmp.Or(knowledge.IfExists(r.Field("if_exists")), knowledge.Ask),
	}
}

func filesOf(r *frame.Request, field string) []*multipart.FileHeader {
	if r.MultipartForm == nil {
		return nil
	}
	return r.MultipartForm.File[field]
}

func readAll(header *multipart.FileHeader) ([]byte, error) {
	file, err := header.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// upload takes files that fit one request together. Those that it does not index
// at once are listed among the person's uploads, unless it refuses all.
func (p pages) upload(r *frame.Request) (frame.Reply, error) {
	headers := filesOf(r, "files")
	switch {
	case len(headers) == 0:
		return nil, fault.Invalid("files", "Choose at least one file.")
	case len(headers) > maxFiles:
		return nil, fault.TooLarge("files", "You chose %d files; the limit is %d. Use perch index for more.", len(headers), maxFiles)
	}
	files := make([]knowledge.Content, len(headers))
	for i, header := range headers {
		data, err := readAll(header)
		if err != nil {
			return nil, err
		}
		files[i] = knowledge.Content{File: fileOf(r, header.Filename), Data: data}
	}
	uploads, refusals, err := p.documents.AddFiles(r.Context(), r.Principal, files)
	if err != nil {
		return nil, err
	}
	if len(uploads) == 0 {
		return nil, refuseAll(refusals)
	}
	for _, refusal := range refusals {
		if _, err := p.documents.RecordRefusal(r.Context(), r.Principal, refusal); err != nil {
			return nil, err
		}
	}
	return afterUploads(uploads...), nil
}

func refuseAll(refusals []knowledge.Refusal) error {
	message := "Nothing was indexed."
	for _, refusal := range refusals {
		message += fmt.Sprintf(" %s: %s.", refusal.Name, aboutFile(refusal.Why.Message))
	}
	return &fault.Error{Kind: refusals[0].Why.Kind, Field: "files", Message: message}
}

// aboutFile says of a file what a refusal says of a document's fields.
func aboutFile(message string) string {
	for field, words := range map[string]string{"source_name ": "its name ", "file_name ": "its name ", "source_type ": "its type "} {
		if rest, found := strings.CutPrefix(message, field); found {
			return words + rest
		}
	}
	return message
}

// afterUploads leads to the list, and says what has been indexed.
func afterUploads(uploads ...knowledge.Upload) frame.Redirect {
	next := frame.Redirect{To: "/knowledge"}
	var names []string
	chunks := 0
	for _, u := range uploads {
		switch u.Status {
		case knowledge.StatusIndexed:
			names = append(names, u.Name)
			chunks += u.Chunks
		case knowledge.StatusPending:
			next.To = whileReading
		}
	}
	switch {
	case len(names) == 1:
		next.Notice = fmt.Sprintf("Indexed %s as %s.", names[0], figure.Plural(chunks, "chunk"))
	case len(names) > 1:
		next.Notice = fmt.Sprintf("Indexed %s as %s.", figure.Plural(len(names), "file"), figure.Plural(chunks, "chunk"))
	}
	return next
}

// putPart takes one part of a file from the page's script, and answers with the
// upload in JSON. The first part begins it, and the last finishes it.
func (p pages) putPart(r *frame.Request) (frame.Reply, error) {
	n, badPart := r.Int("part", 0)
	size, badSize := r.Int("bytes", 0)
	if err := fault.First(badPart, badSize); err != nil {
		return nil, err
	}
	parts := filesOf(r, "data")
	if len(parts) != 1 {
		return nil, fault.Invalid("data", "Send one part of a file.")
	}
	data, err := readAll(parts[0])
	if err != nil {
		return nil, err
	}
	upload := knowledge.Upload{ID: r.Field("upload"), Status: knowledge.StatusReceiving}
	if n == 0 {
		file := fileOf(r, r.Field("name"))
		upload, err = p.documents.Begin(r.Context(), r.Principal, file, size)
		if refusal, refused := knowledge.RefusalOf(file.Ref, err); refused {
			upload, err = p.documents.RecordRefusal(r.Context(), r.Principal, refusal)
		}
	}
	if err == nil && !upload.Final() {
		err = p.documents.PutPart(r.Context(), r.Principal, upload.ID, n, data)
	}
	if fault.Is(err, fault.KindConflict) { // the script lost the answer to the last part, and has sent it again
		err = nil
	}
	if err == nil && !upload.Final() && (n+1)*knowledge.PartBytes >= size {
		upload, err = p.documents.Finish(r.Context(), r.Principal, upload.ID, "")
	}
	return frame.File{Name: "upload.json", ContentType: "application/json", Data: text.MustJSON(upload)}, err
}

// answer says what to do with a file whose name is taken.
func (p pages) answer(r *frame.Request) (frame.Reply, error) {
	upload, err := p.documents.Finish(r.Context(), r.Principal, r.Field("upload"), knowledge.IfExists(r.Field("if_exists")))
	if err == nil && upload.Status == knowledge.StatusIndexed { // which the notice says
		err = p.documents.Dismiss(r.Context(), r.Principal, upload.ID)
	}
	return afterUploads(upload), err
}

func (p pages) dismiss(r *frame.Request) (frame.Reply, error) {
	for _, id := range r.PostForm["upload"] {
		if err := p.documents.Dismiss(r.Context(), r.Principal, id); err != nil && !fault.Is(err, fault.KindNotFound) {
			return nil, err
		}
	}
	return frame.Redirect{To: "/knowledge"}, nil
}
