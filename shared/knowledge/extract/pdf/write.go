package pdf

import (
	"slices"
	"strings"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
)

// blockWriter writes the blocks of all pages, and joins what a column or a page has cut in two.
type blockWriter struct {
	w          *extract.Writer
	body       body
	vocabulary vocabulary
	// open holds the ranks of the headings around the next block.
	open []rank
	// header is that of the table that was written last, which ended on tablePage.
	header    []string
	tablePage int
}

func writeBlocks(w *extract.Writer, blocks []block) {
	bw := blockWriter{w: w, body: findBody(blocks)}
	blocks = withoutRunningText(blocks, bw.body.size)
	bw.vocabulary = readVocabulary(blocks)
	for ; len(blocks) > 0 && w.Err() == nil; blocks = blocks[1:] {
		b := blocks[0]
		w.At(b.page)
		if b.rows != nil {
			bw.table(b)
			continue
		}
		bw.header = nil
		if r, isHeading := headingRank(blocks, bw.body); isHeading {
			bw.heading(r, b)
		} else {
			blocks = bw.paragraph(blocks)
		}
	}
}

func (bw *blockWriter) heading(r rank, b block) {
	for len(bw.open) > 0 && !bw.open[len(bw.open)-1].outranks(r) {
		bw.open = bw.open[:len(bw.open)-1]
	}
	bw.open = append(bw.open, r)
	bw.w.Heading(len(bw.open), bw.text(b.lines))
}

// dotLeader leads the eye to a page number.
var dotLeader = text.LazyRegexp(`(?: ?\.){5,}`)

func (bw *blockWriter) text(lines []line) string {
	var joined strings.Builder
	for i, l := range lines {
		words, between := l.text, ""
		if i+1 < len(lines) {
			words, between = bw.vocabulary.join(l, lines[i+1].text)
		}
		if strings.Contains(words, "...") || strings.Contains(words, ". . .") {
			words = dotLeader().ReplaceAllString(words, " … ")
		}
		joined.WriteString(words + between)
	}
	return joined.String()
}

// paragraph writes the first block with those that continue it. It moves them
// ahead of any footnotes between, and returns the blocks from the last of them on.
func (bw *blockWriter) paragraph(blocks []block) []block {
	for isFirst := true; ; isFirst = false {
		b, next := blocks[0], continuation(blocks)
		between := ""
		if next > 0 {
			last := &b.lines[len(b.lines)-1]
			last.text, between = bw.vocabulary.join(*last, blocks[next].lines[0].text)
		}
		bw.w.At(b.page)
		switch words := bw.text(b.lines); {
		case !isFirst:
			bw.w.Continue(words)
		case bullet().MatchString(words) && words != bullet().FindString(words):
			bw.w.Item(0, "", words[len(bullet().FindString(words)):])
		default:
			bw.w.Paragraph(words)
		}
		if next == 0 {
			return blocks
		}
		if between != "" {
			bw.w.Space()
		}
		rest := blocks[next]
		copy(blocks[2:next+1], blocks[1:next])
		blocks[1] = rest
		blocks = blocks[1:]
	}
}

// continuation returns which block finishes a sentence that the first leaves open at the end of its column, or 0.
func continuation(blocks []block) int {
	const mostBetween, shortestLine = 8, 8
	b := blocks[0]
	last := b.lines[len(b.lines)-1]
	if b.running || b.turned || endsSentence(last.text) || last.monospace || last.width() < shortestLine*last.size {
		return 0
	}
	moved := false
	for i := 1; i < min(len(blocks), mostBetween); i++ {
		next := blocks[i]
		moved = moved || next.startsColumn
		switch {
		case next.rows != nil:
			return 0
		case next.running || next.turned || next.fontSize() < 0.94*last.size: // a footer or a footnote
		case moved && near(next.fontSize(), last.size, last.size/16) && startsInLowerCase(next.lines[0]) && !next.lines[0].monospace:
			return i
		default:
			return 0
		}
	}
	return 0
}

// table writes a table, or more rows of one that the page before ended with.
func (bw *blockWriter) table(b block) {
	continued := len(bw.header) == len(b.rows[0]) && b.page == bw.tablePage+1
	for i, cells := range b.rows {
		row := make([]string, len(cells))
		for column, lines := range cells {
			row[column] = bw.text(lines)
		}
		switch {
		case i > 0:
		case continued && slices.Equal(row, bw.header):
			continue
		case !continued || slices.Concat(cells...)[0].bold:
			bw.w.EndTable()
			bw.header = row
		}
		bw.w.Row(row)
	}
	bw.tablePage = b.page
}
