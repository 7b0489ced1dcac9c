package extract

import (
	"strings"

	"perch/shared/base/text"
)

var (
	adocTitle     = text.LazyRegexp(`^(={1,6}|#{1,6}) +(\S.*?)(?: +=+)?$`)
	adocAttribute = text.LazyRegexp(`^:(!?[\w-]+!?):(?: +(.*))?$`)
	adocReference = text.LazyRegexp(`\{[\w-]+\}`)
	adocItem      = text.LazyRegexp(`^\s*(\*{1,5}|-|\.{1,5}) +(\S.*)$`)
	adocMacro     = text.LazyRegexp(`^(\w+)::\S*?\[(.*)\]$`)
	adocInline    = text.LazyRegexp(`\[\[[\w:.-]+\]\]|<<[\w:.#-]+,\s*([^>]+)>>|\b(?:link|xref|image|kbd|btn|pass):[^\s\[]*\[([^\]]*)\]`)
	adocFootnote  = text.LazyRegexp(`footnote:[\w-]*\[([^\]]*)\]`)
	adocColumns   = text.LazyRegexp(`cols=(?:"([^"]*)"|([^,\]]*))`)
	// adocCellSpec ends the text before a cell's bar: "2+", ".3+", "^.>a".
	adocCellSpec = text.LazyRegexp(`(?:^|\s)(?:(\d*)(?:\.(\d+))?\+|\d+\*)?[<^>]?(?:\.[<^>])?[adehlms]?$`)
)

type adocReader struct {
	w          Writer
	lines      []string
	attributes map[string]string
	// expanded counts the bytes that references to attributes have added.
	expanded int
	// options is the line in brackets above the block being read.
	options string
}

func readAsciiDoc(source string) (Text, error) {
	r := adocReader{w: Writer{Unit: Line}, lines: sourceLines(source), attributes: map[string]string{"nbsp": " ", "empty": "", "plus": "+", "vbar": "|"}}
	for at := 0; at < len(r.lines) && r.w.Err() == nil; {
		r.w.At(at + 1)
		at = r.block(at)
	}
	if r.expanded > MaxTextBytes {
		return Text{}, pastLimit("has text of", MaxTextBytes)
	}
	return r.w.Text()
}

func isAdocDelimiter(line string) bool {
	if line == "--" || strings.HasPrefix(line, "```") || len(line) >= 4 && strings.Trim(line[1:], "=") == "" && strings.ContainsAny(line[:1], "|,") {
		return true
	}
	return len(line) >= 4 && strings.ContainsAny(line[:1], "-./+=*_") && strings.Trim(line, line[:1]) == ""
}

func isAdocOptions(line string) bool {
	return strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]")
}

// block reads the block that starts at a line, and returns the line after it.
func (r *adocReader) block(at int) int {
	line, options := r.lines[at], r.options
	switch {
	case line == "" || line == "+" || line == "'''" || line == "<<<":
		return at + 1
	case isAdocOptions(line):
		r.options = line
		return at + 1
	case isAdocDelimiter(line):
		r.options = ""
		return r.delimited(at, options)
	case strings.HasPrefix(line, "//"):
		return at + 1
	case len(line) > 1 && line[0] == '.' && line[1] != '.' && line[1] != ' ':
		r.w.Paragraph(r.inline(line[1:]))
		return at + 1
	}
	r.options = ""
	if match := adocAttribute().FindStringSubmatch(line); match != nil {
		r.attributes[match[1]] = r.inline(match[2])
		if match[1] == "description" || match[1] == "keywords" || match[1] == "author" {
			r.w.Metadata(match[2])
		}
		return at + 1
	}
	if match := adocMacro().FindStringSubmatch(line); match != nil {
		if match[1] == "image" || strings.HasPrefix(match[1], "if") {
			description, _, _ := strings.Cut(match[2], ",")
			r.w.Paragraph(r.inline(description))
		}
		return at + 1
	}
	if match := adocTitle().FindStringSubmatch(line); match != nil && !strings.HasPrefix(options, "[source") {
		isFirst := r.w.content.Len() == 0
		r.w.Heading(len(match[1]), r.inline(match[2]))
		if isFirst && match[1] == "=" {
			return r.authorAndRevision(at + 1)
		}
		return at + 1
	}
	return r.paragraph(at, options)
}

// authorAndRevision reads the lines that may follow the document's title.
func (r *adocReader) authorAndRevision(at int) int {
	const longestName = 4
	for end := min(at+2, len(r.lines)); at < end; at++ {
		line := r.lines[at]
		isSentence := strings.HasSuffix(line, ".") || strings.Count(line, " ") > longestName && !strings.ContainsAny(line, "<;:")
		if line == "" || isSentence || strings.ContainsAny(line[:1], ":/=[") {
			break
		}
		r.w.Metadata(line)
	}
	return at
}

func (r *adocReader) paragraph(at int, options string) int {
	isCode := strings.HasPrefix(options, "[source") || strings.HasPrefix(options, "[literal")
	lines, end := []string{r.lines[at]}, at+1
	for ; end < len(r.lines); end++ {
		line := r.lines[end]
		if line == "" || !isCode && (line == "+" || isAdocDelimiter(line) || isAdocOptions(line) || adocItem().MatchString(line) || adocMacro().MatchString(line)) {
			break
		}
		if isCode || !strings.HasPrefix(line, "//") {
			lines = append(lines, strings.TrimSuffix(line, " +"))
		}
	}
	switch item := adocItem().FindStringSubmatch(lines[0]); {
	case item != nil && !isCode:
		lines[0] = item[2]
		r.w.Item(len(item[1])-1, "", r.inline(strings.Join(lines, "\n")))
	case isCode || indentOf(lines[0]) > 0:
		r.w.Code("", strings.Join(lines, "\n"))
	default:
		r.w.Paragraph(r.inline(strings.Join(lines, "\n")))
	}
	return end
}

func (r *adocReader) delimited(at int, options string) int {
	delimiter := r.lines[at]
	if delimiter == "--" || strings.ContainsAny(delimiter[:1], "=*_") {
		return at + 1 // it holds ordinary blocks
	}
	if delimiter[0] == '`' {
		delimiter = "```"
	}
	end := at + 1
	for end < len(r.lines) && r.lines[end] != delimiter {
		end++
	}
	content := strings.Join(r.lines[at+1:end], "\n")
	r.w.At(at + 2)
	r.w.EndTable()
	switch delimiter[0] {
	case '/':
	case '+':
		page, err := readHTML(content)
		if err != nil {
			page.Content = content // it is too large, so the document is too
		}
		r.w.Paragraph(page.Content)
	case '|':
		r.table(at+1, end, options)
	case ',':
		for i := at + 1; i < end; i++ {
			if cells, err := csvReader(r.lines[i], ',').Read(); err == nil {
				r.w.At(i + 1)
				r.w.Row(cells)
			}
		}
	default:
		r.w.Code("", content)
	}
	return end + 1
}

// adocCell is a cell of a table, which starts on a line.
type adocCell struct {
	lines               []string
	line, columns, rows int
}

func (r *adocReader) cells(start, end int) (cells []adocCell) {
	for at := start; at < end && len(cells) < MaxLines; at++ {
		parts := strings.Split(strings.ReplaceAll(r.lines[at], `\|`, "{vbar}"), "|")
		for i, words := range parts {
			next := adocCell{line: at + 1}
			// A single letter at the end of a cell is its text, unless it starts the line.
			if spec := adocCellSpec().FindStringSubmatch(words); i < len(parts)-1 && spec != nil && (i == 0 && spec[0] == words || strings.ContainsAny(spec[0], "+^<>")) {
				words = strings.TrimSuffix(words, spec[0])
				next.columns, next.rows = number(spec[1]), number(spec[2])
			}
			if len(cells) == 0 && strings.TrimSpace(words) != "" {
				cells = append(cells, next)
			}
			if len(cells) > 0 {
				last := &cells[len(cells)-1]
				last.lines = append(last.lines, words)
			}
			if i < len(parts)-1 {
				cells = append(cells, next)
			}
		}
	}
	return cells
}

func (r *adocReader) table(start, end int, options string) {
	if strings.Count(strings.Join(r.lines[start:end], ""), "|") >= MaxLines {
		r.w.err = Refuse(TooLarge, "a table in the file has more than %d cells, which is the limit", MaxLines)
		return
	}
	cells := r.cells(start, end)
	columns := adocColumnCount(options)
	if columns == 0 { // the first line gives the number
		for i := 0; i < len(cells) && cells[i].line == cells[0].line; i++ {
			columns += max(cells[i].columns, 1)
		}
	}
	var spans rowSpans
	for len(cells) > 0 && r.w.Err() == nil {
		free := columns
		for _, above := range spans {
			if above.rows > 1 {
				free--
			}
		}
		r.w.At(cells[0].line)
		var row []spanningCell
		for ; len(cells) > 0 && (free > 0 || row == nil); cells = cells[1:] {
			cell := cells[0]
			row = append(row, spanningCell{text: r.inline(strings.Join(cell.lines, " ")), columns: cell.columns, rows: cell.rows})
			free -= max(cell.columns, 1)
		}
		r.w.Row(spans.place(row))
	}
}

// adocColumnCount reads cols="1,2,1", cols="3*" or cols=3. It is 0 if there is none.
func adocColumnCount(options string) (count int) {
	match := adocColumns().FindStringSubmatch(options)
	if match == nil {
		return 0
	}
	list := match[1] + match[2]
	if n := number(list); n > 0 {
		return n
	}
	for column := range strings.SplitSeq(strings.ReplaceAll(list, ";", ","), ",") {
		if times, _, repeated := strings.Cut(column, "*"); repeated {
			count += max(number(strings.TrimSpace(times)), 1)
		} else {
			count++
		}
	}
	return count
}

// inline puts in the values of attributes, and leaves of links the text that a reader sees.
func (r *adocReader) inline(words string) string {
	if strings.Contains(words, "{") {
		words = adocReference().ReplaceAllStringFunc(words, func(reference string) string {
			value, known := r.attributes[reference[1:len(reference)-1]]
			r.expanded += len(value)
			if !known || r.expanded > MaxTextBytes {
				return reference
			}
			return value
		})
	}
	if strings.ContainsAny(words, "[<") {
		words = adocInline().ReplaceAllString(adocFootnote().ReplaceAllString(words, " ($1)"), "$1$2")
	}
	return words
}
