package workspace

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/text/encoding"

	"perch/localdev/config/datafile"
	"perch/shared/base/charset"
	"perch/shared/base/fault"
	"perch/shared/base/text"
)

// Text is a file's content as if it had been saved as UTF-8 with \n line ends.
type Text struct {
	// Path is how results spell the file's path.
	Path    string
	Content string
	// Version changes when any byte of the file does.
	Version string

	// raw has the file's own line ends.
	raw      string
	encoding encoding.Encoding
}

func decode(name string, data []byte) (Text, error) {
	raw, err := charset.Decode(data)
	if err != nil {
		return Text{}, fault.Invalid("path", "%s %v", name, err)
	}
	return Text{Path: name, Content: Unix(raw), Version: versionOf(data), raw: raw, encoding: charset.Of(data)}, nil
}

func versionOf(data []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(data)) }

// Unix returns text with \n for each \r\n.
func Unix(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// encode returns the bytes of the file with this content in place of its own.
func (t Text) encode(content string) ([]byte, error) {
	if !utf8.ValidString(content) {
		return nil, fault.Invalid("content", "The new text is not valid UTF-8")
	}
	switch crlf := len(t.raw) - len(t.Content); {
	case crlf == 0:
	case crlf == strings.Count(t.Content, "\n"):
		content = strings.ReplaceAll(content, "\n", "\r\n")
	default:
		edits, err := t.lineEdits(content)
		if err != nil {
			return nil, err
		}
		content = t.keepMixedEnds(edits)
	}
	if t.encoding == nil {
		return []byte(content), nil
	}
	data, err := t.encoding.NewEncoder().Bytes([]byte(content))
	if again, unread := charset.Decode(data); err != nil || unread != nil || again != content {
		return nil, fault.Invalid("content", "%s is saved as %v, which cannot hold the new text, so nothing was changed. To make it UTF-8, delete it and write it again", t.Path, t.encoding)
	}
	return data, nil
}

// lineEdits returns the edits of whole lines that turn the text into content.
func (t Text) lineEdits(content string) ([]udiff.Edit, error) {
	head, tail := commonEnds(t.Content, content)
	before, after := t.Content[head:len(t.Content)-tail], content[head:len(content)-tail]
	if max(strings.Count(before, "\n"), strings.Count(after, "\n")) > maxComparedLines {
		return nil, fault.TooLarge("path", "%s mixes \\n and \\r\\n line ends, which can be kept only in a change that spans at most %d lines", t.Path, maxComparedLines)
	}
	edits := udiff.Lines(before, after)
	for i := range edits {
		edits[i].Start += head
		edits[i].End += head
	}
	return edits, nil
}

// keepMixedEnds leaves each untouched line its own end, and gives a new line
// the end of the line that it replaces or follows.
func (t Text) keepMixedEnds(edits []udiff.Edit) string {
	var out strings.Builder
	rest, offset, end := t.raw, 0, "\n"
	next := func() string {
		line := rest
		if i := strings.IndexByte(rest, '\n'); i >= 0 {
			line, end = rest[:i+1], "\n"
			if strings.HasSuffix(line, "\r\n") {
				end = "\r\n"
			}
		}
		rest, offset = rest[len(line):], offset+len(Unix(line))
		return line
	}
	for _, edit := range edits {
		for offset < edit.Start {
			out.WriteString(next())
		}
		for line := range strings.Lines(edit.New) {
			if offset < edit.End {
				next()
			}
			out.WriteString(strings.Replace(line, "\n", end, 1))
		}
		for offset < edit.End {
			next()
		}
	}
	return out.String() + rest
}

// Replace swaps oldText for newText in content, as plain text. Unless all is
// set, oldText must occur exactly once.
func Replace(content, oldText, newText string, all bool) (string, error) {
	oldText, newText = Unix(oldText), Unix(newText)
	if oldText == "" {
		return "", fault.Invalid("old_text", "old_text is empty; to replace the whole file, use write_file")
	}
	first := strings.Index(content, oldText)
	if first < 0 {
		hint := "Read the file again and copy the text exactly"
		if squeezed := text.Squeeze(oldText); squeezed != "" && strings.Contains(text.Squeeze(content), squeezed) {
			hint = "The same words are there with other spaces, tabs or line breaks"
		}
		return "", fault.Invalid("old_text", "old_text matches nothing, so nothing was changed. %s", hint)
	}
	count := strings.Count(content, oldText)
	// LastIndex also sees a second place that overlaps the first, which Count does not.
	if last := strings.LastIndex(content, oldText); last != first && !all {
		return "", fault.Invalid("old_text", "old_text matches %d places (the first on line %d, the last on line %d), so nothing was changed. Add the text around the one you mean, or set replace_all",
			max(count, 2), datafile.LineAt(content, first), datafile.LineAt(content, last))
	}
	if size := len(content) + count*(len(newText)-len(oldText)); size > MaxFileBytes {
		return "", tooLarge("the result", int64(size))
	}
	return strings.ReplaceAll(content, oldText, newText), nil
}
