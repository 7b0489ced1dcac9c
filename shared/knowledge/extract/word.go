package extract

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/text"
)

// wordReader reads a document as Word shows it with all tracked changes accepted.
type wordReader struct {
	*office
	w         Writer
	relations relations
	styles    map[string]wordStyle
	numbering wordNumbering
	// notes holds the footnotes, endnotes and comments that no text has referred to yet, by kind and id.
	notes     map[string]string
	noteCount int
	// asides are the notes and text boxes of the paragraph being read, which follow it.
	asides []string
	// tableAsides are those of the table being read, and above is its last row.
	tableAsides []string
	above       []string
	titled      bool

	// A file has pages only if Word has laid it out, and left marks where they broke.
	page      int
	paginated bool
	// breakPending says that a hard break has not been followed by Word's own mark yet.
	breakPending bool
}

type wordStyle struct {
	name, basedOn string
	// The properties of its paragraphs are each "" if it inherits them.
	outlineLevel, list, listLevel string
}

// pageBreak stands for the start of a page in a paragraph's text. XML cannot hold the character.
const pageBreak = "\f"

func readWord(o *office) (Text, error) {
	r := wordReader{office: o, w: Writer{Unit: Page}, relations: o.relations(o.main), styles: map[string]wordStyle{}, notes: map[string]string{}, page: 1}
	for style := range o.each(r.relations.first("styles"), "style") {
		r.styles[style.attr("styleId")] = styleOf(style.child("pPr"), strings.ToLower(style.child("name").attr("val")), style.child("basedOn").attr("val"))
	}
	r.numbering = readWordNumbering(o, r.relations.first("numbering"))
	for _, part := range r.relations.of("footnotes", "endnotes", "comments") {
		for note := range o.each(part, "footnote", "endnote", "comment") {
			r.notes[note.name+note.attr("id")] = r.flatText(note)
		}
	}
	r.w.At(1)
	r.headersAndFooters()
	r.paginated, r.breakPending = false, false

	notice := ""
	var held *node // a paragraph whose end was deleted, so that it runs on into the next
	for n := range o.each(o.main, "p", "tr", "tblPr", "altChunk") {
		if held != nil && n.name == "p" {
			held.children = append(held.children, n.children...)
			n.children = held.children
		} else if held != nil {
			r.paragraph(held)
		}
		held = nil
		switch n.name {
		case "p":
			if n.child("pPr", "rPr", "del") != nil {
				held = n
				held.children = slices.DeleteFunc(n.children, func(c *node) bool { return c.name == "pPr" || c.name == "del" })
				r.fail(checkParagraphSize(held))
			} else {
				r.paragraph(n)
			}
		case "tr":
			r.row(n)
		case "tblPr":
			r.endTable()
		case "altChunk":
			notice = "A file that is embedded in the document was not read: open and save the document in Word."
		}
		r.fail(r.w.Err())
	}
	if held != nil {
		r.paragraph(held)
	}
	r.endTable()
	read, err := r.w.Text()
	if !r.paginated {
		read.Unit, read.Marks = "", nil
	}
	read.Notice = notice
	return read, err
}

func checkParagraphSize(p *node) error {
	const mostRuns = 10_000
	if len(p.children) > mostRuns {
		return Refuse(TooLarge, "tracked changes join more than %d pieces into one paragraph, which is the limit: accept them", mostRuns)
	}
	return nil
}

func styleOf(properties *node, name, basedOn string) wordStyle {
	return wordStyle{
		name:         name,
		basedOn:      basedOn,
		outlineLevel: properties.child("outlineLvl").attr("val"),
		list:         properties.child("numPr", "numId").attr("val"),
		listLevel:    properties.child("numPr", "ilvl").attr("val"),
	}
}

// resolve returns a paragraph's own properties over those of its styles.
func (r *wordReader) resolve(p *node) wordStyle {
	const longestChain = 20
	id := p.child("pPr", "pStyle").attr("val")
	own := styleOf(p.child("pPr"), cmp.Or(r.styles[id].name, strings.ToLower(id)), "")
	for i := 0; i < longestChain && id != ""; i++ {
		style := r.styles[id]
		if level, isHeading := strings.CutPrefix(cmp.Or(style.name, strings.ToLower(id)), "heading"); isHeading && number(strings.TrimSpace(level)) > 0 {
			style.outlineLevel = fmt.Sprint(number(strings.TrimSpace(level)) - 1)
		}
		own.outlineLevel = cmp.Or(own.outlineLevel, style.outlineLevel)
		own.list = cmp.Or(own.list, style.list)
		own.listLevel = cmp.Or(own.listLevel, style.listLevel)
		id = style.basedOn
	}
	return own
}

// headersAndFooters writes each once, before the first heading.
func (r *wordReader) headersAndFooters() {
	seen := map[string]bool{}
	for _, part := range r.relations.of("header", "footer") {
		for n := range r.each(part, "hdr", "ftr") {
			words := r.flatText(n)
			if !seen[words] && !onlyPageNumber().MatchString(words) {
				r.w.Paragraph(words)
			}
			seen[words] = true
		}
	}
}

var onlyPageNumber = text.LazyRegexp(`(?i)^(page|of|[\d\s/|-])*$`)

func (r *wordReader) paragraph(p *node) {
	style := r.resolve(p)
	if before := p.child("pPr", "pageBreakBefore"); before != nil && isTrue(cmp.Or(before.attr("val"), "1")) && r.w.content.Len() > 0 {
		r.breakPending = true
	}
	var words strings.Builder
	r.inline(p, &words)
	pages := strings.Split(words.String(), pageBreak)
	for len(pages) > 1 && strings.TrimSpace(pages[0]) == "" {
		r.page, pages = r.page+1, pages[1:]
	}
	if strings.TrimSpace(pages[0]) != "" || r.asides != nil {
		r.endTable()
	}
	r.w.At(r.page)
	label, isItem := r.numbering.next(style.list, number(style.listLevel))
	const bodyLevel = 9
	switch whole := strings.Join(pages, ""); {
	case strings.HasPrefix(style.name, "toc") || strings.HasPrefix(style.name, "contents "): // navigation
	case style.name == "title":
		r.w.Heading(1, whole)
	case style.outlineLevel != "" && number(style.outlineLevel) < bodyLevel && strings.TrimSpace(whole) != "":
		r.w.Heading(number(style.outlineLevel)+r.topLevel(), label+" "+whole)
	case style.name == "source code" || style.name == "preformatted text" || style.name == "html preformatted":
		r.w.Code("", whole)
	case isItem:
		r.w.Item(number(style.listLevel), label, pages[0])
		r.continueOn(pages)
	default:
		r.w.Paragraph(pages[0])
		r.continueOn(pages)
	}
	if style.name == "title" {
		r.titled = true
	}
	r.page += len(pages) - 1
	r.w.At(r.page)
	r.writeAsides()
}

// topLevel is the level of Heading 1, which comes below the document's title if it has one.
func (r *wordReader) topLevel() int {
	if r.titled {
		return 2
	}
	return 1
}

// continueOn writes the parts of a paragraph that are on later pages.
func (r *wordReader) continueOn(pages []string) {
	for i := 1; i < len(pages); i++ {
		if strings.TrimRight(pages[i-1], " \t\n") != pages[i-1] || strings.TrimLeft(pages[i], " \t\n") != pages[i] {
			r.w.Space()
		}
		r.w.At(r.page + i)
		r.w.Continue(pages[i])
	}
}

func (r *wordReader) writeAsides() {
	for _, aside := range r.asides {
		r.w.Paragraph(aside)
	}
	r.asides = nil
}

// endTable writes the notes of a table's cells, which would have broken it up.
func (r *wordReader) endTable() {
	for _, aside := range r.tableAsides {
		r.w.Paragraph(aside)
	}
	r.tableAsides, r.above = nil, nil
	r.w.EndTable()
}

func (r *wordReader) row(tr *node) {
	if tr.child("trPr", "del") != nil {
		return
	}
	cells := tr.find("tc")
	if r.isLayout(cells) {
		for _, n := range tr.find("tc") {
			for _, inner := range n.find("p", "tr") {
				if inner.name == "p" {
					r.paragraph(inner)
				} else {
					r.row(inner)
				}
			}
		}
		return
	}
	const widestSpan = 63
	row := make([]string, min(max(number(tr.child("trPr", "gridBefore").attr("val")), 0), widestSpan))
	breaks, startsPage := 0, false
	for _, cell := range cells {
		words := r.cellText(cell)
		breaks = max(breaks, strings.Count(words, pageBreak))
		startsPage = startsPage || strings.HasPrefix(words, pageBreak)
		words = strings.ReplaceAll(words, pageBreak, "")
		if merged := cell.child("tcPr", "vMerge"); merged != nil && merged.attr("val") != "restart" && words == "" && len(row) < len(r.above) {
			words = r.above[len(row)]
		}
		row = append(row, words)
		row = append(row, make([]string, min(max(number(cell.child("tcPr", "gridSpan").attr("val"))-1, 0), widestSpan))...)
	}
	if startsPage {
		r.page, breaks = r.page+1, breaks-1
	}
	r.w.At(r.page)
	r.w.Row(row)
	r.above, r.page = row, r.page+breaks
	r.tableAsides, r.asides = append(r.tableAsides, r.asides...), nil
}

// isLayout reports whether a row only arranges the page: it frames one cell, or a cell has a heading with its text.
func (r *wordReader) isLayout(cells []*node) bool {
	if len(cells) == 1 && r.above == nil {
		return true
	}
	return slices.ContainsFunc(cells, func(cell *node) bool {
		paragraphs := cell.find("p")
		return len(paragraphs) > 1 && slices.ContainsFunc(paragraphs, func(p *node) bool { return strings.HasPrefix(r.resolve(p).name, "heading") })
	})
}

// cellText returns the paragraphs below n, one to a line.
func (r *wordReader) cellText(n *node) string {
	var lines []string
	for _, p := range n.find("p") {
		var words strings.Builder
		r.inline(p, &words)
		style := r.resolve(p)
		if label, _ := r.numbering.next(style.list, number(style.listLevel)); label != "" {
			lines = append(lines, label)
		}
		if words.Len() > 0 {
			lines = append(lines, words.String())
		}
	}
	return strings.Join(lines, "\n")
}

// flatText returns the text of a note, a header or a text box, with its own asides.
func (r *wordReader) flatText(n *node) string {
	outer, pending := r.asides, r.breakPending
	r.asides, r.breakPending = nil, false
	words := r.cellText(n)
	words = strings.Join(append([]string{words}, r.asides...), "\n")
	r.asides, r.breakPending = outer, pending
	return strings.TrimSpace(strings.ReplaceAll(words, pageBreak, ""))
}

func (r *wordReader) inline(parent *node, words *strings.Builder) {
	for _, n := range parent.children {
		switch n.name {
		case "pPr", "rPr", "del", "moveFrom", "rt", "sdtPr":
		case "r":
			if hidden := n.child("rPr", "vanish"); hidden == nil || !isTrue(cmp.Or(hidden.attr("val"), "1")) {
				r.inline(n, words)
			}
		case "t":
			if r.breakPending {
				words.WriteString(pageBreak)
				r.breakPending = false
			}
			words.WriteString(strings.ReplaceAll(n.text, "\n", " "))
		case "tab", "ptab":
			words.WriteByte('\t')
		case "br", "cr":
			words.WriteByte('\n')
			r.breakPending = r.breakPending || n.attr("type") == "page"
		case "lastRenderedPageBreak":
			words.WriteString(pageBreak)
			r.paginated, r.breakPending = true, false
		case "noBreakHyphen":
			words.WriteByte('-')
		case "footnoteReference", "endnoteReference", "commentReference":
			r.note(n, words)
		case "txbxContent":
			box := r.flatText(n)
			r.asides = append(r.asides, box)
		case "chart", "relIds":
			r.asides = append(r.asides, r.graphicText(n, r.relations))
		case "docPr":
			if words := description(n); words != "" {
				r.asides = append(r.asides, words)
			}
		case "blip", "imagedata":
			r.pictures++
		default:
			r.inline(n, words)
		}
	}
}

func (r *wordReader) note(reference *node, words *strings.Builder) {
	key := strings.TrimSuffix(reference.name, "Reference") + reference.attr("id")
	note := r.notes[key]
	delete(r.notes, key)
	switch {
	case note == "":
	case reference.name == "commentReference":
		r.asides = append(r.asides, "Comment: "+note)
	default:
		r.noteCount++
		fmt.Fprintf(words, "[^%d]", r.noteCount)
		r.asides = append(r.asides, fmt.Sprintf("[^%d]: %s", r.noteCount, note))
	}
}
