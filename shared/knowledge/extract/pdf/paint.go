package pdf

import (
	"math"
	"slices"

	"perch/shared/knowledge/extract/pdf/font"
	"perch/shared/knowledge/extract/pdf/object"
)

// drawing is what a page shows.
type drawing struct {
	box box
	// glyphs are in the order in which they are drawn.
	glyphs []glyph
	// rules are the thin lines, which may part the cells of a table.
	rules []box
	// pictured is the area of the images, and unmapped counts the glyphs that have no text.
	pictured float64
	unmapped int
	damaged  bool
}

// painter follows the operators of a page's content.
type painter struct {
	file   *object.File
	loader *font.Loader
	fonts  map[object.Ref]*font.Font
	// artwork holds the forms that have no text, which need not be read again. texts counts the runs of text so far.
	artwork map[*object.Stream]bool
	texts   int

	drawing
	// forms are those being painted, each inside the one before.
	forms []*object.Stream
	state
	saved []state
	// textMatrix places the next glyph, and lineMatrix the start of its line.
	textMatrix, lineMatrix matrix
	// path holds the straight parts of the shape being built, which end at pen.
	path []box
	pen  point
}

// state is what the operators q and Q save and restore.
type state struct {
	transform                                              matrix
	font                                                   *font.Font
	size, charSpacing, wordSpacing, stretch, leading, rise float64
	outlined                                               bool
}

// content is a stream being read.
type content struct {
	resources object.Dict
	// fonts holds those that the resources spell out, with no reference.
	fonts map[object.Name]*font.Font
	// marked holds the open spans of marked content.
	marked []markedSpan
}

// These are far more than pages have. The rest of the states and rules are passed over.
const maxFormDepth, maxSaved, maxRules = 20, 1000, 5000

func newPainter(file *object.File) *painter {
	return &painter{file: file, loader: font.NewLoader(file), fonts: map[object.Ref]*font.Font{}, artwork: map[*object.Stream]bool{}}
}

func boxOfNumbers(n []float64) box {
	if n == nil {
		return box{}
	}
	return boxOf(point{x: n[0], y: n[1]}, point{x: n[2], y: n[3]})
}

// paint returns a page's drawing, which is valid until the next call.
func (p *painter) paint(of page) *drawing {
	p.drawing = drawing{box: boxOfNumbers(of.box), glyphs: p.glyphs[:0], rules: p.rules[:0], damaged: of.dict == nil}
	p.state, p.saved, p.path = state{transform: identity, stretch: 1}, nil, nil
	var data []byte
	parts := p.file.List(of.dict["Contents"])
	for _, part := range parts {
		more, whole := p.file.Data(p.file.Stream(part))
		p.damaged = p.damaged || !whole
		if len(data)+len(more) > object.MaxStreamBytes {
			p.file.Fail(object.StreamTooLarge())
			break
		}
		if data == nil {
			data = slices.Clip(more)
		} else {
			data = append(append(data, '\n'), more...)
		}
	}
	p.damaged = p.damaged || parts == nil && of.dict["Contents"] != nil && p.file.Array(of.dict["Contents"]) == nil
	p.run(data, of.resources)
	for _, annotation := range p.file.Array(of.dict["Annots"]) {
		p.state = state{transform: identity, stretch: 1}
		p.annotation(p.file.Dict(annotation), of.resources)
	}
	return &p.drawing
}

// annotation paints a filled field, a stamp or a note that is written on the page.
func (p *painter) annotation(dict, resources object.Dict) {
	const hidden, notShown = 1 << 1, 1 << 5
	f := p.file
	if !f.Spend(100) || f.Int(dict["F"])&(hidden|notShown) != 0 || f.Name(dict["Subtype"]) == "Link" {
		return
	}
	place, before := boxOfNumbers(f.Numbers(dict["Rect"], 4)), len(p.glyphs)
	if form := f.Stream(f.Dict(dict["AP"])["N"]); form != nil {
		own := boxOfNumbers(f.Numbers(form.Dict["BBox"], 4)).transformed(p.matrixOf(form))
		if own.area() > 0 {
			scale := matrix{place.width() / own.width(), 0, 0, place.height() / own.height(), place.left, place.top}
			p.transform = translation(-own.left, -own.top).then(scale)
		}
		p.form(form, resources)
	}
	if len(p.glyphs) > before || f.Name(dict["Subtype"]) != "Widget" {
		return
	}
	// A program that fills a field may leave it to the viewer to draw.
	const size = 10
	if value := f.Text(dict["V"]); value != "" && f.Spend(100*len(value)) {
		p.add(glyph{text: value, x: place.left, y: -place.top, width: place.width(), size: size})
	}
}

func (p *painter) matrixOf(form *object.Stream) matrix {
	if m := p.file.Numbers(form.Dict["Matrix"], 6); m != nil {
		return matrix(m)
	}
	return identity
}

// form paints content that is stored apart, so that pages can share it.
func (p *painter) form(form *object.Stream, inherited object.Dict) {
	const largeForm = 16 << 10
	if p.artwork[form] || slices.Contains(p.forms, form) || len(p.forms) == maxFormDepth || !p.file.Spend(100) {
		return
	}
	data, whole := p.file.Data(form)
	p.damaged = p.damaged || !whole
	resources := p.file.Dict(form.Dict["Resources"])
	if resources == nil {
		resources = inherited
	}
	outer, saved, texts, rules, pictured := p.state, p.saved, p.texts, len(p.rules), p.pictured
	p.transform, p.saved, p.forms = p.matrixOf(form).then(p.transform), nil, append(p.forms, form)
	p.run(data, resources)
	p.state, p.saved, p.forms = outer, saved, p.forms[:len(p.forms)-1]
	if p.texts == texts && p.pictured == pictured && (len(data) > largeForm || len(p.rules) == rules) {
		p.artwork[form] = true
	}
}

// run follows a stream of operators.
func (p *painter) run(data []byte, resources object.Dict) {
	const mostOperands, checkEvery = 8, 1 << 12
	c := content{resources: resources, fonts: map[object.Name]*font.Font{}}
	var operands []object.Object
	for s, count := object.NewScanner(data), 0; count%checkEvery != 0 || p.file.Err() == nil; count++ {
		o, more := s.Next()
		if !more {
			break
		}
		operator, isOperator := o.(object.Keyword)
		if !isOperator {
			if len(operands) == mostOperands {
				operands = slices.Delete(operands, 0, 1)
			}
			operands = append(operands, o)
			continue
		}
		if operator == "ID" {
			s.SkipImage()
			p.pictured += p.transform.area()
		}
		p.operate(&c, operator, operands)
		operands = operands[:0]
	}
}

func (p *painter) operate(c *content, operator object.Keyword, operands []object.Object) {
	// n holds the numbers, and last is the last operand.
	var n matrix
	var last object.Object
	for i, operand := range operands {
		if i < len(n) {
			n[i], _ = operand.(float64)
		}
		last = operand
	}
	switch operator {
	case "q":
		if len(p.saved) < maxSaved {
			p.saved = append(p.saved, p.state)
		}
	case "Q":
		if top := len(p.saved) - 1; top >= 0 {
			p.state, p.saved = p.saved[top], p.saved[:top]
		}
	case "cm":
		p.transform = n.then(p.transform)
	case "Do":
		p.external(p.file.Stream(p.resource(c, "XObject", last)), c.resources)
	case "BMC", "BDC":
		p.openSpan(c, last)
	case "EMC":
		p.closeSpan(c)
	case "Tf":
		if len(operands) == 2 {
			p.font, p.size = p.fontNamed(c, operands[0]), n[1]
		}
	case "m", "l", "re", "S", "s", "B", "B*", "b", "b*", "f", "F", "f*", "n":
		p.operatePath(operator, n)
	default:
		p.operateText(operator, n, last)
	}
}

func (p *painter) resource(c *content, kind object.Name, name object.Object) object.Object {
	return p.file.Dict(c.resources[kind])[p.file.Name(name)]
}

func (p *painter) external(stream *object.Stream, resources object.Dict) {
	switch {
	case stream == nil:
	case p.file.Name(stream.Dict["Subtype"]) == "Form":
		p.form(stream, resources)
	default:
		p.pictured += p.transform.area()
	}
}

func (p *painter) fontNamed(c *content, name object.Object) *font.Font {
	entry := p.resource(c, "Font", name)
	if ref, isRef := entry.(object.Ref); isRef {
		if p.fonts[ref] == nil {
			p.fonts[ref] = p.loader.Load(p.file.Dict(ref))
		}
		p.damaged = p.damaged || p.file.Dict(ref) == nil
		return p.fonts[ref]
	}
	key := p.file.Name(name)
	if c.fonts[key] == nil {
		c.fonts[key] = p.loader.Load(p.file.Dict(entry))
	}
	return c.fonts[key]
}

func (p *painter) operatePath(operator object.Keyword, n matrix) {
	const thickestRule = 3
	switch operator {
	case "m":
		p.pen = p.transform.apply(n[0], n[1])
		return
	case "l", "re":
		from := p.pen
		p.pen = p.transform.apply(n[0], n[1])
		if operator == "re" {
			from = p.transform.apply(n[0]+n[2], n[1]+n[3])
		}
		if len(p.path) < maxRules {
			p.path = append(p.path, boxOf(from, p.pen))
		}
		return
	}
	isFill := operator == "f" || operator == "F" || operator == "f*"
	var whole box
	for i, part := range p.path {
		if i == 0 {
			whole = part
		}
		whole = whole.union(part)
	}
	for _, part := range p.path {
		isThin := math.Min(part.width(), part.height()) < thickestRule
		switch {
		case operator == "n" || len(p.rules) >= maxRules:
		case isFill && isThin && (part.area() > 0 || math.Min(whole.width(), whole.height()) < thickestRule), !isFill && isThin:
			p.rules = append(p.rules, part)
		case !isFill: // the sides of a frame
			p.rules = append(p.rules,
				box{left: part.left, top: part.top, right: part.left, bottom: part.bottom},
				box{left: part.right, top: part.top, right: part.right, bottom: part.bottom})
		}
	}
	p.path = p.path[:0]
}
