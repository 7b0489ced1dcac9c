package pdf

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// block is a paragraph, which has lines, or a table, which has rows of cells of lines.
type block struct {
	box
	lines []line
	rows  [][][]line
	page  int
	// startsColumn says that it does not come just below the block before it.
	startsColumn bool
	// marginal says that it is at the very top or bottom of its page, and turned that it is at an angle to the rest.
	marginal, turned bool
	// running says that it is the header or footer of pages.
	running bool
}

func (b block) bytes() (n int) {
	for _, l := range b.lines {
		n += len(l.text)
	}
	for _, cells := range b.rows {
		for _, lines := range cells {
			n += len("| ") + block{lines: lines}.bytes()
		}
	}
	return n
}

// layOut returns a page's blocks in reading order. Text at an angle follows the rest.
func layOut(d *drawing) (blocks []block) {
	byAngle := map[int][]glyph{}
	for start := 0; start < len(d.glyphs); {
		end := start + 1
		for end < len(d.glyphs) && d.glyphs[end].angle == d.glyphs[start].angle {
			end++
		}
		byAngle[d.glyphs[start].angle] = append(byAngle[d.glyphs[start].angle], d.glyphs[start:end]...)
		start = end
	}
	angles := slices.SortedFunc(maps.Keys(byAngle), func(a, b int) int { return cmp.Or(len(byAngle[b])-len(byAngle[a]), a-b) })
	for i, angle := range angles {
		glyphs := byAngle[angle]
		lines := readLines(glyphs, uprightRules(d.rules, angle), readsFromRight(glyphs))
		var found []block
		leading := usualLeading(lines)
		for _, c := range inPageOrder(columnsOf(pieces(lines))) {
			found = append(found, c.paragraphs(leading)...)
		}
		if i == 0 {
			markMarginal(found, d.box.transformed(upright(angle)))
		}
		for _, b := range found {
			b.turned = i > 0
			blocks = append(blocks, b)
		}
	}
	return blocks
}

func uprightRules(rules []box, angle int) (standing []box) {
	turn := upright(angle)
	for _, rule := range rules {
		if turned := rule.transformed(turn); angle%90 == 0 && turned.height() > turned.width() {
			standing = append(standing, turned)
		}
	}
	slices.SortFunc(standing, func(a, b box) int { return cmp.Compare(a.left, b.left) })
	return standing
}

// pieces returns a block for each table, and one for each line that is in none.
func pieces(lines []line) (all []block) {
	add := func(loose []line) {
		for _, l := range joinNeighbours(loose) {
			all = append(all, block{box: l.box, lines: []line{l}})
		}
	}
	at := 0
	for _, rows := range findTables(lines) {
		add(lines[at:rows[0].start()])
		at = rows[len(rows)-1].end()
		grid := byColumn(lines, rows)
		if !isColumnsOfProse(grid) {
			all = append(all, block{box: cellOf(lines, rows[0].start(), at).box, rows: grid})
			continue
		}
		for column := range grid[0] {
			for _, cells := range grid {
				add(cells[column])
			}
		}
	}
	add(lines[at:])
	return all
}

// joinNeighbours joins the lines that share a baseline. A tab stands for a gap that no justified text has.
func joinNeighbours(lines []line) (joined []line) {
	const widestSpace = 3
	for len(lines) > 0 {
		whole := lines[0]
		words := []string{whole.text}
		for lines = lines[1:]; len(lines) > 0 && near(lines[0].baseline, whole.baseline, whole.size/2) && lines[0].left > whole.left; lines = lines[1:] {
			l := lines[0]
			switch gap := (l.left - whole.right) / l.size; {
			case gap > widestSpace:
				words = append(words, "\t")
			case gap > wordGap || gap < -0.5:
				words = append(words, " ")
			}
			if len(words) <= 2 && sectionNumber().MatchString(whole.text) {
				whole.size, whole.baseline, whole.bold = l.size, l.baseline, l.bold
			}
			words = append(words, l.text)
			whole.box, whole.bold, whole.monospace = whole.union(l.box), whole.bold && l.bold, whole.monospace && l.monospace
		}
		whole.text = strings.Join(words, "")
		joined = append(joined, whole)
	}
	return joined
}

// column is pieces that are drawn one below the other.
type column struct {
	box
	pieces []block
}

func columnsOf(pieces []block) (columns []column) {
	const widestGap = 4
	for i, p := range pieces {
		if i > 0 {
			c, above := &columns[len(columns)-1], pieces[i-1]
			size := min(p.fontSize(), above.fontSize())
			if gap := p.top - above.bottom; gap > -size/2 && gap < widestGap*size && c.sharedWidth(p.box) > 0 {
				c.box, c.pieces = c.union(p.box), append(c.pieces, p)
				continue
			}
		}
		columns = append(columns, column{box: p.box, pieces: []block{p}})
	}
	return columns
}

// fontSize is that of a block's first line.
func (b block) fontSize() float64 {
	if b.rows != nil {
		return slices.Concat(b.rows[0]...)[0].size
	}
	return b.lines[0].size
}

// inPageOrder keeps the order in which columns are drawn, which is nearly always the order in which
// they are read, except that none comes before one that is above it or to its left.
func inPageOrder(columns []column) (ordered []column) {
	const mostColumns = 300 // more are a map or a chart
	if len(columns) > mostColumns {
		return columns
	}
	placed := make([]bool, len(columns))
	var place func(int)
	place = func(i int) {
		placed[i] = true
		for j, other := range columns {
			c := columns[i]
			isAbove := other.bottom <= c.top && other.sharedWidth(c.box) > 0
			isLeft := other.right <= c.left && other.sharedHeight(c.box) > min(other.height(), c.height())/2
			if !placed[j] && (isAbove || isLeft) {
				place(j)
			}
		}
		ordered = append(ordered, columns[i])
	}
	for i := range columns {
		if !placed[i] {
			place(i)
		}
	}
	return ordered
}

// usualLeading returns the most common distance between baselines, in ems.
func usualLeading(lines []line) float64 {
	const steps, tightest, widest = 20, 1.15, 2.4
	counts := map[float64]int{}
	usual := tightest
	for i := 1; i < len(lines); i++ {
		leading := math.Round((lines[i].baseline-lines[i-1].baseline)/lines[i].size*steps) / steps
		if leading < 0.8 || leading > widest || endsSentence(lines[i-1].text) {
			continue
		}
		counts[leading]++
		if counts[leading] > counts[usual] {
			usual = leading
		}
	}
	return max(usual, tightest)
}

// paragraphs joins a column's lines. A line that ends short of the margin keeps a line break.
func (c column) paragraphs(leading float64) (blocks []block) {
	for i, p := range c.pieces {
		p.startsColumn = i == 0
		if i == 0 || p.rows != nil || c.pieces[i-1].rows != nil {
			blocks = append(blocks, p)
			continue
		}
		last, next, wraps := &blocks[len(blocks)-1], p.lines[0], c.wraps(i-1)
		if startsParagraph(last.lines, next, wraps, leading) {
			blocks = append(blocks, p)
			continue
		}
		last.lines[len(last.lines)-1].endsShort = !wraps || next.monospace && last.lines[len(last.lines)-1].monospace
		last.box, last.lines = last.union(p.box), append(last.lines, next)
	}
	return blocks
}

// wraps reports whether the first word of the piece after i would not have fitted at the end of i.
func (c column) wraps(i int) bool {
	const reach, narrowestColumn = 3, 15
	l, next := c.pieces[i].lines[0], c.pieces[i+1].lines[0]
	margin := l.right
	for _, p := range c.pieces[max(i-reach, 0):min(i+reach+1, len(c.pieces))] {
		if p.rows == nil && near(p.lines[0].size, l.size, l.size/20) {
			margin = max(margin, p.right)
		}
	}
	if margin-c.left < 0.4*c.width() || l.width() < narrowestColumn*l.size && !startsInLowerCase(next) { // all of them are short
		return false
	}
	word, _, _ := strings.Cut(next.text, " ")
	if isUnspaced(firstRune(word)) {
		word = "字"
	}
	width := next.width() * float64(utf8.RuneCountInString(word)) / float64(utf8.RuneCountInString(next.text))
	return l.right+1.2*width+l.size > margin
}

func startsParagraph(lines []line, next line, wraps bool, leading float64) bool {
	last := lines[len(lines)-1]
	runsOn := wraps && !endsSentence(last.text)
	distance := (next.baseline - last.baseline) / next.size
	// A sentence that plainly goes on may have a line of code or a tall formula in it.
	sizeChange, widestLeading := last.size/16, leading*1.18
	if runsOn && startsInLowerCase(next) {
		sizeChange, widestLeading = last.size/4, leading*1.5
	}
	isDash := runsOn && strings.HasPrefix(next.text, "–")
	switch {
	case !near(last.size, next.size, sizeChange) || distance > widestLeading || bullet().MatchString(next.text) && !isDash:
		return true
	case last.bold && !next.bold:
		return !wraps || !startsInLowerCase(next)
	case next.bold != last.bold || next.monospace != last.monospace:
		return !runsOn
	case next.bold && sectionNumber().MatchString(strings.Fields(next.text)[0]):
		return true
	}
	isIndented := next.left > last.left+next.size/2 && next.left < last.left+5*next.size
	return isIndented && !next.monospace && endsSentence(last.text) && (len(lines) > 1 || !wraps)
}

func endsSentence(words string) bool {
	return strings.ContainsRune(".!?:。！？؟।", lastRune(strings.TrimRight(words, `)]"'”’»」`)))
}

// markMarginal marks the short paragraphs near a page's edge that nothing lies beyond.
func markMarginal(blocks []block, page box) {
	const margin, mostLines = 0.2, 2
	highestBottom, lowestTop := math.Inf(1), math.Inf(-1)
	for _, b := range blocks {
		highestBottom, lowestTop = min(highestBottom, b.bottom), max(lowestTop, b.top)
	}
	for i, b := range blocks {
		atTop := b.top < highestBottom && b.bottom < page.top+margin*page.height()
		atBottom := b.bottom > lowestTop && b.top > page.bottom-margin*page.height()
		blocks[i].marginal = b.rows == nil && len(b.lines) <= mostLines && (atTop || atBottom)
	}
}
