// Package wordpiece is the tokenizer of all-MiniLM-L6-v2: BERT's uncased
// WordPiece. The vocabulary is compiled in, so text can be measured before the
// model's weights have arrived.
package wordpiece

import (
	_ "embed"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The ids with a fixed meaning, and the number of ids.
const (
	Unknown = 100 // a word that the vocabulary cannot spell
	Start   = 101 // [CLS]
	End     = 102 // [SEP]
	Size    = 30522
)

// maxWordRunes is the longest word that BERT tries to spell.
const maxWordRunes = 100

//go:embed vocab.txt
var vocabText string

// vocabulary holds the pieces that begin a word apart from those that go on with one.
type vocabulary struct {
	first, rest map[string]int32
	longest     int
}

var vocab = sync.OnceValue(func() *vocabulary {
	v := &vocabulary{first: make(map[string]int32, Size), rest: make(map[string]int32, Size/4)}
	var id int32
	for piece := range strings.FieldsSeq(vocabText) {
		if tail, ok := strings.CutPrefix(piece, "##"); ok {
			v.rest[tail] = id
		} else {
			v.first[piece] = id
		}
		v.longest = max(v.longest, len(piece))
		id++
	}
	return v
})

// marker matches the tokens that are taken whole wherever they stand in a text.
var marker = regexp.MustCompile(`\[(?:PAD|UNK|CLS|SEP|MASK)\]`)

// Encode returns the ids of text, without Start and End around them.
func Encode(text string) []int32 {
	e := encoder{vocab: vocab(), ids: make([]int32, 0, len(text)/4)}
	done := 0
	for _, at := range marker.FindAllStringIndex(text, -1) {
		e.words(text[done:at[0]])
		e.ids, done = append(e.ids, e.vocab.first[text[at[0]:at[1]]]), at[1]
	}
	e.words(text[done:])
	return e.ids
}

func (e *encoder) words(text string) {
	for _, r := range norm.NFD.String(strings.ToValidUTF8(text, "\uFFFD")) { // NFD leaves what follows a cut sequence
		switch classify(r) {
		case space:
			e.endWord()
		case single:
			e.endWord()
			e.word = utf8.AppendRune(e.word, r)
			e.endWord()
		case letter:
			e.word = utf8.AppendRune(e.word, unicode.ToLower(r))
		case ignored:
		}
	}
	e.endWord()
}

type class int

const (
	letter  class = iota // part of a word
	space                // between words
	single               // a word by itself
	ignored              // accents, controls and bytes that are not UTF-8
)

func classify(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return letter
	case r == ' ', r == '\t', r == '\n', r == '\r':
		return space
	case '!' <= r && r <= '~':
		return single
	case r == utf8.RuneError, unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Mn):
		return ignored
	case unicode.IsSpace(r):
		return space
	case unicode.IsPunct(r), unicode.Is(ideographs, r):
		return single
	}
	return letter
}

// ideographs are the blocks that BERT splits into single characters.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

type encoder struct {
	vocab *vocabulary
	word  []byte
	ids   []int32
}

// endWord spells the word so far, taking the longest piece that fits each time.
func (e *encoder) endWord() {
	word, before := e.word, len(e.ids)
	e.word = e.word[:0]
	if utf8.RuneCount(word) > maxWordRunes {
		e.ids = append(e.ids, Unknown)
		return
	}
	for pieces := e.vocab.first; len(word) > 0; pieces = e.vocab.rest {
		id, n := longestPrefix(pieces, word[:min(len(word), e.vocab.longest)])
		if n == 0 {
			e.ids = append(e.ids[:before], Unknown)
			return
		}
		e.ids, word = append(e.ids, id), word[n:]
	}
}

func longestPrefix(pieces map[string]int32, word []byte) (id int32, n int) {
	for n = len(word); n > 0; n-- {
		if id, ok := pieces[string(word[:n])]; ok {
			return id, n
		}
	}
	return 0, 0
}
