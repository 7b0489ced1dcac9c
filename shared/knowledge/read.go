package knowledge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"perch/shared/base/charset"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/knowledge/chunk"
	"perch/shared/search/index"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Source describes a document.
type Source struct {
	Ref
	Chunks, Pending, Bytes int
	SHA256                 string
	Provenance
	// FileName is that of its original, when downloaded.
	FileName, Format, Notice string
	// Parts is how many its original is downloaded in.
	Parts, ExtractorVersion int
	UpdatedAt               time.Time
	UpdatedBy               string
}

// Sources lists documents by type, then name. A type, unless empty, keeps only its own.
func (s *Service) Sources(ctx context.Context, workspace, sourceType string, r paging.Request) (paging.Of[Source], error) {
	after, err := r.Position()
	if err != nil {
		return paging.Of[Source]{}, err
	}
	entries, err := readRepaired(ctx, s, workspace, s.index(workspace).Entries)
	if err != nil {
		return paging.Of[Source]{}, err
	}
	entries = slices.DeleteFunc(entries, func(e index.Entry) bool {
		return position(e) <= after || sourceType != "" && e.Kind != sourceType
	})
	slices.SortFunc(entries, func(a, b index.Entry) int { return strings.Compare(position(a), position(b)) })
	entries = entries[min(r.Offset, len(entries)):]
	var next string
	if len(entries) > r.Size() {
		entries = entries[:r.Size()]
		next = paging.Cursor(position(entries[len(entries)-1]))
	}
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	records, err := s.records(ctx, workspace, ids)
	list := paging.Of[Source]{Rows: []Source{}, Next: next}
	for _, e := range entries {
		if r := records[e.ID]; r.live() {
			list.Rows = append(list.Rows, r.source(e))
		}
	}
	return list, err
}

// Describe returns one document's entry in the list.
func (s *Service) Describe(ctx context.Context, workspace string, ref Ref) (Source, error) {
	r, err := s.find(ctx, workspace, ref)
	if err != nil {
		return Source{}, err
	}
	entries, err := s.index(workspace).Describe(ctx, r.id())
	if err != nil {
		return Source{}, fmt.Errorf("describe document %q: %w", r.Name, err)
	}
	return r.source(entries[0]), nil
}

// position is an entry's ID, shortened to what a cursor can hold.
func position(e index.Entry) string {
	if len(e.ID) <= 400 {
		return e.ID
	}
	return text.FirstBytes(e.ID, 400) + table.Hash(e.ID)
}

func (r record) source(e index.Entry) Source {
	return Source{
		Ref: r.Ref, Chunks: e.Chunks, Pending: e.Pending, Bytes: r.Bytes, SHA256: r.SHA256, Provenance: r.Provenance,
		FileName: r.downloadName(), Format: r.Format, Notice: r.Notice, Parts: r.parts(), ExtractorVersion: r.Extractor,
		UpdatedAt: r.UpdatedAt, UpdatedBy: r.By,
	}
}

// records loads documents by their IDs in the index.
func (s *Service) records(ctx context.Context, workspace string, ids []string) (map[string]record, error) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	keys := make([]table.Key, len(ids))
	for i, id := range ids {
		keys[i] = refOf(id).key(workspace)
	}
	items, err := s.table.Get(ctx, keys...)
	records := make(map[string]record, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		records[ids[i]], err = table.Decode[record](items[i])
	}
	if err != nil {
		return nil, fmt.Errorf("load documents: %w", err)
	}
	return records, nil
}

// Summary counts a workspace's documents.
type Summary struct {
	Documents, Chunks, Pending int
	// Types lists the source types in use, in order.
	Types []string
}

// Summarize counts a workspace's documents.
func (s *Service) Summarize(ctx context.Context, workspace string) (sum Summary, err error) {
	entries, err := readRepaired(ctx, s, workspace, s.index(workspace).Entries)
	for _, e := range entries {
		sum.Documents++
		sum.Chunks += e.Chunks
		sum.Pending += e.Pending
		sum.Types = append(sum.Types, e.Kind)
	}
	sum.Types = slices.Compact(sum.Types)
	return sum, err
}

// Pending counts a workspace's chunks that have no vector yet.
func (s *Service) Pending(ctx context.Context, workspace string) (int, error) {
	pending, err := readRepaired(ctx, s, workspace, s.index(workspace).Pending)
	if !errors.Is(err, errRebuilding) {
		return pending, err
	}
	err = s.differences(ctx, workspace, func(r record) error {
		pending += r.Chunks
		return nil
	})
	return pending, err
}

// readable returns a document as it was given if that is text of up to
// PartBytes, and else the text that was found in it.
func (s *Service) readable(ctx context.Context, r record) (string, error) {
	if !isShortText(r.FileName, r.Bytes) {
		text, err := s.textOf(ctx, r)
		return text.Content, err
	}
	data, err := s.load(ctx, r.stored)
	if err != nil || utf8.Valid(data) {
		return string(data), err
	}
	return charset.Decode(data)
}

// Text is part of a document's text.
type Text struct {
	Ref
	Content string `json:"content"`
	// Bytes and SHA256 are of the whole, so a reader can tell if it changed between parts.
	Bytes  int    `json:"bytes"`
	SHA256 string `json:"sha256"`
	// NextOffset is where the next part starts, and is absent after the last.
	NextOffset int `json:"next_offset,omitempty"`
}

// Read returns up to limit bytes of a document from an offset, in whole characters.
func (s *Service) Read(ctx context.Context, workspace string, ref Ref, offset, limit int) (Text, error) {
	r, err := s.find(ctx, workspace, ref)
	if err != nil {
		return Text{}, err
	}
	content, err := s.readable(ctx, r)
	if err != nil {
		return Text{}, fmt.Errorf("read document %q: %w", r.Name, err)
	}
	if offset < 0 || offset >= len(content) || !utf8.RuneStart(content[offset]) {
		return Text{}, fault.Invalid("offset", "offset %d is not the start of a character of this document, which has %d bytes. If it has been replaced, read it again from offset 0", offset, len(content))
	}
	part := Text{Ref: r.Ref, Content: content[offset:], Bytes: len(content), SHA256: text.SHA256(content)}
	if len(part.Content) > limit {
		part.Content = text.FirstBytes(part.Content, limit)
		part.NextOffset = offset + len(part.Content)
	}
	return part, nil
}

// Passage is one chunk of a document.
type Passage struct {
	// N counts from 0.
	N       int    `json:"chunk"`
	Heading string `json:"heading"`
	Trail   string `json:"trail"`
	// Place cites where it is in its file: "page 3", "slide 2", "lines 10-24".
	Place   string `json:"place,omitempty"`
	Content string `json:"content"`
}

// chunkData is what the index keeps of a chunk without searching it. A heading is one line.
func chunkData(c chunk.Chunk) []byte { return []byte(c.Heading + "\n" + c.Place.String()) }

func passage(n int, c index.Chunk) Passage {
	heading, place, _ := strings.Cut(string(c.Data), "\n")
	return Passage{N: n, Heading: heading, Trail: c.Title, Place: place, Content: c.Text}
}

// Excerpt is a run of a document's chunks.
type Excerpt struct {
	Ref
	ChunkCount int       `json:"chunk_count"`
	Passages   []Passage `json:"chunks"`
	Notice     string    `json:"notice,omitempty" doc:"Says that the chunk that was asked for is gone"`
}

// Around returns chunk n of a document, with up to reach more on each side. If a
// replacement has taken that chunk away, it returns the start, with a notice.
func (s *Service) Around(ctx context.Context, workspace string, ref Ref, n, reach int) (Excerpt, error) {
	r, err := s.find(ctx, workspace, ref)
	if err != nil {
		return Excerpt{}, err
	}
	doc, err := readRepaired(ctx, s, workspace, func(ctx context.Context) (index.Doc, error) {
		doc, _, err := s.index(workspace).Get(ctx, r.id())
		return doc, err
	})
	if err != nil {
		return Excerpt{}, fmt.Errorf("read document %q: %w", r.Name, err)
	}
	if n < 0 {
		return Excerpt{}, fault.Invalid("chunk", "chunk must be 0 or more")
	}
	excerpt := Excerpt{Ref: r.Ref, ChunkCount: len(doc.Chunks), Passages: []Passage{}}
	if n > 0 && n >= len(doc.Chunks) {
		excerpt.Notice = fmt.Sprintf("This document has no chunk %d now: it may have been replaced since it was cited. This is its start.", n)
		n = 0
	}
	reach = min(reach, len(doc.Chunks))
	for i := max(n-reach, 0); i < min(n+reach+1, len(doc.Chunks)); i++ {
		excerpt.Passages = append(excerpt.Passages, passage(i, doc.Chunks[i]))
	}
	return excerpt, nil
}
