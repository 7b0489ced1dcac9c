package pdf

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"perch/shared/base/text"
)

// line is words on one baseline, with no wide gap or rule among them. Distances
// below are in ems: multiples of the font's size.
type line struct {
	box
	text           string
	baseline, size float64
	// bold and monospace are said of all its letters, or nearly.
	bold, monospace bool
	// endsShort says that the next line of its paragraph did not start for lack of room.
	endsShort bool
}

const (
	// A gap parts two words from wordGap on, and two cells or columns from cellGap on.
	wordGap, cellGap = 0.12, 0.9
	// A glyph reaches this far above and below its baseline.
	ascent, descent = 0.75, 0.2
)

// readLines returns the lines of glyphs that have one angle, in the order in which they are drawn.
// rules are the upright ones, from left to right. A page that reads from the right is mirrored.
func readLines(glyphs []glyph, rules []box, fromRight bool) (lines []line) {
	for len(glyphs) > 0 {
		n := sameBaseline(glyphs)
		var found []line
		for _, run := range splitAtGaps(glyphs[:n], rules) {
			if l := lineOf(run, fromRight); l.text != "" {
				found = append(found, l)
			}
		}
		slices.SortStableFunc(found, func(a, b line) int { return cmp.Compare(a.left, b.left) })
		// Text is drawn twice for a shadow, or to look bold.
		found = slices.CompactFunc(found, func(a, b line) bool { return a.text == b.text && near(a.left, b.left, a.size/4) })
		lines, glyphs = append(lines, attachLabel(found)...), glyphs[n:]
	}
	return lines
}

// sameBaseline returns how many of the first glyphs are on one baseline, or raised or lowered from it.
func sameBaseline(glyphs []glyph) int {
	main := glyphs[0]
	if len(glyphs) > 1 && isDropCap(main, glyphs[1]) {
		main = glyphs[1]
		glyphs[0].y, glyphs[0].size = main.y, main.size
	}
	for i, g := range glyphs {
		if !near(g.y, main.y, min(0.5*max(g.size, main.size), 0.9*min(g.size, main.size))) {
			return i
		}
		if g.size > main.size && g.text != " " {
			main = g
		}
	}
	return len(glyphs)
}

// isDropCap reports whether a large capital stands beside the first lines of its paragraph.
func isDropCap(capital, next glyph) bool {
	return capital.size > 1.8*next.size && unicode.IsUpper(firstRune(capital.text)) &&
		near(next.x, capital.end(), next.size) && next.y <= capital.y && next.y > capital.y-capital.size
}

func splitAtGaps(glyphs []glyph, rules []box) (runs [][]glyph) {
	if slices.ContainsFunc(glyphs, func(g glyph) bool { return isRightToLeft(firstRune(g.text)) }) {
		slices.SortStableFunc(glyphs, func(a, b glyph) int { return cmp.Compare(a.x+a.width/2, b.x+b.width/2) })
	}
	start, reach := 0, glyphs[0].end()
	for i := 1; i < len(glyphs); i++ {
		before, g := glyphs[i-1], glyphs[i]
		size, gap := max(before.size, g.size), g.x-reach
		isSpaces := before.monospace && g.monospace && g.width > 0 && near(gap/g.width, float64(int(gap/g.width+0.5)), 0.02)
		if gap > cellGap*size && !isSpaces || g.x < before.x-size || gap > wordGap*size && isRuled(rules, reach, g) {
			runs, start, reach = append(runs, glyphs[start:i]), i, g.x
		}
		reach = max(reach, g.end())
	}
	return append(runs, glyphs[start:])
}

// isRuled reports whether a rule passes between x and a glyph.
func isRuled(rules []box, x float64, g glyph) bool {
	first, _ := slices.BinarySearchFunc(rules, x, func(rule box, x float64) int { return cmp.Compare(rule.left, x) })
	for _, rule := range rules[first:] {
		if rule.left > g.x {
			break
		}
		if rule.top < g.y-g.size/2 && rule.bottom > g.y {
			return true
		}
	}
	return false
}

func lineOf(glyphs []glyph, fromRight bool) line {
	l := line{monospace: true}
	var pieces []string
	var before glyph
	spaced, least := false, leastWordGap(glyphs)
	// The size that most glyphs have wins the vote.
	votes, letters, boldLetters := 0, 0, 0
	for i, g := range glyphs {
		if g.text == "\u00ad" && i+2 < len(glyphs) && glyphs[i+1].x > g.x+g.size/5 && glyphs[i+1].text != "-" { // a hyphen that shows inside a line is a real one
			g.text = "-"
		}
		if g.text == "" { // it is unknown, but no gap
			before.width = max(before.width, g.end()-before.x)
			continue
		}
		if strings.TrimSpace(g.text) == "" {
			spaced = true
			continue
		}
		if pieces == nil {
			l.left, l.right = g.x, g.end()
		} else if g.text == before.text && g.width > 0 && near(g.x, before.x, g.width/5) {
			continue
		} else if accented, ok := withAccent(before, g); ok {
			pieces[len(pieces)-1], before = accented.text, accented
			l.right = max(l.right, accented.end())
			continue
		} else if startsWord(before, g, spaced, least) {
			pieces = append(pieces, " ")
		}
		pieces, spaced = append(pieces, g.text), false
		if g.width > 0 || len(pieces) == 1 || !unicode.IsMark(firstRune(g.text)) {
			before = g
		}
		l.left, l.right = min(l.left, g.x), max(l.right, g.end())
		if unicode.IsLetter(firstRune(g.text)) {
			letters++
			if g.bold {
				boldLetters++
			}
		}
		l.monospace = l.monospace && g.monospace
		switch {
		case votes == 0:
			l.size, l.baseline, votes = g.size, g.y, 1
		case near(g.size, l.size, l.size/50):
			votes++
		default:
			votes--
		}
	}
	l.text = strings.TrimSpace(strings.Join(inReadingOrder(pieces, fromRight), ""))
	l.bold = boldLetters*10 > letters*9
	l.top, l.bottom = l.baseline-ascent*l.size, l.baseline+descent*l.size
	if fromRight {
		l.left, l.right = -l.right, -l.left
	}
	return l
}

// leastWordGap is wordGap, or more where all letters are spaced out.
func leastWordGap(glyphs []glyph) float64 {
	const sample, widestTracking = 12, 0.35
	var gaps []float64
	for i := 1; i < min(len(glyphs), sample); i++ {
		if unicode.IsLetter(firstRune(glyphs[i-1].text)) && unicode.IsLetter(firstRune(glyphs[i].text)) {
			gaps = append(gaps, (glyphs[i].x-glyphs[i-1].end())/glyphs[i].size)
		}
	}
	slices.Sort(gaps)
	if len(gaps) >= 4 && gaps[0] > wordGap/3 && gaps[len(gaps)/2] < widestTracking {
		return gaps[len(gaps)/2] + wordGap
	}
	return wordGap
}

// startsWord reports whether g starts a word. spaced says that a space is drawn before it.
func startsWord(before, g glyph, spaced bool, least float64) bool {
	gap := (g.x - before.end()) / max(before.size, g.size)
	switch {
	case spaced:
		return gap > 0.03 || gap < -0.3 // some programs kern with spaces
	case isUnspaced(lastRune(before.text)) && isUnspaced(firstRune(g.text)):
		return gap > 0.6
	case gap > least:
		return true
	}
	// A footnote's number is no part of the word beside it.
	isRaised := func(a, b glyph) bool {
		return a.size < 0.9*b.size && a.y < b.y-0.15*b.size && unicode.IsDigit(firstRune(a.text))
	}
	return isRaised(g, before) && !unicode.IsDigit(lastRune(before.text)) || isRaised(before, g) && unicode.IsLetter(firstRune(g.text))
}

// withAccent joins a letter and an accent that is drawn over it, as TeX does.
func withAccent(a, b glyph) (glyph, bool) {
	if min(a.end(), b.end())-max(a.x, b.x) < min(a.width, b.width)/2 {
		return glyph{}, false
	}
	if combining(b.text) != "" {
		a, b = b, a
	}
	mark := combining(a.text)
	if mark == "" || !unicode.IsLetter(firstRune(b.text)) {
		return glyph{}, false
	}
	b.text = strings.ReplaceAll(b.text, "ı", "i") + mark
	return b, true
}

func combining(accent string) string {
	const spacing, marks = "`´ˆ˜¯˘˙¨˚˝ˇ¸˛^~", "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328\u0302\u0303"
	if i := slices.Index([]rune(spacing), firstRune(accent)); i >= 0 && utf8.RuneCountInString(accent) == 1 {
		return string([]rune(marks)[i])
	}
	return ""
}

var (
	bullet = text.LazyRegexp(`^[•◦▪▫■□●○‣⁃∙·➢➤►▶✓✔❖–*-]( |$)`)
	label  = text.LazyRegexp(`^(\(?(\d{1,3}|[a-zA-Z]|[ivx]{1,5})[.)]|\[\d{1,3}\]|\d{1,2}(\.\d{1,2})+\.|o)$`)
)

// attachLabel joins a bullet or an item's number to its text, so that a list is not taken for a table.
func attachLabel(lines []line) []line {
	const widestIndent = 4
	if len(lines) < 2 || lines[1].left-lines[0].right > widestIndent*lines[1].size {
		return lines
	}
	mark := lines[0].text
	if utf8.RuneCountInString(mark) == 1 && bullet().MatchString(mark) || len(lines) == 2 && label().MatchString(mark) {
		lines[1].text, lines[1].left = mark+" "+lines[1].text, lines[0].left
		return lines[1:]
	}
	return lines
}

func firstRune(s string) rune {
	r, _ := utf8.DecodeRuneInString(s)
	return r
}

func lastRune(s string) rune {
	r, _ := utf8.DecodeLastRuneInString(s)
	return r
}
