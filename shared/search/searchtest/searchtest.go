// Package searchtest measures how honestly a search says that nothing is relevant.
package searchtest

import (
	"fmt"
	"strings"

	"perch/shared/search/index"
)

// Unanswerable is the questions to which a collection has no answer.
type Unanswerable struct {
	// Near ones are what its readers might well ask of it. Far ones are sensible, on another subject.
	Near, Far, Nonsense []string
}

// Count is what searches said of some questions.
type Count struct{ Asked, Nothing, Weak int }

// Add counts a search, by its hits and its notice. Having no hits counts only if the notice says why.
func (c *Count) Add(hits int, notice string) {
	c.Asked++
	switch {
	case hits == 0 && strings.HasPrefix(notice, "Nothing relevant"):
		c.Nothing++
	case strings.HasPrefix(notice, index.Weak.Notice("")):
		c.Weak++
	}
}

// Plus adds two counts.
func (c Count) Plus(other Count) Count {
	return Count{Asked: c.Asked + other.Asked, Nothing: c.Nothing + other.Nothing, Weak: c.Weak + other.Weak}
}

// Share is the part of the questions that got "nothing relevant".
func (c Count) Share() float64 { return float64(c.Nothing) / float64(c.Asked) }

func (c Count) String() string { return fmt.Sprintf("%d+%d/%d", c.Nothing, c.Weak, c.Asked) }

// Honesty is a Count for each sort of question.
type Honesty struct{ Answerable, Near, Far, Nonsense Count }

// Ask counts what a search says of questions with no answer.
func (h *Honesty) Ask(questions Unanswerable, search func(text string) (hits int, notice string)) {
	for count, texts := range map[*Count][]string{&h.Near: questions.Near, &h.Far: questions.Far, &h.Nonsense: questions.Nonsense} {
		for _, text := range texts {
			count.Add(search(text))
		}
	}
}

// Plus adds two tallies.
func (h Honesty) Plus(other Honesty) Honesty {
	return Honesty{
		Answerable: h.Answerable.Plus(other.Answerable), Near: h.Near.Plus(other.Near),
		Far: h.Far.Plus(other.Far), Nonsense: h.Nonsense.Plus(other.Nonsense),
	}
}

// Unanswerable is the count of all three sorts.
func (h Honesty) Unanswerable() Count { return h.Near.Plus(h.Far).Plus(h.Nonsense) }

func (h Honesty) String() string {
	return fmt.Sprintf("nothing+weak/asked: answerable %v, unanswerable %v (near %v, far %v, nonsense %v)", h.Answerable, h.Unanswerable(), h.Near, h.Far, h.Nonsense)
}
