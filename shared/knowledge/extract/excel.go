package extract

import (
	"strconv"
	"strings"

	"perch/shared/base/text"
	"perch/shared/knowledge/extract/numfmt"
)

type excelReader struct {
	*office
	w Writer
	// shared holds the strings that cells refer to by number, and styles the number formats.
	shared   []string
	styles   []*numfmt.Format
	from1904 bool
}

func readExcel(o *office) (Text, error) {
	r := excelReader{office: o, w: Writer{Unit: Row}}
	parts := o.relations(o.main)
	size := 0
	for item := range o.each(parts.first("sharedStrings"), "si") {
		r.shared = append(r.shared, richText(item))
		size += len(r.shared[len(r.shared)-1]) + len("|  ")
		if size > MaxTextBytes {
			o.fail(pastLimit("has text of", MaxTextBytes))
		}
	}
	r.readStyles(parts.first("styles"))
	for n := range o.each(o.main, "workbookPr", "sheet") {
		if n.name == "sheet" {
			r.sheet(n.attr("name"), parts.byID[n.relationID()])
		} else if isTrue(n.attr("date1904")) {
			r.from1904 = true
		}
		o.fail(r.w.Err())
	}
	return r.w.Text()
}

func (r *excelReader) readStyles(part string) {
	formats := map[int]*numfmt.Format{}
	for list := range r.each(part, "numFmts", "cellXfs") {
		for _, n := range list.children {
			id := number(n.attr("numFmtId"))
			if n.name == "numFmt" {
				formats[id] = numfmt.New(n.attr("formatCode"))
				continue
			}
			if formats[id] == nil {
				formats[id] = numfmt.New(numfmt.BuiltIn(id))
			}
			r.styles = append(r.styles, formats[id])
		}
		if list.name == "cellXfs" {
			break
		}
	}
}

// escapedCharacter is how Excel writes a character that XML cannot hold.
var escapedCharacter = text.LazyRegexp(`_x[0-9A-Fa-f]{4}_`)

// richText returns a string without its phonetic guide.
func richText(n *node) string {
	var joined strings.Builder
	for _, piece := range n.find("t", "rPh") {
		if piece.name == "t" {
			joined.WriteString(piece.text)
		}
	}
	if !strings.Contains(joined.String(), "_x") {
		return joined.String()
	}
	return escapedCharacter().ReplaceAllStringFunc(joined.String(), func(escape string) string {
		code, _ := strconv.ParseUint(escape[2:6], 16, 16) // the pattern has checked it
		return string(rune(code))
	})
}

func (r *excelReader) sheet(name, part string) {
	var table grid
	last := 0
	for n := range r.each(part, "row", "mergeCell") {
		if n.name == "mergeCell" { // these follow the rows
			from, to, _ := strings.Cut(n.attr("ref"), ":")
			column, top := cellAddress(from)
			_, bottom := cellAddress(to)
			r.fail(table.fillDown(column, top, bottom))
			continue
		}
		row := gridRow{number: max(number(n.attr("r")), last+1)}
		row.afterGap = len(table.rows) > 0 && row.number > table.rows[len(table.rows)-1].number+1
		column := 0
		for _, cell := range n.children {
			named, _ := cellAddress(cell.attr("r"))
			column = max(named, column+1)
			if value := r.value(cell); value != "" {
				row.cells = append(row.cells, gridCell{column: column, text: value})
			}
		}
		r.fail(table.add(row))
		last = row.number
	}
	const longestName = 200
	name = text.FirstBytes(text.Squeeze(Clean(name)), longestName)
	asides := r.asides(part)
	if table.rows == nil && asides == nil {
		return
	}
	r.w.next = Mark{Sheet: name, Number: 1}
	r.w.Heading(1, name)
	table.write(&r.w)
	for _, aside := range asides {
		r.w.At(aside.row)
		r.w.Paragraph(strings.ReplaceAll(aside.text, "\n", " "))
	}
}

type sheetAside struct {
	row  int
	text string
}

// asides returns a sheet's comments, and the text of its boxes and charts.
func (r *excelReader) asides(sheet string) (asides []sheetAside) {
	parts := r.relations(sheet)
	for comment := range r.each(parts.first("comments"), "comment") {
		_, row := cellAddress(comment.attr("ref"))
		asides = append(asides, sheetAside{row: row, text: "Comment on " + comment.attr("ref") + ": " + richText(comment)})
	}
	drawing := parts.first("drawing")
	graphics := r.relations(drawing)
	for anchor := range r.each(drawing, "twoCellAnchor", "oneCellAnchor", "absoluteAnchor") {
		r.pictures += len(anchor.find("blip"))
		words := shapeText(anchor)
		for _, reference := range anchor.find("chart", "relIds") {
			words += "\n" + r.graphicText(reference, graphics)
		}
		if strings.TrimSpace(words) != "" {
			asides = append(asides, sheetAside{row: number(anchor.child("from", "row").content()) + 1, text: words})
		}
	}
	return asides
}

// cellAddress reads "B7". Both count from 1, and are 0 if it is no address.
func cellAddress(address string) (column, row int) {
	letters := strings.TrimRight(address, "0123456789")
	if len(letters) > len("XFD") {
		return 0, 0
	}
	for _, letter := range strings.ToUpper(letters) {
		column = column*26 + int(letter-'A') + 1
	}
	return column, number(address[len(letters):])
}

// value returns what Excel shows in a cell.
func (r *excelReader) value(cell *node) string {
	stored := cell.child("v").content()
	switch kind := cell.attr("t"); {
	case kind == "inlineStr":
		return richText(cell.child("is"))
	case stored == "" && kind != "str" && cell.child("f").content() != "": // a program wrote it, and nothing has calculated it
		return "=" + cell.child("f").content()
	case stored == "" || kind == "str" || kind == "e":
		return stored
	case kind == "b":
		return strings.ToUpper(strconv.FormatBool(isTrue(stored)))
	case kind == "d":
		return strings.TrimSuffix(strings.TrimSuffix(stored, "Z"), "T00:00:00")
	case kind == "s":
		if i := number(strings.TrimSpace(stored)); i >= 0 && i < len(r.shared) {
			return r.shared[i]
		}
		r.fail(Refuse(Damaged, "the file is damaged: the text of cell %.20s is missing", cell.attr("r")))
		return ""
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(stored), 64)
	if err != nil {
		return stored
	}
	if style := number(cell.attr("s")); style >= 0 && style < len(r.styles) {
		return r.styles[style].Show(value, r.from1904)
	}
	return numfmt.General(value)
}
