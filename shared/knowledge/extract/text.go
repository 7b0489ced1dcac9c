package extract

import (
	"fmt"
	"sort"
	"strings"
)

// Text is what a file says. Stored as JSON, it is all that chunking needs.
type Text struct {
	// Format is the name of the file's format.
	Format string `json:"format"`
	// Version is that of the extractor that made it.
	Version int `json:"version"`
	// Content is UTF-8 with \n line ends.
	Content string `json:"content"`
	// Syntax says how to read Content.
	Syntax Syntax `json:"syntax,omitempty"`
	// Metadata, such as a title and tags, helps to find the document, but is no part of its text.
	Metadata string `json:"metadata,omitempty"`
	// Unit is what Marks count. If it is empty, places are the lines of Content.
	Unit Unit `json:"unit,omitempty"`
	// Marks are in the order of their offsets.
	Marks []Mark `json:"marks,omitempty"`
	// Notice, unless empty, tells the user which part of the file could not be read.
	Notice string `json:"notice,omitempty"`
}

// Syntax says whether a text has headings, and what its line breaks mean.
type Syntax string

// The syntaxes. Only Markdown has headings and tables.
const (
	Markdown Syntax = ""
	Prose    Syntax = "prose"
	Code     Syntax = "code"
)

// Unit is what the places of a file are counted in.
type Unit string

// The units. All count from 1.
const (
	Line  Unit = "line"
	Page  Unit = "page"
	Slide Unit = "slide"
	Row   Unit = "row"
	Cell  Unit = "cell"
)

// Mark says where in the file the text from an offset on comes from. Lines and
// rows count on from there, one for each line of the text.
type Mark struct {
	Offset int    `json:"offset"`
	Number int    `json:"number"`
	Sheet  string `json:"sheet,omitempty"`
}

// Place is a part of a file, as a person would look it up.
type Place struct {
	Unit  Unit   `json:"unit"`
	First int    `json:"first"`
	Last  int    `json:"last"`
	Sheet string `json:"sheet,omitempty"`
}

// String cites the place: "page 3", "lines 10-24", "sheet Budget, rows 2-40".
// The zero Place is "".
func (p Place) String() string {
	if p.Unit == "" {
		return ""
	}
	cited := fmt.Sprintf("%s %d", p.Unit, p.First)
	if p.Last > p.First {
		cited = fmt.Sprintf("%ss %d-%d", p.Unit, p.First, p.Last)
	}
	if p.Sheet != "" {
		return "sheet " + p.Sheet + ", " + cited
	}
	return cited
}

// Locator finds the places of parts of a text.
type Locator struct {
	content  string
	unit     Unit
	marks    []Mark
	lineEnds []int
}

// Locator reads the text once, so that each place is then found quickly.
func (t Text) Locator() Locator {
	l := Locator{content: t.Content, unit: t.Unit, marks: t.Marks}
	if l.unit == "" {
		l.unit = Line
	}
	if l.unit == Line || l.unit == Row {
		offset := 0
		for line := range strings.Lines(t.Content) {
			offset += len(line)
			l.lineEnds = append(l.lineEnds, offset)
		}
	}
	return l
}

// Place returns where Content[start:end] is in the file. A note may come from before the text that it follows.
func (l Locator) Place(start, end int) Place {
	first := l.at(start)
	place := Place{Unit: l.unit, Sheet: first.Sheet, First: first.Number, Last: first.Number}
	include := func(offset int) {
		number := l.at(offset).Number
		place.First, place.Last = min(place.First, number), max(place.Last, number)
	}
	for _, mark := range l.marks[l.marksUpTo(start):] {
		if mark.Offset >= end {
			break
		}
		include(start + max(len(strings.TrimRight(l.content[start:mark.Offset], "\n"))-1, 0))
		include(mark.Offset)
	}
	include(max(start, end-1))
	return place
}

// marksUpTo counts the marks at an offset and before it.
func (l Locator) marksUpTo(offset int) int {
	return sort.Search(len(l.marks), func(i int) bool { return l.marks[i].Offset > offset })
}

func (l Locator) at(offset int) Mark {
	mark := Mark{Number: 1}
	if n := l.marksUpTo(offset); n > 0 {
		mark = l.marks[n-1]
	}
	mark.Number += sort.SearchInts(l.lineEnds, offset+1) - sort.SearchInts(l.lineEnds, mark.Offset+1)
	return mark
}
