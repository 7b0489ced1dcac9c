package knowledge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

const (
	// embedInRequest is how long a caller waits for vectors.
	embedInRequest = 3 * time.Second
	// adoptAfter is when the indexer takes over a write that has not finished.
	adoptAfter = time.Minute
	// keepOriginal lets readers and backups finish with a replaced original.
	keepOriginal = time.Hour
	// keepTombstone is long enough for any clock to pass a deletion's version.
	keepTombstone = 48 * time.Hour
	// maxChunks is about three times what 4 MiB of prose makes.
	maxChunks = 20_000
)

// Indexed is the outcome of Index.
type Indexed struct {
	Chunks int `json:"chunks_indexed"`
	// Pending chunks are found by keyword, and by meaning once the indexer has run.
	Pending int `json:"pending_chunks"`
}

// Index replaces a document, atomically. When it returns, every instance finds
// the new text by keyword. Blank content deletes the document.
func (s *Service) Index(ctx context.Context, by access.Principal, ref Ref, content string) (Indexed, error) {
	d, err := NewDocument(ref, content)
	if err != nil {
		return Indexed{}, err
	}
	return s.IndexAll(ctx, by, d)
}

// Document is a text that is fit to be indexed.
type Document struct {
	// Origin, unless empty, names the project that it comes from, which alone may prune it.
	Origin string

	ref     Ref
	content string
	chunks  []chunk.Chunk
}

// NewDocument checks a text and cuts it into chunks.
func NewDocument(ref Ref, content string) (Document, error) {
	ref = ref.trimmed()
	if err := fault.First(ref.check(), checkContent(content)); err != nil {
		return Document{}, err
	}
	extracted, err := extract.Given(ref.Name, content)
	if err != nil {
		return Document{}, err
	}
	chunks := chunk.Split(extracted)
	if len(chunks) > maxChunks {
		return Document{}, fault.TooLarge("content", "content makes %d chunks; the limit is %d, so split the document", len(chunks), maxChunks)
	}
	return Document{ref: ref, content: content, chunks: chunks}, nil
}

// Blank reports whether indexing the document would delete it.
func (d Document) Blank() bool { return len(d.chunks) == 0 }

// IndexAll indexes documents one after another, and waits for vectors no longer
// than for one.
func (s *Service) IndexAll(ctx context.Context, by access.Principal, docs ...Document) (total Indexed, err error) {
	ids, until := make([]string, len(docs)), time.Now().Add(embedInRequest)
	for i, d := range docs {
		if err := s.write(ctx, by, d, time.Until(until)); err != nil {
			return Indexed{}, fmt.Errorf("index document %q: %w", d.ref.Name, err)
		}
		ids[i], total.Chunks = d.ref.id(), total.Chunks+len(d.chunks)
	}
	entries, err := s.index(by.Workspace).Describe(ctx, ids...)
	for _, e := range entries {
		total.Pending += e.Pending
	}
	return total, err
}

func (s *Service) write(ctx context.Context, by access.Principal, d Document, embedFor time.Duration) error {
	if d.Blank() {
		if err := s.Delete(ctx, by, d.ref); !fault.Is(err, fault.KindNotFound) {
			return err
		}
		return nil
	}
	if err := fault.MaxChars("origin", d.Origin, 2*MaxNameChars); err != nil {
		return err
	}
	next := record{Ref: d.ref, Origin: d.Origin, By: by.Name, SHA256: text.SHA256(d.content), Bytes: len(d.content), Chunks: len(d.chunks)}
	if err := s.store(ctx, by, next, d.content); err != nil {
		return err
	}
	return s.indexPending(ctx, by.Workspace, d.ref.key(by.Workspace), embedFor, map[string][]chunk.Chunk{next.SHA256: d.chunks})
}

// store makes content the truth, unless it already is.
func (s *Service) store(ctx context.Context, by access.Principal, next record, content string) error {
	key := next.key(by.Workspace)
	was, _, err := table.Load[record](ctx, s.table, key)
	if err != nil {
		return err
	}
	if was.SHA256 == next.SHA256 && was.Origin == next.Origin {
		// Indexing a document again is how a user replaces a lost original.
		if _, err := s.original(ctx, was); !errors.Is(err, errLost) {
			return err
		}
	}
	// The original is due for deletion until a record names it, so a crash leaves nothing for good.
	next.Blob = prefix + by.Workspace + "/" + strings.ToLower(rand.Text())
	started, discard := s.now(), s.discard(by.Workspace, next.Blob)
	if err := s.overwrite(ctx, discard); err != nil {
		return err
	}
	if err := s.blobs.Put(ctx, next.Blob, strings.NewReader(content)); err != nil {
		return err
	}
	return table.Retry(ctx, func() error {
		items, err := s.table.Get(ctx, key, discard.Item.Key)
		switch {
		case err != nil:
			return err
		case s.now().Sub(started) > keepOriginal/2:
			return errors.New("the write took too long to be safe")
		case items[1].Version != discard.Item.Version: // an earlier attempt went through
			return nil
		}
		return s.replace(ctx, by.Workspace, items[0], next, table.Delete(items[1]), by.Audit(s.now(), "indexed document", next.Name))
	})
}

// replace writes the next version of a record, marked pending.
func (s *Service) replace(ctx context.Context, workspace string, item table.Item, next record, ops ...table.Op) error {
	was, err := table.Decode[record](item)
	if err != nil {
		return err
	}
	next.UpdatedAt = s.now()
	next.Version = max(was.Version+1, next.UpdatedAt.UnixMicro())
	item.Due, item.Expires = table.Due{Queue: Queue, At: next.UpdatedAt.Add(adoptAfter)}, time.Time{}
	if was.live() {
		ops = append(ops, s.discard(workspace, was.Blob))
	}
	return s.table.Write(ctx, append(ops, table.Put(item.With(next)))...)
}

const deletionSuffix = "#DOCOLD"

// discard has the indexer delete an original later.
func (s *Service) discard(workspace, blobKey string) table.Op {
	return table.Overwrite(table.Item{
		Key: table.Key{PK: workspace + deletionSuffix, SK: blobKey},
		Due: table.Due{Queue: Queue, At: s.now().Add(keepOriginal)},
	})
}

// Delete removes a document. When it returns, no instance finds it.
func (s *Service) Delete(ctx context.Context, by access.Principal, ref Ref) error {
	records, err := s.named(ctx, by.Workspace, ref)
	if err != nil {
		return err
	}
	target, refusal := only(records)
	if refusal == nil {
		err = table.Retry(ctx, func() error {
			was, item, err := table.Load[record](ctx, s.table, target.key(by.Workspace))
			if err != nil || !was.live() {
				return err
			}
			return s.replace(ctx, by.Workspace, item, record{Ref: target.Ref}, by.Audit(s.now(), "deleted document", target.Name))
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
// the record is still the same. split holds, by SHA-256, text already chunked.
func (s *Service) indexPending(ctx context.Context, workspace string, key table.Key, embedFor time.Duration, split map[string][]chunk.Chunk) error {
	return table.Retry(ctx, func() error {
		r, item, err := table.Load[record](ctx, s.table, key)
		if err != nil || item.Due.Queue == "" {
			return err
		}
		doc, err := s.doc(ctx, r, split[r.SHA256])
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
// reads the original.
func (s *Service) doc(ctx context.Context, r record, chunks []chunk.Chunk) (index.Doc, error) {
	doc := index.Doc{ID: r.id(), Kind: r.Type, Version: r.Version, Deleted: !r.live()}
	if r.live() && chunks == nil {
		content, err := s.original(ctx, r)
		if errors.Is(err, errLost) { // it is listed with no chunks, and holds up no other document
			s.log.Error("document cannot be indexed", "document", r.Name, "blob", r.Blob, "err", err)
		} else if err != nil {
			return doc, err
		}
		extracted, err := extract.Given(r.Name, content)
		if err != nil {
			return doc, err
		}
		chunks = chunk.Split(extracted)
	}
	for _, c := range chunks {
		doc.Chunks = append(doc.Chunks, index.Chunk{Title: c.Trail, Text: c.Content, Data: []byte(c.Heading)})
	}
	if len(doc.Chunks) > 0 {
		doc.Chunks[0].Keywords = r.Name
	}
	return doc, nil
}

// overwrite applies an op that has no condition, which can still meet a transaction.
func (s *Service) overwrite(ctx context.Context, op table.Op) error {
	return table.Retry(ctx, func() error { return s.table.Write(ctx, op) })
}
