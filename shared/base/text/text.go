// Package text cuts text to a length, never inside a character, hashes it,
// writes JSON as text that people can read, and walks JSON without decoding it.
package text

import (
	"strings"
	"unicode/utf8"
)

// Ellipsis marks a cut.
const Ellipsis = "…"

// FirstChars returns at most the first n characters of s.
func FirstChars(s string, n int) string {
	for i := range s {
		if n <= 0 {
			return s[:i]
		}
		n--
	}
	return s
}

// FirstBytes returns the whole characters in the first n bytes of s.
func FirstBytes(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// Chars is FirstChars, followed by an Ellipsis if that left anything out.
func Chars(s string, n int) string { return marked(s, FirstChars(s, n)) }

// Bytes is FirstBytes, followed by an Ellipsis if that left anything out.
func Bytes(s string, n int) string { return marked(s, FirstBytes(s, n)) }

func marked(whole, start string) string {
	if len(start) < len(whole) {
		return start + Ellipsis
	}
	return whole
}

// Squeeze returns the words of s with one space between them.
func Squeeze(s string) string {
	var out strings.Builder
	for word := range strings.FieldsSeq(s) {
		if out.Len() > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(word)
	}
	return out.String()
}
