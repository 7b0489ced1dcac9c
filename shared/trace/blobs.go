package trace

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/table"
)

// blobBytes is the size at which a blob takes no more sections.
const blobBytes = 1 << 20

// location is where a pointer's spans are: two sections of a blob, one after the
// other, each read by itself. Content is zero if there is none.
type location struct {
	Blob    string `json:"blob,omitempty"`
	Offset  int64  `json:"offset,omitempty"`
	Details int    `json:"details,omitempty"`
	Content int    `json:"content,omitempty"`
}

// details is the first section.
type details struct {
	Spans       []Span       `json:"spans,omitempty"`
	Supplements []Supplement `json:"supplements,omitempty"`
}

// contents is the second. It has each Content by the id of its span, or by Supplement.key.
type contents map[string]json.RawMessage

func (s *Supplement) key() string { return s.SpanID + s.ID }

// batch is spans and supplements of one trace.
type batch struct {
	spans       []cleanSpan
	supplements []cleanSupplement
}

func (b *batch) size() int { return len(b.spans) + len(b.supplements) }

// sections is a batch, packed and on its way into a blob.
type sections struct {
	details, content []byte
	// location is set once they are stored.
	location location
}

func (b *batch) pack() *sections {
	d, c := details{Spans: make([]Span, len(b.spans))}, contents{}
	for i, span := range b.spans {
		d.Spans[i] = span.Span
		if span.content != nil {
			c[span.ID] = span.content
		}
	}
	for _, supplement := range b.supplements {
		d.Supplements = append(d.Supplements, supplement.Supplement)
		if supplement.content != nil {
			c[supplement.key()] = supplement.content
		}
	}
	packed := &sections{details: table.Pack(d)}
	if len(c) > 0 {
		packed.content = table.Pack(c)
	}
	return packed
}

// store writes sections into as few blobs of their folders as hold them.
func (s *Service) store(ctx context.Context, byFolder map[string][]*sections, now time.Time) error {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(parallel)
	for folder, left := range byFolder {
		for len(left) > 0 {
			key, data := newBlobKey(folder, now), []byte(nil)
			for len(left) > 0 && (len(data) == 0 || len(data)+len(left[0].details)+len(left[0].content) <= blobBytes) {
				next := left[0]
				next.location = location{Blob: key, Offset: int64(len(data)), Details: len(next.details), Content: len(next.content)}
				data, left = append(append(data, next.details...), next.content...), left[1:]
			}
			writes.Go(func() error { return s.blobs.Put(ctx, key, bytes.NewReader(data)) })
		}
	}
	if err := writes.Wait(); err != nil {
		return fmt.Errorf("store spans: %w", err)
	}
	return nil
}

// readDetails returns blob.ErrNotFound once the blob is deleted, as readContents does.
func (s *Service) readDetails(ctx context.Context, at location) (details, error) {
	return readSection[details](ctx, s, at.Blob, at.Offset, at.Details)
}

func (s *Service) readContents(ctx context.Context, at location) (contents, error) {
	return readSection[contents](ctx, s, at.Blob, at.Offset+int64(at.Details), at.Content)
}

func readSection[T any](ctx context.Context, s *Service, key string, offset int64, size int) (section T, err error) {
	if size == 0 {
		return section, nil
	}
	data := make([]byte, size)
	if err := s.blobs.ReadAt(ctx, key, data, offset); err != nil {
		return section, fmt.Errorf("read spans: %w", err)
	}
	return table.Decode[T](table.Item{Key: table.Key{PK: key}, Data: data})
}

// readBatch reads back all that was stored at a location.
func (s *Service) readBatch(ctx context.Context, at location, withContent bool) (batch, error) {
	d, err := s.readDetails(ctx, at)
	var c contents
	if err == nil && withContent {
		c, err = s.readContents(ctx, at)
	}
	var b batch
	for _, span := range d.Spans {
		b.spans = append(b.spans, cleanSpan{Span: span, content: c[span.ID]})
	}
	for _, supplement := range d.Supplements {
		b.supplements = append(b.supplements, cleanSupplement{Supplement: supplement, content: c[supplement.key()]})
	}
	return b, err
}
