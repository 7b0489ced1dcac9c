package extract

import (
	"slices"
	"strings"
)

// htmlTable is an open table, with the row being filled.
type htmlTable struct {
	// forLayout says that it only arranges the page, so its cells are read as if they stood alone.
	forLayout bool
	row       []htmlCell
	spans     rowSpans
}

type htmlCell struct {
	blocks        []htmlBlock
	columns, rows int
}

func (t *htmlTable) startCell(columns, rows int) {
	if !t.forLayout && len(t.row) < maxColumns {
		t.row = append(t.row, htmlCell{columns: columns, rows: rows})
	}
}

// holdsSections reports whether the cell is a part of the page, and no value.
func (c htmlCell) holdsSections() bool {
	const mostBlocks = 100
	n := len(c.blocks)
	return n > mostBlocks || n > 1 && c.blocks[n-2].in.heading > 0
}

// unwrap reads the rest of a table as layout, from the row being filled on.
func (r *htmlReader) unwrap(table *htmlTable, outer []*htmlTable) {
	row := table.row
	table.forLayout, table.row = true, nil
	for _, cell := range row {
		for _, b := range cell.blocks {
			r.emit(b, outer)
		}
	}
}

// isInValue reports whether a table inside these is part of a cell's value.
func isInValue(outer []*htmlTable) bool {
	return slices.ContainsFunc(outer, func(t *htmlTable) bool { return len(t.row) > 1 })
}

func (r *htmlReader) endTable() {
	if !isInValue(r.tables) {
		r.w.EndTable()
	}
}

func (r *htmlReader) endRow() {
	table, outer := r.tables[len(r.tables)-1], r.tables[:len(r.tables)-1]
	if len(table.row) == 1 && r.w.last != tableRow && table.row[0].columns <= 1 {
		r.unwrap(table, outer) // a frame around a note or a piece of code
		table.forLayout = false
		return
	}
	var cells []spanningCell
	line := 0
	for _, cell := range table.row {
		var words []string
		for _, b := range cell.blocks {
			words = append(words, b.words)
			if line == 0 {
				line = b.line
			}
		}
		cells = append(cells, spanningCell{text: strings.Join(words, " "), columns: cell.columns, rows: cell.rows})
	}
	table.row = nil
	if line == 0 {
		return
	}
	row := table.spans.place(cells)
	if isInValue(outer) {
		r.emit(htmlBlock{words: strings.Join(row, ", ") + ";", line: line}, outer)
		return
	}
	for i, around := range slices.Backward(outer) {
		r.unwrap(around, outer[:i])
	}
	r.w.At(line)
	r.w.Row(row)
}
