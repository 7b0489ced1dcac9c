// Package chunk cuts Markdown or plain text into passages that the embedding
// model can read whole. It follows headings, and splits a code block, table or
// paragraph only if it cannot fit a chunk of its own.
package chunk

import (
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"

	"perch/shared/knowledge/extract"
	"perch/shared/search/embed"
)

// Chunk is a passage. Its trail and content together fit embed.MaxTokens.
type Chunk struct {
	// Heading is that of the section, with its marker: "## Backups".
	Heading string
	// Trail leads to the section through those around it: "Runbook > Backups".
	Trail string
	// Content is the document's own text.
	Content string
	// Place is where Content is in the file.
	Place extract.Place
	// Keywords find the chunk, but are not shown. The first chunk has the document's metadata.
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
	s := splitter{text: doc.Content, places: doc.Locator()}
	for _, b := range blocks(s.text) {
		if h, ok := b.node.(*ast.Heading); !ok || !s.open(h) {
			s.addBlock(b)
		}
	}
	s.close(0)
	return s.chunks
}

type heading struct {
	level int
	title string
	// shown says that some chunk's trail has it, so its words can be found.
	shown bool
}

type splitter struct {
	text     string
	places   extract.Locator
	chunks   []Chunk
	headings []heading
	// trail leads through the headings from first on, and takes trailTokens.
	trail              string
	first, trailTokens int
	// The chunk being filled is text[start:end], and has tokens.
	start, end, tokens int
}

// open starts a section, unless h is empty or too long to head one.
func (s *splitter) open(h *ast.Heading) bool {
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
	s.headings = append(s.headings, heading{level: h.Level, title: title})
	s.retrace()
	return true
}

// close ends the sections of a level and below.
func (s *splitter) close(level int) {
	s.flush()
	for n := len(s.headings); n > 0 && s.headings[n-1].level >= level; n-- {
		if !s.headings[n-1].shown {
			s.retrace()
			s.emit("")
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

func (s *splitter) emit(content string) {
	c := Chunk{Trail: s.trail, Content: content, Place: s.places.Place(s.start, s.end)}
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
		s.emit(content)
	}
	s.start, s.tokens = s.end, 0
}

// add appends text[start:end] to the chunk being filled, or starts the next
// with it. It reports false if the text is too much for any chunk.
func (s *splitter) add(start, end int) bool {
	if end-start > maxBytes {
		return false
	}
	tokens, room := embed.Tokens(s.text[start:end]), embed.MaxTokens-s.trailTokens
	if tokens > room {
		return false
	}
	if start != s.end || s.tokens+tokens > room || end-s.start > maxBytes {
		s.flush()
		s.start = start
	}
	s.end, s.tokens = end, s.tokens+tokens
	return true
}

// Places to cut text that is too long, best first. A cut follows the match.
var (
	lineEnd     = regexp.MustCompile(`\n`)
	sentenceEnd = regexp.MustCompile(`[.!?]["')\]]*[ \n]+|[。！？]`)
	space       = regexp.MustCompile(`[ \t\n]+`)
	punctuation = regexp.MustCompile(`[,;:/()<>{}、，；]`)
	character   = regexp.MustCompile(`(?s).`)

	proseCuts = []*regexp.Regexp{sentenceEnd, lineEnd, space, punctuation, character}
	lineCuts  = slices.Concat([]*regexp.Regexp{lineEnd, sentenceEnd}, proseCuts[2:])
)

func (s *splitter) addBlock(b block) {
	if s.add(b.start, b.end) {
		return
	}
	if parts := b.parts(s.text); parts != nil {
		for _, part := range parts {
			s.addBlock(part)
		}
	} else if b.prose(s.text) {
		s.cut(b.start, b.end, proseCuts)
	} else {
		s.cut(b.start, b.end, lineCuts)
	}
}

func (s *splitter) cut(start, end int, places []*regexp.Regexp) {
	for start < end {
		next := end
		if match := places[0].FindStringIndex(s.text[start:end]); match != nil {
			next = start + match[1]
		}
		if !s.add(start, next) {
			s.cut(start, next, places[1:])
		}
		start = next
	}
}
