package yamlfile

import (
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestEachFaultNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"a: b: c\nd: 1\n":                                  "line 1: mapping values",
		"a: 1\nb: c: d\n":                                  "line 2: mapping values",
		"a: [1,\n  2]\nb: \x01\nc: 1":                      "line 3: control characters",
		"a: 1\nb: caf\xe9 x\nc: 1":                         "line 2: invalid",
		"a: 1\nb: *none\nc: 1":                             "line 2: unknown anchor",
		"a: 1\nb: {{ name }}":                              "line 2: put quotes",
		"a:\n  - b: 1\n    c: 2\n   d: 3\ne: 4\n":          "line 4: did not find expected '-' indicator (check its indentation",
		"a:\n  b: 1\n  c: 2\n d: 3\n":                      "line 4: did not find expected key",
		"z: 1\na:\n  b: 1\n  c: 'x' y\n  d: 1":             "line 4: did not find expected key",
		"a: 1\nb: {c: ${D}}\ne: 1\n":                       "line 2: did not find expected ',' or '}' (inside brackets",
		"z: 1\na: [\n 'b'\n ,'c'\n ,'d'\n ,'e'\n 'f'\n]\n": "line 7: did not find expected ','",
		"a: 1\nb: [c\n":                                    "line 2: did not find expected ','",
		"a: 1\nb: [*_x]":                                   "line 2: unknown anchor '_x' referenced (put quotes",
		"a: 1\na: 2":                                       "line 2: mapping key",
		"a: 1\n---\nb: 2":                                  "line 2: a second YAML document",
		"a:\n\tb: 1":                                       "line 2: found character that cannot start any token (line 2 is indented with a tab",
		"a:\u00a01\nb: 2":                                  "line 2: mapping values are not allowed in this context (line 1 has a no-break space",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestEditKeepsEmptyValuesEmpty(t *testing.T) {
	edited, err := Edit([]byte("a: {b, c: 1, d: .nan}\ne:\n"), func(root *yaml.Node) error {
		Lookup(Lookup(root, "a"), "c").Value = "2"
		return nil
	})
	if want := "a: {b: null, c: 2, d: .nan}\ne:\n"; err != nil || string(edited) != want {
		t.Errorf("got %q, %v", edited, err)
	}
}

func FuzzEditThatChangesNothingKeepsTheMeaning(f *testing.F) {
	f.Add("# note\nbase: &b {x: 1}\nmore:\n  <<: *b\n  list: [1, two, 2030-01-02]\n  text: |\n    line\n")
	f.Add("\ufeffa: 1\r\n")
	f.Add("a: {b}")
	f.Fuzz(func(t *testing.T, text string) {
		meaning := func(data []byte) (any, error) {
			root, err := Parse(data)
			if err != nil || root == nil {
				return nil, err
			}
			return Value(root)
		}
		before, err := meaning([]byte(text))
		if err != nil || before == nil {
			return
		}
		if edited, err := Edit([]byte(text), func(*yaml.Node) error { return nil }); err == nil {
			if after, err := meaning(edited); err != nil || !reflect.DeepEqual(before, after) {
				t.Errorf("%q became %q: %v", text, edited, err)
			}
		}
	})
}
