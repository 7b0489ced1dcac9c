package pdf

import (
	"math"
	"strings"

	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf/object"
)

// glyph is a piece of text on the page. x and y are the start of its baseline, once it is turned upright.
type glyph struct {
	text              string
	x, y, width, size float64
	angle             int
	bold, monospace   bool
}

func (g glyph) end() float64 { return g.x + g.width }

// maxGlyphs is the limit on the characters of one page.
const maxGlyphs = 500_000

func (p *painter) operateText(operator object.Keyword, n matrix, last object.Object) {
	const fillAndStroke = 2
	switch operator {
	case "BT":
		p.textMatrix, p.lineMatrix = identity, identity
		p.texts++
	case "Tm":
		p.textMatrix, p.lineMatrix = n, n
	case "Td":
		p.nextLine(n[0], n[1])
	case "TD":
		p.leading = -n[1]
		p.nextLine(n[0], n[1])
	case "T*":
		p.nextLine(0, -p.leading)
	case "Tc":
		p.charSpacing = n[0]
	case "Tw":
		p.wordSpacing = n[0]
	case "Tz":
		p.stretch = n[0] / 100
	case "TL":
		p.leading = n[0]
	case "Ts":
		p.rise = n[0]
	case "Tr":
		p.outlined = n[0] == fillAndStroke
	case `"`:
		p.wordSpacing, p.charSpacing = n[0], n[1]
		fallthrough
	case "'":
		p.nextLine(0, -p.leading)
		p.show(object.Array{last})
	case "Tj":
		p.show(object.Array{last})
	case "TJ":
		p.show(p.file.Array(last))
	}
}

func (p *painter) nextLine(x, y float64) {
	p.lineMatrix = translation(x, y).then(p.lineMatrix)
	p.textMatrix = p.lineMatrix
}

// show draws strings, and moves back by the numbers between them.
func (p *painter) show(parts object.Array) {
	if p.font == nil {
		p.font = p.loader.Load(nil)
	}
	// Glyphs advance along one axis of the text's own space.
	along := point{x: p.stretch}
	if p.font.Vertical {
		along = point{y: -1}
	}
	toPage := p.textMatrix.then(p.transform)
	origin, ahead := toPage.apply(0, p.rise), toPage.apply(along.x, along.y+p.rise)
	step := point{x: ahead.x - origin.x, y: ahead.y - origin.y}
	unit, direction := math.Hypot(step.x, step.y), math.Copysign(1, p.size)
	g := glyph{
		size:      math.Abs(p.size*p.stretch) * p.font.Scale * toPage.area() / unit,
		angle:     angleOf(step.x*direction, step.y*direction),
		bold:      p.font.Bold || p.outlined,
		monospace: p.font.Monospace,
	}
	turn := upright(g.angle)
	advance := 0.0
	for _, part := range parts {
		if back, isNumber := part.(float64); isNumber && p.font.Vertical {
			advance += back / 1000 * p.size
		} else if isNumber {
			advance -= back / 1000 * p.size
		}
		for codes := p.file.Bytes(part); codes != "" && len(p.glyphs) <= maxGlyphs; {
			shown, length := p.font.Next(codes)
			width := shown.Width * p.size
			if p.font.Vertical {
				width = p.size
			}
			if length == 1 && codes[0] == ' ' {
				width += p.wordSpacing
			}
			at := point{x: origin.x + advance*step.x, y: origin.y + advance*step.y}
			start := turn.apply(at.x, at.y)
			g.text, g.x, g.y, g.width = shown.Text, start.x, start.y, max(width*unit*direction, 0)
			if p.isOnPage(at, g) {
				p.add(g)
			}
			advance, codes = advance+width+p.charSpacing, codes[length:]
		}
	}
	p.textMatrix = translation(advance*along.x, advance*along.y).then(p.textMatrix)
}

// angleOf returns a direction in degrees. The lines that OCR finds lean a little, and count as straight.
func angleOf(x, y float64) int {
	const lean = 4
	angle := math.Atan2(y, x) * 180 / math.Pi
	if straight := math.Round(angle/90) * 90; near(angle, straight, lean) {
		angle = straight
	}
	return (int(math.Round(angle)) + 360) % 360
}

func (p *painter) isOnPage(at point, g glyph) bool {
	const huge = 1e6
	isFinite := g.size > 0 && g.size < huge && math.Abs(g.x)+math.Abs(g.y)+g.width < huge // and not NaN
	if !isFinite {
		return false
	}
	return p.box.area() == 0 || at.x+g.width >= p.box.left && at.x <= p.box.right && at.y+g.size >= p.box.top && at.y <= p.box.bottom+g.size
}

func (p *painter) add(g glyph) {
	if g.text == "" {
		p.unmapped++
	}
	p.glyphs = append(p.glyphs, g)
	p.file.Spend(len(g.text))
	if len(p.glyphs) > maxGlyphs {
		p.file.Fail(extract.Refuse(extract.TooLarge, "a page of the PDF has more than %d characters, which is the limit", maxGlyphs))
	}
}

// markedSpan is content that may say what its glyphs stand for, as ligatures and the syllables of Indian scripts do.
type markedSpan struct {
	// first is the number of glyphs before it.
	first    int
	replaced bool
	text     string
}

func (p *painter) openSpan(c *content, properties object.Object) {
	dict := p.file.Dict(properties)
	if dict == nil {
		dict = p.file.Dict(p.resource(c, "Properties", properties))
	}
	span := markedSpan{first: len(p.glyphs), replaced: dict["ActualText"] != nil}
	if span.replaced {
		span.text = p.file.Text(dict["ActualText"])
		p.file.Spend(4 * len(span.text))
	}
	if len(c.marked) < maxSaved {
		c.marked = append(c.marked, span)
	}
}

func (p *painter) closeSpan(c *content) {
	if len(c.marked) == 0 {
		return
	}
	span := c.marked[len(c.marked)-1]
	c.marked = c.marked[:len(c.marked)-1]
	if !span.replaced || span.first >= len(p.glyphs) {
		return
	}
	whole := p.glyphs[span.first]
	for _, g := range p.glyphs[span.first:] {
		if near(g.y, whole.y, whole.size/2) {
			end := max(whole.end(), g.end())
			whole.x = min(whole.x, g.x)
			whole.width = end - whole.x
		}
		if g.text == "" {
			p.unmapped--
		}
	}
	p.glyphs = p.glyphs[:span.first]
	whole.text = strings.ReplaceAll(extract.Clean(span.text), "\u2010", "-")
	if strings.HasSuffix(span.text, "\u00ad") {
		whole.text += "\u00ad"
	}
	if whole.text != "" {
		p.glyphs = append(p.glyphs, whole)
	}
}
