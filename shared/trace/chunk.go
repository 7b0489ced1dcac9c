package trace

import "time"

// These keep a pointer within an item, what it tells the run within one write,
// and its sections quick to read.
const (
	chunkSpans        = 500
	chunkFailures     = 8
	chunkOutlineBytes = 128 << 10
	chunkBytes        = 512 << 10
)

// chunk is as much of a batch as one pointer takes.
type chunk struct {
	batch
	*sections
	outlines []outline

	failures, outlineBytes, bytes int
}

func (c *chunk) full() bool {
	return c.size() >= chunkSpans || c.failures >= chunkFailures || c.outlineBytes >= chunkOutlineBytes || c.bytes >= chunkBytes
}

// split cuts a batch into packed chunks. outlines line up with its spans, or are nil if it is to wait.
func split(b batch, outlines []outline) (chunks []*chunk) {
	open := func() *chunk {
		if len(chunks) == 0 || chunks[len(chunks)-1].full() {
			chunks = append(chunks, &chunk{})
		}
		return chunks[len(chunks)-1]
	}
	// Supplements go first, so that a span's failure is told with what they add.
	for _, supplement := range b.supplements {
		c := open()
		c.supplements = append(c.supplements, supplement)
		c.bytes += len(supplement.content) + supplement.Error.size()
	}
	for i := range b.spans {
		c := open()
		c.spans = b.spans[i-len(c.spans) : i+1]
		c.bytes += b.spans[i].size()
		if outlines == nil {
			continue
		}
		c.outlines = outlines[i-len(c.outlines) : i+1]
		c.outlineBytes += outlines[i].size()
		if outlines[i].failed() && outlines[i].ofAgent() {
			c.failures++
		}
	}
	for _, c := range chunks {
		c.sections = c.pack()
	}
	return chunks
}

func (c *chunk) pointer(arrived time.Time) *pointer {
	p := &pointer{At: arrived, location: c.location, Spans: c.outlines}
	for _, s := range c.supplements {
		p.Supplements = append(p.Supplements, supplementRef{ID: s.ID, SpanID: s.SpanID, Content: s.content != nil})
	}
	return p
}
