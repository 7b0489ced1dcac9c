// Package document reads and changes parts of a text by their meaning: the
// sections and front matter of Markdown, and values in JSON, YAML and TOML. A
// change leaves every other line as it was. It takes text with \n line ends,
// and leaves files to the workspace.
package document

import (
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/text"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	marktext "github.com/yuin/goldmark/text"

	"perch/shared/base/fault"
)

// Section is a heading and all up to the next heading of its level or a higher one.
type Section struct {
	Heading string `json:"heading"`
	Level   int    `json:"level"`
	Line    int    `json:"line"`
	EndLine int    `json:"end_line"`

	// parent is the index of the section that this one is in, or -1.
	parent int
	// body and end are the offsets of the text under the heading.
	body, end int
}

// Outline lists a Markdown text's sections. A heading inside a code block, a
// quote, a list or the front matter starts none.
func Outline(source string) ([]Section, error) {
	if err := checkSize(source); err != nil {
		return nil, err
	}
	skip := FrontMatterOf(source).end
	starts := []int{0}
	for line := range strings.Lines(source) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	lineOf := func(offset int) int {
		line, _ := slices.BinarySearch(starts, skip+offset+1)
		return line
	}
	body := []byte(source[skip:])
	root := parser.NewParser(parser.WithBlockParsers(parser.DefaultBlockParsers()...)).Parse(marktext.NewReader(body))
	sections := []Section{}
	var open []int
	for node := root.FirstChild(); node != nil; node = node.NextSibling() {
		heading, ok := node.(*ast.Heading)
		if !ok || heading.Lines().Len() == 0 {
			continue
		}
		lines := heading.Lines()
		s := Section{
			Heading: text.Squeeze(string(lines.Value(body))), Level: heading.Level, parent: -1,
			Line: lineOf(lines.At(0).Start), EndLine: len(starts) - 1, end: len(source),
		}
		last := lineOf(lines.At(lines.Len() - 1).Start)
		if !strings.Contains(source[starts[s.Line-1]:skip+lines.At(0).Start], "#") {
			last++ // the heading is underlined
		}
		s.body = starts[min(last, len(starts)-1)]
		for len(open) > 0 && sections[open[len(open)-1]].Level >= s.Level {
			closed := &sections[open[len(open)-1]]
			closed.EndLine, closed.end, open = s.Line-1, starts[s.Line-1], open[:len(open)-1]
		}
		if len(open) > 0 {
			s.parent = open[len(open)-1]
		}
		open, sections = append(open, len(sections)), append(sections, s)
	}
	return sections, nil
}

// FindSection returns the one section that heading names: by its text, or by
// a trail like "Install > Linux". A line other than 0 picks among several.
func FindSection(source, heading string, line int) (Section, error) {
	sections, err := Outline(source)
	if err != nil {
		return Section{}, err
	}
	heading = text.Squeeze(heading)
	level := 0
	if marks, rest, ok := strings.Cut(heading, " "); ok && strings.Trim(marks, "#") == "" {
		level, heading = len(marks), rest
	}
	var found []Section
	for _, spelling := range []func(string) string{strings.TrimSpace, loosely} {
		wanted, spelled := spelling(heading), make([]string, len(sections))
		for i, s := range sections {
			spelled[i] = spelling(s.Heading)
			named := endsTrail(wanted, i, sections, spelled)
			if named && (line == 0 || line == s.Line) && (level == 0 || level == s.Level) {
				found = append(found, s)
			}
		}
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return Section{}, fault.Invalid("heading", "%d sections are headed %.200q: %s. Give the trail, or the line", len(found), heading, listSections(found, sections))
		}
	}
	return Section{}, fault.NotFound("No section is headed %.200q. The sections are: %s", heading, listSections(sections, sections))
}

// endsTrail reports whether wanted is how the trail of headings down to section i ends.
func endsTrail(wanted string, i int, sections []Section, spelled []string) bool {
	for ; i >= 0; i = sections[i].parent {
		if wanted == spelled[i] {
			return true
		}
		above, ends := strings.CutSuffix(wanted, spelled[i])
		if !ends || !strings.HasSuffix(above, " > ") {
			return false
		}
		wanted = strings.TrimSuffix(above, " > ")
	}
	return false
}

var emphasis = strings.NewReplacer("*", "", "`", "", "_", "")

func loosely(heading string) string { return strings.ToLower(emphasis.Replace(heading)) }

func listSections(listed, all []Section) string {
	var names []string
	for _, s := range listed[:min(len(listed), mostListed)] {
		trail := text.Chars(s.Heading, mostChars)
		for i := s.parent; i >= 0; i = all[i].parent {
			trail = text.Chars(all[i].Heading, mostChars) + " > " + trail
		}
		names = append(names, fmt.Sprintf("%q (line %d)", trail, s.Line))
	}
	return listSome(names, len(listed))
}

// An error lists this many names, of this length.
const (
	mostListed = 30
	mostChars  = 200
)

// listSome lists the first names of count.
func listSome(names []string, count int) string {
	if count == 0 {
		return "none"
	}
	if count > len(names) {
		names = append(names, fmt.Sprintf("and %d more", count-len(names)))
	}
	return strings.Join(names, ", ")
}

// Body returns the text under the heading, without blank lines around it.
func (s Section) Body(source string) string { return trimBlankLines(source[s.body:s.end]) }

func trimBlankLines(text string) string {
	lead := len(text) - len(strings.TrimLeft(text, " \t\n"))
	if lead == len(text) {
		return ""
	}
	end := len(strings.TrimRight(text, " \t\n"))
	if i := strings.IndexByte(text[end:], '\n'); i >= 0 {
		text = text[:end+i]
	}
	return text[strings.LastIndexByte(text[:lead], '\n')+1:]
}

// Replace returns source with content under the heading, spaced as the old text was.
func (s Section) Replace(source, content string) (string, error) {
	content = trimBlankLines(content)
	// Models often repeat the heading that they were asked to leave out.
	if own, err := Outline(content); err == nil && len(own) > 0 && own[0].Line == 1 && own[0].Level == s.Level && own[0].Heading == s.Heading {
		content = trimBlankLines(content[own[0].body:])
	}
	head, old, tail := source[:s.body], source[s.body:s.end], source[s.end:]
	before, after, _ := strings.Cut(old, s.Body(source))
	switch {
	case content == s.Body(source):
		return source, nil
	case content == "":
		return head + strings.TrimPrefix(after, "\n") + tail, nil
	case s.Body(source) == "":
		before, after = "\n", "\n"+old
	}
	if !strings.HasSuffix(head, "\n") {
		head += "\n"
	}
	// Without a blank line, an underlined heading would take in the text above it.
	for _, gap := range []string{"", "\n"} {
		result := head + before + content + after + gap + tail
		sections, err := Outline(result)
		next := strings.Count(result[:len(result)-len(tail)], "\n") + 1
		if err != nil || tail == "" || slices.ContainsFunc(sections, func(s Section) bool { return s.Line == next }) {
			return result, err
		}
	}
	return "", fault.Invalid("content", "The new text leaves a code fence or an HTML block open, which would swallow the sections after it, so nothing was changed")
}

// FrontMatter is the block of settings that may open a Markdown text.
type FrontMatter struct {
	// Format is YAML between --- lines and TOML between +++ lines.
	Format Format
	Text   string
	// Text starts at start; the closing line ends at end, which is 0 when there is no block.
	start, end int
}

// FrontMatterOf finds a text's front matter.
func FrontMatterOf(source string) FrontMatter {
	first, rest, _ := strings.Cut(source, "\n")
	fence := strings.TrimRight(first, " \t")
	format, ok := map[string]Format{"---": YAML, "+++": TOML}[fence]
	if ok {
		start := len(first) + 1
		at := start
		for line := range strings.Lines(rest) {
			if closing := strings.TrimRight(line, " \t\n"); closing == fence || closing == "..." && format == YAML {
				return FrontMatter{Format: format, Text: source[start:at], start: start, end: at + len(line)}
			}
			at += len(line)
		}
	}
	return FrontMatter{Format: YAML}
}

// Replace returns source with this text as its front matter, or with none if text is blank.
func (f FrontMatter) Replace(source, text string) (string, error) {
	if fenced := FrontMatterOf(text); fenced.end > 0 && strings.TrimSpace(text[fenced.end:]) == "" {
		text = fenced.Text
	}
	if strings.TrimSpace(text) == "" {
		return source[f.end:], nil
	}
	text = strings.TrimSuffix(text, "\n") + "\n"
	values, err := f.Format.locate(text, nil)
	if err != nil {
		return "", fault.Invalid("content", "The new front matter is %v", err)
	}
	result := "---\n" + text + "---\n" + source
	if f.end > 0 {
		result = source[:f.start] + text + source[f.start+len(f.Text):]
	}
	if values.shape() != object || FrontMatterOf(result).Text != text {
		return "", fault.Invalid("content", "Front matter is keys with values, with no line of --- or +++ among them")
	}
	return result, nil
}
