package search

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/charset"
)

func workspaceOf(t testing.TB, dir string, files map[string]string) *workspace.Workspace {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := config.WritePrivate(path, []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	home := t.TempDir()
	return workspace.New([]string{dir}, config.Dirs{Config: home, Data: home, State: home}, config.Settings{})
}

func find(t *testing.T, w *workspace.Workspace, q Query) (found []string) {
	t.Helper()
	for q.Recursive = true; ; {
		page, err := Run(t.Context(), w, q)
		if err != nil || len(page.Matches) > q.Limit || page.SkippedCount > 0 {
			t.Fatalf("%+v, %v", page, err)
		}
		for _, m := range page.Matches {
			found = append(found, fmt.Sprintf("%s:%d:%s", m.Path, m.Line, m.Text))
		}
		if q.Cursor = page.NextCursor; q.Cursor == "" {
			return found
		}
	}
}

func TestSearchFindsTextRegexAndGlob(t *testing.T) {
	w := workspaceOf(t, t.TempDir(), map[string]string{
		"a.go": "x := f(1)\r\nTODO later\r\n", "docs/b.md": "\ufefftodo: first\n", "wide.txt": "\xff\xfeT\x00O\x00D\x00O\x00",
		"latin.txt": "caf\xe9\n", "late.txt": strings.Repeat("plain\n", 400) + "café\n", "image.png": "\x00TODO", ".env": "TODO", ".gitignore": "dist\n", "dist/c.js": "TODO",
	})
	for _, c := range []struct {
		q    Query
		want []string
	}{
		{Query{Pattern: "f(1)"}, []string{"a.go:1:x := f(1)"}},
		{Query{Pattern: "café"}, []string{"late.txt:401:café", "latin.txt:1:café"}},
		{Query{Pattern: "TODO"}, []string{"a.go:2:TODO later", "wide.txt:1:TODO"}},
		{Query{Pattern: `^todo\b.*(later|first)$`, Regex: true, IgnoreCase: true}, []string{"a.go:2:TODO later", "docs/b.md:1:todo: first"}},
		{Query{Pattern: "TODO", Walk: workspace.Walk{Ignored: true, Glob: "*.{js,md}"}}, []string{"dist/c.js:1:TODO"}},
		{Query{Pattern: "TODO", Walk: workspace.Walk{Path: "a.go"}}, []string{"a.go:2:TODO later"}},
		{Query{Walk: workspace.Walk{Glob: "**/*.md"}}, []string{"docs/b.md:0:"}},
	} {
		c.q.Limit = 10
		if diff := cmp.Diff(c.want, find(t, w, c.q)); diff != "" {
			t.Errorf("%+v: %s", c.q, diff)
		}
	}
	for _, q := range []Query{{Pattern: "(", Regex: true}, {Cursor: "x"}, {Cursor: "1:../x"}, {Walk: workspace.Walk{Glob: "["}}, {Walk: workspace.Walk{Path: ".."}}} {
		if _, err := Run(t.Context(), w, q); err == nil {
			t.Errorf("%+v was accepted", q)
		}
	}
}

func TestPagesOfAnySizeGiveEachMatchOnce(t *testing.T) {
	files := map[string]string{}
	for _, name := range []string{"a", "z", "b/a", "b/c/d", "b/c.d", "b.c/d", "b/z", "~x/y:1"} {
		files[name] = "hit\nmiss\nhit\n"
	}
	w := workspaceOf(t, t.TempDir(), files)
	for pattern, count := range map[string]int{"hit": 16, "": 8} {
		all := find(t, w, Query{Pattern: pattern, Limit: 100})
		for limit := 1; limit <= 5; limit++ {
			if paged := find(t, w, Query{Pattern: pattern, Limit: limit}); len(all) != count || !slices.Equal(paged, all) {
				t.Errorf("pages of %d: %q, whole: %q", limit, paged, all)
			}
		}
	}
}

func TestLongFilesAndLongLines(t *testing.T) {
	dir := t.TempDir()
	w := workspaceOf(t, dir, map[string]string{"big": strings.Repeat("filler line\n", 50_000) + strings.Repeat("é", chunkBytes) + "needle" + strings.Repeat("x", 1000) + "\nneedle"})
	if err := os.Symlink("big", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	page, err := Run(t.Context(), w, Query{Pattern: "needle", Limit: 5})
	want := []Match{{"big", 50_001, strings.Repeat("é", 50) + "needle" + strings.Repeat("x", 294), true}, {"big", 50_002, "needle", false}}
	if diff := cmp.Diff(want, page.Matches); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

// agree checks the scanner's short cuts against package regexp on every line.
func agree(t interface{ Fatalf(string, ...any) }, source, text string, ignoreCase bool) {
	p, err := compile(source, true, ignoreCase)
	if err != nil {
		return
	}
	var got, want []int
	newScanner(p).lines([]byte(text), 1, func(m Match) bool { got = append(got, m.Line); return true })
	for i, line := range slices.Collect(strings.Lines(string(charset.DecodeLines([]byte(text))))) {
		if p.regexp.MatchString(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) {
			want = append(want, i+1)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%q in %q: lines %v, want %v", source, text, got, want)
	}
}

func TestShortCutsNeverMissALine(t *testing.T) {
	join := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 6), func(s []string) string { return strings.Join(s, "") })
	}
	patterns := join("abc", "a", "B", "k", "é", "sta", ".", "*", "+", "?", "|", "^", "$", `\b`, `\s`, `[^a]`, "(ab|c)", "(abc){0,2}", `\w`)
	lines := join("abc", "ABC", "a", "b", "c", "\u212a", "ſta", "É", "é", " ", "\r", "\xff")
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(lines, 10, 20).Draw(t, "lines"), "\n")
		for _, source := range rapid.SliceOfN(patterns, 10, 10).Draw(t, "patterns") {
			agree(t, source, text, false)
			agree(t, source, text, true)
		}
	})
}

func FuzzScanner(f *testing.F) {
	f.Add(`^a.c$|\d+x`, "abc\naéc\n12x\n\n", true)
	f.Add(`(?s)foo.bar`, "foo\nbar\nFOO bar", false)
	f.Fuzz(func(t *testing.T, source, text string, ignoreCase bool) { agree(t, source, text, ignoreCase) })
}
