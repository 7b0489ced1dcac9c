package knowledge

import (
	"strings"
	"unicode/utf8"

	"perch/shared/base/fault"
)

func isBlank(text string) bool { return strings.TrimSpace(strings.TrimLeft(text, "\ufeff")) == "" }

// maxLines bounds the memory that parsing takes.
const maxLines = 250_000

// checkContent refuses a string that is too large, or is no text.
func checkContent(text string) error {
	if len(text) > MaxDocumentBytes {
		return fault.TooLarge("content", "content has %d bytes; the limit is %d MiB", len(text), MaxDocumentBytes>>20)
	}
	if lines := max(strings.Count(text, "\n"), strings.Count(text, "\r")); lines > maxLines {
		return fault.TooLarge("content", "content has %d lines; the limit is %d", lines, maxLines)
	}
	// JSON turns the bytes of a binary file into replacement characters.
	odd, invalid := 0, -1
	for i, r := range text {
		if r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\n\v\f\r\x1b", r) {
			odd++
		}
		if r == utf8.RuneError && invalid < 0 && !strings.HasPrefix(text[i:], "\ufffd") {
			invalid = i
		}
	}
	switch {
	case strings.Contains(text, "\x00") || odd > 8 && odd > utf8.RuneCountInString(text)/5:
		return fault.Invalid("content", "content is binary, or text that is not UTF-8: send it as a file, with perch index or to /embeddings/files")
	case invalid >= 0:
		return fault.Invalid("content", "content is not UTF-8 on line %d: save it as UTF-8", strings.Count(text[:invalid], "\n")+1)
	}
	return nil
}
