package text

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	emojiStyle   = '\ufe0f'
	emojiJoiner  = '\u200d'
	brailleBlank = '\u2800'
)

// Visible writes each character that a reader would not see, or that changes
// how others are shown, as its code point: "[U+202E]".
func Visible(s string) string {
	var out strings.Builder
	for part := range VisibleParts(s) {
		out.WriteString(part)
	}
	return out.String()
}

// VisibleParts yields the parts of Visible(s), each with whether it stands for hidden characters.
func VisibleParts(s string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		start := 0
		for at := 0; at < len(s); {
			names, end := nameHidden(s, at)
			if names == "" {
				_, size := utf8.DecodeRuneInString(s[at:])
				at += size
				continue
			}
			if (at > start && !yield(s[start:at], false)) || !yield(names, true) {
				return
			}
			start, at = end, end
		}
		if start < len(s) {
			yield(s[start:], false)
		}
	}
}

// nameHidden names the hidden characters that begin at an offset, and returns where they end.
func nameHidden(s string, at int) (names string, end int) {
	var out strings.Builder
	for at < len(s) {
		r, size := utf8.DecodeRuneInString(s[at:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, "[0x%02X]", s[at])
		case isHidden(r) && !partOfEmoji(s[:at], r, s[at+size:]):
			fmt.Fprintf(&out, "[%U]", r)
		default:
			return out.String(), at
		}
		at += size
	}
	return out.String(), at
}

func isHidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r != '\n' && r != '\t' && !unicode.IsPrint(r)
	}
	return !unicode.IsPrint(r) || r == brailleBlank || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// partOfEmoji reports whether a hidden character only styles or joins the pictures beside it.
func partOfEmoji(before string, r rune, after string) bool {
	isPicture := func(r rune) bool { return r >= '\u2000' && r != utf8.RuneError && unicode.IsSymbol(r) }
	switch r {
	case emojiStyle:
		previous, _ := utf8.DecodeLastRuneInString(before)
		return isPicture(previous)
	case emojiJoiner:
		previous, _ := utf8.DecodeLastRuneInString(strings.TrimSuffix(before, string(emojiStyle)))
		next, _ := utf8.DecodeRuneInString(after)
		return isPicture(previous) && isPicture(next)
	}
	return false
}
