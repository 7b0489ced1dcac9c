package setup

import (
	"fmt"
	"strings"
)

// newlineOf returns the line end that text uses.
func newlineOf(text string) string {
	if first, _, found := strings.Cut(text, "\n"); found && strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

// appendParagraph adds lines to the end of text, after an empty line.
func appendParagraph(text, lines string) string {
	newline := newlineOf(text)
	if text != "" {
		if !strings.HasSuffix(text, "\n") {
			text += newline
		}
		text += newline
	}
	return text + strings.ReplaceAll(strings.ReplaceAll(lines, "\r\n", "\n"), "\n", newline)
}

// cutParagraph removes text[start:end] and the empty line that set it apart.
func cutParagraph(text string, start, end int) string {
	head, newline := text[:start], newlineOf(text)
	if strings.HasSuffix(head, newline+newline) && (end == len(text) || strings.HasPrefix(text[end:], newline)) {
		head = strings.TrimSuffix(head, newline)
	}
	return head + text[end:]
}

// markers are the two lines between which Perch owns the text of a file.
type markers struct{ begin, end string }

var (
	markdownMarkers = markers{"<!-- perch:begin -->", "<!-- perch:end -->"}
	ignoreMarkers   = markers{"# perch:begin", "# perch:end"}
)

// find returns the span of the block with its markers, or start -1.
func (m markers) find(text string) (start, end int, err error) {
	start = -1
	number, opened := 0, 0
	for line := range strings.Lines(text) {
		number++
		switch strings.TrimSpace(line) {
		case m.begin:
			if start >= 0 {
				return 0, 0, fmt.Errorf("line %d: %s has no %s", opened, m.begin, m.end)
			}
			start, opened = end, number
		case m.end:
			if start >= 0 {
				return start, end + len(line), nil
			}
		}
		end += len(line)
	}
	if start >= 0 {
		return 0, 0, fmt.Errorf("line %d: %s has no %s", opened, m.begin, m.end)
	}
	return -1, -1, nil
}

// blockFile keeps body between markers in a file. A new file starts with header.
func blockFile(path, purpose string, m markers, header, body string) file {
	block := m.begin + "\n" + body + m.end + "\n"
	return file{
		path:    path,
		purpose: purpose,
		install: func(text string) (string, error) {
			start, end, err := m.find(text)
			switch {
			case err != nil:
				return "", err
			case start >= 0:
				return text[:start] + strings.ReplaceAll(block, "\n", newlineOf(text)) + text[end:], nil
			case text == "":
				text = header
			}
			return appendParagraph(text, block), nil
		},
		remove: func(text string) (string, error) {
			start, end, err := m.find(text)
			if err != nil || start < 0 {
				return text, err
			}
			if text = cutParagraph(text, start, end); text == header {
				return "", nil
			}
			return text, nil
		},
	}
}
