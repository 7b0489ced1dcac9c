package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const guide = "---\ntitle: Guide # shown\n# no heading\n---\n# Guide\n\nIntro.\n\n## Install\n\n~~~sh\n# rotate\n~~~\n\n### Linux\napt\n\n> # quoted\n\nUse\n---\n\n### Linux ##\n\n## `Last`"

func TestOutlineSeesOnlyRealHeadings(t *testing.T) {
	sections, err := Outline(guide)
	var got []string
	for _, s := range sections {
		got = append(got, fmt.Sprintf("%d %s %d-%d", s.Level, s.Heading, s.Line, s.EndLine))
	}
	if want := "1 Guide 5-25|2 Install 9-19|3 Linux 15-19|2 Use 20-24|3 Linux 23-24|2 `Last` 25-25"; strings.Join(got, "|") != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOutlineRefusesWhatItCannotRead(t *testing.T) {
	for source, want := range map[string]string{
		"# A\r\r# B\r":                     `end in \r alone`,
		strings.Repeat("#\n", maxBlocks+1): "too many lines",
		strings.Repeat("> ", 201):          "nests more than 200",
	} {
		if _, err := Outline(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v", source, err)
		}
	}
}

func TestSectionsAreNamedByTextTrailOrLine(t *testing.T) {
	for _, c := range []struct {
		heading string
		line    int
		want    string
	}{
		{"install > linux", 0, "apt\n\n> # quoted"}, {"Linux", 15, "apt\n\n> # quoted"}, {"## Use", 0, "### Linux ##"}, {"last", 0, ""},
		{"Linux", 0, `2 sections are headed "Linux": "Guide > Install > Linux" (line 15), "Guide > Use > Linux" (line 23). Give the trail, or the line`},
	} {
		s, err := FindSection(guide, c.heading, c.line)
		if got := s.Body(guide); err == nil && got != c.want || err != nil && err.Error() != c.want {
			t.Errorf("%s: %q, %v", c.heading, got, err)
		}
	}
	if _, err := FindSection(guide, "rotate", 0); err == nil {
		t.Error("found a comment in a code block")
	}
}

func TestReplacingASectionKeepsItsSurroundings(t *testing.T) {
	for _, c := range []struct{ source, content, want string }{
		{"# A\n\nold\n\n# B\nb\n", "new", "# A\n\nnew\n\n# B\nb\n"},
		{"# A\nold\n## Sub\nx\n# B\n", "\n# A\n\n    code\n\n", "# A\n    code\n# B\n"},
		{"# A\n\n# B\n", "new\n", "# A\n\nnew\n\n# B\n"},
		{"# A", "new", "# A\n\nnew\n"},
		{"# A\nold", "new\n", "# A\nnew"},
		{"# A\n\nold\n\n# B\n", "", "# A\n\n# B\n"},
		{"# A\nB\n=\n", "new", "# A\n\nnew\n\nB\n=\n"},
		{"# A\nold\n# B\n", "```\nopen", ""},
	} {
		s, _ := FindSection(c.source, "A", 0)
		if got, err := s.Replace(c.source, c.content); got != c.want {
			t.Errorf("%q: got %q, %v", c.source, got, err)
		}
	}
}

func TestReplacingFrontMatter(t *testing.T) {
	for _, c := range []struct{ source, text, want string }{
		{"---\na: 1\n---\nbody", "b: 2", "---\nb: 2\n---\nbody"},
		{"body", "---\nb: 2\n---\n", "---\nb: 2\n---\nbody"},
		{"+++\na = 1\n+++\nbody", "b = 2", "+++\nb = 2\n+++\nbody"},
		{"---\na: 1\n---\nbody", "", "body"},
		{"body", "a: [", ""}, {"body", "just words", ""},
	} {
		if got, err := FrontMatterOf(c.source).Replace(c.source, c.text); got != c.want {
			t.Errorf("%q: got %q, %v", c.text, got, err)
		}
	}
}

var samples = map[Format]string{
	JSON:     "{\n    // the name\n    \"z\": \"x\",\n    \"id\": 12345678901234567890,\n    \"a.b\": [1, 2],\n    \"empty\": {},\n    \"o\": {\n        \"k\": 1 // one\n    }\n}",
	YAML:     "# top\n\nz:   'x'   # why\nday: 2024-01-02\n\nbase: &b\n    k: 1\n\n    # about j\n    j: [1, 2]\nuse:\n    <<: *b\nlist:\n- name: a   # first\n  run: |\n    echo\n    # code\n\n- plain\n\n# end\n",
	TOML:     "# top\n\nz = 'x'  # why\nday = 2024-01-02\n\n[dep]\nserde = { v = \"1\", f = [[1], []] }\nlist = [\n  1, # one\n  2,\n]\n\n[[bin]]\nname = \"a\"\n\n[[bin]]\nname = \"b\"\n\n# last\n[bin.opt]\nx.y = 1\n",
	Markdown: guide,
}

func TestSettingAValueChangesOnlyItsOwnText(t *testing.T) {
	for _, c := range []struct {
		format               Format
		key, value, old, new string
	}{
		{JSON, "z", `"<y>"`, `"x"`, `"<y>"`},
		{JSON, `["a.b"][2]`, `3`, "[1, 2]", "[1, 2, 3]"},
		{JSON, "o.n.m", `true`, "1 // one\n", "1, // one\n        \"n\": {\n            \"m\": true\n        }\n"},
		{JSON, "empty.k", `null`, "{}", "{\n        \"k\": null\n    }"},
		{YAML, "z", `"y"`, "z:   'x'   # why", "z: 'y' # why"},
		{YAML, "day", `"2025-03-04"`, "2024-01-02", "2025-03-04"},
		{YAML, "base.j[2]", `"no"`, "[1, 2]", `[1, 2, "no"]`},
		{YAML, "base.m", `{"z":1,"a":[2]}`, "[1, 2]\n", "[1, 2]\n    m:\n        z: 1\n        a:\n            - 2\n"},
		{YAML, "use.k", `2`, "*b\n", "*b\n    k: 2\n"},
		{YAML, "list[0].run", `"a\nb\n"`, "    echo\n    # code\n", "      a\n      b\n"},
		{YAML, "list.1", `"8080"`, "- plain", `- "8080"`},
		{YAML, "list[2]", `1.5`, "- plain\n", "- plain\n- 1.5\n"},
		{YAML, "new[0]", `1`, "- plain\n", "- plain\nnew:\n    - 1\n"},
		{TOML, "z", `"a\"b"`, "'x'", `"a\"b"`},
		{TOML, "day", `"2025-03-04"`, "2024-01-02", "2025-03-04"},
		{TOML, `"a b".c`, `[1]`, "02\n", "02\n\"a b\" = { c = [1] }\n"},
		{TOML, "dep.serde.f[1][0]", `2`, "[]", "[2]"},
		{TOML, "dep.serde.opt", `true`, "[]] }", "[]], opt = true }"},
		{TOML, "dep.list[2]", `3`, "  2,\n", "  2,\n  3,\n"},
		{TOML, "bin[0].path", `"p"`, "\"a\"\n", "\"a\"\npath = \"p\"\n"},
		{TOML, "bin[1].opt.x.z", `2`, "x.y = 1\n", "x.y = 1\nx.z = 2\n"},
		{TOML, "bin[2]", `{"name":"c"}`, "x.y = 1\n", "x.y = 1\n\n[[bin]]\nname = \"c\"\n"},
		{Markdown, "title", `"New"`, "title: Guide", "title: New"},
	} {
		source := samples[c.format]
		got, err := c.format.Set(source, c.key, json.RawMessage(c.value))
		if want := strings.Replace(source, c.old, c.new, 1); got != want {
			t.Errorf("%s %s: %v\n%s", c.format, c.key, err, got)
		}
	}
	if id, _ := JSON.Get(samples[JSON], "id"); string(id) != "12345678901234567890" {
		t.Errorf("a large number became %v", id)
	}
}

func TestAKeyIsReadAsTheFileNamesItsMembers(t *testing.T) {
	const manifests = "# both\nkind: Service\n---\n\nkind: Deployment\nspec:\n  replicas: 1 # few\n---\n"
	for _, c := range []struct {
		format                   Format
		source, key, value, want string
	}{
		{JSON, `{"editor.tabSize": 2}`, "editor.tabSize", "4", `{"editor.tabSize": 4}`},
		{JSON, `{"editor.tabSize": 2}`, "files.autoSave", "true", `{"editor.tabSize": 2, "files.autoSave": true}`},
		{JSON, `{"a": 1, "b": 1, "x.y": 2}`, "x.z", "3", `{"a": 1, "b": 1, "x.y": 2, "x.z": 3}`},
		{JSON, `{"a": 1, "x.y": 2}`, "b.c", "3", `{"a": 1, "x.y": 2, "b": {"c":3}}`},
		{JSON, `{"x.y": 2}`, `["x"]["y"]`, "3", `{"x.y": 2, "x": {"y":3}}`},
		{JSON, `{"x": {"z": 1}, "x.y": {"k": [2]}}`, "x.y.k[0]", "3", `{"x": {"z": 1}, "x.y": {"k": [3]}}`},
		{JSON, `{"x": {"y": 1}, "x.y": 2}`, "x.y", "3", `{"x": {"y": 3}, "x.y": 2}`},
		{YAML, "labels:\n  app.kubernetes.io/name: a\n", "labels.app.kubernetes.io/name", `"b"`, "labels:\n  app.kubernetes.io/name: b\n"},
		{TOML, "[hosts]\n\"a.example\" = 1\n", "hosts.a.example", "2", "[hosts]\n\"a.example\" = 2\n"},
		{YAML, "python: 3.1\n", "python", "3.10", "python: 3.10\n"},
		{YAML, "zip: 02134\n", "zip", `"02134"`, "zip: 02134\n"},
		{YAML, "- a\n\n- b\n", "[1]", `"c"`, "- a\n\n- c\n"},
		{YAML, manifests, "[1].spec.replicas", "2", strings.Replace(manifests, "1 #", "2 #", 1)},
		{YAML, manifests, "spec.replicas", "2", strings.Replace(manifests, "1 #", "2 #", 1)},
		{YAML, manifests, "[0].name", `"web"`, strings.Replace(manifests, "Service\n", "Service\nname: web\n", 1)},
	} {
		if got, err := c.format.Set(c.source, c.key, json.RawMessage(c.value)); got != c.want {
			t.Errorf("%s in %q: got %q, %v", c.key, c.source, got, err)
		}
		if got, err := c.format.Get(c.want, c.key); strings.Trim(string(got), `"`) != strings.Trim(c.value, `"`) {
			t.Errorf("%s in %q: read %s, %v", c.key, c.want, got, err)
		}
	}
}

func TestValuesKeepTheDigitsThatWereWritten(t *testing.T) {
	for _, c := range []struct {
		format       Format
		source, want string
	}{
		{YAML, "[3.10, 02134, +4930123, 0xAB12, 2024_01, 1:30, .inf]", `["3.10","02134","+4930123","0xAB12","2024_01","1:30",".inf"]`},
		{YAML, "[8080, -0.5, .5, 1.0, 1e3, 10_000, 123456789012345678901, !!int 0x10, true, ~]", `[8080,-0.5,0.5,1.0,1e3,10000,123456789012345678901,16,true,null]`},
		{YAML, "a: 1\n---\n---\nb: 2\n", `[{"a":1},{"b":2}]`},
		{JSON, `{"z": 3.10, /* c */ "a": [9007199254740993,]}`, `{"z":3.10,"a":[9007199254740993]}`},
		{TOML, "a = [3.10, 1_000, 0x10, -inf, 1979-05-27 07:32:00Z]", `{"a":[3.10,1000,16,"-inf","1979-05-27 07:32:00Z"]}`},
		{Markdown, "---\nversion: 1.20\n---\n", `{"version":"1.20"}`},
	} {
		if got, err := c.format.Get(c.source, ""); string(got) != c.want {
			t.Errorf("%s: got %s, %v", c.source, got, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		format                   Format
		source, key, value, want string
	}{
		{JSON, "{\n\"a\": 1\n\"b\": 2}", "a", "1", "not valid JSON: line 3"},
		{JSON, strings.Repeat("[", 1<<20), "a", "1", "nested more than"},
		{YAML, "a: 1\nb: 2\n c: 3\n", "a", "1", "not valid YAML: line 3"},
		{YAML, "a: 1\n---\nb: 2\n", "c", "2", "of them have c"},
		{Markdown, "---\na: 1\na: 2\n---\n", "a", "1", "line 3"},
		{TOML, "a = 1\nb = \n", "a", "1", "not valid TOML: line 2"},
		{TOML, "a = 1\n", "a", "null", "no null"},
		{TOML, "[a]\nb = 1\n", "a", "1", "one by one"},
		{YAML, "a: &x {b: 1}\nc: *x\n", "c.b", "2", "anchor"},
		{JSON, `{"a": [1]}`, "a[5]", "1", "list of 1"},
		{JSON, `{"a": 1}`, "a.b", "1", "single value"},
		{YAML, "a: 1\n---\na: 2\n", "a", "3", "as in [0].a"},
		{YAML, "a: 1\n---\na: 2\n", "[2]", "3", "has 2 documents"},
		{YAML, "a: &a [*a]", "a", "1", "contains itself"},
		{YAML, "a: &a [" + strings.Repeat("0,", 999) + "]\nb: [" + strings.Repeat("*a,", 999) + "]", "a", "1", "aliases stand for too many"},
		{YAML, strings.Repeat("- 0\n", 1<<20), "a", "1", "too many keys and values"},
		{TOML, "a = [" + strings.Repeat("0,", 1<<20) + "]", "a", "1", "too many keys and values"},
		{JSON, `{}`, "a..b", "1", "not a key"},
	} {
		if _, err := c.format.Set(c.source, c.key, json.RawMessage(c.value)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.30q %s: %v", c.format, c.source, c.key, err)
		}
	}
}

func FuzzSetKeepsOtherValues(f *testing.F) {
	formats := []Format{JSON, YAML, TOML, Markdown}
	for i, format := range formats {
		f.Add(uint8(i), samples[format], "z", `{"a":[1,"x"]}`)
		f.Add(uint8(i), samples[format], "list[1]", `"é\n"`)
		f.Add(uint8(i), "", "a.b", `1`)
	}
	f.Fuzz(func(t *testing.T, n uint8, source, key, value string) {
		format := formats[int(n)%len(formats)]
		if !json.Valid([]byte(value)) {
			return
		}
		result, err := format.Set(source, key, json.RawMessage(value))
		if err != nil || strings.Contains(source, "*") { // an alias rightly follows its anchor
			return
		}
		var before, after map[string]json.RawMessage
		whole, _ := format.Get(source, "")
		_ = json.Unmarshal(whole, &before) // what is no object has no members to keep
		whole, _ = format.Get(result, "")
		_ = json.Unmarshal(whole, &after)
		steps, _ := parseKey(key)
		for name, member := range before {
			if !slices.Contains(readings(steps), name) && !bytes.Equal(after[name], member) {
				t.Fatalf("setting %s changed %s:\n%s", key, name, result)
			}
		}
	})
}

func FuzzReplaceSection(f *testing.F) {
	f.Add(guide, "new\n## x")
	f.Fuzz(func(t *testing.T, source, content string) {
		sections, _ := Outline(source)
		for _, s := range sections {
			if result, err := s.Replace(source, content); err == nil && (!strings.HasPrefix(result, source[:s.body]) || !strings.HasSuffix(result, source[s.end:])) {
				t.Fatalf("replacing %q gave %q", s.Heading, result)
			}
		}
	})
}
