package index

import (
	"context"
	"fmt"
	"strings"
	"time"

	"perch/shared/search/embed"
	"perch/shared/search/index/segment"
)

// Query asks for the chunks that best answer a text.
type Query struct {
	// Text is plain words. Nothing in it is syntax.
	Text  string
	Limit int
	// Filter, unless nil, says which documents may be found. It applies before the limit.
	Filter func(id, kind string) bool
	// Typos lets a word that no document has match those spelled nearly like it.
	Typos bool
	// OnePerDoc keeps only the best chunk of each document.
	OnePerDoc bool
	// Prose says that a document's chunks are passages of a running text, and not
	// descriptions of one thing each.
	Prose bool
	// KeepIrrelevant gives the nearest chunks even if none is relevant.
	KeepIrrelevant bool
	// MinLikeness, unless zero, leaves out each chunk whose cosine is less, on the
	// built-in model's scale. One without a vector must have that share of the query's words.
	MinLikeness float64
}

// Hit is a chunk that a search found.
type Hit struct {
	ID, Kind string
	Version  int64
	// N is the chunk's place in its document, from 0.
	N int
	Chunk
	// Score is from 0 to 1.
	Score float64
	// Relevance is that of the search's best match, and so an upper bound for this one.
	Relevance Relevance
}

// Result is the answer to a query.
type Result struct {
	// Hits has the best first, and is empty if nothing is relevant.
	Hits []Hit
	// Notice, unless empty, tells the user why the hits may be worse than usual.
	Notice string
	// Partial means that the index awaits Repair, and may lack documents or
	// hold ones that were deleted.
	Partial bool
}

// Relevance is that of the most relevant hit.
func (r Result) Relevance() (best Relevance) {
	for _, hit := range r.Hits {
		best = max(best, hit.Relevance)
	}
	return best
}

// queryTime is how long a search waits for the model before it goes on without.
const queryTime = 10 * time.Second

// Search ranks chunks by keywords and meaning together. If the model fails, it
// ranks by keywords and says so.
func (ix *Index) Search(ctx context.Context, q Query) (result Result, err error) {
	err = ix.read(ctx, func(s *snapshot) error {
		result = Result{Hits: []Hit{}, Partial: !s.Whole}
		v := s.view()
		if v.chunks == 0 || q.Limit < 1 {
			return nil
		}
		// The model works while the files are read.
		var query *embedded
		var notices []string
		done := make(chan struct{})
		go func() {
			defer close(done)
			query, notices = ix.store.embedQuery(ctx, q.Text, v)
		}()
		r, err := s.prepare(ctx, q)
		<-done
		if err != nil {
			return err
		}
		if result.Partial {
			notices = append(notices, "The index is being built, so results may be incomplete.")
		}
		result.Notice = strings.Join(notices, " ")
		result.Hits, err = read(ctx, r.rank(q, query))
		return err
	})
	return result, err
}

// embedded is a query's vector, and the scale of its model's cosines.
type embedded struct {
	probe segment.Probe
	scale embed.Conversion
}

// embedQuery embeds a query, or says why search is by keyword alone. The first
// query of a process also measures the scale of a model other than the built-in one.
func (s *Store) embedQuery(ctx context.Context, text string, v *view) (*embedded, []string) {
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	texts, scale := []string{text}, s.scale.Load()
	if scale == nil {
		texts = append(texts, embed.Samples()...)
	}
	vectors, err := s.embedder.Embed(ctx, texts)
	switch {
	case waiting(err):
		return nil, []string{fmt.Sprintf("Searched by keyword only: %v.", err)}
	case err != nil:
		s.log.Warn("query was not embedded", "err", err)
		return nil, []string{"Searched by keyword only: the embedding model failed, and Perch's log says why."}
	}
	if scale == nil {
		scale = new(embed.MeasureScale(vectors[1:]))
		s.scale.Store(scale)
	}
	query := &embedded{probe: segment.NewProbe(vectors[0]), scale: scale.ToBuiltin()}
	if v.pending > 0 {
		return query, []string{fmt.Sprintf("%d of %d chunks are still being embedded, and were searched by keyword only.", v.pending, v.chunks)}
	}
	return query, nil
}

func read(ctx context.Context, top []candidate) ([]Hit, error) {
	hits := make([]Hit, len(top))
	for i, c := range top {
		chunks, err := c.doc.part.Chunks(ctx, c.doc.First+c.n, 1)
		if err != nil {
			return nil, err
		}
		hits[i] = Hit{
			ID: c.doc.ID, Kind: c.doc.Kind, Version: c.doc.Version, N: c.n, Chunk: chunks[0],
			Score: float64(min(max(c.score, 0), 1)), Relevance: c.relevance,
		}
	}
	return hits, nil
}
