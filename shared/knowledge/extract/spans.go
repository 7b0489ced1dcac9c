package extract

import "strconv"

// spanningCell is a cell that may cover several columns and rows. 0 counts as 1.
type spanningCell struct {
	text          string
	columns, rows int
}

// rowSpans holds, by column, the cells that reach into the next rows.
type rowSpans []spanningCell

// place puts the cells of a row under their columns. A cell that covers several
// rows is repeated in each, so that every row stands alone.
func (s *rowSpans) place(cells []spanningCell) (row []string) {
	const widestSpan = 100
	inherit := func() {
		for len(row) < len(*s) && (*s)[len(row)].rows > 1 {
			above := &(*s)[len(row)]
			above.rows--
			row = append(row, above.text)
		}
	}
	for _, cell := range cells {
		inherit()
		for range max(min(cell.columns, widestSpan, maxColumns-len(row)), 1) {
			if len(*s) == len(row) {
				*s = append(*s, spanningCell{})
			}
			(*s)[len(row)] = cell
			row = append(row, cell.text)
			cell.text = ""
		}
	}
	inherit()
	return row
}

// number returns the value of an attribute, or 0 if it is no small whole number.
func number(attribute string) int {
	n, err := strconv.ParseInt(attribute, 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}
