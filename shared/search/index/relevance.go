package index

import "math"

// Relevance says whether a search found what was asked for. Every chunk is
// somewhat near every query, so a ranking alone cannot.
type Relevance int

// The degrees of relevance.
const (
	Irrelevant Relevance = iota
	Weak
	Relevant
)

// Notice tells a user how relevant the best hit is, and is empty if all is well.
// searched names what was searched, such as "the documents".
func (r Relevance) Notice(searched string) string {
	switch r {
	case Irrelevant:
		return "Nothing relevant was found in " + searched + "."
	case Weak:
		return "These are weak matches, and may not be what was asked for."
	}
	return ""
}

// These were fitted to the labelled sets of docs/performance.md, so that under
// 2% of the questions that have an answer are judged Irrelevant.
const (
	// The terms of the evidence, beside the cosine of the nearest chunk.
	perRareWord  = 0.04
	maxRareWords = 3
	perKnown     = 0.08
	// A query that is near all chunks has the collection's subject, and no more.
	perMeanCosine, maxMeanCosine = -0.5, 0.25
	// Among more chunks, one is nearer by chance.
	perLogChunks = -0.023
	// unrelatedChunks are added to each collection, so that a tiny one has a usable mean.
	unrelatedChunks = 10

	weakEvidence, goodEvidence = 0.18, 0.24
	// A passage says several things, so one that answers is further off than a short description that does.
	weakEvidenceInProse = 0.14

	// Without vectors, a match is weak unless it has this much of the query, or this many rare words.
	goodCoverage, goodRareWords = 0.4, 1.1
)

// survey is what a pass over the chunks that may be found has learnt.
type survey struct {
	topScore, topCosine float32
	// topCovered is the most rarity that one chunk has of the query's words.
	topCovered float32
	// compared chunks have a cosine, and sumCosine is their sum.
	compared  int
	sumCosine float64
	// coveredWithoutVector is topCovered among the other chunks.
	coveredWithoutVector float32
}

// hasEveryWord reports whether a chunk with this much rarity has the whole
// query, perhaps mistyped. The model need not know a name or a code for it to count.
func (m matches) hasEveryWord(covered float32) bool {
	return covered > 0 && covered >= 0.99*typoWeight*m.rarity
}

// byMeaning judges the chunks that have vectors.
func (r *ranking) byMeaning(prose bool) Relevance {
	if r.hasEveryWord(r.topCovered) {
		return Relevant
	}
	chunks := float64(r.compared + unrelatedChunks)
	evidence := float64(r.topCosine) +
		perMeanCosine*min(r.sumCosine/chunks, maxMeanCosine) +
		perLogChunks*math.Log(chunks)
	if r.rarity > 0 {
		evidence += perRareWord*min(float64(r.topCovered/r.rarest), maxRareWords) + perKnown*float64(r.known/r.rarity)
	}
	least := weakEvidence
	if prose {
		least = weakEvidenceInProse
	}
	switch {
	case evidence < least && !r.hasCode: // the model can make nothing of a code
		return Irrelevant
	case evidence < goodEvidence:
		return Weak
	}
	return Relevant
}

// byKeywords judges the chunks that have none. One shared word is all that many
// good answers have, so any match counts.
func (r *ranking) byKeywords() Relevance {
	switch covered := r.coveredWithoutVector; {
	case covered == 0:
		return Irrelevant
	case covered < goodCoverage*r.rarity && covered < goodRareWords*r.rarest:
		return Weak
	}
	return Relevant
}

// judge says of each candidate how relevant the search was for chunks like it:
// those with a vector, or those without.
func (r *ranking) judge(pool []candidate, prose bool) {
	byMeaning, byKeywords := r.byMeaning(prose), r.byKeywords()
	for i, c := range pool {
		pool[i].relevance = byMeaning
		if !r.hasCosine(c.at()) {
			pool[i].relevance = byKeywords
		}
	}
}
