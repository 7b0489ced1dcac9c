package knowledge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
	"perch/shared/store/blob"
	"perch/shared/store/blob/blobtest"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// steppedTable asks step before and after each write, as blobtest.Faulty does.
type steppedTable struct {
	table.Table
	step func(string) error
}

func (t steppedTable) Write(ctx context.Context, ops ...table.Op) error {
	if err := t.step(""); err != nil {
		return err
	}
	if err := t.Table.Write(ctx, ops...); err != nil {
		return err
	}
	return t.step("")
}

// doomed starts an instance that writes nothing more from its nth step on.
func (w *world) doomed(n int, model embed.Embedder) (in instance, crashed func() bool) {
	var steps atomic.Int64
	step := func(string) error {
		if steps.Add(1) >= int64(n) {
			return blobtest.ErrInjected
		}
		return nil
	}
	return w.startOn(steppedTable{w.table, step}, &blobtest.Faulty{Store: w.blobs, Step: step}, model),
		func() bool { return steps.Load() >= int64(n) }
}

// expectTruth checks that search finds just what the table holds for some
// documents of one chunk, and that nothing else is left after clean-up.
func (w *world) expectTruth(names ...string) (contents []string) {
	w.Helper()
	in, inBlobs := w.start(&embedtest.Fake{}), 0
	for _, name := range names {
		if text, err := in.Read(w.Context(), ws, named(name), 0, 999); !fault.Is(err, fault.KindNotFound) {
			w.must(err)
			contents = append(contents, strings.TrimSpace(text.Content))
			if strings.HasSuffix(text.Content, " ") {
				inBlobs++
			}
		}
	}
	for _, pause := range []time.Duration{2 * time.Minute, 25 * time.Hour, 2 * time.Hour} {
		w.wait(pause)
		in.runIndexer()
		in.expect("word", contents...)
	}
	manifest, err := blob.Read(w.Context(), w.blobs, w.list(index.Manifests)[0].Key)
	w.must(err)
	if originals, files := len(w.list("docs/")), len(w.list("index/files/")); originals != inBlobs || files != bytes.Count(manifest, []byte(".sqlite")) {
		w.Errorf("%d originals and %d files are left for %d documents and %s", originals, files, len(contents), manifest)
	}
	if notice := in.search("word").Notice; notice != "" {
		w.Errorf("the index is not settled: %s", notice)
	}
	return contents
}

func TestACrashAtEachStepOfAWriteLosesNothing(t *testing.T) {
	for _, content := range []string{"word new", ""} { // a replacement and a deletion
		for n := 1; ; n++ {
			w := newWorld(t)
			healthy := w.start(&embedtest.Fake{})
			healthy.put("other", "word other")
			healthy.put("a", inBlob("word old"))
			in, crashed := w.doomed(n, &embedtest.Fake{})
			_, err := in.Index(t.Context(), access.System(ws, "test"), named("a"), inBlob(content))
			got := strings.Join(w.expectTruth("other", "a"), " ")
			if got != strings.TrimSpace("word other "+content) && (err == nil || got != "word other word old") {
				t.Errorf("writing %q, a crash at step %d (%v) leaves %q", content, n, err, got)
			}
			if !crashed() {
				if n < 8 {
					t.Errorf("a write has only %d steps", n)
				}
				break
			}
		}
	}
}

func TestACrashAtEachStepOfTheIndexerLosesNothing(t *testing.T) {
	for n := 1; ; n++ {
		w := newWorld(t)
		healthy := w.start(embed.None{})
		healthy.put("kept", "word kept")
		healthy.put("gone", inBlob("word gone"))
		healthy.put("gone", "")
		w.wait(25 * time.Hour) // so that it rebuilds, merges, embeds and deletes
		in, crashed := w.doomed(n, &embedtest.Fake{})
		err := in.RunIndexer(t.Context(), []string{ws})
		healthy.expect("word", "word kept")
		if got := w.expectTruth("kept", "gone"); !slices.Equal(got, []string{"word kept"}) {
			t.Errorf("a crash at step %d leaves %q", n, got)
		}
		if !crashed() {
			if err != nil || n < 12 {
				t.Errorf("the indexer has only %d steps, and ends in %v", n, err)
			}
			return
		}
	}
}

func TestASlowWriterCannotBringBackWhatWasDeleted(t *testing.T) {
	for _, pause := range []time.Duration{0, 26 * time.Hour} { // the longer outlives the index's tombstone
		w := newWorld(t)
		rival := w.start(embed.None{})
		var once sync.Once
		slow := w.startOn(w.table, &blobtest.Faulty{Store: w.blobs, Step: func(key string) error {
			if strings.HasSuffix(key, ".sqlite") {
				once.Do(func() {
					w.must(rival.Delete(t.Context(), access.System(ws, "test"), named("a")))
					w.wait(pause)
					rival.runIndexer()
				})
			}
			return nil
		}}, embed.None{})
		if _, err := slow.Index(t.Context(), access.System(ws, "test"), named("a"), "word late"); (err != nil) != (pause > 0) {
			t.Errorf("after %v the write ends in %v", pause, err)
		}
		rival.expect("word")
	}
}

func TestEightWritersAtOnceLoseNothing(t *testing.T) { eightWriters(newWorld(t), 5) }

// eightWriters has instances with failing storage write, delete, search and
// run the indexer. Each repeats a change until it succeeds.
func eightWriters(w *world, rounds int) {
	var writers errgroup.Group
	names, want := []string{"shared"}, make([]string, 16)
	for i := range want {
		names = append(names, fmt.Sprint(i))
	}
	for id := range 8 {
		seed := uint64(id)
		flaky := tabletest.Inject(w.table, seed, tabletest.Faults{Conflict: 0.05, LostReply: 0.02})
		in, dice := w.startOn(flaky, blobtest.Flaky(w.blobs, seed, 0.02), &embedtest.Fake{}), rand.New(rand.NewPCG(seed, 1))
		reader := w.start(embed.None{})
		insist := func(try func() error) (err error) {
			for err = try(); errors.Is(err, blobtest.ErrInjected) || errors.Is(err, tabletest.ErrTimeout); {
				err = try()
			}
			return err
		}
		write := func(name, content string) error {
			return insist(func() error {
				_, err := in.Index(w.Context(), access.System(ws, "test"), named(name), inBlob(content))
				return err
			})
		}
		writers.Go(func() error {
			for round := range rounds {
				own, content := 2*id+dice.IntN(2), fmt.Sprintf("word w%dr%d", id, round)
				if dice.IntN(4) == 0 {
					content = ""
				}
				if err := errors.Join(write(fmt.Sprint(own), content), write("shared", content)); err != nil {
					return err
				}
				want[own] = content
				doc, _, err := reader.indexes.Index("docs/"+ws).Get(w.Context(), fmt.Sprint("doc\n", own))
				if err != nil || (content == "") != (doc.Chunks == nil) || content != "" && doc.Chunks[0].Text != content {
					return fmt.Errorf("after writing %q another instance has %v: %w", content, doc, err)
				}
				if round%4 == id%4 {
					if err := insist(func() error { return in.RunIndexer(w.Context(), []string{ws}) }); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	w.must(writers.Wait())
	last := w.start(embed.None{})
	last.put("shared", "")
	if got := w.expectTruth(names...); !slices.Equal(got, slices.DeleteFunc(want, func(s string) bool { return s == "" })) {
		w.Errorf("the writers left %q, want %q", got, want)
	}
}

func TestADamagedOrMissingSnapshotIsRebuiltWithTheSameHits(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"flipped":   func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
		"cut short": func(data []byte) []byte { return data[:len(data)/2] },
		"missing":   func([]byte) []byte { return nil },
	} {
		for target := range 6 { // each of five files, and the manifest
			if name != "flipped" && target != 3 && target != 5 { // the deletion's file stands for the rest
				continue
			}
			w := newWorld(t)
			in := w.start(&embedtest.Fake{})
			for _, doc := range [][2]string{{"a", "# One\nword old"}, {"b", "word gone"}, {"a", "# One\nword new\n# Two\nmore word word"}, {"b", ""}, {"c", "other"}} {
				in.put(doc[0], doc[1])
				w.wait(time.Second)
			}
			before := in.search("word new")

			key := w.list("index/")[target].Key
			data, err := blob.Read(t.Context(), w.blobs, key)
			w.must(errors.Join(err, w.blobs.Delete(t.Context(), key)))
			if data = spoil(data); data != nil {
				w.must(w.blobs.Put(t.Context(), key, bytes.NewReader(data)))
			}
			w.start(embed.None{}).expect("word", "word new", "more word word")
			in.runIndexer()
			if after := w.start(&embedtest.Fake{}).search("word new"); fmt.Sprint(after) != fmt.Sprint(before) {
				t.Errorf("%s %s: hits were\n%v and are\n%v", key, name, before, after)
			}
		}
	}
}

// slowOriginals takes too long over every document.
type slowOriginals struct{ blob.Store }

func (s slowOriginals) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if strings.HasPrefix(key, "docs/") {
		return context.DeadlineExceeded
	}
	return s.Store.ReadAt(ctx, key, p, offset)
}

func TestDuringARebuildNothingDeletedIsFoundAndSearchSaysSo(t *testing.T) {
	w := newWorld(t)
	in := w.start(embed.None{})
	for _, doc := range [][2]string{{"a", "word kept"}, {"b", "word gone"}, {"b", ""}, {"c", inBlob("word lost")}} {
		in.put(doc[0], doc[1])
		w.wait(time.Second)
	}
	for _, file := range w.list("index/files/")[2:] {
		w.must(w.blobs.Delete(t.Context(), file.Key))
	}
	slow := w.startOn(w.table, slowOriginals{w.blobs}, embed.None{})
	slow.expect("word", "word kept")
	if pending, err := slow.Pending(t.Context(), ws); pending != 1 || err != nil || !strings.Contains(slow.search("word").Notice, "incomplete") {
		t.Errorf("%d pending, %v, and the notice %q", pending, err, slow.search("word").Notice)
	}
}

func TestANewerSnapshotFormatIsRefusedAndLeftAlone(t *testing.T) {
	w := newWorld(t)
	const body = `{"format":2,"files":"of another shape"}`
	manifest := fmt.Sprintf(`{"crc32":%d,"snapshot":%s}`, crc32.ChecksumIEEE([]byte(body)), body)
	w.must(w.blobs.Put(t.Context(), index.Manifests+"docs/default.json", strings.NewReader(manifest)))
	_, err := w.start(embed.None{}).Index(t.Context(), access.System(ws, "test"), named("a"), "word")
	if err == nil || !strings.Contains(err.Error(), "upgrade Perch") || w.list(index.Manifests)[0].Size != int64(len(manifest)) {
		t.Errorf("got %v", err)
	}
}
