package extract

import (
	"fmt"
	"strings"
)

type slideReader struct {
	*office
	w         Writer
	relations relations
	// footers holds those already written, as every slide repeats them.
	footers map[string]bool
}

func readPowerPoint(o *office) (Text, error) {
	r := slideReader{office: o, w: Writer{Unit: Slide}, footers: map[string]bool{}}
	slides := o.relations(o.main)
	count := 0
	for list := range o.each(o.main, "sldIdLst") {
		for _, slide := range list.children {
			if id := slide.relationID(); id != "" { // the lists of sections have none
				count++
				r.slide(count, slides.byID[id])
				o.fail(r.w.Err())
			}
		}
	}
	return r.w.Text()
}

// placeholder returns the role of a shape on its slide: "title", "body", "ftr" and so on.
func placeholder(shape *node) string {
	role := shape.child("nvSpPr", "nvPr", "ph")
	if role != nil && role.attr("type") == "" {
		return "body"
	}
	return role.attr("type")
}

func shapeText(shape *node) string {
	var lines []string
	for _, p := range shape.find("p") {
		lines = append(lines, drawingText(p))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// slide writes the title, then the other shapes in PowerPoint's own reading order, then the notes.
func (r *slideReader) slide(n int, part string) {
	r.w.At(n)
	r.relations = r.office.relations(part)
	var title string
	var shapes []*node
	for tree := range r.each(part, "spTree") {
		for _, shape := range tree.find("sp", "graphicFrame", "pic") {
			if role := placeholder(shape); title == "" && (role == "title" || role == "ctrTitle") {
				title = shapeText(shape)
			} else {
				shapes = append(shapes, shape)
			}
		}
		break
	}
	if title == "" && r.w.content.Len() > 0 {
		title = fmt.Sprintf("Slide %d", n) // or its text would go under the last slide's title
	}
	r.w.Heading(1, title)
	for _, shape := range shapes {
		r.shape(shape)
	}
	for shape := range r.each(r.relations.first("notesSlide"), "sp") {
		if role, notes := placeholder(shape), shapeText(shape); notes != "" && (role == "body" || role == "") {
			r.w.Paragraph("Speaker notes: " + notes)
		}
	}
	for comment := range r.each(r.relations.first("comments"), "text", "txBody") {
		r.w.Paragraph("Comment: " + comment.text + shapeText(comment))
	}
}

func (r *slideReader) shape(shape *node) {
	switch role := placeholder(shape); {
	case shape.name == "pic":
		r.pictures++
		r.w.Paragraph(description(shape.child("nvPicPr", "cNvPr")))
	case shape.name == "graphicFrame":
		r.table(shape.find("tr"))
		for _, reference := range shape.find("chart", "relIds") {
			r.w.Paragraph(r.graphicText(reference, r.relations))
		}
	case role == "sldNum":
	case role == "ftr" || role == "dt":
		if footer := shapeText(shape); !r.footers[footer] {
			r.footers[footer] = true
			r.w.Paragraph(footer)
		}
	default:
		for _, p := range shape.find("p") {
			properties := p.child("pPr")
			if properties.child("buChar") != nil || properties.child("buAutoNum") != nil || role == "body" && properties.child("buNone") == nil {
				r.w.Item(number(properties.attr("lvl")), "", drawingText(p))
			} else {
				r.w.Paragraph(drawingText(p))
			}
		}
	}
}

func (r *slideReader) table(rows []*node) {
	r.w.EndTable()
	var above []string
	for _, tr := range rows {
		var row []string
		for i, cell := range tr.find("tc") {
			words := shapeText(cell)
			if words == "" && isTrue(cell.attr("vMerge")) && i < len(above) {
				words = above[i]
			}
			row = append(row, words)
		}
		r.w.Row(row)
		above = row
	}
}
