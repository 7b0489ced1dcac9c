package index_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
	"perch/shared/store/blob"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table"
)

// world is a blob store and a clock that several instances share.
type world struct {
	testing.TB
	blobs   blob.Store
	elapsed atomic.Int64
}

func newWorld(t testing.TB) *world {
	blobs, err := dir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &world{TB: t, blobs: blobs}
}

func (w *world) now() time.Time { return time.Unix(1_800_000_000, w.elapsed.Load()) }

type instance struct {
	*world
	*index.Index
	store *index.Store
}

func (w *world) start(model embed.Embedder) instance { return w.startOn(w.blobs, model) }

func (w *world) startOn(blobs blob.Store, model embed.Embedder) instance {
	store := index.New(blobs, model, w.now, slog.New(slog.DiscardHandler))
	w.Cleanup(store.Close)
	return instance{w, store.Index("notes"), store}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) files() []blob.Info {
	files, err := table.Collect(w.blobs.List(w.Context(), "index/files/", ""), 0)
	w.must(err)
	return files
}

func doc(id string, version int64, texts ...string) index.Doc {
	d := index.Doc{ID: id, Version: version, Deleted: len(texts) == 0}
	for _, text := range texts {
		d.Chunks = append(d.Chunks, index.Chunk{Text: text})
	}
	return d
}

func (in instance) put(docs ...index.Doc) {
	in.Helper()
	_, err := in.Put(in.Context(), docs, time.Minute)
	in.must(err)
}

func (in instance) markWhole() {
	in.must(in.Repair(in.Context(), func(context.Context) error { return nil }))
}

func (in instance) tend() {
	in.Helper()
	for worked := true; worked; {
		var err error
		worked, err = in.store.Tend(in.Context(), "")
		in.must(err)
	}
}

func (in instance) search(q index.Query) index.Result {
	in.Helper()
	if q.Limit == 0 {
		q.Limit = 10
	}
	result, err := in.Search(in.Context(), q)
	in.must(err)
	return result
}

// expect checks the IDs of a query's hits, in order.
func (in instance) expect(q index.Query, want ...string) {
	in.Helper()
	var got []string
	for _, hit := range in.search(q).Hits {
		got = append(got, hit.ID)
	}
	if !slices.Equal(got, want) {
		in.Errorf("%q finds %q, want %q", q.Text, got, want)
	}
}

func (in instance) expectPending(want int) {
	in.Helper()
	if got, err := in.Pending(in.Context()); got != want || err != nil {
		in.Errorf("%d chunks pending, %v; want %d", got, err, want)
	}
}

func TestPunctuationAndIdentifiersAreJustWords(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.put(doc("a", 1, "Set max_retry_count in worker.toml for blue-green deploys."), doc("b", 1, "Something else."))
	for _, text := range []string{"max_retry_count", "maxRetryCount", "worker.toml", "blue-green", `"deploys`, "deployed", "in"} {
		in.expect(index.Query{Text: text}, "a")
	}
	for _, text := range []string{"note: AND (", "***", "", "NEAR(x y)", "\x00\xff"} {
		in.expect(index.Query{Text: text})
	}
}

func TestWordsOfAnyLanguageAreFound(t *testing.T) {
	texts := map[string]string{
		"数据库": "我们的数据库每天备份。", "猫": "吾輩は猫である", "サーバー": "本番サーバーを再起動", "서버": "서버를 다시 시작하세요",
		"ข้อมูล": "สำรองข้อมูลทุกวัน", "РЕЗЕРВНАЯ": "Резервная копия", "नमस्ते": "नमस्ते दुनिया", "שלום": "שָׁלוֹם עולם",
		"كتاب": "هذا كِتَاب جديد", "grosse": "Die Größe zählt", "tieng viet": "Tiếng Việt", "🔥": "on 🔥 today",
	}
	in := newWorld(t).start(&embedtest.Fake{})
	var docs []index.Doc
	for word, text := range texts {
		docs = append(docs, doc(word, 1, text))
	}
	in.put(docs...)
	for word := range texts {
		in.expect(index.Query{Text: word, Limit: 1}, word)
	}
}

func TestMeaningFindsWhatNoKeywordWould(t *testing.T) {
	model := &embedtest.Fake{Synonyms: map[string]string{"automobile": "car"}}
	in := newWorld(t).start(model)
	in.put(doc("boat", 1, "a boat"), doc("car", 1, "a car"))
	in.markWhole()
	in.expect(index.Query{Text: "automobile", Limit: 1}, "car")
	if r := in.search(index.Query{Text: "a car"}); r.Notice != "" || r.Hits[0].Score < 0.99 {
		t.Errorf("the very text gives %+v", r)
	}

	model.Fail(errors.New("dial secret.internal: refused"))
	in.expect(index.Query{Text: "car"}, "car")
	if notice := in.search(index.Query{Text: "car"}).Notice; !strings.Contains(notice, "keyword only") || strings.Contains(notice, "secret") {
		t.Errorf("a failed model gives the notice %q", notice)
	}
}

func TestTheChunkWithARareWordBeatsANearerOneWithout(t *testing.T) {
	in := newWorld(t).start(&embedtest.Fake{Synonyms: map[string]string{"e4012": "unknown", "zzz": "unknown"}})
	in.put(doc("near", 1, "zzz"), doc("exact", 1, "the job ends with E4012 when one of its many disks is full, late at night"))
	in.expect(index.Query{Text: "E4012"}, "exact", "near")
}

func TestFiltersApplyBeforeTheLimit(t *testing.T) {
	in := newWorld(t).start(&embedtest.Fake{})
	weak := doc("weak", 1, "cache and many other words")
	weak.Kind = "design"
	in.put(doc("strong", 1, slices.Repeat([]string{"cache"}, 50)...), weak)
	in.expect(index.Query{Text: "cache", Limit: 2}, "strong", "strong")
	in.expect(index.Query{Text: "cache", Limit: 2, OnePerDoc: true}, "strong", "weak")
	in.expect(index.Query{Text: "cache", Limit: 1, Filter: func(_, kind string) bool { return kind == "design" }}, "weak")
}

func TestTyposMatchOnlyWhenAsked(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.put(doc("k", 1, "kubernetes"), doc("c", 1, "calendar"), doc("form", 1, "form"), doc("fork", 1, "fork"))
	in.expect(index.Query{Text: "kuberentes"})
	in.expect(index.Query{Text: "kuberentis", Typos: true}, "k")
	in.expect(index.Query{Text: "calender", Typos: true}, "c")
	in.expect(index.Query{Text: "form", Typos: true}, "form")
}

func TestTheHighestVersionWinsInAnyOrder(t *testing.T) {
	w := newWorld(t)
	a, b := w.start(embed.None{}), w.start(embed.None{})
	a.put(doc("x", 2, "new word"), doc("y", 5))
	b.put(doc("x", 1, "old word"), doc("y", 4, "deleted word"), doc("z", 1, "word one"), doc("z", 3, "word three"))
	a.expect(index.Query{Text: "word"}, "x", "z")
	a.expect(index.Query{Text: "old deleted one"})
	b.put(doc("x", 2))
	if _, found, err := a.Get(t.Context(), "x"); found || err != nil {
		t.Errorf("a deleted document: found %v, %v", found, err)
	}
	if entries, err := a.Entries(t.Context()); err != nil || len(entries) != 1 {
		t.Errorf("the index holds %+v, %v", entries, err)
	}
	if z, _, err := a.Get(t.Context(), "z"); err != nil || z.Chunks[0].Text != "word three" {
		t.Errorf("z is %+v, %v", z, err)
	}
}

func TestUnchangedChunksAreNotEmbeddedAgain(t *testing.T) {
	w, model := newWorld(t), &embedtest.Fake{}
	w.start(model).put(doc("x", 1, "one", "two", "three"))
	w.start(model).put(doc("x", 2, "zero", "three", "one"))
	if model.Count() != 4 {
		t.Errorf("%d texts embedded, want 4", model.Count())
	}
}

func TestVectorsFollowAndANewModelReplacesThem(t *testing.T) {
	w, model := newWorld(t), &embedtest.Fake{Synonyms: map[string]string{"automobile": "car"}}
	in := w.start(model)
	in.markWhole()
	model.Fail(embed.ErrNotReady)
	in.put(doc("boat", 1, "boat"), doc("car", 1, "car", "wheel"))
	in.tend()
	in.expectPending(3)
	in.expect(index.Query{Text: "car"}, "car")
	model.Fail(nil)
	in.tend()
	in.expectPending(0)
	in.expect(index.Query{Text: "automobile", Limit: 1}, "car")

	other := w.start(&embedtest.Fake{Name: "other", Synonyms: map[string]string{"ship": "boat"}})
	other.expectPending(3)
	if r := other.search(index.Query{Text: "ship"}); len(r.Hits) != 0 || !strings.Contains(r.Notice, "3 of 3") {
		t.Errorf("vectors of another model were searched: %+v", r)
	}
	other.tend()
	other.expect(index.Query{Text: "ship", Limit: 1}, "boat")
	w.start(embed.None{}).expectPending(0)
}

func TestMergingKeepsHitsAndCleanUpRemovesDeletedText(t *testing.T) {
	w := newWorld(t)
	in, reader := w.start(&embedtest.Fake{}), w.start(&embedtest.Fake{})
	in.put(doc("secret", 1, "classified"))
	for i := range 20 {
		in.put(doc(fmt.Sprint(i%15), int64(i+1), fmt.Sprintf("note %d of %d", i, i%3)))
	}
	in.put(doc("secret", 2))
	before := reader.search(index.Query{Text: "note 2"})
	in.tend()
	if after := reader.search(index.Query{Text: "note 2"}); fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("merging changed\n%v to\n%v", before, after)
	}
	w.elapsed.Add(int64(25 * time.Hour))
	in.tend()
	w.elapsed.Add(int64(2 * time.Hour))
	in.tend()
	files := w.files()
	data, err := blob.Read(t.Context(), w.blobs, files[0].Key)
	if len(files) != 1 || err != nil || strings.Contains(string(data), "classified") || strings.Contains(string(data), "secret") {
		t.Errorf("%d files are left, or the deleted document is; %v", len(files), err)
	}
}

func TestWritersKeepTheSnapshotSmallWithoutTheJob(t *testing.T) {
	w := newWorld(t)
	in := w.start(embed.None{})
	for i := range 40 {
		in.put(doc(fmt.Sprint(i), 1, "word"))
	}
	manifest, err := blob.Read(t.Context(), w.blobs, index.Manifests+"notes.json")
	w.must(err)
	if files, hits := strings.Count(string(manifest), ".sqlite"), in.search(index.Query{Text: "word", Limit: 99}).Hits; files > 32 || len(hits) != 40 {
		t.Errorf("%d files give %d hits", files, len(hits))
	}
}

func TestManyIndexesStayApart(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	for round := range 2 { // more than stay open at once
		for i := range 15 {
			in.Index = in.store.Index(fmt.Sprint("docs/w", i))
			if round == 0 {
				in.put(doc(fmt.Sprint(i), 1, "word"))
			}
			in.expect(index.Query{Text: "word"}, fmt.Sprint(i))
		}
	}
}
