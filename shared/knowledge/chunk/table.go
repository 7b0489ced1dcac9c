package chunk

import (
	"strings"

	"github.com/yuin/goldmark/ast"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
	"perch/shared/search/embed"
)

// table is a block that has one. Each field is an offset in the document.
type table struct {
	// Text may come between start and the header, whose line is followed by a rule of dashes.
	start, header, rule, rows, end int
}

var headerRule = text.LazyRegexp(`^[\s>]*\|?(\s*:?-+:?\s*\|)*\s*:?-+:?\s*\|?\s*$`)

func (b block) table(doc string) (table, bool) {
	if b.node == nil || !ast.IsParagraph(b.node) && b.node.Kind() != ast.KindTextBlock {
		return table{}, false
	}
	previous, at := -1, b.start
	for line := range strings.Lines(doc[b.start:b.end]) {
		if previous >= 0 && strings.Contains(line, "|") && headerRule().MatchString(line) {
			t := table{start: b.start, header: previous, rule: at, rows: at + len(line), end: b.end}
			return t, strings.TrimSpace(doc[t.rows:t.end]) != ""
		}
		previous, at = at, at+len(line)
	}
	return table{}, false
}

const (
	// A header may take this much of each piece. The rows of a wider table are labelled.
	maxHeaderTokens, maxHeaderBytes = 128, maxBytes / 2
	// A label is a column's name. The first cell names its row.
	maxLabelBytes, maxRowNameTokens = 100, 32
	// maxLabelled bounds how much labels can add to a document.
	maxLabelled = 2 * extract.MaxTextBytes
)

// cutTable cuts between rows, and starts each piece with the header.
func (s *splitter) cutTable(t table) {
	s.cut(t.start, t.header, lineCuts)
	s.flush()
	names := cells(s.text[t.header:t.rule])
	rule := s.text[t.rule:t.rows]
	if len(rule) > len(names)*len("| :---: ")+len("|\n") { // each dash is a token
		rule = strings.Repeat("|---", len(names)) + "|\n"
	}
	header := strings.TrimLeft(s.text[t.header:t.rule], " \t\n") + rule
	if len(header) > maxHeaderBytes || embed.Tokens(header) > maxHeaderTokens {
		header = strings.TrimSpace(text.Squeeze(s.text[t.header:t.rule])) + "\n" + strings.Repeat("|-", len(names)) + "|\n"
	}
	headerTokens := embed.Tokens(header)
	fits := len(header) <= maxHeaderBytes && headerTokens <= maxHeaderTokens

	at, headerShown := t.rows, false
	for row := range strings.Lines(s.text[t.rows:t.end]) {
		start := at
		at += len(row)
		if strings.TrimSpace(row) == "" {
			continue
		}
		if fits {
			s.header, s.headerTokens = header, headerTokens
			if s.add(start, at) {
				headerShown = true
				continue
			}
			s.endPiece()
		}
		s.addLabelled(names, start, at)
	}
	s.endPiece()
	if !headerShown { // labels leave out empty columns, and the ends of long names
		s.cut(t.header, t.rule, lineCuts)
		s.flush()
	}
}

func (s *splitter) endPiece() {
	s.flush()
	s.header, s.headerTokens = "", 0
}

// addLabelled adds a row that does not fit below its header as lines of "column: value".
// Each of its pieces starts with the first of them.
func (s *splitter) addLabelled(names []string, start, end int) {
	if s.labelled > maxLabelled {
		s.cut(start, end, lineCuts)
		s.flush()
		return
	}
	var lines strings.Builder
	for i, value := range cells(s.text[start:end]) {
		if value != "" && i < len(names) && names[i] != "" {
			lines.WriteString(text.FirstBytes(names[i], maxLabelBytes) + ": ")
		}
		if value != "" {
			lines.WriteString(value + "\n")
		}
	}
	s.labelled += lines.Len()
	row := splitter{text: lines.String(), trailTokens: s.trailTokens}
	first, rest, _ := strings.Cut(row.text, "\n")
	if tokens := embed.Tokens(first); rest != "" && tokens <= maxRowNameTokens && len(first) < maxHeaderBytes {
		row.text, row.header, row.headerTokens = rest, first+"\n", tokens
	}
	row.cut(0, len(row.text), lineCuts)
	row.flush()
	for _, piece := range row.chunks {
		s.emit(piece.Content, s.place(start, end))
	}
}

// cells splits a row at the bars that no backslash escapes.
func cells(row string) (all []string) {
	row = strings.TrimPrefix(strings.TrimSpace(row), "|")
	start := 0
	for i := range len(row) {
		if row[i] == '|' && (i == 0 || row[i-1] != '\\') {
			all, start = append(all, strings.TrimSpace(row[start:i])), i+1
		}
	}
	if start < len(row) {
		all = append(all, strings.TrimSpace(row[start:]))
	}
	return all
}
