package extract

import (
	"strings"

	"perch/shared/base/text"
)

var dataURLStart = text.LazyRegexp(`^data:[a-z]+/[\w.+-]+(;[\w=.-]+)*,`)

// minEmbeddedBytes tells an embedded file from an example of a data URL.
const minEmbeddedBytes = 64

// withoutEmbeddedData leaves of each data URL just "data:". It keeps every line end, so lines keep their numbers.
func withoutEmbeddedData(source string) string {
	var out strings.Builder
	copied := 0
	for at := 0; ; {
		found := strings.Index(source[at:], "data:")
		if found < 0 {
			break
		}
		start := at + found
		at = start + len("data:")
		header := dataURLStart().FindString(source[start:min(start+200, len(source))])
		if header == "" {
			continue
		}
		end := start + len(header)
		if strings.HasSuffix(header, ";base64,") {
			end += base64Length(source[end:])
		} else if strings.HasPrefix(header, "data:image/") && start > 0 && strings.ContainsAny(source[start-1:start], `("`) {
			end += prefixLength(source[end:], func(c byte) bool { return c != ')' && c != '"' && c != '\n' })
		}
		if end-start-len(header) >= minEmbeddedBytes {
			out.WriteString(source[copied:at])
			out.WriteString(strings.Repeat("\n", strings.Count(source[at:end], "\n")))
			copied, at = end, end
		}
	}
	if copied == 0 {
		return source
	}
	return out.String() + source[copied:]
}

// base64Length returns the length of the base64 that s starts with, which may be wrapped over lines.
func base64Length(s string) int {
	const shortestWrappedLine = 60
	length := prefixLength(s, isBase64)
	for wrapped := false; strings.HasPrefix(s[length:], "\n"); wrapped = true {
		start := length + 1 + prefixLength(s[length+1:], func(c byte) bool { return c == ' ' || c == '\t' })
		end := start + prefixLength(s[start:], isBase64)
		closes := wrapped && end < len(s) && strings.ContainsRune(`)"'>`, rune(s[end]))
		if end-start < shortestWrappedLine && !closes {
			break
		}
		length = end
	}
	return length
}

func isBase64(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || strings.IndexByte("+/=%-_", c) >= 0
}

func prefixLength(s string, belongs func(byte) bool) int {
	n := 0
	for n < len(s) && belongs(s[n]) {
		n++
	}
	return n
}
