package knowledge_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/knowledge"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
	"perch/shared/store/blob"
	"perch/shared/store/blob/dir"
	"perch/shared/store/paging"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

const ws = "default"

// world is the storage and the clock that instances share.
type world struct {
	testing.TB
	table   table.Table
	blobs   blob.Store
	began   time.Time
	elapsed atomic.Int64
}

func newWorld(t testing.TB) *world {
	blobs, err := dir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &world{TB: t, table: tabletest.Temp(t), blobs: blobs, began: time.Now()}
}

func (w *world) now() time.Time       { return w.began.Add(time.Duration(w.elapsed.Load())) }
func (w *world) wait(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) list(prefix string) []blob.Info {
	infos, err := table.Collect(w.blobs.List(w.Context(), prefix, ""), 0)
	w.must(err)
	return infos
}

type instance struct {
	*world
	*knowledge.Service
	indexes *index.Store
}

func (w *world) start(model embed.Embedder) instance { return w.startOn(w.table, w.blobs, model) }

func (w *world) startOn(t table.Table, blobs blob.Store, model embed.Embedder) instance {
	log := slog.New(slog.DiscardHandler)
	indexes := index.New(blobs, model, w.now, log)
	w.Cleanup(indexes.Close)
	return instance{w, knowledge.New(t, blobs, indexes, w.now, log), indexes}
}

// inBlob makes a text too long for its record to hold, and changes none of its chunks.
func inBlob(content string) string { return content + strings.Repeat(" ", 3000) }

func named(name string) knowledge.Ref { return knowledge.Ref{Type: "doc", Name: name} }

func (in instance) put(name, content string) knowledge.Indexed {
	in.Helper()
	indexed, err := in.Index(in.Context(), access.System(ws, "test"), named(name), content)
	in.must(err)
	return indexed
}

func (in instance) runIndexer() {
	in.Helper()
	in.must(in.RunIndexer(in.Context(), []string{ws}))
}

func (in instance) search(text string) knowledge.Results {
	in.Helper()
	results, err := in.Search(in.Context(), ws, knowledge.Query{Text: text, TopK: 100})
	in.must(err)
	return results
}

// expect checks the content of a query's hits, in any order.
func (in instance) expect(text string, want ...string) {
	in.Helper()
	var got []string
	for _, hit := range in.search(text).Hits {
		got = append(got, hit.Content)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		in.Fatalf("%q finds %q, want %q", text, got, want)
	}
}

func (in instance) sources() []knowledge.Source {
	in.Helper()
	list, err := in.Sources(in.Context(), ws, "", paging.Request{Limit: paging.Whole})
	in.must(err)
	return list.Rows
}

func TestAnotherInstanceFindsADocumentAtOnce(t *testing.T) {
	w := newWorld(t)
	writer, reader := w.start(embed.None{}), w.start(embed.None{})
	reader.expect("nightly")
	writer.put("ops/runbook.md", "# Runbook\n## Backups\nThey run nightly.\n## Restore\nAsk first.")
	hit := reader.search("nightly").Hits[0]
	if want := (knowledge.Passage{Heading: "## Backups", Trail: "Runbook > Backups", Place: "line 3", Content: "They run nightly."}); hit.Passage != want || hit.Ref != named("ops/runbook.md") {
		t.Errorf("found %+v", hit)
	}
	reader.expect("ops", "They run nightly.")

	writer.put("ops/runbook.md", "They run weekly.")
	reader.expect("run ask", "They run weekly.")
	if other, err := reader.Search(t.Context(), "other", knowledge.Query{Text: "weekly", TopK: 5}); err != nil || len(other.Hits) > 0 {
		t.Errorf("another workspace finds %v, %v", other, err)
	}
	if indexed := writer.put("ops/runbook.md", " \n"); indexed.Chunks != 0 || len(reader.sources()) != 0 {
		t.Errorf("blank content leaves %v", reader.sources())
	}
	reader.expect("run")
}

func TestARefusedDocumentLeavesTheOldVersion(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.put("a", "the old text")
	for content, cause := range map[string]string{
		"PK\x03\x04\x00\x00":                    "binary",
		strings.Repeat("\ufffd\x02a", 9):        "binary",
		"fine\ncaf\xe9":                         "not UTF-8 on line 2",
		strings.Repeat("text ", 1<<20):          "the limit is 4 MiB",
		strings.Repeat("# text\ntext\n", 50001): "the limit is 50000",
		strings.Repeat("a\n", 250001):           "250001 lines",
	} {
		_, err := in.Index(t.Context(), access.System(ws, "test"), named("a"), content)
		if refusal, ok := fault.As(err); !ok || !strings.Contains(refusal.Message, cause) {
			t.Errorf("%.20q: got %v, want %q", content, err, cause)
		}
	}
	for _, name := range []string{" ", "a\nb", strings.Repeat("é", 201)} {
		if _, err := in.Index(t.Context(), access.System(ws, "test"), named(name), "text"); !fault.Is(err, fault.KindInvalid) {
			t.Errorf("the name %.20q: got %v", name, err)
		}
	}
	in.expect("text", "the old text")
}

func TestTheOriginalReadsBackInParts(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	original := "\ufeff# 一\r\none\r\n# 二\r\ntwo\r\n# 三\r\nthree\r\n# 四\r\nfour\r\n"
	in.put("a", original)
	whole := ""
	for offset := 0; offset > 0 || whole == ""; {
		part, err := in.Read(t.Context(), ws, knowledge.Ref{Name: "a"}, offset, 7)
		in.must(err)
		whole, offset = whole+part.Content, part.NextOffset
	}
	if whole != original {
		t.Errorf("read back %q", whole)
	}
	if _, err := in.Read(t.Context(), ws, named("a"), 1, 7); !fault.Is(err, fault.KindInvalid) {
		t.Errorf("an offset inside a character: %v", err)
	}
	near, err := in.Around(t.Context(), ws, named("a"), 3, 1)
	if err != nil || len(near.Passages) != 2 || near.Passages[0].Content != "three" || near.ChunkCount != 4 {
		t.Errorf("around the last chunk: %+v, %v", near, err)
	}
}

func TestANameUnderTwoTypesIsNotDeletedByGuess(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	for _, kind := range []string{"prd", "design"} {
		_, err := in.Index(t.Context(), access.System(ws, "test"), knowledge.Ref{Type: kind, Name: "plan"}, "the "+kind)
		in.must(err)
	}
	if err := in.Delete(t.Context(), access.System(ws, "test"), knowledge.Ref{Name: "plan"}); !fault.Is(err, fault.KindConflict) || !strings.Contains(err.Error(), "design, prd") {
		t.Fatalf("got %v", err)
	}
	in.must(in.Delete(t.Context(), access.System(ws, "test"), knowledge.Ref{Type: "prd", Name: "plan"}))
	in.expect("the", "the design")
	in.must(in.Delete(t.Context(), access.System(ws, "test"), knowledge.Ref{Name: "plan"}))
	if err := in.Delete(t.Context(), access.System(ws, "test"), knowledge.Ref{Name: "plan"}); !fault.Is(err, fault.KindNotFound) {
		t.Errorf("deleting twice: %v", err)
	}
}

func TestPendingChunksGetTheirVectorsFromTheIndexer(t *testing.T) {
	model := &embedtest.Fake{}
	in := newWorld(t).start(model)
	model.Fail(fmt.Errorf("%w: 40%% downloaded", embed.ErrNotReady))
	indexed := in.put("a", "# One\nfirst\n# Two\nsecond")
	pending, err := in.Pending(t.Context(), ws)
	if indexed.Pending != 2 || in.sources()[0].Pending != 2 || pending != 2 || err != nil {
		t.Errorf("without a model: %+v, %+v, %d, %v", indexed, in.sources(), pending, err)
	}
	if r := in.search("second"); len(r.Hits) != 1 || !strings.Contains(r.Notice, "keyword only: the embedding model is not ready: 40%") {
		t.Errorf("without a model, search gives %+v", r)
	}
	model.Fail(nil)
	in.runIndexer()
	if indexed := in.put("a", "# One\r\nfirst\r\n# Two\r\nsecond\r\n# Three\r\nthird"); indexed.Pending != 0 || model.Count() != 3 {
		t.Errorf("%+v after %d texts were embedded, want 3", indexed, model.Count())
	}
}

// arriving is a model whose file takes three tries to download.
type arriving struct {
	embedtest.Fake
	tries atomic.Int32
}

func (m *arriving) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	if m.tries.Add(1) < 3 {
		return nil, embed.ErrDownloading
	}
	return m.Fake.Embed(ctx, texts)
}

func TestTheIndexerWaitsForAModelThatIsOnItsWay(t *testing.T) {
	in := newWorld(t).start(&arriving{})
	indexed := in.put("a", "first")
	in.runIndexer()
	if left := in.sources()[0].Pending; indexed.Pending != 1 || left != 0 {
		t.Errorf("%d of %d chunks are still pending", left, indexed.Pending)
	}
}

func TestSourcesPageByTypeThenName(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	long := strings.Repeat("語", 199)
	want := []knowledge.Ref{{Type: "design", Name: "z"}, named("a"), named("b"), named(long + "x"), named(long + "y")}
	for _, ref := range slices.Backward(want) {
		_, err := in.Index(t.Context(), access.System(ws, "test"), ref, "text")
		in.must(err)
	}
	var got []knowledge.Ref
	for cursor := ""; cursor != "" || got == nil; {
		list, err := in.Sources(t.Context(), ws, "", paging.Request{Limit: 1, Cursor: cursor})
		in.must(err)
		got, cursor = append(got, list.Rows[0].Ref), list.Next
	}
	if len(got) != 5 || !slices.Equal(got[:3], want[:3]) || got[3] == got[4] {
		t.Errorf("listed %v", got)
	}
}

func TestALostOriginalHoldsUpNothingAndCanBeReplaced(t *testing.T) {
	w := newWorld(t)
	w.start(embed.None{}).put("lost", inBlob("word one"))
	w.must(w.blobs.Put(t.Context(), w.list("docs/")[0].Key, strings.NewReader(inBlob("word 0ne"))))
	w.start(embed.None{}).put("kept", "word two")
	w.must(w.blobs.Delete(t.Context(), w.list(index.Manifests)[0].Key))

	in := w.start(embed.None{})
	in.expect("word", "word two")
	if _, err := in.Read(t.Context(), ws, named("lost"), 0, 99); err == nil || !strings.Contains(err.Error(), "index it again") {
		t.Errorf("reading a damaged original: %v", err)
	}
	in.put("lost", inBlob("word one"))
	in.expect("word", "word one", "word two")
}
