package extract

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"perch/shared/base/text"
)

var (
	rstDirective   = text.LazyRegexp(`^\.\. +(?:\|[^|]+\| +)?([\w:+-]+?) ?::(?: +(.*))?$`)
	rstFootnote    = text.LazyRegexp(`^\.\. +\[[^\]]+\]`)
	rstField       = text.LazyRegexp("^:([^:`]+):(?: +(.*))?$")
	rstGridRule    = text.LazyRegexp(`^\+[-=][-=+]*\+$`)
	rstSimpleRule  = text.LazyRegexp(`^=+( +=+)+$`)
	rstColumn      = text.LazyRegexp(`=+`)
	rstInterpreted = text.LazyRegexp("``(.+?)``|(?::[\\w:+-]+:)?`([^`<]*?)(?:\\s*<([^`>]+)>)?`_{0,2}")
)

// rstReader reads reStructuredText line by line. Indentation matters only to code and directives.
type rstReader struct {
	w     Writer
	lines []string
	// styles are the ways of underlining titles, in the order of their first use, which gives their levels.
	styles []string
	inBody bool
}

func readRST(source string) (Text, error) {
	r := rstReader{w: Writer{Unit: Line}, lines: sourceLines(source)}
	for at := 0; at < len(r.lines) && r.w.Err() == nil; {
		r.w.At(at + 1)
		at = r.block(at)
	}
	return r.w.Text()
}

// sourceLines has no spaces at the ends of lines.
func sourceLines(source string) []string {
	lines := strings.Split(withoutEmbeddedData(source), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " \t")
	}
	return lines
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

func (r *rstReader) line(at int) string {
	if at < len(r.lines) {
		return r.lines[at]
	}
	return ""
}

// indentedEnd returns the first line from at on that has text and is indented no deeper than indent.
func (r *rstReader) indentedEnd(at, indent int) int {
	for at < len(r.lines) && (r.lines[at] == "" || indentOf(r.lines[at]) > indent) {
		at++
	}
	return at
}

func (r *rstReader) paragraphEnd(at int) int {
	for r.line(at) != "" {
		at++
	}
	return at
}

// block reads the block that starts at a line, and returns the line after it.
func (r *rstReader) block(at int) int {
	line := strings.TrimSpace(r.lines[at])
	switch {
	case line == "":
		return at + 1
	case isAdornment(r.lines[at]) && r.line(at+1) != "" && r.line(at+2) == line:
		r.title("over"+line[:1], r.lines[at+1])
		return at + 3
	case indentOf(r.lines[at]) == 0 && !isAdornment(line) && isAdornment(r.line(at+1)) && len(r.line(at+1)) >= min(utf8.RuneCountInString(line), 4):
		r.title(r.lines[at+1][:1], line)
		return at + 2
	case isAdornment(line) && len(line) >= 4 && r.line(at+1) == "":
		return at + 1
	case line == ".." || strings.HasPrefix(line, ".. ") && !rstFootnote().MatchString(line):
		return r.directive(at)
	case !r.inBody && rstField().MatchString(line):
		end := r.indentedEnd(at+1, indentOf(r.lines[at]))
		r.w.Metadata(rstField().FindStringSubmatch(line)[2] + " " + strings.Join(r.lines[at+1:end], " "))
		return end
	}
	r.inBody = true
	r.w.EndTable()
	switch {
	case rstGridRule().MatchString(line):
		return r.gridTable(at)
	case rstSimpleRule().MatchString(line):
		return r.simpleTable(at)
	}
	end := r.paragraphEnd(at)
	words := strings.Join(r.lines[at:end], "\n")
	if strings.HasPrefix(line, ">>>") {
		r.w.Code("", words)
		return end
	}
	words, codeFollows := strings.CutSuffix(strings.TrimPrefix(words, ".. "), "::")
	if !codeFollows {
		r.w.Paragraph(rstInline(words))
		return end
	}
	if words != "" && !strings.HasSuffix(words, " ") && !strings.HasSuffix(words, "\n") {
		words += ":"
	}
	r.w.Paragraph(rstInline(words))
	return r.code("", end, r.indentedEnd(end, indentOf(r.lines[end-1])))
}

func isAdornment(line string) bool {
	return line != "" && line != "::" && line != ".." && strings.ContainsAny(line[:1], "=-~^\"'`#*+_:.<>") && strings.Trim(line, line[:1]) == ""
}

func (r *rstReader) title(style, title string) {
	if !slices.Contains(r.styles, style) {
		r.styles = append(r.styles, style)
	} else {
		r.inBody = true
	}
	r.w.Heading(slices.Index(r.styles, style)+1, rstInline(title))
}

// rstInline leaves of roles and links the text that a reader sees.
func rstInline(words string) string {
	if !strings.Contains(words, "`") {
		return words
	}
	return rstInterpreted().ReplaceAllStringFunc(words, func(markup string) string {
		switch parts := rstInterpreted().FindStringSubmatch(markup); {
		case parts == nil:
			return markup
		case parts[1] != "":
			return "`" + parts[1] + "`"
		case parts[2] == "":
			return parts[3]
		case strings.Contains(parts[3], "://"):
			return parts[2] + " (" + parts[3] + ")"
		default:
			return parts[2]
		}
	})
}

func (r *rstReader) code(language string, start, end int) int {
	for start < end && r.lines[start] == "" {
		start++
	}
	var source strings.Builder
	for _, line := range r.lines[start:end] {
		source.WriteString(line[min(indentOf(line), indentOf(r.lines[start])):] + "\n")
	}
	r.w.At(start + 1)
	r.w.Code(language, source.String())
	return end
}

// directive reads a directive, or passes over a comment or a link's target.
func (r *rstReader) directive(at int) int {
	indent := indentOf(r.lines[at])
	match := rstDirective().FindStringSubmatch(strings.TrimSpace(r.lines[at]))
	if match == nil {
		if r.line(at+1) == "" { // what is indented below a blank line is a quotation
			return at + 1
		}
		return r.indentedEnd(at+1, indent)
	}
	name, argument, body := match[1], match[2], at+1
	options := map[string]string{}
	for ; indentOf(r.line(body)) > indent; body++ {
		option := rstField().FindStringSubmatch(strings.TrimSpace(r.lines[body]))
		if option == nil {
			break
		}
		options[option[1]] = option[2]
	}
	switch name {
	case "toctree", "contents", "raw", "index", "include", "literalinclude", "highlight", "role", "sectnum", "currentmodule", "tabularcolumns":
		return r.indentedEnd(body, indent)
	case "meta":
		r.w.Metadata(options["description"] + " " + options["keywords"])
	case "code", "code-block", "sourcecode", "doctest", "testcode", "parsed-literal":
		r.w.Paragraph(options["caption"])
		return r.code(argument, body, r.indentedEnd(body, indent))
	case "image", "figure":
		r.w.Paragraph(options["alt"])
	case "list-table":
		r.w.Paragraph(argument)
		return r.listTable(body, r.indentedEnd(body, indent))
	case "csv-table":
		r.w.Paragraph(argument)
		r.w.EndTable()
		r.csvRow(options["header"])
		end := r.indentedEnd(body, indent)
		for at := body; at < end; at++ {
			r.w.At(at + 1)
			r.csvRow(r.lines[at])
		}
		return end
	case "note", "warning", "tip", "important", "caution", "danger", "attention", "hint", "deprecated", "todo":
		r.w.Paragraph(strings.ToUpper(name[:1]) + name[1:] + ": " + rstInline(argument))
	default:
		r.w.Paragraph(rstInline(argument))
	}
	return body
}

func (r *rstReader) csvRow(line string) {
	if cells, err := csvReader(line, ',').Read(); err == nil {
		r.row(cells)
	}
}

func (r *rstReader) row(cells []string) {
	for i := range cells {
		cells[i] = rstInline(cells[i])
	}
	r.w.Row(cells)
}

// tableCells collects the lines of a row's cells.
type tableCells [][]string

func (c *tableCells) add(column int, words string) {
	for len(*c) <= column {
		*c = append(*c, nil)
	}
	(*c)[column] = append((*c)[column], strings.TrimSpace(words))
}

// take returns the cells, and starts the next row.
func (c *tableCells) take() (cells []string) {
	for _, lines := range *c {
		cells = append(cells, strings.Join(lines, " "))
	}
	*c = nil
	return cells
}

func (r *rstReader) listTable(at, end int) int {
	r.w.EndTable()
	var cells tableCells
	rowIndent, cellIndent := -1, -1
	for ; at < end; at++ {
		line := strings.TrimSpace(r.lines[at])
		switch indent := indentOf(r.lines[at]); {
		case line == "":
		case rowIndent < 0 || indent <= rowIndent:
			r.row(cells.take())
			r.w.At(at + 1)
			rowIndent, cellIndent = indent, indent+len("* ")
			cells.add(0, strings.TrimPrefix(strings.TrimLeft(strings.TrimLeft(line, "*-+"), " "), "-"))
		case indent <= cellIndent && strings.ContainsAny(line[:1], "-*"):
			cells.add(len(cells), line[1:])
		default:
			cells.add(len(cells)-1, line)
		}
	}
	r.row(cells.take())
	return end
}

func (r *rstReader) gridTable(at int) int {
	var cells tableCells
	end := r.paragraphEnd(at)
	for ; at < end; at++ {
		line := strings.TrimSpace(r.lines[at])
		if rstGridRule().MatchString(line) {
			r.row(cells.take())
			r.w.At(at + 2)
			continue
		}
		for column, words := range strings.Split(strings.Trim(line, "|"), "|") {
			cells.add(column, words)
		}
	}
	r.row(cells.take())
	return end
}

func (r *rstReader) simpleTable(at int) int {
	columns := rstColumn().FindAllStringIndex(r.lines[at], maxColumns)
	var cells tableCells
	for at++; at < len(r.lines); at++ {
		line := r.lines[at]
		if strings.Trim(line, "=- ") == "" {
			if strings.Contains(line, "=") && r.line(at+1) == "" {
				at++
				break
			}
			continue
		}
		parts := splitAtColumns(line, columns)
		if strings.TrimSpace(parts[0]) != "" {
			r.row(cells.take())
			r.w.At(at + 1)
		}
		for column, words := range parts {
			cells.add(column, words)
		}
	}
	r.row(cells.take())
	return at
}

// splitAtColumns cuts a line where columns start on the screen, but never inside a word.
func splitAtColumns(line string, columns [][]int) (parts []string) {
	start, position := 0, 0
	for i, r := range line {
		if next := len(parts) + 1; next < len(columns) && position >= columns[next][0] && line[i-1] == ' ' {
			parts, start = append(parts, line[start:i]), i
		}
		position++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			position++
		}
	}
	return append(parts, line[start:])
}
