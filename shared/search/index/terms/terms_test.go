package terms_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"perch/shared/search/index/terms"
)

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"Set max_retry_count.":    "set max retry count maxretrycount",
		"getHTTPServer, URLs":     "get http server gethttpserver urls",
		"--dry-run ...":           "dry run dryrun",
		"C++ and C#, not C":       "c c+ and c c# not c",
		"Café STRAẞE ﬁn İstanbul": "cafe strasse fin istanbul",
		"co\u00adoperate ＡＢＣ":     "cooperate abc",
		"ΟΔΟΣ οδός":               "οδοσ οδοσ",
		"用Go写库":                   "用 go 写 库 写库",
		"مُدَرِّس हिन्दी":         "مدرس हिन्दी",
		"ship 🚀!":                 "ship 🚀",
		`"*** (`:                  "",
	} {
		if got := strings.Join(slices.Collect(terms.Words(text)), " "); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestQueryKeepsItsSubject(t *testing.T) {
	for text, want := range map[string]string{
		"How do I deploy what is deployed?": "deploy",
		"The Who":                           "the who",
	} {
		if got := strings.Join(terms.Query(text), " "); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestWithinCountsEdits(t *testing.T) {
	for other, edits := range map[string]int{"github": 0, "gihtub": 1, "githb": 1, "gitthub": 1, "xithub": 1, "githu": 1, "gitlab": 2, "git": 3, "igthbu": 2} {
		if !terms.Within("github", other, edits) || edits > 0 && terms.Within("github", other, edits-1) {
			t.Errorf("%q is not exactly %d edits from github", other, edits)
		}
	}
}

func FuzzWords(f *testing.F) {
	f.Add("a_b.cD 日本語 \xff e\u0301 C++")
	f.Fuzz(func(t *testing.T, text string) {
		words := slices.Collect(terms.Words(text))
		for _, word := range words {
			if word == "" || len(word) > 128 || !utf8.ValidString(word) || strings.Contains(word, "\n") || terms.Stem(word) == "" {
				t.Fatalf("%q gives the word %q", text, word)
			}
		}
		if query := terms.Query(text); len(words) > 0 && !slices.Contains(words, query[0]) {
			t.Fatalf("%q looks for %q, which it does not hold", text, query[0])
		}
	})
}

func TestAQueryKeepsOnlyTheLettersThatStandAlone(t *testing.T) {
	if got := strings.Join(terms.Query("gRPC in R"), " "); got != "rpc grpc r" {
		t.Errorf("the words are %q", got)
	}
}
