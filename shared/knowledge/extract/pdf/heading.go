package pdf

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"perch/shared/base/text"
)

// Type is larger than the body's from largerType times its size on. From displayType on, that alone makes a heading.
const largerType, displayType = 1.08, 1.3

var (
	sectionNumber = text.LazyRegexp(`^([A-Z]|\d{1,2})(\.\d{1,2})*\.?$`)
	// noHeading finds a caption, an entry of a table of contents, a formula or an address.
	noHeading = text.LazyRegexp(`(?i)^(figure|fig\.|table|listing) ?\d|\t|(\. ?){4}|[=@]|://`)
)

// body is the type of a document's running text.
type body struct {
	size float64
	bold bool
}

func roundSize(size float64) float64 { return math.Round(size*4) / 4 }

// findBody returns the type that most text has, or a larger one that much of the running text has.
func findBody(blocks []block) body {
	all, running := map[body]int{}, map[body]int{}
	total := 0
	for _, b := range blocks {
		lines := b.lines
		for _, cells := range b.rows {
			lines = append(lines, slices.Concat(cells...)...)
		}
		for _, l := range lines {
			style := body{size: roundSize(l.size), bold: l.bold}
			all[style] += len(l.text)
			total += len(l.text)
			if len(b.lines) > 1 && !l.monospace && !l.bold && endsSentence(b.lines[len(b.lines)-1].text) {
				running[style] += len(l.text)
			}
		}
	}
	styles := slices.SortedFunc(maps.Keys(all), func(a, b body) int {
		return cmp.Or(all[b]-all[a], cmp.Compare(a.size, b.size), compareBold(a.bold, b.bold))
	})
	var found body
	for i, style := range styles {
		if i == 0 || style.size > found.size && running[style]*8 > total {
			found = style
		}
	}
	return found
}

func compareBold(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// rank says how a heading looks. A heading is inside the last one that outranks it.
type rank struct {
	size float64
	bold bool
	// depth counts the parts of its number: 2 for "4.1".
	depth int
}

func (r rank) outranks(o rank) bool {
	if r.depth > 0 && o.depth > 0 && (r.depth != o.depth || near(r.size, o.size, r.size/10)) {
		return r.depth < o.depth
	}
	return cmp.Or(cmp.Compare(r.size, o.size), compareBold(r.bold, o.bold)) > 0
}

// headingRank reports whether the first of some blocks is a heading.
func headingRank(blocks []block, body body) (rank, bool) {
	const mostLines, mostBytes = 3, 200
	b := blocks[0]
	if b.rows != nil || b.running || b.turned || len(b.lines) > mostLines || b.bytes() > mostBytes {
		return rank{}, false
	}
	first, words := b.lines[0], b.plainText()
	r := rank{size: roundSize(first.size), bold: !slices.ContainsFunc(b.lines, func(l line) bool { return !l.bold })}
	if number, _, more := strings.Cut(words, " "); more && number != "A" && number != "I" && sectionNumber().MatchString(number) {
		r.depth = strings.Count(strings.TrimSuffix(number, "."), ".") + 1
	}
	letters := len(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return r
		}
		return -1
	}, words))
	isLarger := first.size >= largerType*body.size
	switch {
	case !isLarger && (!r.bold || body.bold || first.size < 0.95*body.size || startsInLowerCase(first) || strings.HasSuffix(words, ":")):
		return r, false
	case letters < 2 || letters*3 < len(words) || strings.ContainsRune(".,;。", lastRune(words)) || bullet().MatchString(words) || noHeading().MatchString(words):
		return r, false
	case first.size >= displayType*body.size:
		return r, true
	case len(blocks) == 1 || first.monospace && !r.bold:
		return r, false
	}
	// The authors and date below a title are a little larger too, and so are the labels of a figure.
	next := blocks[1]
	startsAtMargin := b.left < next.left+2*first.size && (next.page != b.page || next.startsColumn || b.left > next.left-8*first.size)
	if !r.bold {
		return r, startsAtMargin && !near(b.centre(), next.centre(), 1) && b.lines[0].size > next.fontSize() || r.depth > 0
	}
	return r, startsAtMargin || r.depth > 0 || near(b.centre(), next.centre(), 2*first.size)
}
