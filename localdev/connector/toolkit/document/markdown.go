// Package document reads and changes parts of a text by their meaning: the
// sections and front matter of Markdown, and values in JSON, YAML and TOML. A
// change leaves every other line as it was. It takes text with \n line ends,
// and leaves files to the workspace.
package document

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"perch/shared/base/fault"
)

// maxBlockMarks bounds the quote and list marks that start one line. The
// parser's time grows with the square of their number.
const maxBlockMarks = 200

// Section is a heading and all up to the next heading of its level or a higher one.
type Section struct {
	Heading string `json:"heading"`
	Level   int    `json:"level"`
	Line    int    `json:"line"`
	EndLine int    `json:"end_line"`

	// trail is the headings above this one, then its own.
	trail []string
	// body and end are the offsets of the text under the heading.
	body, end int
}

// Outline lists a Markdown text's sections. A heading inside a code block, a
// quote, a list or the front matter starts none.
func Outline(source string) ([]Section, error) {
	skip := FrontMatterOf(source).end
	starts := []int{0}
	for line := range strings.Lines(source) {
		marks := line[:len(line)-len(strings.TrimLeft(line, " \t>-+*.)0123456789"))]
		if strings.Count(marks, ">") > maxBlockMarks || strings.Count(marks, "- ")+strings.Count(marks, "+ ")+strings.Count(marks, "* ")+strings.Count(marks, ". ")+strings.Count(marks, ") ") > maxBlockMarks {
			return nil, fault.Invalid("path", "line %d nests more than %d quotes or lists", len(starts), maxBlockMarks)
		}
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	lineOf := func(offset int) int {
		line, _ := slices.BinarySearch(starts, skip+offset+1)
		return line
	}
	body := []byte(source[skip:])
	root := parser.NewParser(parser.WithBlockParsers(parser.DefaultBlockParsers()...)).Parse(text.NewReader(body))
	sections := []Section{}
	var open []int
	for node := root.FirstChild(); node != nil; node = node.NextSibling() {
		heading, ok := node.(*ast.Heading)
		if !ok || heading.Lines().Len() == 0 {
			continue
		}
		lines := heading.Lines()
		s := Section{
			Heading: strings.Join(strings.Fields(string(lines.Value(body))), " "), Level: heading.Level,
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
		for _, i := range open {
			s.trail = append(s.trail, sections[i].Heading)
		}
		s.trail = append(s.trail, s.Heading)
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
	heading = strings.Join(strings.Fields(heading), " ")
	level := 0
	if marks, rest, ok := strings.Cut(heading, " "); ok && strings.Trim(marks, "#") == "" {
		level, heading = len(marks), rest
	}
	var found []Section
	for _, spelling := range []func(string) string{strings.TrimSpace, loosely} {
		for _, s := range sections {
			named := strings.HasSuffix(" > "+spelling(strings.Join(s.trail, " > ")), " > "+spelling(heading))
			if named && (line == 0 || line == s.Line) && (level == 0 || level == s.Level) {
				found = append(found, s)
			}
		}
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return Section{}, fault.Invalid("heading", "%d sections are headed %q: %s. Give the trail, or the line", len(found), heading, listSections(found))
		}
	}
	return Section{}, fault.NotFound("No section is headed %q. The sections are: %s", heading, listSections(sections))
}

var emphasis = strings.NewReplacer("*", "", "`", "", "_", "")

func loosely(heading string) string { return strings.ToLower(emphasis.Replace(heading)) }

func listSections(sections []Section) string {
	var names []string
	for _, s := range sections {
		names = append(names, fmt.Sprintf("%q (line %d)", strings.Join(s.trail, " > "), s.Line))
	}
	return listSome(names)
}

func listSome(names []string) string {
	const most = 30
	if len(names) == 0 {
		return "none"
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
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

// Values parses the front matter. A mistake is named by its line in the whole text.
func (f FrontMatter) Values() (any, error) {
	return f.Format.Get("\n"+f.Text, "")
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
	values, err := f.Format.Get(text, "")
	if err != nil {
		return "", fault.Invalid("content", "The new front matter is %v", err)
	}
	result := "---\n" + text + "---\n" + source
	if f.end > 0 {
		result = source[:f.start] + text + source[f.start+len(f.Text):]
	}
	if _, ok := values.(map[string]any); !ok || FrontMatterOf(result).Text != text {
		return "", fault.Invalid("content", "Front matter is keys with values, with no line of --- or +++ among them")
	}
	return result, nil
}
