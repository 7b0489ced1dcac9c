package extract

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"perch/shared/base/text"
)

// Writer builds a Text as Markdown. What it is given stays text: a paragraph that
// starts with # makes no heading. Past MaxTextBytes it writes nothing, and Err says so.
type Writer struct {
	// Unit is what At counts.
	Unit Unit

	content  strings.Builder
	metadata strings.Builder
	marks    []Mark
	// next is where the text that is written next comes from, and current where the last did.
	next, current Mark
	last          blockKind
	err           error
}

type blockKind int

const (
	otherBlock blockKind = iota
	listItem
	tableRow
)

// At says from which page, slide, line, row or cell the next text comes.
func (w *Writer) At(number int) { w.next.Number = number }

// Err returns the refusal of a text that has grown too large.
func (w *Writer) Err() error { return w.err }

// Text returns what was written.
func (w *Writer) Text() (Text, error) {
	if w.err != nil {
		return Text{}, w.err
	}
	t := Text{Content: w.content.String(), Metadata: w.metadata.String(), Unit: w.Unit, Marks: w.marks}
	if t.Content != "" {
		t.Content += "\n"
	}
	return t, nil
}

// Metadata adds words that describe the file.
func (w *Writer) Metadata(words string) {
	if w.metadata.Len() < maxMetadataBytes {
		w.metadata.WriteString(Clean(words) + " ")
	}
}

// Heading starts a section. The outermost level is 1.
func (w *Writer) Heading(level int, title string) {
	if title = text.Squeeze(Clean(title)); title != "" {
		w.block(otherBlock, strings.Repeat("#", min(max(level, 1), 6))+" "+title)
	}
}

// Paragraph writes running text, and keeps its line breaks.
func (w *Writer) Paragraph(words string) { w.block(otherBlock, escapeLines(words, "")) }

// Continue adds to the last paragraph or item, with no space, from the place that At has given since.
func (w *Writer) Continue(words string) {
	if words = escapeLines(words, ""); words != "" {
		w.mark()
		w.write(words)
	}
}

// Space parts what Continue adds from the word before it.
func (w *Writer) Space() { w.write(" ") }

var itemNumber = text.LazyRegexp(`^\d{1,9}[.)]$`)

// Item writes an entry of a list. The outermost depth is 0, and a bullet's label is "".
func (w *Writer) Item(depth int, label, words string) {
	if w.last != listItem {
		depth = 0 // an indented first item would read as code
	}
	indent := strings.Repeat("   ", min(max(depth, 0), 8))
	words = escapeLines(words, indent+"   ")
	if words == "" {
		return
	}
	if label = text.Squeeze(Clean(label)); !itemNumber().MatchString(label) {
		label = strings.TrimSpace("- " + label)
	}
	w.block(listItem, indent+label+" "+words)
}

// Code writes text whose spaces matter.
func (w *Writer) Code(language, source string) {
	source = strings.TrimRight(strings.TrimLeft(Clean(source), "\n"), " \t\n")
	if source == "" {
		return
	}
	longest, run := 2, 0
	for i := range len(source) {
		run++
		if source[i] != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	if strings.ContainsAny(language, "` \t\n\r") {
		language = ""
	}
	fence := strings.Repeat("`", longest+1)
	place := w.next
	w.block(otherBlock, fence+Clean(language))
	for _, part := range []string{source, fence} {
		w.write("\n")
		w.next = place
		w.mark()
		w.write(part)
		if w.Unit == Line && place.Number > 0 {
			place.Number += strings.Count(source, "\n")
		}
	}
}

// Row writes a row of a table. The first after any other block, or after EndTable, is the header.
func (w *Writer) Row(cells []string) {
	var row strings.Builder
	filled := 0
	for _, cell := range cells {
		if row.Len() > MaxTextBytes {
			break // write refuses it
		}
		cell = strings.ReplaceAll(text.Squeeze(Clean(cell)), "|", `\|`)
		if cell == "" {
			row.WriteString("| ")
			continue
		}
		row.WriteString("| " + cell + " ")
		filled++
	}
	if filled == 0 {
		return
	}
	isHeader, place := w.last != tableRow, w.next
	w.block(tableRow, row.String()+"|")
	if isHeader {
		w.write("\n")
		w.next = place
		w.mark()
		w.write(strings.Repeat("|---", len(cells)) + "|")
	}
}

// EndTable parts a table from one that follows it at once.
func (w *Writer) EndTable() {
	if w.last == tableRow {
		w.last = otherBlock
	}
}

// block writes Markdown as it is.
func (w *Writer) block(kind blockKind, markdown string) {
	switch {
	case markdown == "":
		return
	case w.content.Len() == 0:
	case kind == w.last && kind != otherBlock:
		w.write("\n")
	default:
		w.write("\n\n")
	}
	w.last = kind
	w.mark()
	w.write(markdown)
}

// mark records the place that At gave, unless counting on from the last mark gives it too.
func (w *Writer) mark() {
	if w.next.Number > 0 && w.next != w.current && w.err == nil {
		w.current = w.next
		w.marks = append(w.marks, Mark{Offset: w.content.Len(), Number: w.next.Number, Sheet: w.next.Sheet})
	}
}

// endedAt says on which line the last block ended, where it has joined several.
func (w *Writer) endedAt(line int) {
	if last := w.content.Len() - 1; w.current.Number != line && w.err == nil && last >= 0 {
		w.current.Number = line
		w.marks = append(w.marks, Mark{Offset: last, Number: line})
	}
}

func (w *Writer) write(markdown string) {
	if w.err == nil && (w.content.Len()+len(markdown) >= MaxTextBytes || len(w.marks) > MaxLines) {
		w.err = pastLimit("has text of", MaxTextBytes)
	}
	if w.err != nil {
		return
	}
	w.content.WriteString(markdown)
	if w.Unit == Line || w.Unit == Row {
		w.current.Number += strings.Count(markdown, "\n")
	}
}

// escapeLines squeezes each line, leaves out the blank ones, and keeps the others
// from opening a heading, a fence, a table or a block of HTML.
func escapeLines(words, indent string) string {
	var out strings.Builder
	for line := range strings.Lines(Clean(words)) {
		line = text.Squeeze(line)
		if line == "" {
			continue
		}
		if out.Len() > 0 {
			out.WriteString("\n" + indent)
		}
		if strings.ContainsAny(line[:1], "#<|") || strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") || strings.Trim(line, "-=:| ") == "" {
			out.WriteByte('\\')
		}
		out.WriteString(line)
	}
	return out.String()
}

var terminalColour = text.LazyRegexp(`\x1b\[[\d;]*[A-Za-z]`)

// Clean returns text as a person would type it into a search: valid UTF-8, with
// ligatures spelled out, accents composed, and no soft hyphens, controls or embedded images.
func Clean(words string) string {
	words = withoutEmbeddedData(words)
	if !strings.ContainsFunc(words, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' }) {
		return words
	}
	if strings.Contains(words, "\x1b") {
		words = terminalColour().ReplaceAllString(words, "")
	}
	var out strings.Builder
	for _, r := range words {
		switch {
		case r == '\u00ad' || r == '\ufeff' || r == '\u2060':
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case unicode.IsControl(r):
			out.WriteByte(' ')
		case isPresentationForm(r):
			out.WriteString(norm.NFKC.String(string(r)))
		default:
			out.WriteRune(r)
		}
	}
	return norm.NFC.String(out.String())
}

// isPresentationForm reports whether r is a shape of other characters: a ligature,
// a joined Arabic letter, or a radical that fonts share with its ideograph.
func isPresentationForm(r rune) bool {
	return r >= 0xfb00 && r <= 0xfdff || r >= 0xfe70 && r <= 0xfefc || r >= 0x2e80 && r <= 0x2fdf
}
