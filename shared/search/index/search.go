package index

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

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
}

// Result is the answer to a query.
type Result struct {
	// Hits has the best first.
	Hits []Hit
	// Notice, unless empty, tells the user why the hits may be worse than usual.
	Notice string
	// Partial means that the index awaits Repair, and may lack documents or
	// hold ones that were deleted.
	Partial bool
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
		var probe *segment.Probe
		var notices []string
		embedded := make(chan struct{})
		go func() {
			defer close(embedded)
			probe, notices = ix.store.probe(ctx, q.Text, v)
		}()
		r, err := s.prepare(ctx, q)
		<-embedded
		if err != nil {
			return err
		}
		if result.Partial {
			notices = append(notices, "The index is being built, so results may be incomplete.")
		}
		result.Notice = strings.Join(notices, " ")
		r.compare(probe)
		result.Hits, err = read(ctx, r.best(q))
		return err
	})
	return result, err
}

// probe embeds a query, or says why search is by keyword alone.
func (s *Store) probe(ctx context.Context, text string, v *view) (*segment.Probe, []string) {
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	vectors, err := s.embedder.Embed(ctx, []string{text})
	switch {
	case waiting(err):
		return nil, []string{fmt.Sprintf("Searched by keyword only: %v.", err)}
	case err != nil:
		s.log.Warn("query was not embedded", "err", err)
		return nil, []string{"Searched by keyword only: the embedding model failed, and Perch's log says why."}
	}
	probe := segment.NewProbe(vectors[0])
	if v.pending > 0 {
		return &probe, []string{fmt.Sprintf("%d of %d chunks are still being embedded, and were searched by keyword only.", v.pending, v.chunks)}
	}
	return &probe, nil
}

// ranking is the evidence about each chunk of a snapshot.
type ranking struct {
	matches
	// docs are those that pass the filter.
	docs    []ref
	vectors map[*part][]segment.Vector
	// cosine is NaN for a chunk that was not compared.
	cosine []float32
}

func (s *snapshot) prepare(ctx context.Context, q Query) (*ranking, error) {
	r := &ranking{docs: s.view().live, vectors: map[*part][]segment.Vector{}}
	if q.Filter != nil {
		r.docs = slices.DeleteFunc(slices.Clone(r.docs), func(d ref) bool { return !q.Filter(d.ID, d.Kind) })
	}
	vectors := make([][]segment.Vector, len(s.parts))
	err := s.each(func(i int, p *part) (err error) {
		vectors[i], err = p.Vectors(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, p := range s.parts {
		if p.Model == s.model {
			r.vectors[p] = vectors[i]
		}
	}
	r.matches, err = s.match(ctx, q)
	return r, err
}

// compare measures the query against every vector that the filter allows.
func (r *ranking) compare(probe *segment.Probe) {
	r.cosine = slices.Repeat([]float32{float32(math.NaN())}, len(r.score))
	if probe == nil {
		return
	}
	for _, d := range r.docs {
		vectors := r.vectors[d.part]
		for n := d.First; n < d.First+d.Count && vectors != nil; n++ {
			if probe.Fits(vectors[n]) {
				r.cosine[d.part.base+n] = probe.Cosine(vectors[n])
			}
		}
	}
}

// Keywords get a share of the score that grows with how much of the query the
// best match covers. A question in the asker's own words is then ranked mostly
// by meaning. An identifier, a name, or a word in a language that the model
// does not know gets over half, so no chunk without it outranks the best with it.
const (
	leastKeywordShare = 0.1
	mostKeywordShare  = 0.55
)

// fusion returns the score of a chunk, which is NaN if it has no evidence.
func (r *ranking) fusion() func(n int) float32 {
	var topScore, covered, topCosine float32
	for _, d := range r.docs {
		for n := d.part.base + d.First; n < d.part.base+d.First+d.Count; n++ {
			topScore, covered = max(topScore, r.score[n]), max(covered, r.covered[n])
			if r.cosine[n] > topCosine {
				topCosine = r.cosine[n]
			}
		}
	}
	share := float32(leastKeywordShare)
	if topScore > 0 {
		covered /= r.rarity
		share += (mostKeywordShare - leastKeywordShare) * covered * covered
	}
	if topCosine == 0 {
		topCosine = covered
	}
	return func(n int) float32 {
		if r.score[n] == 0 {
			return (1 - share) * r.cosine[n]
		}
		keyword, cosine := r.score[n]/topScore, r.cosine[n]
		if math.IsNaN(float64(cosine)) { // until it has a vector, its words stand in for one
			cosine = keyword * topCosine
		}
		return share*keyword + (1-share)*cosine
	}
}

type candidate struct {
	doc   ref
	n     int
	score float32
}

// best returns the top candidates. Ties go by ID, then by place in the document.
func (r *ranking) best(q Query) (top []candidate) {
	score := r.fusion()
	offer := func(c candidate) {
		if len(top) < q.Limit || c.score > top[len(top)-1].score {
			top = slices.Insert(top, sort.Search(len(top), func(i int) bool { return top[i].score < c.score }), c)
			top = top[:min(len(top), q.Limit)]
		}
	}
	for _, d := range r.docs {
		var first candidate
		for n := range d.Count {
			switch c := (candidate{d, n, score(d.part.base + d.First + n)}); {
			case math.IsNaN(float64(c.score)):
			case !q.OnePerDoc:
				offer(c)
			case first.doc.Head == nil || c.score > first.score:
				first = c
			}
		}
		if first.doc.Head != nil {
			offer(first)
		}
	}
	return top
}

func read(ctx context.Context, top []candidate) ([]Hit, error) {
	hits := make([]Hit, len(top))
	for i, c := range top {
		chunks, err := c.doc.part.Chunks(ctx, c.doc.First+c.n, 1)
		if err != nil {
			return nil, err
		}
		hits[i] = Hit{ID: c.doc.ID, Kind: c.doc.Kind, Version: c.doc.Version, N: c.n, Chunk: chunks[0], Score: float64(min(max(c.score, 0), 1))}
	}
	return hits, nil
}
