package extract

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// htmlReader goes through a page's tags once. It builds no tree, which would
// take twenty times the page's size and would not know its lines.
type htmlReader struct {
	w Writer
	// line is that of the token being read.
	line int
	open []htmlElement
	// words is the block being filled, which has text from firstLine to lastLine.
	words               strings.Builder
	firstLine, lastLine int
	// label is that of a list item whose text has not come yet.
	label  *string
	tables []*htmlTable
}

// htmlElement is an open element, with what it inherits from those around it.
type htmlElement struct {
	name         string
	unseen, code bool
	heading      int
	listDepth    int
	// nextNumber is that of an ordered list's next item.
	nextNumber int
}

// htmlBlock is a heading, an item, code or a paragraph.
type htmlBlock struct {
	in             htmlElement
	label          *string
	words          string
	line, lastLine int
}

// maxHTMLDepth is where browsers stop nesting too.
const maxHTMLDepth = 512

func readHTML(source string) (Text, error) {
	if !strings.Contains(source, "<") {
		return readMarkdown(source) // a program has converted the page, and kept its name
	}
	r := htmlReader{w: Writer{Unit: Line}, line: 1, open: []htmlElement{{}}}
	tokens := html.NewTokenizer(strings.NewReader(source))
	tokens.AllowCDATA(true) // XHTML and Confluence keep code in it
	for r.w.Err() == nil {
		kind := tokens.Next()
		if kind == html.ErrorToken {
			break
		}
		lines := strings.Count(string(tokens.Raw()), "\n")
		if bytes.HasPrefix(tokens.Raw(), []byte("<![CDATA[")) {
			r.addText(" ")
		}
		switch token := tokens.Token(); kind {
		case html.TextToken:
			r.addText(token.Data)
		case html.StartTagToken:
			r.start(token)
		case html.SelfClosingTagToken:
			tokens.NextIsNotRawText() // XHTML has <script src="…"/>
			r.start(token)
			if !isVoid(token.DataAtom) {
				r.end(token.Data)
			}
		case html.EndTagToken:
			r.end(token.Data)
		}
		r.line += lines
	}
	r.closeFrom(1)
	r.flush()
	return r.w.Text()
}

func (r *htmlReader) top() *htmlElement { return &r.open[len(r.open)-1] }

func (r *htmlReader) addText(words string) {
	switch top := r.top(); {
	case top.unseen:
		return
	case top.name == "title":
		r.w.Metadata(words)
		return
	}
	if blank := len(words) - len(strings.TrimLeft(words, " \t\n")); r.firstLine == 0 && blank < len(words) {
		r.firstLine = r.line + strings.Count(words[:blank], "\n")
	}
	if trimmed := strings.TrimRight(words, " \t\n"); trimmed != "" {
		r.lastLine = r.line + strings.Count(trimmed, "\n")
	}
	if !r.top().code {
		words = strings.ReplaceAll(words, "\n", " ")
	}
	r.words.WriteString(words)
}

func (r *htmlReader) start(tag html.Token) {
	r.closeImplied(tag.DataAtom)
	element := *r.top()
	element.name, element.nextNumber = tag.Data, 0
	element.unseen = element.unseen || isUnseen(tag)
	if !element.unseen {
		r.startSeen(tag, &element)
	}
	if isVoid(tag.DataAtom) {
		return
	}
	if len(r.open) > maxHTMLDepth {
		r.closeFrom(maxHTMLDepth)
	}
	r.open = append(r.open, element)
}

func (r *htmlReader) startSeen(tag html.Token, element *htmlElement) {
	if isBlock(tag.DataAtom) {
		r.flush()
	}
	switch tag.DataAtom {
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		element.heading = int(tag.Data[1] - '0')
	case atom.Pre:
		element.code = true
	case atom.Br:
		r.words.WriteByte('\n')
	case atom.Img:
		if description := attribute(tag, "alt"); description != "" && element.heading == 0 {
			r.addText(" " + description + " ")
		}
	case atom.Sup, atom.Button, atom.Label, atom.Option, atom.Input: // a footnote's number is no part of the word before it
		r.words.WriteByte(' ')
	case atom.Meta:
		if name := strings.ToLower(attribute(tag, "name")); name == "description" || name == "keywords" || name == "author" {
			r.w.Metadata(attribute(tag, "content"))
		}
	case atom.Ul:
		element.listDepth++
	case atom.Ol:
		element.listDepth++
		element.nextNumber = max(number(attribute(tag, "start")), 1)
	case atom.Li:
		r.label = new("")
		if list := r.top(); list.nextNumber > 0 {
			r.label = new(strconv.Itoa(list.nextNumber) + ".")
			list.nextNumber++
		}
	case atom.Table:
		r.endTable()
		r.tables = append(r.tables, &htmlTable{forLayout: attribute(tag, "role") == "presentation"})
	case atom.Td, atom.Th:
		if len(r.tables) > 0 {
			r.tables[len(r.tables)-1].startCell(number(attribute(tag, "colspan")), number(attribute(tag, "rowspan")))
		}
	}
}

// closeImplied closes the elements whose end tags may be left out before this one.
func (r *htmlReader) closeImplied(tag atom.Atom) {
	switch tag {
	case atom.Li:
		r.closeWithin([]string{"li"}, "ul", "ol", "table")
	case atom.Dt, atom.Dd:
		r.closeWithin([]string{"dt", "dd"}, "dl", "table")
	case atom.Td, atom.Th:
		r.closeWithin([]string{"td", "th"}, "table")
	case atom.Tr:
		r.closeWithin([]string{"tr"}, "table")
	}
	if top := r.top().name; isBlock(tag) && (top == "p" || isHeadingName(top) && tag != atom.Div) {
		r.closeFrom(len(r.open) - 1)
	}
}

func isHeadingName(name string) bool {
	return len(name) == 2 && name[0] == 'h' && name[1] >= '1' && name[1] <= '6'
}

func (r *htmlReader) end(name string) {
	switch {
	case isHeadingName(name):
		r.closeWithin([]string{"h1", "h2", "h3", "h4", "h5", "h6"}, "table")
	case name == "table":
		r.closeWithin([]string{name})
	default:
		r.closeWithin([]string{name}, "table")
	}
}

// closeWithin closes the innermost element of these names, unless one of the bounds is open inside it.
func (r *htmlReader) closeWithin(names []string, bounds ...string) {
	for i := len(r.open) - 1; i > 0 && !slices.Contains(bounds, r.open[i].name); i-- {
		if slices.Contains(names, r.open[i].name) {
			r.closeFrom(i)
			return
		}
	}
}

func (r *htmlReader) closeFrom(depth int) {
	for len(r.open) > depth {
		element := *r.top()
		tag := atom.Lookup([]byte(element.name))
		if !element.unseen && isBlock(tag) {
			r.flush()
		}
		r.open = r.open[:len(r.open)-1]
		switch {
		case element.unseen:
		case tag == atom.Li:
			r.label = nil
		case tag == atom.Sup || tag == atom.Button:
			r.words.WriteByte(' ')
		case tag == atom.Tr && len(r.tables) > 0:
			r.endRow()
		case tag == atom.Table:
			r.endRow()
			r.tables = r.tables[:len(r.tables)-1]
			r.endTable()
		}
	}
}

// flush ends the block being filled.
func (r *htmlReader) flush() {
	if r.firstLine > 0 {
		r.emit(htmlBlock{in: *r.top(), label: r.label, words: r.words.String(), line: r.firstLine, lastLine: r.lastLine}, r.tables)
		r.label = nil
	}
	r.words.Reset()
	r.firstLine = 0
}

// emit gives a block to the innermost of the tables that has a cell open, or else writes it.
func (r *htmlReader) emit(b htmlBlock, tables []*htmlTable) {
	for i, table := range slices.Backward(tables) {
		if table.forLayout || len(table.row) == 0 {
			continue
		}
		cell := &table.row[len(table.row)-1]
		cell.blocks = append(cell.blocks, b)
		if cell.holdsSections() {
			r.unwrap(table, tables[:i])
		}
		return
	}
	r.w.At(b.line)
	switch {
	case b.in.heading > 0:
		r.w.Heading(b.in.heading, b.words)
	case b.in.code:
		r.w.Code("", b.words)
	case b.label != nil:
		r.w.Item(b.in.listDepth-1, *b.label, b.words)
	default:
		r.w.Paragraph(b.words)
	}
	if b.lastLine > b.line && strings.TrimSpace(Clean(b.words)) != "" {
		r.w.endedAt(b.lastLine)
	}
}

func attribute(tag html.Token, name string) string {
	for _, a := range tag.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

// isUnseen reports whether an element is a script, an image, navigation or hidden.
func isUnseen(tag html.Token) bool {
	switch tag.DataAtom {
	case atom.Script, atom.Style, atom.Template, atom.Noscript, atom.Noembed, atom.Noframes, atom.Iframe, atom.Svg, atom.Canvas,
		atom.Audio, atom.Video, atom.Nav, atom.Select, atom.Rt, atom.Rp, atom.Annotation:
		return true
	case atom.Html, atom.Body, atom.Main: // a script shows these once it has run
		return false
	}
	switch attribute(tag, "role") {
	case "navigation", "menu", "menubar", "search", "doc-toc", "doc-backlink":
		return true
	case "tabpanel":
		return false
	}
	for _, a := range tag.Attr {
		switch a.Key {
		case "hidden":
			return a.Val != "until-found"
		case "style":
			if strings.Contains(strings.ReplaceAll(a.Val, " ", ""), "display:none") {
				return true
			}
		case "class":
			if slices.ContainsFunc(strings.Fields(a.Val), isNavigationClass) {
				return true
			}
		case "id":
			if (a.Val == "breadcrumbs" || a.Val == "breadcrumb-section" || a.Val == "toc" || a.Val == "mw-navigation") && !isHeadingName(tag.Data) && tag.DataAtom != atom.Section {
				return true
			}
		}
	}
	return false
}

// isNavigationClass knows what wikis and documentation generators call their menus and links to headings.
func isNavigationClass(class string) bool {
	switch class {
	case "nav", "navbar", "navigation", "navheader", "navfooter", "breadcrumb", "breadcrumbs", "toc", "toc-macro", "table_of_contents",
		"sphinxsidebar", "headerlink", "hash-link", "mw-editsection", "mw-jump-link", "skip-link":
		return true
	}
	return false
}

func isVoid(tag atom.Atom) bool {
	switch tag {
	case atom.Area, atom.Base, atom.Br, atom.Col, atom.Embed, atom.Hr, atom.Img, atom.Input, atom.Link, atom.Meta, atom.Param, atom.Source, atom.Track, atom.Wbr:
		return true
	}
	return false
}

func isBlock(tag atom.Atom) bool {
	switch tag {
	case atom.Address, atom.Article, atom.Aside, atom.Blockquote, atom.Body, atom.Caption, atom.Center, atom.Dd, atom.Details, atom.Dialog,
		atom.Div, atom.Dl, atom.Dt, atom.Fieldset, atom.Figcaption, atom.Figure, atom.Footer, atom.Form, atom.H1, atom.H2, atom.H3,
		atom.H4, atom.H5, atom.H6, atom.Header, atom.Hr, atom.Legend, atom.Li, atom.Main, atom.Nav, atom.Ol, atom.P, atom.Pre, atom.Section,
		atom.Summary, atom.Table, atom.Td, atom.Textarea, atom.Th, atom.Tr, atom.Ul:
		return true
	}
	return false
}
