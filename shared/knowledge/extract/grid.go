package extract

import (
	"slices"
	"strings"
	"unicode"
)

// grid is the filled cells of a sheet or a CSV file. People put titles above a
// table, and several tables on a sheet, so its first row need not be a header.
type grid struct {
	rows  []gridRow
	bytes int
}

type gridRow struct {
	number int
	// afterGap says that an empty row comes before it.
	afterGap bool
	cells    []gridCell
}

type gridCell struct {
	column int
	text   string
}

// add keeps a row, unless it is empty.
func (g *grid) add(row gridRow) error {
	row.cells = slices.DeleteFunc(row.cells, func(c gridCell) bool { return strings.TrimSpace(c.text) == "" })
	for _, cell := range row.cells {
		g.bytes += len(cell.text) + len("|  ")
	}
	if g.bytes > MaxTextBytes {
		return pastLimit("has text of", MaxTextBytes)
	}
	if len(g.rows) > MaxLines {
		return tooManyLines()
	}
	if len(row.cells) > 0 {
		g.rows = append(g.rows, row)
	}
	return nil
}

// fillDown repeats a merged cell in the rows that it spans, so that each makes sense alone.
func (g *grid) fillDown(column, top, bottom int) error {
	byColumn := func(c gridCell, column int) int { return c.column - column }
	first, found := slices.BinarySearchFunc(g.rows, top, func(r gridRow, number int) int { return r.number - number })
	if !found {
		return nil
	}
	at, found := slices.BinarySearchFunc(g.rows[first].cells, column, byColumn)
	if !found {
		return nil
	}
	merged := g.rows[first].cells[at]
	for i := first + 1; i < len(g.rows) && g.rows[i].number <= bottom; i++ {
		at, filled := slices.BinarySearchFunc(g.rows[i].cells, column, byColumn)
		if filled {
			break
		}
		g.bytes += len(merged.text) + len("|  ")
		if g.bytes > MaxTextBytes {
			return pastLimit("has text of", MaxTextBytes)
		}
		g.rows[i].cells = slices.Insert(g.rows[i].cells, at, merged)
	}
	return nil
}

func (g *grid) write(w *Writer) {
	start := 0
	for i := range g.rows {
		if i > start && g.rows[i].afterGap && startsTable(g.rows[i-1], g.rows[i:]) {
			writeGridTable(w, g.rows[start:i])
			start = i
		}
	}
	writeGridTable(w, g.rows[start:])
}

// startsTable reports whether rows begin, perhaps below a title, with a header: words, in a
// column where the row above had a figure, or in other columns than that row had.
func startsTable(above gridRow, rows []gridRow) bool {
	if len(rows) > 1 && len(rows[0].cells) == 1 {
		rows = rows[1:]
	}
	header := rows[0].cells
	if len(rows) < 2 || len(header) < 2 || slices.ContainsFunc(header, isFigure) {
		return false
	}
	if len(above.cells) != len(header) {
		return slices.ContainsFunc(rows[1].cells, isFigure) && len(rows[1].cells) == len(header)
	}
	return slices.ContainsFunc(above.cells, isFigure)
}

func isFigure(c gridCell) bool { return !strings.ContainsFunc(c.text, unicode.IsLetter) }

// isAboveHeader reports whether a row is a title, or a fact such as "Exported | 2024-03-31", above a wider table.
func isAboveHeader(cells []gridCell, widest int) bool {
	isFact := len(cells) == 2 && widest > 2 && !isFigure(cells[0]) && (isFigure(cells[1]) || strings.HasSuffix(cells[0].text, ":"))
	return len(cells)*2 <= widest || isFact
}

func writeGridTable(w *Writer, rows []gridRow) {
	const rowsAboveHeader, longestNote = 20, 5
	widest := 0
	for _, row := range rows[:min(len(rows), rowsAboveHeader)] {
		widest = max(widest, len(row.cells))
	}
	isNote := widest == 1 && len(rows) <= longestNote
	for len(rows) > 0 && (isNote || isAboveHeader(rows[0].cells, widest)) {
		var words []string
		for _, cell := range rows[0].cells {
			words = append(words, strings.ReplaceAll(cell.text, "\n", " "))
		}
		w.At(rows[0].number)
		w.Paragraph(strings.Join(words, " "))
		rows = rows[1:]
	}

	// Columns that are empty throughout are left out.
	used := map[int]bool{}
	var columns []int
	for _, row := range rows {
		for _, cell := range row.cells {
			if !used[cell.column] {
				used[cell.column] = true
				columns = append(columns, cell.column)
			}
		}
	}
	slices.Sort(columns)
	w.EndTable()
	cells := make([]string, len(columns))
	for _, row := range rows {
		if w.Err() != nil {
			return
		}
		clear(cells)
		for _, cell := range row.cells {
			i, _ := slices.BinarySearch(columns, cell.column)
			cells[i] = cell.text
		}
		w.At(row.number)
		w.Row(cells)
	}
}
