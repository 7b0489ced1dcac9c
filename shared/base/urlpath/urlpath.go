// Package urlpath is how a name travels in a URL's path. Pages, links and
// commands write it with Segment, and routes registered on a Mux read it back
// with Request.PathValue.
//
// Percent-encoding is not enough. API Gateway decodes a path before Perch sees
// it, perhaps twice, and cuts it at a decoded "?". Browsers and proxies remove
// segments of dots. Segment therefore writes only characters that none of them change.
package urlpath

import (
	"fmt"
	"net/url"
	"strings"
)

// mark starts a segment that has escapes, and takes the place of "%" in each.
const mark = "~"

// Segment returns a name as one segment of a path. A name of ASCII letters,
// digits and "-_.@:" that does not end in a dot stays as it is. Any other gets
// "~" in front, and "~" with two hex digits for each other byte, so that
// "docs/a.md" is "~docs~2Fa.md".
func Segment(name string) string {
	var escaped strings.Builder
	for i := range len(name) {
		c := name[i]
		isLastDot := c == '.' && i == len(name)-1
		if isPlain(c) && !isLastDot {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%s%02X", mark, c)
		}
	}
	if escaped.Len() == len(name) {
		return name
	}
	return mark + escaped.String()
}

func isPlain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-_.@:", c) >= 0
}

// Name reverses Segment, and also takes an escape that was not needed. Text of
// another form, such as "~notes" or "a~20b", is itself the name.
func Name(segment string) string {
	escaped, isMarked := strings.CutPrefix(segment, mark)
	if !isMarked || !strings.Contains(escaped, mark) {
		return segment
	}
	for _, c := range []byte(escaped) {
		if !isPlain(c) && c != mark[0] {
			return segment
		}
	}
	name, err := url.PathUnescape(strings.ReplaceAll(escaped, mark, "%"))
	if err != nil {
		return segment
	}
	return name
}
