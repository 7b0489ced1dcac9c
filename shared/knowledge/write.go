package knowledge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/knowledge/chunk"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

const (
	// embedInRequest is how long a caller waits for vectors.
	embedInRequest = 3 * time.Second
	// adoptAfter is when the indexer takes over a write that has not finished.
	adoptAfter = time.Minute
	// keepTombstone is long enough for any clock to pass a deletion's version.
	keepTombstone = 48 * time.Hour
)

// Indexed is the outcome of Index.
type Indexed struct {
	Chunks int `json:"chunks_indexed"`
	// Pending chunks are found by keyword, and by meaning once the indexer has run.
	Pending int    `json:"pending_chunks"`
	Notice  string `json:"notice,omitempty" doc:"Which part of the document could not be read"`
}

// Index replaces a document, atomically. When it returns, every instance finds
// the new text by keyword. Blank content deletes the document.
func (s *Service) Index(ctx context.Context, by access.Principal, ref Ref, content string) (Indexed, error) {
	return s.IndexFrom(ctx, by, "", ref, content)
}

// IndexFrom is Index for a text that has an origin, which alone may prune it.
func (s *Service) IndexFrom(ctx context.Context, by access.Principal, origin string, ref Ref, content string) (Indexed, error) {
	ref = ref.trimmed()
	if err := fault.First(ref.check(), fault.MaxChars("origin", origin, 2*MaxNameChars), checkContent(content)); err != nil {
		return Indexed{}, err
	}
	if isBlank(content) {
		if err := s.Delete(ctx, by, ref); !fault.Is(err, fault.KindNotFound) {
			return Indexed{}, err
		}
		return Indexed{}, nil
	}
	_, indexed, err := s.write(ctx, by, draft{
		File: File{Ref: ref, Origin: origin, IfExists: Replace}, data: []byte(content),
		extractFor: extractInRequest, embedFor: embedInRequest,
	})
	return indexed, err
}

// draft is a document's next version.
type draft struct {
	// File has no FileName if the data was given as a string.
	File
	data []byte
	// uploaded, unless zero, holds the data already.
	uploaded stored
	// sentAt is set if the draft has waited, so that it does not undo a later change.
	sentAt time.Time

	extractFor, embedFor time.Duration
}

var errOvertaken = fault.Conflict("The document was changed again while this file waited to be read, so the later change stays")

// write extracts, stores and indexes a draft, and says which document it became.
func (s *Service) write(ctx context.Context, by access.Principal, d draft) (Ref, Indexed, error) {
	written, chunks, err := s.store(ctx, by, d)
	if err == nil {
		err = s.indexPending(ctx, by.Workspace, written.key(by.Workspace), d.embedFor, map[int64][]chunk.Chunk{written.Version: chunks})
	}
	var entries []index.Entry
	if err == nil {
		entries, err = s.index(by.Workspace).Describe(ctx, written.id())
	}
	if err != nil {
		return Ref{}, Indexed{}, fmt.Errorf("index document %q: %w", d.Name, err)
	}
	return written.Ref, Indexed{Chunks: written.Chunks, Pending: entries[0].Pending, Notice: written.Notice}, nil
}

// store makes a draft the truth, unless it already is. It returns chunks only if it made them.
func (s *Service) store(ctx context.Context, by access.Principal, d draft) (written record, chunks []chunk.Chunk, err error) {
	sha256 := Digest(d.data)
	at, err := s.locate(ctx, by.Workspace, d.File, sha256)
	if err != nil {
		return record{}, nil, err
	}
	if at.isAlready(d, sha256) && !at.outdated() {
		// Indexing a document again is how a user replaces a lost original.
		if err := s.checkWhole(ctx, at.record); !errors.Is(err, errLost) {
			return at.record, nil, err
		}
	}
	next, chunks, err := s.prepare(ctx, by.Workspace, d, sha256)
	if err != nil {
		return record{}, nil, err
	}
	err = table.Retry(ctx, func() error {
		at, err := s.locate(ctx, by.Workspace, d.File, sha256)
		switch {
		case err != nil:
			return err
		case at.isAlready(d, sha256) && at.Blob == next.Blob && at.Text.Blob == next.Text.Blob && at.readers == next.readers:
			written = at.record // an earlier attempt went through
			return nil
		case !d.sentAt.IsZero() && at.UpdatedAt.After(d.sentAt):
			return errOvertaken
		}
		next.Ref, next.Provenance, next.By = at.Ref, d.provenanceAt(at), by.Name
		next.UpdatedAt = d.sentAt
		if d.sentAt.IsZero() {
			next.UpdatedAt = s.now()
		}
		written, err = s.replace(ctx, by.Workspace, at.item, next, s.audit(by, "indexed document", next.Ref)...)
		return err
	})
	return written, chunks, err
}

func (at slot) isAlready(d draft, sha256 string) bool {
	sameName := at.downloadName() == cmp.Or(d.FileName, path.Base(at.Name))
	return at.SHA256 == sha256 && sameName && at.Provenance == d.provenanceAt(at)
}

// checkWhole returns errLost if a document's original or text cannot be read.
func (s *Service) checkWhole(ctx context.Context, r record) error {
	for _, f := range r.inBlobs() {
		if _, err := s.load(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// prepare extracts a draft's text, and stores all but its record.
func (s *Service) prepare(ctx context.Context, workspace string, d draft, sha256 string) (record, []chunk.Chunk, error) {
	extracted, err := s.extractAndSplit(ctx, inputOf(d.Ref, d.FileName, d.data), d.extractFor)
	if err != nil {
		return record{}, nil, err
	}
	next := record{FileName: d.FileName, stored: d.uploaded}
	next.SHA256 = sha256
	if d.uploaded.Blob == "" || len(d.data) <= maxInline {
		next.stored, err = s.keep(ctx, workspace, d.data)
		if err != nil {
			return record{}, nil, err
		}
	}
	next.reading, err = s.keepReading(ctx, workspace, extracted)
	return next, extracted.chunks, err
}

// replace writes the next version of a record, marked pending. The same write
// claims the blobs that are new to it, and discards those that it no longer has.
func (s *Service) replace(ctx context.Context, workspace string, item table.Item, next record, ops ...table.Op) (record, error) {
	was, err := table.Decode[record](item)
	if err != nil {
		return record{}, err
	}
	for _, f := range next.inBlobs() {
		if was.has(f) {
			continue
		}
		claim, err := s.claim(ctx, workspace, f)
		if err != nil {
			return record{}, err
		}
		ops = append(ops, claim)
	}
	for _, f := range slices.DeleteFunc(was.inBlobs(), next.has) {
		ops = append(ops, s.discard(workspace, f, keepReplaced))
	}
	next.Version = max(was.Version+1, s.now().UnixMicro())
	item.Due, item.Expires = table.Due{Queue: Queue, At: s.now().Add(adoptAfter)}, time.Time{}
	item.Data = table.Pack(next)
	return next, s.table.Write(ctx, append(ops, table.Put(item))...)
}

// audit returns the entry for a change, or none for a known fix, whose change the fleet has audited.
func (s *Service) audit(by access.Principal, action string, ref Ref) []table.Op {
	if ref.isKnownFix() {
		return nil
	}
	return []table.Op{by.Audit(s.now(), action, ref.Name)}
}

// Delete removes a document. When it returns, no instance finds it.
func (s *Service) Delete(ctx context.Context, by access.Principal, ref Ref) error {
	records, err := s.named(ctx, by.Workspace, ref)
	if err != nil {
		return err
	}
	if target, _ := only(records); target.isKnownFix() {
		return target.errKnownFix()
	}
	return s.delete(ctx, by, ref, records)
}

// delete removes the one live document among the records of a name.
func (s *Service) delete(ctx context.Context, by access.Principal, ref Ref, records []record) (err error) {
	target, refusal := only(records)
	if refusal == nil {
		err = table.Retry(ctx, func() error {
			was, item, err := table.Load[record](ctx, s.table, target.key(by.Workspace))
			if err != nil || !was.live() {
				return err
			}
			tombstone := record{Ref: target.Ref, UpdatedAt: s.now()}
			_, err = s.replace(ctx, by.Workspace, item, tombstone, s.audit(by, "deleted document", target.Ref)...)
			return err
		})
	}
	// This also finishes a deletion that failed halfway, which the caller may be repeating.
	for _, r := range records {
		if err == nil {
			err = s.indexPending(ctx, by.Workspace, r.key(by.Workspace), 0, nil)
		}
	}
	if err != nil {
		return fmt.Errorf("delete document %q: %w", ref.Name, err)
	}
	return refusal
}

// indexPending brings the index in line with a pending record, and clears the mark if
// the record is still the same. split holds, by version, text already chunked.
func (s *Service) indexPending(ctx context.Context, workspace string, key table.Key, embedFor time.Duration, split map[int64][]chunk.Chunk) error {
	return table.Retry(ctx, func() error {
		r, item, err := table.Load[record](ctx, s.table, key)
		if err != nil || item.Due.Queue == "" {
			return err
		}
		doc, err := s.doc(ctx, r, split[r.Version])
		if err != nil {
			return err
		}
		if err := s.publish(ctx, workspace, []index.Doc{doc}, embedFor); err != nil {
			return err
		}
		embedFor = 0 // a second round is for another writer's version
		item.Due = table.Due{}
		if !r.live() {
			item.Expires = s.now().Add(keepTombstone)
		}
		return s.table.Write(ctx, table.Put(item))
	})
}

func (s *Service) publish(ctx context.Context, workspace string, docs []index.Doc, embedFor time.Duration) error {
	pending, err := s.index(workspace).Put(ctx, docs, embedFor)
	if err == nil && pending > 0 {
		s.wake(ctx)
	}
	return err
}

// doc returns a record as the index holds it. Unless it is given the chunks, it
// reads the document's text.
func (s *Service) doc(ctx context.Context, r record, chunks []chunk.Chunk) (index.Doc, error) {
	doc := index.Doc{ID: r.id(), Kind: r.Type, Version: r.Version, Deleted: !r.live()}
	if r.live() && chunks == nil {
		text, err := s.textOf(ctx, r)
		if _, unreadable := fault.As(err); unreadable && !fault.Is(err, fault.KindUnavailable) { // it is listed with no chunks, and holds up no other document
			s.log.Error("document cannot be indexed", "document", r.Name, "blob", r.Blob, "err", err)
		} else if err != nil {
			return doc, err
		}
		chunks = chunk.Split(text)
	}
	for _, c := range chunks {
		doc.Chunks = append(doc.Chunks, index.Chunk{Title: c.Trail, Text: c.Content, Keywords: c.Keywords, Data: chunkData(c)})
	}
	if len(doc.Chunks) > 0 {
		doc.Chunks[0].Keywords = strings.TrimSpace(r.Name + " " + doc.Chunks[0].Keywords)
	}
	return doc, nil
}

// overwrite applies ops that have no condition, which can still meet a transaction.
func (s *Service) overwrite(ctx context.Context, ops ...table.Op) error {
	return table.Retry(ctx, func() error { return s.table.Write(ctx, ops...) })
}
