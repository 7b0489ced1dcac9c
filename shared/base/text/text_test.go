package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestOnlyACutIsMarked(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Chars("日本", 2), "日本"},
		{Chars("日本語", 2), "日本…"},
		{Bytes("日本", 6), "日本"},
		{Bytes("日本", 5), "日…"},
		{FirstBytes("日本", 2), ""},
		{FirstChars("日本", 0), ""},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func FuzzCutsKeepTheMostWholeCharacters(f *testing.F) {
	f.Add("a鳥🐦é", uint8(5))
	f.Add("\x80\x80\x80", uint8(1))
	f.Fuzz(func(t *testing.T, s string, limit uint8) {
		n := int(limit)
		byBytes, byChars := FirstBytes(s, n), FirstChars(s, n)
		if !strings.HasPrefix(s, byBytes) || len(byBytes) > n {
			t.Fatalf("FirstBytes gave %q", byBytes)
		}
		if !utf8.ValidString(s) {
			return
		}
		_, next := utf8.DecodeRuneInString(s[len(byBytes):])
		if !utf8.ValidString(byBytes) || (next > 0 && len(byBytes)+next <= n) {
			t.Errorf("FirstBytes gave %q", byBytes)
		}
		runes := []rune(s)
		if want := string(runes[:min(n, len(runes))]); byChars != want {
			t.Errorf("FirstChars gave %q, want %q", byChars, want)
		}
	})
}

func TestJSONIsOneLineWithMarkupAsItIs(t *testing.T) {
	if got := string(MustJSON([]string{"<a>&\n"})); got != `["<a>&\n"]` {
		t.Errorf("got %s", got)
	}
	if _, err := JSON(func() {}); err == nil {
		t.Error("a function was encoded")
	}
}
