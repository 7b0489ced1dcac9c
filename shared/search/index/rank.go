package index

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"perch/shared/search/index/segment"
)

// poolSize is how many of the best chunks are ranked again.
const poolSize = 100

// ranking is the evidence about each chunk of a snapshot.
type ranking struct {
	matches
	survey
	// docs are those that pass the filter.
	docs    []ref
	vectors map[*part][]segment.Vector
	// cosine is on the built-in model's scale, and NaN for a chunk that was not compared.
	cosine []float32
}

func (r *ranking) hasCosine(at int) bool { return !math.IsNaN(float64(r.cosine[at])) }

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
	r.cosine = slices.Repeat([]float32{float32(math.NaN())}, len(r.score))
	return r, err
}

// rank returns the hits of a query, best first. m is nil if the query has no vector.
func (r *ranking) rank(q Query, m *embedded) []candidate {
	r.compare(m)
	pool := r.best(max(q.Limit, poolSize), q.OnePerDoc)
	if len(pool) == 0 {
		return nil
	}
	r.judge(pool, q.Prose)
	top := pool[0].score
	r.feedBack(pool, m)
	if q.Prose {
		r.liftNeighbours(pool)
	}
	slices.SortStableFunc(pool, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	// The best hit keeps the best score so far, so that scores still say how
	// well the query was met, and those of two indexes compare.
	if raised := pool[0].score; raised > top && top > 0 {
		for i := range pool {
			pool[i].score *= top / raised
		}
	}
	pool = slices.DeleteFunc(pool, func(c candidate) bool {
		return c.relevance == Irrelevant && !q.KeepIrrelevant || q.MinLikeness > 0 && r.likeness(c.at()) < q.MinLikeness
	})
	return pool[:min(len(pool), q.Limit)]
}

// compare measures the query against every vector that the filter allows, and takes the survey.
func (r *ranking) compare(m *embedded) {
	var found survey
	for _, d := range r.docs {
		var vectors []segment.Vector
		if m != nil {
			vectors = r.vectors[d.part]
		}
		for n := d.First; n < d.First+d.Count; n++ {
			at := d.part.base + n
			covered := r.covered[at]
			// These seldom hold, and so are faster than max.
			if covered > found.topCovered {
				found.topCovered = covered
			}
			if r.score[at] > found.topScore {
				found.topScore = r.score[at]
			}
			if vectors == nil || !m.probe.Fits(vectors[n]) {
				found.coveredWithoutVector = max(found.coveredWithoutVector, covered)
				continue
			}
			cosine := m.scale.Of(m.probe.Cosine(vectors[n]))
			r.cosine[at] = cosine
			found.compared++
			found.sumCosine += float64(cosine)
			if cosine > found.topCosine {
				found.topCosine = cosine
			}
		}
	}
	r.survey = found
}

// likeness is a chunk's cosine or, if it has none, how much of the query it has.
func (r *ranking) likeness(at int) float64 {
	if r.hasCosine(at) {
		return float64(r.cosine[at])
	}
	return float64(r.covered[at] / r.rarity)
}

// exactness is from 0, for a question in the asker's own words, to 1, for a
// query that one chunk has all of: an identifier, a name, or a word in a
// language that the model does not know.
func (r *ranking) exactness() float32 {
	if r.topScore == 0 {
		return 0
	}
	coverage := r.topCovered / r.rarity
	return coverage * coverage
}

// Keywords get a share of the score that grows with the query's exactness. At
// its most it is over half, so no chunk without the words outranks the best with them.
const (
	leastKeywordShare = 0.05
	mostKeywordShare  = 0.55
)

// fusion makes one score of a chunk's BM25 and its cosine.
type fusion struct {
	perKeyword, perCosine float32
	// standIn, times its BM25, is the cosine of a chunk that has no vector yet.
	standIn float32
}

func (r *ranking) fusion() fusion {
	share := leastKeywordShare + (mostKeywordShare-leastKeywordShare)*r.exactness()
	f := fusion{perCosine: 1 - share}
	if r.topScore > 0 {
		f.perKeyword = share / r.topScore
		f.standIn = cmp.Or(r.topCosine, r.topCovered/r.rarity) / r.topScore
	}
	return f
}

// of is NaN for a chunk that has no evidence.
func (f fusion) of(keywords, cosine float32) float32 {
	if math.IsNaN(float64(cosine)) && keywords > 0 {
		cosine = f.standIn * keywords
	}
	return f.perKeyword*keywords + f.perCosine*cosine
}

type candidate struct {
	doc ref
	// n is the chunk's place in its document.
	n         int
	score     float32
	relevance Relevance
}

// at is the chunk's number in the snapshot.
func (c candidate) at() int { return c.doc.part.base + c.doc.First + c.n }

// best returns the top candidates. Ties go by ID, then by place in the document.
func (r *ranking) best(limit int, onePerDoc bool) (top []candidate) {
	fusion, toBeat := r.fusion(), float32(math.Inf(-1))
	add := func(c candidate) {
		top = slices.Insert(top, sort.Search(len(top), func(i int) bool { return top[i].score < c.score }), c)
		if len(top) >= limit {
			top, toBeat = top[:limit], top[limit-1].score
		}
	}
	for _, d := range r.docs {
		first, start := candidate{score: toBeat}, d.part.base+d.First
		for n := range d.Count {
			switch score := fusion.of(r.score[start+n], r.cosine[start+n]); { // NaN beats nothing
			case onePerDoc && score > first.score:
				first = candidate{doc: d, n: n, score: score}
			case !onePerDoc && score > toBeat:
				add(candidate{doc: d, n: n, score: score})
			}
		}
		if first.doc.Head != nil {
			add(first)
		}
	}
	return top
}

const (
	// feedbackChunks of the best stand for the answer. One that scores
	// feedbackSpread below the first counts for about a third as much.
	feedbackChunks, feedbackSpread = 5, 0.05
	// neighbourLift is how far a chunk moves towards the score of a better one beside it.
	neighbourLift = 0.4
)

// feedBack scores the pool again, by nearness to the query and to the best
// chunks in equal parts. Those use the documents' words, as the asker may not.
// It leaves alone a pool in which a chunk has no vector, which would lose by it.
func (r *ranking) feedBack(pool []candidate, m *embedded) {
	if slices.ContainsFunc(pool, func(c candidate) bool { return !r.hasCosine(c.at()) }) {
		return
	}
	vectorOf := func(c candidate) segment.Vector { return r.vectors[c.doc.part][c.doc.First+c.n] }
	var vectors []segment.Vector
	var weights []float32
	for _, c := range pool[:min(len(pool), feedbackChunks)] {
		vectors = append(vectors, vectorOf(c))
		weights = append(weights, float32(math.Exp(float64(c.score-pool[0].score)/feedbackSpread)))
	}
	answer, fusion := segment.NewProbe(segment.Mean(vectors, weights)), r.fusion()
	for i, c := range pool {
		toAnswer := m.scale.Of(answer.Cosine(vectorOf(c)))
		pool[i].score = fusion.of(r.score[c.at()], (r.cosine[c.at()]+toAnswer)/2)
	}
}

// liftNeighbours raises the chunks beside a better one, since an answer often
// goes on in the next. An exact query wants the chunks that have its words instead.
func (r *ranking) liftNeighbours(pool []candidate) {
	before := make(map[int]candidate, len(pool))
	for _, c := range pool {
		before[c.at()] = c
	}
	lift := neighbourLift * (1 - r.exactness())
	for i, c := range pool {
		best := c.score
		for _, at := range []int{c.at() - 1, c.at() + 1} {
			if other := before[at]; other.doc == c.doc {
				best = max(best, other.score)
			}
		}
		pool[i].score += lift * (best - c.score)
	}
}
