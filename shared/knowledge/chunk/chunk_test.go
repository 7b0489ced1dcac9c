package chunk_test

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
	"perch/shared/search/embed"
)

func TestSections(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []section
	}{
		"a comment in a fence is no heading": {
			"## Backups\n~~~sh\n# rotate weekly\nrotate --keep 4\n~~~\n## Restore\nRun it.\n",
			[]section{{"## Backups", "Backups", "~~~sh\n# rotate weekly\nrotate --keep 4\n~~~"}, {"## Restore", "Restore", "Run it."}},
		},
		"a shorter fence closes nothing": {
			"# A\n````\n```\n# inner\n```\n# still code\n````\n# B\nb",
			[]section{{"# A", "A", "````\n```\n# inner\n```\n# still code\n````"}, {"# B", "B", "b"}},
		},
		"trails follow the nesting": {
			"intro\n\nGuide\n=====\n## Install ##\n### Linux\napt\n## Empty\n\nUse\n---\nrun",
			[]section{{"", "", "intro"}, {"### Linux", "Guide > Install > Linux", "apt"}, {"## Empty", "Guide > Empty", ""}, {"## Use", "Guide > Use", "run"}},
		},
		"front matter is no heading and no answer": {
			"---\ntitle: Plan\n---\n# Goals\nShip.",
			[]section{{"# Goals", "Goals", "Ship."}},
		},
		"a quoted heading stays in its quote": {"> # Said\n> so", []section{{"", "", "> # Said\n> so"}}},
		"blank text has no chunks":            {" \n\t\n", nil},
	} {
		for _, text := range []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n"), strings.ReplaceAll(c.text, "\n", "\r")} {
			if got := sections(t, text); !slices.Equal(got, c.want) {
				t.Errorf("%s: %q gives\n%q, want\n%q", name, text, got, c.want)
			}
		}
	}
}

func TestCodeAndTablesStayWholeWhereTheyFit(t *testing.T) {
	prose := strings.Repeat("Some words go here. ", 40)
	for _, whole := range []string{
		"```go\n" + strings.Repeat("total += step(i)\n\n", 20) + "```",
		"| key | value |\n|---|---|\n" + strings.Repeat("| port | one. two |\n", 20) + "| last | row |",
	} {
		nested := strings.ReplaceAll(whole, "\n", "\n  ")
		for want, text := range map[string]string{
			whole:  "# T\n" + prose + "\n\n" + whole + "\n\n" + prose,
			nested: "- " + prose + "\n\n  " + nested + "\n\n  " + prose,
		} {
			if chunks := check(t, text); !slices.ContainsFunc(chunks, func(c chunk.Chunk) bool { return strings.Contains(c.Content, want) }) {
				t.Errorf("%q is split among %+v", want, chunks)
			}
		}
	}
}

func TestLongProseIsCutBetweenSentences(t *testing.T) {
	chunks := check(t, strings.Repeat("This sentence is wrapped\nover two lines. ", 100))
	for _, c := range chunks {
		if len(chunks) != 4 || !strings.HasSuffix(c.Content, "lines.") {
			t.Fatalf("%d chunks, and one ends %q", len(chunks), c.Content[len(c.Content)-20:])
		}
	}
}

func TestHardShapesFitAndLoseNothing(t *testing.T) {
	for _, unit := range []string{"z", "> ", "- ", "数据库", "ข้อมูล", "서버", "[", " ", "#", "a\n", "# h\n", "1. x\n", `{"a":1},`} {
		check(t, "# Top\n"+strings.Repeat(unit, 5000)+"end")
	}
	long := strings.Repeat("word ", 40)
	check(t, "# one "+long+"\n## two "+long+"\n### three "+long+"\nbody\n# "+strings.Repeat(long, 9))
}

func TestAnyMarkdownFitsAndLosesNothing(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\n\n", "# ", "### ", "```", "~~~", "> ", "- ", "1. ", "    ", "\t", "---", "===", "| a | b |", "|---|---|\n",
		"<div>", "[x]: y", "word ", "End. ", "漢字", strings.Repeat("many words ", 70), strings.Repeat("x", 150)})
	rapid.Check(t, func(t *rapid.T) { check(t, strings.Join(rapid.SliceOfN(pieces, 0, 60).Draw(t, "pieces"), "")) })
}

func FuzzSplit(f *testing.F) {
	f.Add("# a\n\n- b\n  ```\n  c\n> d\n\te\n===\n")
	f.Add("| a | b |\n|---|---|\n" + strings.Repeat("| c | d |\n", 60))
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) {
			check(t, text)
		}
	})
}

// check splits text, and fails unless each chunk fits the model and the chunks hold every letter.
func check(t rapid.TB, text string) []chunk.Chunk {
	t.Helper()
	chunks, letters := chunk.Split(extract.Text{Content: text}), map[rune]int{}
	for _, c := range chunks {
		if tokens := embed.Tokens(c.Trail + "\n" + c.Content); tokens > embed.MaxTokens || len(c.Content) > 4096 || !utf8.ValidString(c.Content) {
			t.Fatalf("a chunk of %d tokens and %d bytes: %+v", tokens, len(c.Content), c)
		}
		for _, r := range c.Trail + c.Content {
			letters[r]++
		}
	}
	for _, r := range text {
		if letters[r]--; unicode.IsLetter(r) && letters[r] < 0 {
			t.Fatalf("%q is missing from the chunks of %.200q", r, text)
		}
	}
	return chunks
}

type section struct{ heading, trail, content string }

func sections(t *testing.T, markdown string) (all []section) {
	t.Helper()
	doc, err := extract.Given("doc.md", markdown)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range chunk.Split(doc) {
		all = append(all, section{c.Heading, c.Trail, c.Content})
	}
	return all
}
