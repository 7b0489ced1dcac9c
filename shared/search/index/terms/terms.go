// Package terms cuts text into the words that keyword search matches. Queries
// and documents go through the same function, and no text is a syntax error.
// Stored snapshots hold its output, so a change here needs them rebuilt.
package terms

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"perch/shared/base/text"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxWordBytes bounds the dictionary. A longer word is matched by its start.
const maxWordBytes = 128

// Words yields the words of text, without case or accents.
//
// An identifier gives its parts and its whole: maxRetry and max_retry both
// give max, retry and maxretry. A script that puts no spaces between words
// gives each character and each pair. A symbol such as an emoji is a word.
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		s := scanner{yield: yield}
		for rest := plain(text); rest != "" && !s.stopped; {
			r, size := utf8.DecodeRuneInString(rest)
			switch {
			case unspaced(r):
				size = s.characters(rest)
			case spaced(r):
				size = s.compound(rest)
			case r >= utf8.RuneSelf && r != utf8.RuneError && unicode.IsSymbol(r):
				s.emit(rest[:size])
			}
			rest = rest[size:]
		}
	}
}

// plain drops what a person would not type in a query: ligatures, wide forms,
// accents, optional vowel points and invisible characters.
func plain(text string) string {
	if ascii(text) {
		return text
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		switch {
		case r == '’':
			return '\''
		case r == 'ı':
			return 'i'
		case r == '\u200b': // the zero-width space parts words
			return ' '
		case r >= 0x300 && r <= 0x36f, r == 'ـ', r >= 0x591 && r <= 0x6ff && unicode.Is(unicode.Mn, r),
			r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Variation_Selector):
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

func ascii(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Korean has spaces, but joins its particles to the word before them.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Bopomofo, unicode.Yi,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
	unicode.Javanese, unicode.Balinese, unicode.Tai_Tham, unicode.New_Tai_Lue, unicode.Tai_Le,
}

func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unspacedScripts...) && !unicode.IsPunct(r))
}

func spaced(r rune) bool {
	return (unicode.IsLetter(r) || unicode.IsNumber(r) || r >= utf8.RuneSelf && unicode.IsMark(r)) && !unspaced(r)
}

type scanner struct {
	yield   func(string) bool
	stopped bool
}

func (s *scanner) emit(word string) {
	if ascii(word) {
		word = strings.ToLower(word)
	} else {
		word = cases.Fold().String(word)
	}
	if len(word) > maxWordBytes {
		word = text.FirstBytes(word, maxWordBytes)
	}
	s.stopped = s.stopped || !s.yield(word)
}

// span is the length of the start of text whose characters all pass a test.
func span(text string, test func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, test))
}

// characters emits the run of unspaced script that starts text, and returns its length.
func (s *scanner) characters(text string) int {
	run, last := text[:span(text, unspaced)], -1
	for i, r := range run {
		end := i + utf8.RuneLen(r)
		s.emit(run[i:end])
		if last >= 0 {
			s.emit(run[last:end])
		}
		last = i
	}
	return len(run)
}

const joiners = "_-.'"

// compound emits the joined words that start text, and returns their length.
func (s *scanner) compound(text string) int {
	var buf [8]string
	parts, end := buf[:0], 0
	for at := 0; ; at = len(text) - len(strings.TrimLeft(text[end:], joiners)) {
		size := span(text[at:], spaced)
		if size == 0 {
			break
		}
		end = at + size
		parts = append(parts, text[at:end])
		s.word(text[at:end])
	}
	if len(parts) > 1 {
		s.emit(strings.Join(parts, ""))
	}
	if end == 1 && (strings.HasPrefix(text[1:], "++") || strings.HasPrefix(text[1:], "#")) { // C++, C#, F#
		s.emit(text[:2])
	}
	return end
}

// word emits a word, after its parts if it is written in camel case.
func (s *scanner) word(word string) {
	start := 0
	var before rune
	for i, r := range word {
		if i > 0 && unicode.IsUpper(r) && (unicode.IsLower(before) || startsWord(word[i+utf8.RuneLen(r):])) {
			s.emit(word[start:i])
			start = i
		}
		before = r
	}
	if start > 0 {
		s.emit(word[start:])
	}
	s.emit(word)
}

// startsWord tells what follows the S of HTTPServer from what follows the L of URLs.
func startsWord(after string) bool { return span(after, unicode.IsLower) > 1 }

// Stem returns the term under which a word is indexed, so that deploys finds
// deployed. Only English endings are known.
func Stem(word string) string {
	if strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return word
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}
