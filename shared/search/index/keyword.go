package index

import (
	"context"
	"math"
	"slices"
	"strings"

	"perch/shared/search/index/segment"
	"perch/shared/search/index/terms"
)

// BM25's usual constants: how soon repeats stop counting, and how much length does.
const (
	saturation = 1.2
	lengthBias = 0.75
)

const (
	// typoWeight is what a guess at a word is worth beside the word itself.
	typoWeight = 0.8
	// A query gets guesses for its first maxTypos unknown words, and maxGuesses for each.
	maxTypos   = 8
	maxGuesses = 24
)

// matches is how each chunk of a snapshot answers the words of a query.
type matches struct {
	// score is BM25.
	score []float32
	// covered is the rarity of the words that the chunk has, out of rarity for all.
	covered []float32
	rarity  float32
	// known is the rarity of the words that any chunk has, and rarest that of a word which just one has.
	known, rarest float32
	// hasCode says that some chunk has a word of the query that looks like a code: 429, E4012.
	hasCode bool
}

// term is a stem's postings in each part.
type term struct {
	postings []segment.Postings
	// chunks counts the live ones, so ranks do not depend on how files were merged.
	chunks int
}

func (s *snapshot) lookUp(ctx context.Context, words []string) ([]term, error) {
	found := make([]term, len(words))
	stems := make([]string, len(words))
	for i, word := range words {
		found[i].postings, stems[i] = make([]segment.Postings, len(s.parts)), terms.Stem(word)
	}
	err := s.each(func(at int, p *part) (err error) {
		for i := 0; i < len(stems) && err == nil; i++ {
			found[i].postings[at], err = p.Postings(ctx, stems[i])
		}
		return err
	})
	lengths := s.view().lengths
	for i := range found {
		for at, p := range s.parts {
			for n := range found[i].postings[at].All() {
				if lengths[p.base+n] >= 0 {
					found[i].chunks++
				}
			}
		}
	}
	return found, err
}

func (s *snapshot) match(ctx context.Context, q Query) (matches, error) {
	v := s.view()
	m := matches{score: make([]float32, len(v.lengths)), covered: make([]float32, len(v.lengths)), rarest: v.rarity(1)}
	words := terms.Query(q.Text)
	found, err := s.lookUp(ctx, words)
	if err != nil {
		return m, err
	}
	typos := 0
	for i, t := range found {
		m.hasCode = m.hasCode || t.chunks > 0 && len(words[i]) >= 3 && strings.ContainsAny(words[i], "0123456789")
		if t.chunks > 0 || !q.Typos || terms.MaxEdits(words[i]) == 0 || typos == maxTypos {
			m.count(v, t.chunks)
			s.add(m, t, 1, nil)
			continue
		}
		typos++
		guesses, err := s.guess(ctx, words[i])
		if err != nil {
			return m, err
		}
		rarest, counted := v.chunks, make([]bool, len(v.lengths))
		for _, guess := range guesses {
			rarest = min(rarest, guess.chunks)
			s.add(m, guess, typoWeight, counted)
		}
		if len(guesses) == 0 {
			rarest = 0
		}
		m.count(v, rarest)
	}
	return m, nil
}

// count adds a word of the query, which so many chunks have.
func (m *matches) count(v *view, chunks int) {
	m.rarity += v.rarity(chunks)
	if chunks > 0 {
		m.known += v.rarity(chunks)
	}
}

// rarity is the inverse document frequency of a term that so many chunks use.
func (v *view) rarity(chunks int) float32 {
	return float32(math.Log(1 + (float64(v.chunks-chunks)+0.5)/(float64(chunks)+0.5)))
}

// add scores the chunks that use a term. Given counted, it scores each only once.
func (s *snapshot) add(m matches, t term, weight float32, counted []bool) {
	v := s.view()
	weight *= v.rarity(t.chunks)
	perTerm := saturation * lengthBias * float32(v.chunks) / float32(max(v.terms, 1))
	for at, p := range s.parts {
		for n, count := range t.postings[at].All() {
			n += p.base
			if v.lengths[n] < 0 || counted != nil && counted[n] {
				continue
			}
			if counted != nil {
				counted[n] = true
			}
			uses := float32(count)
			m.score[n] += weight * uses * (saturation + 1) / (uses + saturation*(1-lengthBias) + perTerm*float32(v.lengths[n]))
			m.covered[n] += weight
		}
	}
}

// guess returns the known terms that are the fewest edits from a word, rarest first.
func (s *snapshot) guess(ctx context.Context, word string) (guesses []term, err error) {
	for edits := 1; edits <= terms.MaxEdits(word) && len(guesses) == 0; edits++ {
		var near []string
		for _, p := range s.parts {
			known, err := p.Words(ctx)
			if err != nil {
				return nil, err
			}
			for _, other := range known {
				if terms.Within(word, other, edits) {
					near = append(near, other)
				}
			}
		}
		slices.Sort(near)
		near = slices.Compact(near)
		if guesses, err = s.lookUp(ctx, near[:min(len(near), maxGuesses)]); err != nil {
			return nil, err
		}
		guesses = slices.DeleteFunc(guesses, func(t term) bool { return t.chunks == 0 })
	}
	slices.SortStableFunc(guesses, func(a, b term) int { return a.chunks - b.chunks })
	return guesses, nil
}
