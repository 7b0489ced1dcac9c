//go:build integration

package knowledge_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"perch/infra/awstest"
	"perch/shared/search/embed"
	"perch/shared/search/embed/ollama"
	"perch/shared/search/searchtest"
)

// labelled is a file of testdata/sets: some documents, and questions on them.
type labelled struct {
	// Module has the Files: a Go module at a version, "go" for the distribution, or nothing for testdata.
	Module string
	Files  []string
	// HeldOut is set if nothing was tuned on the set.
	HeldOut bool `json:"held_out"`
	// A hit answers a question if it is in its Section.
	Questions    []struct{ Section, Text string }
	Unanswerable searchtest.Unanswerable
}

func (set labelled) folder(w *world) string {
	switch set.Module {
	case "":
		return "testdata"
	case "go":
		return goRoot(w)
	}
	download := exec.Command("go", "mod", "download", "-json", set.Module)
	download.Dir = w.TempDir() // so that go.sum stays as it is
	out, err := download.Output()
	w.must(err)
	var module struct{ Dir string }
	w.must(json.Unmarshal(out, &module))
	return module.Dir
}

// index stores the set's documents, and returns their names.
func (set labelled) index(in instance) (names []string) {
	folder := set.folder(in.world)
	for _, pattern := range set.Files {
		paths, err := filepath.Glob(filepath.Join(folder, pattern))
		in.must(err)
		for _, path := range paths {
			file, err := os.ReadFile(path)
			in.must(err)
			name := strings.TrimPrefix(path, folder+"/")
			in.put(name, string(file))
			names = append(names, name)
		}
	}
	in.runIndexer()
	return names
}

// inSection reports whether a trail ends at a heading, with or without its attributes.
func inSection(trail, section string) bool {
	bare := func(heading string) string {
		heading, _, _ = strings.Cut(heading, " {")
		return heading
	}
	headings := strings.Split(trail, " > ")
	return bare(headings[len(headings)-1]) == bare(section)
}

// outcome is how one way of searching did on some sets.
type outcome struct {
	searchtest.Honesty
	ndcg float64
}

func (o outcome) plus(other outcome) outcome {
	return outcome{Honesty: o.Plus(other.Honesty), ndcg: o.ndcg + other.ndcg}
}

func (o outcome) meanNDCG() float64 { return o.ndcg / float64(o.Answerable.Asked) }

func (set labelled) ask(in instance, names []string) (o outcome) {
	for _, q := range set.Questions {
		grades := map[string]int{}
		for _, name := range names {
			for _, p := range in.passages(name) {
				if inSection(p.Trail, q.Section) {
					grades[embedded(p)] = 1
				}
			}
		}
		if len(grades) == 0 {
			in.Fatalf("there is no section %q", q.Section)
		}
		found := in.search(q.Text)
		var ranked []string
		for _, hit := range found.Hits {
			ranked = append(ranked, embedded(hit.Passage))
		}
		o.ndcg += ndcg(ranked, grades)
		o.Answerable.Add(len(found.Hits), found.Notice)
	}
	o.Ask(set.Unanswerable, func(text string) (int, string) {
		found := in.search(text)
		return len(found.Hits), found.Notice
	})
	return o
}

// askAllSets logs how each set does with a model and by keywords alone, and returns the totals.
func askAllSets(t testing.TB, model embed.Embedder) (fused, keywords outcome) {
	paths, err := filepath.Glob("testdata/sets/*.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		var set labelled
		w := newWorld(t)
		w.readJSON(path, &set)
		in := w.start(model)
		names := set.index(in)
		with, without := set.ask(in, names), set.ask(w.start(embed.None{}), names)
		t.Logf("%s, held out %t: nDCG@10 %.3f; %v\nby keywords: %.3f; %v", path, set.HeldOut, with.meanNDCG(), with.Honesty, without.meanNDCG(), without.Honesty)
		fused, keywords = fused.plus(with), keywords.plus(without)
	}
	t.Logf("all: nDCG@10 %.3f; %v\nby keywords: %.3f; %v", fused.meanNDCG(), fused.Honesty, keywords.meanNDCG(), keywords.Honesty)
	return fused, keywords
}

func TestIntegrationUnanswerableQuestionsFindNothingRelevant(t *testing.T) {
	fused, keywords := askAllSets(t, realModel(t))
	if fused.Answerable.Share() >= 0.02 || fused.Unanswerable().Share() < 0.58 || fused.Far.Share() < 0.8 || fused.Nonsense.Share() < 0.9 {
		t.Error("too many questions are misjudged")
	}
	if fused.meanNDCG() < 0.75 || keywords.Nonsense.Share() < 0.9 {
		t.Error("the ranking is worse than it was, or keywords find nonsense")
	}
}

// BenchmarkSetsWithOllama gives the same figures for the model PERCH_TEST_OLLAMA_MODEL at PERCH_TEST_OLLAMA_URL.
func BenchmarkSetsWithOllama(b *testing.B) {
	address := os.Getenv("PERCH_TEST_OLLAMA_URL")
	if address == "" {
		b.Skip("PERCH_TEST_OLLAMA_URL is not set")
	}
	fused, _ := askAllSets(b, ollama.New(address, awstest.Need(b, "PERCH_TEST_OLLAMA_MODEL")))
	b.ReportMetric(fused.meanNDCG(), "nDCG@10")
	b.ReportMetric(fused.Answerable.Share(), "answerable-refused")
	b.ReportMetric(fused.Unanswerable().Share(), "unanswerable-refused")
}

func TestIntegrationTheBuiltinScaleIsWhatTheSamplesGive(t *testing.T) {
	vectors, err := realModel(t).Embed(t.Context(), embed.Samples())
	if err != nil {
		t.Fatal(err)
	}
	measured := embed.MeasureScale(vectors)
	for _, cosine := range []float32{0, 0.5} {
		if moved := measured.ToBuiltin().Of(cosine) - cosine; moved < -0.005 || moved > 0.005 {
			t.Errorf("the samples give %+v", measured)
		}
	}
}
