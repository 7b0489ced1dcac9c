//go:build integration

package catalog_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"

	"perch/shared/catalog"
	"perch/shared/search/searchtest"
)

// labelled is a file of testdata.
type labelled struct {
	// A server answers a question if its name matches Server.
	Questions    []struct{ Server, Text string }
	Unanswerable searchtest.Unanswerable
}

func readLabelled(name string) (set labelled) {
	must(0, json.Unmarshal(must(os.ReadFile("testdata/"+name)), &set))
	return set
}

// expectHonesty asks a catalog that has the real registry.
func (f *fixture) expectHonesty() {
	var all searchtest.Honesty
	search := func(text string) catalog.Found { return must(f.Search(f.Context(), callerIn(ws), text, 0)) }
	for _, name := range []string{"registry.json", "registry-held-out.json"} {
		var honesty searchtest.Honesty
		var reciprocalRanks float64
		set := readLabelled(name)
		for _, q := range set.Questions {
			found := search(q.Text)
			honesty.Answerable.Add(len(found.Servers), found.Notice)
			if rank := slices.IndexFunc(names(found.Servers), regexp.MustCompile("(?i)"+q.Server).MatchString); rank >= 0 {
				reciprocalRanks += 1 / float64(rank+1)
			}
		}
		honesty.Ask(set.Unanswerable, func(text string) (int, string) {
			found := search(text)
			return len(found.Servers), found.Notice
		})
		f.Logf("%s: MRR@10 %.3f; %v", name, reciprocalRanks/float64(len(set.Questions)), honesty)
		all = all.Plus(honesty)
	}
	if all.Answerable.Share() > 0.03 || all.Unanswerable().Share() < 0.6 {
		f.Errorf("too many queries are misjudged: %v", all)
	}
}
