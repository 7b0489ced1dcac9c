package datafile

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

func FuzzJSONIsReadAsHujsonReadsIt(f *testing.F) {
	for _, seed := range []string{"{\"a//\": [1, /* , */ 2, // x\n], } // end", "[,]", "[1,,]", "/*/ 1", "1 /", "{\"a\":,}", "1,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if !utf8.ValidString(source) || strings.ContainsAny(source, "\u2028\u2029") || len(source) > MaxDepth {
			return
		}
		got, err := ReadJSON(source)
		want, refusal := hujson.Standardize([]byte(source + "\n"))
		if taken := err == nil && got.First() != 0; taken != (refusal == nil) || taken && !Equal(json.RawMessage(got.Bytes()), json.RawMessage(want)) {
			t.Errorf("got %q, %v; hujson gives %q, %v", got.Bytes(), err, want, refusal)
		}
	})
}

func FuzzTOMLIsReadAsItsLibraryReadsIt(f *testing.F) {
	for _, seed := range []string{
		"a = 0x1F\nb.c = [1_0.50, {d.e = true}, 'x']\n[t.u]\n[t]\nv = +1e3\n[[l]]\n[l.m]\n[[l]]\n[l.m]\nn = \"\\n\"",
		"a = 1\na = 2", "[a]\n[a]", "a.b = 1\n[a]", "a.b = 1\n[a.c]", "a = {}\n[a.b]", "a = []\n[[a]]", "[[a]]\n[a]", "[a]\n[[a]]",
		"[a.b]\n[a]\nb.c = 1", "[a.b.c]\n[a]\nb.d = 1", "[[a.b]]\n[a]\nb.c = 1", "a = {b = {}, b.c = 1}", "a = 2027-13-01", "a = 9223372036854775808", "a = 01", "a = ", "a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if len(source) > MaxDepth {
			return
		}
		got, err := decodeTOML(source)
		want := map[string]any{}
		refusal := toml.Unmarshal([]byte(source), &want)
		keptAsText := strings.ContainsAny(source, ":") || strings.Contains(source, "inf") || strings.Contains(source, "nan")
		if (err == nil) != (refusal == nil) || err == nil && !keptAsText && !Equal(got, want) {
			t.Errorf("got %v, %v; the library gives %v, %v", got, err, want, refusal)
		}
	})
}

func TestGoingDownALargeValueDoesNotReadWhatIsUnderEachLevel(t *testing.T) {
	const depth, filler = MaxDepth - 1, 100_000
	at, err := ReadJSON(strings.Repeat(`{"s":"]}","a":`, depth) + "[" + strings.Repeat("0,", filler) + "0]" + strings.Repeat("}", depth))
	if err != nil {
		t.Fatal(err)
	}
	// A walk that read the list again would now take it to end early.
	start := bytes.IndexByte(at.Text, '[')
	copy(at.Text[start+1:], strings.Repeat("]", depth))
	for level := range depth {
		at, _ = member(at, "a")
		if want := len(at.Text) - level - 1; at.End != want {
			t.Fatalf("level %d ends at %d, want %d", level, at.End, want)
		}
	}
}
