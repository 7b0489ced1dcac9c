package datafile

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The seed is fixed, unless -rapid.seed gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestEditsTakeTheLayoutAroundThem(t *testing.T) {
	set := func(f *File) { f.Set(map[string]int{"c": 1}, "a", "b") }
	remove := func(f *File) { f.Remove("a", "b") }
	for _, c := range []struct {
		syntax       *Syntax
		edit         func(*File)
		source, want string
	}{
		{JSON, set, "", "{\n  \"a\": {\n    \"b\": {\n      \"c\": 1\n    }\n  }\n}\n"},
		{JSON, set, `{"a":{}}`, `{"a":{"b": {"c":1}}}`},
		{JSON, set, "{\r\n\t\"a\": {\r\n\t\t\"z\": 1, // z\r\n\t},\r\n}", "{\r\n\t\"a\": {\r\n\t\t\"z\": 1, // z\r\n\t\t\"b\": {\r\n\t\t\t\"c\": 1\r\n\t\t},\r\n\t},\r\n}"},
		{JSON, set, `{"a": {"b": {"c": 1.0}}}`, `{"a": {"b": {"c": 1.0}}}`},
		{JSON, remove, "{\n  \"z\": 1, // z\n  \"a\": {\"b\": 1}\n}", "{\n  \"z\": 1 // z\n}"},
		{JSON, remove, "{\"a\": { // why\n\"b\": 1}}", "{\"a\": { // why\n}}"},
		{TOML, set, "z = 1 # z\r\n", "z = 1 # z\r\n\r\n[a.b]\r\nc = 1\r\n"},
		{TOML, remove, "[a]\nb.c = 1\nd = 2\n\n[a.b.e]\nf = [\n1]\n\n# z\n[z]\n", "[a]\nd = 2\n\n# z\n[z]\n"},
	} {
		f := Open(c.syntax, c.source)
		c.edit(f)
		if got, err := f.Result(); got != c.want || err != nil {
			t.Errorf("%q became %q, %v", c.source, got, err)
		}
	}
}

// layouts draws a document with space, comments and trailing commas wherever they may be.
func layouts(t *rapid.T, syntax *Syntax) string {
	newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
	tokens := `{ _ "list" : [ _ 1 _ , _ 2 _ ? _ ] _ , _ "table" : { _ "old" : 1 _ , _ "z" : 2 _ ? _ } _ , _ "none" : [ _ ] _ ? _ } _`
	choices := map[string][]string{"?": {"", ","}, "_": {"", " ", "\n\t", " // note\n", "/* note */"}}
	if syntax == TOML {
		tokens = `; list = [ _ 1 _ , _ 2 _ ? _ ] ; none = [ _ ] ; [table] ; old = 1 $ z = 2 ;`
		choices = map[string][]string{"?": {"", ","}, "_": {"", " ", "\n\t", " # note\n"}, ";": {"\n", "\n\n  ", " # note\n"}, "$": {"\n", "\n# note\n"}}
	}
	text := "\n"
	for token := range strings.FieldsSeq(tokens) {
		if options, ok := choices[token]; ok {
			token = rapid.SampledFrom(options).Draw(t, token)
		}
		text += token
	}
	return strings.ReplaceAll(text, "\n", newline)
}

func TestEditsKeepCommentsLineEndsAndOtherValuesInAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		syntax := rapid.SampledFrom([]*Syntax{JSON, TOML}).Draw(t, "syntax")
		source, word := layouts(t, syntax), rapid.String().Draw(t, "word")
		list, none, table := []any{1, 2}, []any{}, map[string]any{"old": 1, "z": 2}
		f := Open(syntax, source)
		for _, edit := range rapid.SliceOfDistinct(rapid.IntRange(0, 6), rapid.ID).Draw(t, "edits") {
			switch edit {
			case 0:
				f.Add(word, "list")
				list = append(list, word)
			case 1:
				f.Add(word, "none")
				none = append(none, word)
			case 2:
				f.Set(word, "table", "z")
				table["z"] = word
			case 3:
				table["new"+word] = map[string]any{"k": []string{word}}
				f.Set(table["new"+word], "table", "new"+word)
			case 4:
				f.Remove("table", "old")
				delete(table, "old")
			case 5, 6:
				if syntax == JSON {
					f.RemoveItems(func(item any) bool { return Equal(item, edit-4) }, "list")
					list = slices.DeleteFunc(list, func(item any) bool { return item == edit-4 })
				}
			}
		}
		got, err := f.Result()
		want := map[string]any{"list": list, "none": none, "table": table}
		if len(list) == 0 && f.Get("list") == nil {
			delete(want, "list")
		}
		if values, _ := syntax.Decode(got); err != nil || !Equal(values, want) {
			t.Fatalf("%v: want %v in\n%s", err, want, got)
		}
		if strings.Count(got, " note") != strings.Count(source, " note") {
			t.Fatalf("comments were lost:\n%s\n%s", source, got)
		}
		if crlf := strings.Count(got, "\r\n"); crlf > 0 && crlf != strings.Count(got, "\n") {
			t.Fatalf("mixed line ends: %q", got)
		}
	})
}

func TestRemovingWhatWasAddedRestoresEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		syntax := rapid.SampledFrom([]*Syntax{JSON, TOML}).Draw(t, "syntax")
		source := layouts(t, syntax)
		if syntax == TOML {
			source = strings.TrimRight(source, " ") // a table needs a line of its own
		}
		path := rapid.SampledFrom([][]string{{"new"}, {"table", "new"}, {"a", "b", "c"}}).Draw(t, "path")
		f := Open(syntax, source)
		f.Set(map[string]any{"k": []int{1}}, path...)
		f.Remove(path...)
		if got, err := f.Result(); got != source || err != nil {
			t.Fatalf("%v\n%q became\n%q", err, source, got)
		}
	})
}

func FuzzEditsKeepOtherValues(f *testing.F) {
	f.Add(false, "{\r\n // c\r\n \"a\": {\"b\": [1,], /* d */ \"c\": {}},\r\n \"z\": null}", "a.c", `{"k":[1]}`)
	f.Add(true, "z = inf\n[a] # c\nb = [\n 1,\n]\nc = {d = 1}\n[[e]]\nf = '''\n[a]'''", "a.b", `"x"`)
	f.Fuzz(func(t *testing.T, isTOML bool, source, key, value string) {
		syntax, path := JSON, strings.Split(strings.ToValidUTF8(key, ""), ".")
		if isTOML {
			syntax = TOML
		}
		plain, err := plainJSON([]byte(value))
		if err != nil || !json.Valid([]byte(value)) {
			return
		}
		file := Open(syntax, source)
		before, _ := file.Get().(map[string]any)
		others := func(step string) {
			after, _ := file.Get().(map[string]any)
			want, got := map[string]any{}, map[string]any{}
			maps.Copy(want, before)
			maps.Copy(got, after)
			delete(want, path[0])
			delete(got, path[0])
			if !Equal(got, want) {
				t.Fatalf("%s changed another value:\n%s", step, file.text)
			}
		}
		file.Set(plain, path...)
		if file.err == nil && !Equal(file.Get(path...), plain) {
			t.Fatalf("the value is not set:\n%s", file.text)
		}
		others("Set")
		file.Remove(path...)
		others("Remove")
	})
}

func TestTextAfterTheValueIsRefused(t *testing.T) {
	for _, source := range []string{"{}\n{}", "{}\n}", "{}\n\u00a0"} {
		if _, err := Open(JSON, source).Result(); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%q gave %v", source, err)
		}
	}
}
