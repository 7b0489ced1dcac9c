package charset_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"perch/shared/base/charset"
)

func TestDecode(t *testing.T) {
	for file, want := range map[string]string{
		"café":                          "café",
		"\ufeffcafé":                    "café",
		"\xff\xfec\x00\xe9\x00":         "cé",
		"caf\xe9 \x80 \x93so\x94":       "café € “so”",
		"\x84gro\xdf\x93 f\xfcr \xe4":   "„groß“ für ä", // ß“ alone would be valid UTF-8
		"\x97\x97\x97\x97\x97\x97 rule": "—————— rule",
	} {
		if got, err := charset.Decode([]byte(file)); got != want || err != nil {
			t.Errorf("%q is %q, %v", file, got, err)
		}
	}
}

func TestWhatWouldBeMisreadIsRefused(t *testing.T) {
	for file, want := range map[string]string{
		"a\x00b\x00":                       "NUL",
		"déjà\nvu\xc3":                     "damaged character on line 2",
		"\xcf\xf0\xe8\xe2\xe5\xf2":         "not UTF-8, UTF-16 or Windows-1252", // Windows-1251
		"\x93\x8c\x8b\x9e\x82\xcc\x89\xc4": "not UTF-8, UTF-16 or Windows-1252", // Shift JIS
		"\xff\xfe\x00\xd8a\x00":            "byte-order mark",
	} {
		if got, err := charset.Decode([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is %q, %v", file, got, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"\ufeff# A\r\n", "\xff\xfea\x00b", "caf\xe9", "\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		text, err := charset.Decode(file)
		if err == nil && (!utf8.ValidString(text) || utf8.Valid(file) && text != strings.TrimPrefix(string(file), "\ufeff")) {
			t.Errorf("read as %q", text)
		}
	})
}
