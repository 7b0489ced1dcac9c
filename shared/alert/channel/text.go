package channel

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"

	"perch/shared/base/text"

	"github.com/rivo/uniseg"
)

const ellipsis = "…"

var terminalColor = text.LazyRegexp("\x1b\\[[0-9;]*[A-Za-z]")

// printable drops what no service shows as text: terminal colours, control
// characters other than tab and line feed, and marks that reorder what follows.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, terminalColor().ReplaceAllString(text, ""))
}

func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }

// units measures text in UTF-16, the strictest way in which a service counts characters.
func units(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

func bytesOf(text string) int { return len(text) }

func asIs(text string) string { return text }

// cut shortens text that needs no escaping to limit characters.
func cut(text string, limit int) string { return fit(text, limit, units, asIs) }

// fit escapes text and, if it then measures more than limit, ends it early
// with an ellipsis. It splits neither a character nor an escape.
func fit(text string, limit int, size func(string) int, escape func(string) string) string {
	var out strings.Builder
	used, lastFit := 0, 0
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		next := escape(characters.Str())
		used += size(next)
		if used > limit {
			return out.String()[:lastFit] + ellipsis
		}
		out.WriteString(next)
		if used+size(ellipsis) <= limit {
			lastFit = out.Len()
		}
	}
	return out.String()
}

// dottedLink returns a link whose host has a dot, or "". Discord, and Telegram on
// a button, refuse the whole message for a link such as http://perch:3000.
func dottedLink(link string) string {
	if address, err := url.Parse(link); err != nil || !strings.Contains(strings.Trim(address.Hostname(), "."), ".") {
		return ""
	}
	return link
}
