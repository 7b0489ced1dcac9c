//go:build integration

package knowledge_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/infra/awstest"
	"perch/shared/knowledge"
	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/index"
	"perch/shared/search/index/segment"
	"perch/shared/store/blob/s3"
)

func TestIntegrationEightWritersOnS3(t *testing.T) {
	stack, w := awstest.NewStack(t), newWorld(t)
	w.blobs = s3.New(stack.Config, stack.Bucket)
	eightWriters(w, 2)
}

// remembering is the real model, and keeps the exact vectors for comparison.
type remembering struct {
	embed.Embedder
	vectors map[string][]float32
}

func realModel(t testing.TB) *minilm.Model {
	model := minilm.New(minilm.Options{Dir: awstest.Need(t, "PERCH_TEST_MODEL_DIR")})
	t.Cleanup(model.Close)
	return model
}

func remember(t testing.TB) remembering { return remembering{realModel(t), map[string][]float32{}} }

func (m remembering) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors, err := m.Embedder.Embed(ctx, texts)
	for i, v := range vectors {
		m.vectors[texts[i]] = v
	}
	return vectors, err
}

// nearest sorts texts by exact cosine with a query. All have been embedded.
func (m remembering) nearest(query string, texts []string) []string {
	cosine := map[string]float32{}
	for _, text := range texts {
		var sum float32
		for i, x := range m.vectors[text] {
			sum += x * m.vectors[query][i]
		}
		cosine[text] = sum
	}
	return slices.SortedStableFunc(slices.Values(texts), func(a, b string) int { return cmp.Compare(cosine[b], cosine[a]) })
}

func goRoot(t testing.TB) string {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) readJSON(path string, into any) {
	data, err := os.ReadFile(path)
	w.must(err)
	w.must(json.Unmarshal(data, into))
}

// ndcg is nDCG@10, with a text's grade as its gain.
func ndcg(ranked []string, grades map[string]int) float64 {
	var best []int
	for _, grade := range grades {
		best = append(best, -grade)
	}
	slices.Sort(best)
	var got, ideal float64
	for i := range 10 {
		if i < len(ranked) {
			got += float64(grades[ranked[i]]) / math.Log2(float64(i+2))
		}
		if i < len(best) {
			ideal -= float64(best[i]) / math.Log2(float64(i+2))
		}
	}
	return got / ideal
}

// contest holds the nDCG@10 of fused search and of each half, summed over queries.
type contest struct{ fused, keywords, vectors, queries float64 }

func (c contest) String() string {
	return fmt.Sprintf("nDCG@10 over %.0f queries: fused %.3f, keywords %.3f, vectors %.3f", c.queries, c.fused/c.queries, c.keywords/c.queries, c.vectors/c.queries)
}

// judge scores one query. grades has every chunk, by the text that is embedded.
func (c *contest) judge(fused, keywords instance, model remembering, query string, texts []string, grades map[string]int) {
	rank := func(in instance) (ranked []string) {
		for _, hit := range in.search(query).Hits {
			ranked = append(ranked, embedded(hit.Passage))
		}
		return ranked
	}
	c.fused += ndcg(rank(fused), grades)
	c.keywords += ndcg(rank(keywords), grades)
	c.vectors += ndcg(model.nearest(query, texts), grades)
	c.queries++
}

func embedded(p knowledge.Passage) string { return strings.TrimPrefix(p.Trail+"\n"+p.Content, "\n") }

func (in instance) passages(name string) []knowledge.Passage {
	all, err := in.Around(in.Context(), ws, named(name), 0, 1<<20)
	in.must(err)
	return all.Passages
}

func TestIntegrationFusedSearchBeatsEachHalfOnTools(t *testing.T) {
	var set struct {
		Tools   []struct{ Server, Name, Description string }
		Queries []struct {
			Query    string
			Relevant map[string]int
		}
	}
	w, model := newWorld(t), remember(t)
	w.readJSON(awstest.DataSet(t, "tool-retrieval.json"), &set)
	var docs []index.Doc
	var texts []string
	textOf := map[string]string{}
	for _, tool := range set.Tools {
		id, c := tool.Server+":"+tool.Name, index.Chunk{Title: tool.Name, Text: tool.Description}
		docs = append(docs, index.Doc{ID: id, Version: 1, Chunks: []index.Chunk{c}})
		textOf[id] = c.Title + "\n" + c.Text
		texts = append(texts, textOf[id])
	}
	fused, keywords := w.start(model), w.start(embed.None{})
	fused.runIndexer()
	_, err := fused.indexes.Index("docs/"+ws).Put(t.Context(), docs, time.Hour)
	w.must(err)

	var c contest
	for _, q := range set.Queries {
		grades := map[string]int{}
		for id, grade := range q.Relevant {
			grades[textOf[id]] = grade
		}
		c.judge(fused, keywords, model, q.Query, texts, grades)
	}
	if t.Log(c); c.fused < max(c.keywords, c.vectors) || c.fused/c.queries <= 0.609 {
		t.Error("fused search is not the best")
	}
}

func TestIntegrationFusedSearchBeatsEachHalfOnProse(t *testing.T) {
	var set struct {
		Questions []struct{ Section, Text string }
	}
	w, model := newWorld(t), remember(t)
	w.readJSON("testdata/questions.json", &set)
	fused, keywords := w.start(model), w.start(embed.None{})
	var passages []knowledge.Passage
	for _, name := range []string{"src/runtime/HACKING.md", "src/cmd/compile/README.md", "src/cmd/compile/abi-internal.md", "src/cmd/compile/internal/ssa/README.md", "doc/godebug.md"} {
		file, err := os.ReadFile(filepath.Join(goRoot(t), name))
		w.must(err)
		fused.put(name, string(file))
		passages = append(passages, fused.passages(name)...)
	}
	fused.runIndexer()

	var all, long contest
	for _, q := range set.Questions {
		var texts []string
		grades := map[string]int{}
		for _, p := range passages {
			if texts = append(texts, embedded(p)); p.Trail == q.Section || strings.HasSuffix(p.Trail, " > "+q.Section) {
				grades[embedded(p)] = 1
			}
		}
		if len(grades) == 0 {
			t.Fatalf("this Go has no section %q", q.Section)
		}
		if all.judge(fused, keywords, model, q.Text, texts, grades); len(q.Text) > 150 {
			long.judge(fused, keywords, model, q.Text, texts, grades)
		}
	}
	t.Logf("%d chunks\nall: %v\nlong questions: %v", len(passages), all, long)
	if all.fused < max(all.keywords, all.vectors) || long.fused < max(long.keywords, long.vectors) {
		t.Error("fused search is not the best")
	}
}

func TestIntegrationPackedVectorsKeepTheExactNeighbours(t *testing.T) {
	const corpus, queries = 2000, 100
	w, model := newWorld(t), remember(t)
	file, err := os.Open(awstest.DataSet(t, "package-tools.jsonl"))
	w.must(err)
	defer file.Close()
	var texts []string
	for lines := json.NewDecoder(bufio.NewReader(file)); len(texts) < corpus+queries; {
		var pkg struct {
			Tools []struct{ Description string }
		}
		w.must(lines.Decode(&pkg))
		for _, tool := range pkg.Tools {
			if n := len(tool.Description); n > 20 && n < 120 && !slices.Contains(texts, tool.Description) {
				texts = append(texts, tool.Description)
			}
		}
	}
	_, err = model.Embed(t.Context(), texts)
	w.must(err)

	var stored, asked []string
	packed := map[string]segment.Vector{}
	for i, text := range texts[:corpus+queries] {
		if i%(corpus/queries+1) == 0 {
			asked = append(asked, text)
		} else {
			stored, packed[text] = append(stored, text), segment.Quantize(model.vectors[text])
		}
	}
	kept := 0
	for _, query := range asked {
		probe, exact := segment.NewProbe(model.vectors[query]), model.nearest(query, stored)[:10]
		slices.SortFunc(stored, func(a, b string) int { return cmp.Compare(probe.Cosine(packed[b]), probe.Cosine(packed[a])) })
		for _, text := range stored[:10] {
			if slices.Contains(exact, text) {
				kept++
			}
		}
	}
	recall := float64(kept) / (10 * queries)
	if t.Logf("recall@10 %.3f", recall); recall < 0.98 {
		t.Error("too many neighbours are lost")
	}
}
