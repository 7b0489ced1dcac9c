package pdf

import (
	"slices"
	"strings"
	"unicode"
)

// cell is lines[start:end] of a page: some lines that are drawn one below the other.
type cell struct {
	box
	start, end int
}

// row is cells that are drawn one beside the other. Alone, it may as well be the columns of a page.
type row struct {
	box
	cells []cell
}

// maxCellLines tells a cell from a column of the page, and maxCells bounds the work on a row.
const maxCellLines, maxCells = 25, 200

func cellOf(lines []line, start, end int) cell {
	c := cell{box: lines[start].box, start: start, end: end}
	for _, l := range lines[start:end] {
		c.box = c.union(l.box)
	}
	return c
}

func (r row) start() int { return r.cells[0].start }
func (r row) end() int   { return r.cells[len(r.cells)-1].end }

// findRows goes by the order in which programs draw a table: each cell whole, and row by row.
func findRows(lines []line) (rows []row) {
	// free is the first line that is in no row.
	for at, free := 1, 0; at < len(lines); at++ {
		start := firstCellStart(lines, free, at)
		if start == at {
			continue
		}
		if r, ok := readRow(lines, start, at); ok {
			rows, free, at = append(rows, r), r.end(), r.end()
		}
	}
	return rows
}

// firstCellStart returns where the cell starts that is to the left of lines[next], or next if there is none.
func firstCellStart(lines []line, free, next int) int {
	beside, start := lines[next], next
	for start > free && next-start <= maxCellLines {
		l := lines[start-1]
		if l.right > beside.left || start < next && !isBelow(l, lines[start], 2.5) {
			break
		}
		// A cell may start above its neighbour if that is centred, and then it also ends below.
		overhang := beside.baseline - l.baseline
		isCentred := start < next && isBelow(l, lines[start], 0.7) && overhang < lines[next-1].baseline-beside.baseline+l.size/2
		if overhang > 0.8*l.size && !isCentred {
			break
		}
		start--
	}
	if next-start > maxCellLines || start < next && lines[start].top-beside.bottom > maxCellLines/2*beside.size {
		return next
	}
	return start
}

// isBelow reports whether b comes under a, after a gap of at most so many ems.
func isBelow(a, b line, gap float64) bool {
	return b.baseline > a.baseline+a.size/2 && b.top-a.bottom < gap*a.size && a.sharedWidth(b.box) > -a.size
}

// readRow reads the row whose first cell is lines[start:next].
func readRow(lines []line, start, next int) (row, bool) {
	first := cellOf(lines, start, next)
	r := row{box: first.box, cells: []cell{first}}
	for next < len(lines) && len(r.cells) < maxCells {
		left, l := r.cells[len(r.cells)-1], lines[next]
		if l.left < left.right || l.top > r.bottom+l.size/2 || l.bottom < r.top-maxCellLines/2*l.size {
			break
		}
		end := next + 1
		for end < len(lines) && lines[end].left > left.right && isBelow(lines[end-1], lines[end], 1.5) && !startsRow(lines, end, r) {
			end++
			if end-next > maxCellLines {
				return row{}, false
			}
		}
		c := cellOf(lines, next, end)
		if c.sharedHeight(r.box) < 0 {
			break
		}
		r.box, r.cells, next = r.union(c.box), append(r.cells, c), end
	}
	// A note in the margin is in smaller type than the text beside it.
	return r, len(r.cells) > 1 && lines[start].size > 0.85*lines[r.cells[1].start].size
}

// startsRow reports whether a line that is apart from those above has another beside it, as in a
// row whose first cell is empty, or the first row of a table in a page's second column.
func startsRow(lines []line, at int, above row) bool {
	l := lines[at]
	isApart := l.top > above.bottom && len(above.cells) > 1 || !isBelow(lines[at-1], l, 0.7)
	return isApart && at+1 < len(lines) && near(lines[at+1].baseline, l.baseline, l.size/4) && lines[at+1].left > l.right
}

// isLooseLine reports whether a row may be just justified text, whose words are evenly far apart.
func isLooseLine(lines []line, r row) bool {
	if len(r.cells) < 3 || r.end()-r.start() > len(r.cells) {
		return false
	}
	size, first := lines[r.start()].size, r.cells[1].left-r.cells[0].right
	for i := 1; i < len(r.cells); i++ {
		if !near(r.cells[i].left-r.cells[i-1].right, first, size/50) || !unicode.IsLetter(firstRune(lines[r.cells[i].start].text)) {
			return false
		}
	}
	return true
}

// isNumberedHeading reports whether a row is a section's number and title, and so no part
// of the table beside it, of which neighbour starts the nearest row.
func isNumberedHeading(lines []line, r row, neighbour line) bool {
	number := lines[r.start()]
	if len(r.cells) != 2 || !sectionNumber().MatchString(number.text) || sectionNumber().MatchString(neighbour.text) {
		return false
	}
	return number.size >= largerType*neighbour.size || number.bold && strings.Count(number.text, ".") > 1
}

// continues reports whether a row is the next of the table that ends with above.
func continues(lines []line, above, r row) bool {
	a, b := lines[above.start()], lines[r.start()]
	if r.start() != above.end() || r.top < above.top || r.top-above.bottom > 3*a.size || !near(a.size, b.size, a.size/4) {
		return false
	}
	if len(r.cells) == 2 && len(above.cells) == 2 && sectionNumber().MatchString(a.text) && strings.HasPrefix(b.text, a.text+".") {
		return false // a numbered heading, and the first below it
	}
	if isNumberedHeading(lines, above, b) || isNumberedHeading(lines, r, a) {
		return false
	}
	// The gaps between their cells line up.
	shared := 0
	for i, j := 1, 1; i < len(above.cells) && j < len(r.cells); {
		if min(above.cells[i].left, r.cells[j].left) > max(above.cells[i-1].right, r.cells[j-1].right) {
			shared++
		}
		if above.cells[i].left < r.cells[j].left {
			i++
		} else {
			j++
		}
	}
	if isLooseLine(lines, above) || isLooseLine(lines, r) {
		return shared == len(above.cells)-1 && shared == len(r.cells)-1
	}
	return shared*3 >= (min(len(above.cells), len(r.cells))-1)*2
}

// findTables returns the runs of two or more rows.
func findTables(lines []line) (tables [][]row) {
	for rows := findRows(lines); len(rows) > 0; {
		n := 1
		for n < len(rows) && continues(lines, rows[n-1], rows[n]) {
			n++
		}
		// A page's header may have parts that line up with a table below it, but it is further away.
		if n > 2 && rows[1].top-rows[0].bottom > rows[2].top-rows[1].bottom+1.5*lines[rows[0].start()].size {
			n = 1
		}
		if n > 1 {
			tables = append(tables, rows[:n])
		}
		rows = rows[n:]
	}
	return tables
}

// byColumn returns the lines of each cell of a table, by row and column.
func byColumn(lines []line, rows []row) (grid [][][]line) {
	var columns []box
	for _, r := range rows {
		if len(r.cells) > len(columns) {
			columns = columns[:0]
			for _, c := range r.cells {
				columns = append(columns, c.box)
			}
		}
	}
	for _, r := range rows {
		for i := 0; len(r.cells) == len(columns) && i < len(columns); i++ {
			columns[i] = columns[i].union(r.cells[i].box)
		}
	}
	for _, r := range rows {
		placed, column := make([][]line, len(columns)), 0
		for i, c := range r.cells {
			// Each cell takes the first column that it reaches, and leaves enough for those after it.
			for column < len(columns)-(len(r.cells)-i) && c.sharedWidth(columns[column]) < min(c.sharedWidth(columns[column+1]), 0) {
				column++
			}
			placed[column] = lines[c.start:c.end]
			column++
		}
		grid = append(grid, placed)
	}
	return grid
}

// isColumnsOfProse reports whether a table is really columns of running text that were drawn line by line.
func isColumnsOfProse(grid [][][]line) bool {
	const fewestRows, fewestSpaces = 4, 3
	for column := range grid[0] {
		var all []line
		for _, cells := range grid {
			if len(cells[column]) > 1 {
				return false
			}
			all = append(all, cells[column]...)
		}
		long := len(slices.DeleteFunc(slices.Clone(all), func(l line) bool { return strings.Count(l.text, " ") < fewestSpaces }))
		if len(all) < fewestRows || long*4 < len(all)*3 {
			return false
		}
		runOn := len(all) - len(slices.DeleteFunc(slices.Clone(all), startsInLowerCase))
		if hasHeader := all[0].bold || strings.Count(all[0].text, " ") < fewestSpaces; hasHeader && runOn*2 < len(all) {
			return false
		}
	}
	return true
}

func startsInLowerCase(l line) bool { return unicode.IsLower(firstRune(l.text)) }
