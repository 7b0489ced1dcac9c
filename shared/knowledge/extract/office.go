package extract

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"iter"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// office is a Word, PowerPoint or Excel file: a zip of XML parts, which name each
// other in relationships. Its first error is kept, and after that it reads nothing.
type office struct {
	ctx   context.Context
	parts map[string]*zip.File
	// main is the part that holds the document, the presentation or the workbook.
	main     string
	expanded uint64
	// pictures counts the images that were passed over.
	pictures int
	err      error
}

func openOffice(ctx context.Context, file []byte) (*office, error) {
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, Refuse(Damaged, "the file is cut short or damaged: the end of its zip archive is missing")
	}
	o := &office{ctx: ctx, parts: map[string]*zip.File{}}
	for _, part := range archive.File {
		o.parts[partName(part.Name)] = part
	}
	o.main = o.relations("").first("officeDocument")
	return o, o.err
}

func partName(name string) string {
	return strings.ToLower(path.Clean("/" + strings.ReplaceAll(name, `\`, "/"))[1:])
}

// describe says what the archive holds.
func (o *office) describe() string {
	switch {
	case strings.HasSuffix(o.main, ".bin"):
		return "a binary workbook (.xlsb)"
	case strings.HasPrefix(o.main, "word/"):
		return "a Word file"
	case strings.HasPrefix(o.main, "ppt/"):
		return "a PowerPoint file"
	case strings.HasPrefix(o.main, "xl/"):
		return "an Excel file"
	case o.parts["content.xml"] != nil && o.parts["mimetype"] != nil:
		return "an OpenDocument file (.odt, .ods or .odp)"
	}
	return "a zip archive"
}

func describeZip(file []byte) string {
	o, err := openOffice(context.Background(), file)
	if err != nil {
		return "a zip archive"
	}
	return o.describe()
}

func readOffice(ctx context.Context, format Format, file []byte) (Text, error) {
	o, err := openOffice(ctx, file)
	if err != nil {
		return Text{}, err
	}
	if actual := o.describe(); !strings.Contains(actual, format.Name) {
		return Text{}, mislabelled(format, actual)
	}
	read, err := format.readOffice(o)
	if properties := o.relations("").first("core-properties"); o.parts[properties] != nil {
		for property := range o.each(properties, "title", "subject", "keywords", "description") {
			read.Metadata += " " + Clean(property.text)
		}
	}
	switch {
	case o.err != nil:
		return Text{}, o.err
	case err != nil:
		return Text{}, err
	case read.Content == "" && o.pictures > 0:
		return Text{}, Refuse(Scanned, "the file has pictures and no text: Perch does not read text in pictures")
	case read.Content == "":
		return Text{}, Refuse(Empty, "the file has no text")
	}
	return read, nil
}

func (o *office) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// relation is a part that another refers to.
type relation struct{ id, kind, part string }

type relations struct {
	all  []relation
	byID map[string]string
}

// relations returns those of a part, or of the whole file for "".
func (o *office) relations(of string) relations {
	found := relations{byID: map[string]string{}}
	folder, name := path.Split(of)
	list := folder + "_rels/" + name + ".rels"
	if o.parts[list] == nil {
		return found
	}
	for n := range o.each(list, "Relationship") {
		target := n.attr("Target")
		if n.attr("TargetMode") == "External" {
			continue
		}
		if !strings.HasPrefix(target, "/") {
			target = folder + target
		}
		r := relation{id: n.attr("Id"), kind: path.Base(n.attr("Type")), part: partName(target)}
		found.all = append(found.all, r)
		found.byID[r.id] = r.part
	}
	return found
}

// of returns the parts of some kinds.
func (r relations) of(kinds ...string) (parts []string) {
	for _, relation := range r.all {
		if slices.Contains(kinds, relation.kind) {
			parts = append(parts, relation.part)
		}
	}
	return parts
}

func (r relations) first(kind string) string {
	if parts := r.of(kind); parts != nil {
		return parts[0]
	}
	return ""
}

// node is an XML element. Names have no namespace, as the strict and the transitional formats differ only in those.
type node struct {
	name     string
	attrs    []xml.Attr
	children []*node
	text     string
}

// These bound the memory of one paragraph, row or slide.
const maxNodes, maxNodeDepth, maxTokenBytes = 500_000, 200, MaxTextBytes

// each yields the outermost elements of some names in a part, one at a time. The part "" has none.
func (o *office) each(part string, names ...string) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if part == "" || o.err != nil {
			return
		}
		err := o.parse(part, names, yield)
		if CauseOf(err) == "" && err != nil && o.ctx.Err() == nil {
			err = Refuse(Damaged, "the file is damaged: its part %.100q cannot be read (%.200s)", part, err.Error())
		}
		if err != nil {
			o.fail(err)
		}
	}
}

func (o *office) open(part string) (io.ReadCloser, error) {
	const encryptedFlag = 1
	file := o.parts[part]
	switch {
	case file == nil:
		return nil, errors.New("it is missing")
	case file.Flags&encryptedFlag != 0:
		return nil, Refuse(Encrypted, "the file is encrypted: save a copy with no password")
	}
	// The zip reader fails on a part that is longer than it says.
	o.expanded += min(file.UncompressedSize64, MaxExpandedBytes+1)
	if o.expanded > MaxExpandedBytes {
		return nil, pastLimit("expands to", MaxExpandedBytes)
	}
	return file.Open()
}

func (o *office) parse(part string, names []string, yield func(*node) bool) error {
	content, err := o.open(part)
	if err != nil {
		return err
	}
	defer content.Close()
	source := &io.LimitedReader{R: transform.NewReader(content, unicode.BOMOverride(transform.Nop))}
	decoder := xml.NewDecoder(source)
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil } // the mark has told
	var open []*node
	// fallback is the depth of an element that repeats, for older programs, the one before it.
	depth, fallback, size := 0, 0, 0
	for o.err == nil {
		source.N = maxTokenBytes
		token, err := decoder.RawToken()
		switch {
		case source.N <= 0:
			return pastLimit("has text of", MaxTextBytes)
		case errors.Is(err, io.EOF) && depth == 0:
			return nil
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case depth > maxNodeDepth || size > maxNodes:
			return Refuse(TooLarge, "a paragraph, row or slide of the file has more than %d elements or %d levels, which is the limit", maxNodes, maxNodeDepth)
		}
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			if fallback == 0 && token.Name.Local == "Fallback" {
				fallback = depth
			}
			if fallback > 0 || open == nil && !slices.Contains(names, token.Name.Local) {
				continue
			}
			n := &node{name: token.Name.Local, attrs: token.Attr}
			if open != nil {
				parent := open[len(open)-1]
				parent.children = append(parent.children, n)
			}
			open = append(open, n)
			size += 1 + len(n.attrs)
		case xml.CharData:
			if open != nil && fallback == 0 {
				n := open[len(open)-1]
				if n.text != "" {
					size += len(n.text) / 64 // joining copies it
				}
				if n.children == nil {
					n.text += string(token)
					size += len(token) / 64
				}
			}
		case xml.EndElement:
			depth--
			switch {
			case fallback > depth:
				fallback = 0
			case fallback > 0 || open == nil:
			case len(open) > 1:
				open = open[:len(open)-1]
			default:
				if err := o.ctx.Err(); err != nil || !yield(open[0]) {
					return err
				}
				open, size = nil, 0
			}
		}
	}
	return nil
}

// attr returns the value of an attribute. Like the other methods, it takes a nil node.
func (n *node) attr(name string) string {
	if n != nil {
		for _, a := range n.attrs {
			if a.Name.Local == name {
				return a.Value
			}
		}
	}
	return ""
}

// relationID returns r:id, which an element may have beside an id of its own.
func (n *node) relationID() string {
	for _, a := range n.attrs {
		if a.Name.Local == "id" && a.Name.Space != "" {
			return a.Value
		}
	}
	return ""
}

// child follows a path of names, and returns nil if there is no such element.
func (n *node) child(names ...string) *node {
	for _, name := range names {
		if n == nil {
			return nil
		}
		i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == name })
		if i < 0 {
			return nil
		}
		n = n.children[i]
	}
	return n
}

// find returns the outermost elements of some names below n.
func (n *node) find(names ...string) (found []*node) {
	if n == nil {
		return nil
	}
	for _, c := range n.children {
		if slices.Contains(names, c.name) {
			found = append(found, c)
		} else {
			found = append(found, c.find(names...)...)
		}
	}
	return found
}

func (n *node) content() string {
	if n == nil {
		return ""
	}
	return n.text
}

// isTrue reads an XML boolean.
func isTrue(value string) bool { return value == "1" || value == "true" || value == "on" }

// drawingText returns the text of a paragraph in a shape, a chart or a diagram.
func drawingText(paragraph *node) string {
	var words strings.Builder
	for _, n := range paragraph.find("t", "br") {
		words.WriteString(n.text)
		if n.name == "br" {
			words.WriteByte('\n')
		}
	}
	return words.String()
}

// graphicText returns the labels of the chart or diagram that an element refers to, one to a line.
func (o *office) graphicText(reference *node, from relations) string {
	var labels []string
	seen := map[string]bool{"": true}
	add := func(label string) {
		if !seen[label] {
			seen[label] = true
			labels = append(labels, label)
		}
	}
	for n := range o.each(from.byID[reference.relationID()+reference.attr("dm")], "p", "strCache", "multiLvlStrCache") {
		add(drawingText(n))
		for _, value := range n.find("v") {
			add(value.text)
		}
	}
	return strings.Join(labels, "\n")
}

// description returns a picture's alternative text, unless that is just its file's name.
func description(properties *node) string {
	if words := properties.attr("descr"); strings.Contains(words, " ") || !strings.Contains(words, ".") {
		return words
	}
	return ""
}
