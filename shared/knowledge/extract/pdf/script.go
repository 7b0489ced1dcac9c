package pdf

import (
	"slices"
	"unicode"
)

func isRightToLeft(r rune) bool {
	return r >= 0x590 && r <= 0x8ff && !unicode.IsDigit(r)
}

// isUnspaced reports whether r is of a script that has no spaces between its words.
func isUnspaced(r rune) bool {
	return r >= 0xe00 && (unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer) ||
		r >= 0x3000 && r <= 0x30ff || r >= 0xff00 && r <= 0xff65)
}

// readsFromRight reports whether most of a page's letters are Arabic, Hebrew or the like.
func readsFromRight(glyphs []glyph) bool {
	balance := 0
	for _, g := range glyphs {
		if r := firstRune(g.text); isRightToLeft(r) {
			balance++
		} else if unicode.IsLetter(r) {
			balance--
		}
	}
	return balance > 0
}

// inReadingOrder takes the pieces of a line from left to right, and puts them in the order in which they were typed.
func inReadingOrder(pieces []string, fromRight bool) []string {
	goesLeft := func(piece string) bool { return isRightToLeft(firstRune(piece)) }
	isLetter := func(piece string) bool { return !goesLeft(piece) && unicode.IsLetter(firstRune(piece)) }
	isDigit := func(piece string) bool { return unicode.IsDigit(firstRune(piece)) }
	if !slices.ContainsFunc(pieces, goesLeft) {
		return pieces
	}
	// Words and numbers that go to the right keep their order inside what goes to the left.
	turn := func(run []string) {
		slices.Reverse(run)
		forEachRun(run, func(piece string) bool { return isLetter(piece) || isDigit(piece) }, goesLeft, slices.Reverse)
	}
	if fromRight || !slices.ContainsFunc(pieces, isLetter) {
		turn(pieces)
	} else {
		forEachRun(pieces, goesLeft, isLetter, turn)
	}
	return pieces
}

// forEachRun visits each longest run that starts and ends with a piece that belongs, and has none that parts.
func forEachRun(pieces []string, belongs, parts func(string) bool, visit func([]string)) {
	for start := 0; start < len(pieces); start++ {
		if !belongs(pieces[start]) {
			continue
		}
		last := start
		for i := start; i < len(pieces) && !parts(pieces[i]); i++ {
			if belongs(pieces[i]) {
				last = i
			}
		}
		visit(pieces[start : last+1])
		start = last
	}
}
