package datafile

import "strings"

const space = " \t\r\n"

// Splice replaces source[start:end] with text, in the line ends of source's first line.
func Splice(source string, start, end int, text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	return source[:start] + strings.ReplaceAll(text, "\n", newlineOf(source)) + source[end:]
}

func newlineOf(source string) string {
	if first, _, _ := strings.Cut(source, "\n"); strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

// AppendParagraph adds lines to the end of source, after an empty line.
func AppendParagraph(source, lines string) string {
	if source != "" {
		lines = "\n" + lines
		if !strings.HasSuffix(source, "\n") {
			lines = "\n" + lines
		}
	}
	return Splice(source, len(source), len(source), lines)
}

// CutParagraph removes source[start:end] and the empty line that set it apart.
func CutParagraph(source string, start, end int) string {
	head, newline := source[:start], newlineOf(source)
	if strings.HasSuffix(head, newline+newline) && (end == len(source) || strings.HasPrefix(source[end:], newline)) {
		head = strings.TrimSuffix(head, newline)
	}
	return head + source[end:]
}

// LineAt returns the number, from 1, of the line that holds an offset.
func LineAt(source string, offset int) int { return strings.Count(source[:offset], "\n") + 1 }

func lineStart(source string, offset int) int {
	return strings.LastIndexByte(source[:offset], '\n') + 1
}

// lineEnd returns the offset just past the line that holds an offset.
func lineEnd(source string, offset int) int {
	if i := strings.IndexByte(source[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(source)
}

// indentAt returns the indentation of the line that holds an offset.
func indentAt(source string, offset int) string {
	line := source[lineStart(source, offset):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
