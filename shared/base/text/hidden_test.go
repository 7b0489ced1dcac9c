package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"perch/shared/base/text"
)

func TestVisibleNamesWhatAReaderWouldMiss(t *testing.T) {
	for given, want := range map[string]string{
		"rm -rf \u202etxt.sgol":       "rm -rf [U+202E]txt.sgol",
		"a\u200b\u2066b":              "a[U+200B][U+2066]b",
		"ls\rrm\x1b[2K":               "ls[U+000D]rm[U+001B][2K",
		"a\u00a0b\u3164\u2800":        "a[U+00A0]b[U+3164][U+2800]",
		"hi\U000e0041\U000e0100":      "hi[U+E0041][U+E0100]",
		"bad\xffbyte":                 "bad[0xFF]byte",
		"a\u200db\ufe0f":              "a[U+200D]b[U+FE0F]",
		"⚠\ufe0f\ufe0f":               "⚠\ufe0f[U+FE0F]",
		"two\n\tlines, é, 日本語, שלום":  "two\n\tlines, é, 日本語, שלום",
		"⚠\ufe0f 👩\u200d💻 and \ufffd": "⚠\ufe0f 👩\u200d💻 and \ufffd",
	} {
		if got := text.Visible(given); got != want {
			t.Errorf("%q: got %q, want %q", given, got, want)
		}
	}
}

func FuzzVisible(f *testing.F) {
	f.Add("a\u202eb\xff👩\u200d💻")
	f.Fuzz(func(t *testing.T, s string) {
		got := text.Visible(s)
		misleads := func(r rune) bool {
			return unicode.Is(unicode.Bidi_Control, r) || (unicode.IsControl(r) && r != '\n' && r != '\t')
		}
		if !utf8.ValidString(got) || strings.ContainsFunc(got, misleads) || len(got) < len(s) || text.Visible(got) != got {
			t.Errorf("%q gives %q", s, got)
		}
	})
}
