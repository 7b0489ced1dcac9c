// Package chunk cuts a document's text into passages that the embedding model
// can read whole, and that make sense alone. It follows headings, pages and slides,
// and splits a code block, table or paragraph only if it cannot fit a chunk of its own.
package chunk

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
	"perch/shared/search/embed"
)

// Chunk is a passage. Its trail and content together fit embed.MaxTokens.
type Chunk struct {
	// Heading is that of the section, with its marker: "## Backups".
	Heading string
	// Trail leads to the section through those around it: "Runbook > Backups".
	Trail string
	// Content is the document's own text. Each piece of a table starts with the table's header.
	Content string
	// Place is where Content is in the file.
	Place extract.Place
	// Keywords find the chunk, but are not shown. The first chunk with content has the document's metadata.
	Keywords string
}

// Version rises when a text would be cut otherwise than it was, so that stored
// documents can be cut again. Those stored with no version had the first.
const Version = 2

const (
	// A longer heading is really a paragraph, and is treated as one.
	maxHeadingTokens, maxHeadingBytes = 48, 512
	// A longer trail loses its outermost headings.
	maxTrailTokens = 80
	// maxBytes bounds text that has few tokens for its size, as Thai has.
	maxBytes = 4096
)

// Split returns the chunks of a document, in order.
func Split(doc extract.Text) []Chunk {
	s := splitter{text: doc.Content, places: doc.Locator(), paged: doc.Unit == extract.Page || doc.Unit == extract.Slide}
	switch doc.Syntax {
	case extract.Prose:
		s.cut(0, len(s.text), plainCuts)
	case extract.Code:
		s.cut(0, len(s.text), codeCuts)
	default:
		for _, b := range markdownBlocks(s.text) {
			if h, ok := b.node.(*ast.Heading); !ok || !s.open(h, b) {
				s.addBlock(b)
			}
		}
	}
	s.close(0)
	if len(s.chunks) > 0 {
		first := slices.IndexFunc(s.chunks, func(c Chunk) bool { return c.Content != "" })
		s.chunks[max(first, 0)].Keywords = doc.Metadata
	}
	return s.chunks
}

type heading struct {
	level int
	title string
	place extract.Place
	// shown says that some chunk's trail has it, so its words can be found.
	shown bool
}

type splitter struct {
	text   string
	places extract.Locator
	// paged says that a chunk should keep to one page or slide, so that a hit cites just that.
	paged    bool
	chunks   []Chunk
	headings []heading
	// trail leads through the headings from first on, and takes trailTokens.
	trail              string
	first, trailTokens int
	// The chunk being filled is text[start:end], and has tokens.
	start, end, tokens int
	// header starts each chunk of the table being cut, and takes headerTokens.
	header       string
	headerTokens int
	// labelled counts the bytes of the rows that were too wide for their header.
	labelled int
}

// open starts a section, unless h is empty or too long to head one.
func (s *splitter) open(h *ast.Heading, b block) bool {
	var words []string
	for i := range h.Lines().Len() {
		line := h.Lines().At(i)
		words = append(words, strings.Fields(s.text[line.Start:line.Stop])...)
	}
	title := strings.Join(words, " ")
	if title == "" || len(title) > maxHeadingBytes || embed.Tokens(title) > maxHeadingTokens {
		return false
	}
	s.close(h.Level)
	s.headings = append(s.headings, heading{level: h.Level, title: title, place: s.place(b.start, b.end)})
	s.retrace()
	return true
}

// close ends the sections of a level and below.
func (s *splitter) close(level int) {
	s.flush()
	for n := len(s.headings); n > 0 && s.headings[n-1].level >= level; n-- {
		if !s.headings[n-1].shown {
			s.retrace()
			s.emit("", s.headings[n-1].place)
		}
		s.headings = s.headings[:n-1]
	}
}

func (s *splitter) retrace() {
	for s.first = range s.headings {
		var titles []string
		for _, h := range s.headings[s.first:] {
			titles = append(titles, h.title)
		}
		s.trail = strings.Join(titles, " > ")
		s.trailTokens = embed.Tokens(s.trail)
		if s.trailTokens <= maxTrailTokens {
			return
		}
	}
}

func (s *splitter) emit(content string, place extract.Place) {
	c := Chunk{Trail: s.trail, Content: content, Place: place}
	for i := s.first; i < len(s.headings); i++ {
		s.headings[i].shown = true
	}
	if n := len(s.headings); n > 0 {
		c.Heading = strings.Repeat("#", s.headings[n-1].level) + " " + s.headings[n-1].title
	}
	s.chunks = append(s.chunks, c)
}

func (s *splitter) flush() {
	if content := strings.TrimSpace(s.text[s.start:s.end]); content != "" {
		s.emit(s.header+content, s.place(s.start, s.end))
	}
	s.start, s.tokens = s.end, 0
}

// place returns where text[start:end] is in the file, without the space around it.
func (s *splitter) place(start, end int) extract.Place {
	start = end - len(strings.TrimLeftFunc(s.text[start:end], unicode.IsSpace))
	return s.places.Place(start, start+len(strings.TrimRightFunc(s.text[start:end], unicode.IsSpace)))
}

// crossesPages reports whether text[start:end] is on more than one page or slide.
func (s *splitter) crossesPages(start, end int) bool {
	if !s.paged {
		return false
	}
	place := s.place(start, end)
	return place.First != place.Last
}

// add appends text[start:end] to the chunk being filled, or starts the next
// with it. It reports false if the text is too much for any chunk.
func (s *splitter) add(start, end int) bool {
	roomBytes := maxBytes - len(s.header)
	if end-start > roomBytes {
		return false
	}
	tokens, room := embed.Tokens(s.text[start:end]), embed.MaxTokens-s.trailTokens-s.headerTokens
	if tokens > room {
		return false
	}
	if start != s.end || s.tokens+tokens > room || end-s.start > roomBytes || s.startsPage(start, end) {
		s.flush()
		s.start = start
	}
	s.end, s.tokens = end, s.tokens+tokens
	return true
}

// startsPage reports whether text[start:end] begins on another page than the chunk being filled.
func (s *splitter) startsPage(start, end int) bool {
	return s.paged && s.start < s.end && s.place(s.start, s.end).First != s.place(start, end).First
}

// cutPlace finds a place to cut text that is too long. The cut follows the pattern's first group, or else all of it.
type cutPlace func() *regexp.Regexp

var (
	// A declaration starts at the margin, below a blank line.
	declaration = text.LazyRegexp(`(\n[ \t]*\n)[^\s})\]]`)
	blankLine   = text.LazyRegexp(`\n[ \t]*\n`)
	lineEnd     = text.LazyRegexp(`\n`)
	sentenceEnd = text.LazyRegexp(`[.!?]["')\]]*[ \n]+|[。！？]`)
	space       = text.LazyRegexp(`[ \t\n]+`)
	punctuation = text.LazyRegexp(`[,;:/()<>{}、，；]`)
	character   = text.LazyRegexp(`(?s).`)

	// Each list has the best place first.
	proseCuts = []cutPlace{sentenceEnd, lineEnd, space, punctuation, character}
	plainCuts = []cutPlace{blankLine, sentenceEnd, lineEnd, space, punctuation, character}
	lineCuts  = []cutPlace{lineEnd, sentenceEnd, space, punctuation, character}
	codeCuts  = []cutPlace{declaration, blankLine, lineEnd, sentenceEnd, space, punctuation, character}
)

func (s *splitter) addBlock(b block) {
	if !s.crossesPages(b.start, b.end) && s.add(b.start, b.end) {
		return
	}
	if parts := b.parts(s.text); parts != nil {
		for _, part := range parts {
			s.addBlock(part)
		}
	} else if t, isTable := b.table(s.text); isTable {
		s.cutTable(t)
	} else if b.prose(s.text) {
		s.cut(b.start, b.end, proseCuts)
	} else {
		s.cut(b.start, b.end, lineCuts)
	}
}

func (s *splitter) cut(start, end int, places []cutPlace) {
	for start < end {
		next := end
		if match := places[0]().FindStringSubmatchIndex(s.text[start:end]); match != nil {
			next = start + match[len(match)-1]
		}
		if !s.add(start, next) {
			s.cut(start, next, places[1:])
		}
		start = next
	}
}
