// Package pdf reads PDFs for an extract.Extractor. A PDF only says where each glyph
// is drawn, so this package works out the words, lines, tables, reading order
// and headings. It carries tables of fonts, so only a main that reads PDFs imports it.
//
// PDFium, as WebAssembly, would do the first half. It takes 4 s and 300 MB to
// compile in each process, and runs several times slower if it can be interrupted.
package pdf

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf/object"
)

// MaxPages is the limit on a PDF's pages.
const MaxPages = 20_000

// Read returns the text of a PDF. The error is a refusal, or that of ctx.
func Read(ctx context.Context, data []byte) (extract.Text, error) {
	file, err := object.Open(ctx, data)
	if err != nil {
		return extract.Text{}, err
	}
	pages := listPages(file)
	painter := newPainter(file)
	var blocks []block
	var unread unreadPages
	size, lines := 0, 0
	for i, p := range pages {
		drawn := painter.paint(p)
		if file.Err() != nil {
			break
		}
		unread.note(i+1, drawn)
		for _, b := range layOut(drawn) {
			b.page = i + 1
			blocks = append(blocks, b)
			size, lines = size+b.bytes(), lines+len(b.lines)+len(b.rows)
		}
		if size > extract.MaxTextBytes || lines > extract.MaxLines {
			return extract.Text{}, extract.Refuse(extract.TooLarge, "the file has text of more than %d MiB or %d lines, which is the limit: split it", extract.MaxTextBytes>>20, extract.MaxLines)
		}
	}
	if err := file.Err(); err != nil {
		return extract.Text{}, err
	}

	w := extract.Writer{Unit: extract.Page}
	for _, key := range []object.Name{"Title", "Subject", "Keywords"} {
		w.Metadata(file.Text(file.Dict(file.Trailer["Info"])[key]))
	}
	writeBlocks(&w, blocks)
	read, err := w.Text()
	if err != nil {
		return extract.Text{}, err
	}
	if err := unread.refusal(len(pages), read.Content != ""); err != nil {
		return extract.Text{}, err
	}
	read.Notice = unread.notice()
	return read, nil
}

// page is a page's dictionary, which is nil if it is missing, with what it inherits.
type page struct {
	dict, resources object.Dict
	box             []float64
}

func listPages(f *object.File) (pages []page) {
	const deepestTree = 100
	seen := map[object.Ref]bool{}
	var walk func(node object.Object, inherited page, depth int)
	walk = func(node object.Object, p page, depth int) {
		p.dict = f.Dict(node)
		if resources := f.Dict(p.dict["Resources"]); resources != nil {
			p.resources = resources
		}
		if box := f.Numbers(p.dict["MediaBox"], 4); box != nil {
			p.box = box
		}
		if p.dict["Kids"] == nil {
			pages = append(pages, p)
			return
		}
		if ref, isRef := node.(object.Ref); isRef {
			if seen[ref] {
				return
			}
			seen[ref] = true
		}
		for _, kid := range f.Array(p.dict["Kids"]) {
			if len(pages) > MaxPages {
				f.Fail(extract.Refuse(extract.TooLarge, "the PDF has more than %d pages, which is the limit: split it", MaxPages))
			}
			if depth < deepestTree && f.Spend(1<<10) {
				walk(kid, p, depth+1)
			}
		}
	}
	walk(f.Dict(f.Trailer["Root"])["Pages"], page{}, 0)
	return pages
}

// unreadPages are those whose text is missing, in whole or in part.
type unreadPages struct {
	damaged, scanned, unmapped []int
	// These count the glyphs of all pages.
	glyphs, unmappedGlyphs int
}

func (u *unreadPages) note(number int, d *drawing) {
	// A scanner may stamp a number or its own name on each page.
	const longestStamp = 30
	u.glyphs += len(d.glyphs)
	u.unmappedGlyphs += d.unmapped
	switch {
	case d.damaged:
		u.damaged = append(u.damaged, number)
	case d.unmapped > len(d.glyphs)/4 && d.unmapped > 10:
		u.unmapped = append(u.unmapped, number)
	case d.pictured > d.box.area()/2 && len(d.glyphs) <= longestStamp || d.pictured > 0 && len(d.glyphs) == 0:
		u.scanned = append(u.scanned, number)
	}
}

func (u *unreadPages) refusal(pages int, hasText bool) error {
	switch {
	case len(u.damaged)*10 > pages:
		return extract.Refuse(extract.Damaged, "the PDF is damaged: %s cannot be read", pageList(u.damaged))
	case u.unmapped != nil && (!hasText || u.unmappedGlyphs*10 > u.glyphs*9):
		return extract.Refuse(extract.Unsupported, "the PDF's fonts do not say which characters they show: export it again, or run OCR on it")
	case u.scanned != nil && (!hasText || len(u.scanned) == pages):
		return extract.Refuse(extract.Scanned, "the PDF is scanned: its pages are pictures with no text, so run OCR on it first")
	case !hasText:
		return extract.Refuse(extract.Empty, "the PDF has no text: its pages are blank, or their letters are drawn as shapes")
	}
	return nil
}

func (u *unreadPages) notice() string {
	var sentences []string
	add := func(pages []int, format string) {
		if pages != nil {
			sentences = append(sentences, fmt.Sprintf(format, pageList(pages)))
		}
	}
	add(u.damaged, "Text may be missing from %s, where the file is damaged.")
	add(u.scanned, "Text in the pictures on %s was not read: that needs OCR.")
	add(u.unmapped, "Text is missing from %s, where fonts do not say which characters they show.")
	return strings.Join(sentences, " ")
}

// pageList gives "page 3" or "pages 3, 7 and 12 more".
func pageList(pages []int) string {
	const mostListed = 10
	if len(pages) == 1 {
		return fmt.Sprintf("page %d", pages[0])
	}
	var numbers []string
	for _, n := range pages[:min(len(pages), mostListed)] {
		numbers = append(numbers, strconv.Itoa(n))
	}
	list := "pages " + strings.Join(numbers, ", ")
	if len(pages) > mostListed {
		list += fmt.Sprintf(" and %d more", len(pages)-mostListed)
	}
	return list
}
