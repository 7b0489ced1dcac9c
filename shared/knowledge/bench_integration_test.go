//go:build integration

package knowledge_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"perch/shared/knowledge"
	"perch/shared/search/embed"
	"perch/shared/search/index"
	"perch/shared/store/blob"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table/sqlite"
)

// scattered stands in for the model while a large index is seeded, which would
// take it hours. What a search costs does not depend on the vectors' values.
type scattered struct{ embed.Embedder }

func (scattered) Embed(_ context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	for i := range vectors {
		vectors[i] = make([]float32, 384)
		for j := range vectors[i] {
			vectors[i][j] = rand.Float32() - 0.5
		}
		embed.Normalize(vectors[i])
	}
	return vectors, nil
}

// seed indexes the Go distribution's source, in chunks of 700 bytes and documents of 20.
func seed(in instance, chunks int) {
	var docs []index.Doc
	doc := index.Doc{}
	in.must(filepath.WalkDir(goRoot(in), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || len(docs)*20 >= chunks {
			return err
		}
		file, _ := os.ReadFile(path) // a few folders have such names
		for piece := range slices.Chunk(file, 700) {
			doc.Chunks = append(doc.Chunks, index.Chunk{Title: filepath.Base(path), Text: strings.ToValidUTF8(string(piece), "")})
			if len(doc.Chunks) == 20 {
				doc.ID, doc.Kind, doc.Version = fmt.Sprint("doc\n", len(docs)), "doc", 1
				docs, doc = append(docs, doc), index.Doc{}
			}
		}
		return nil
	}))
	in.runIndexer()
	_, err := in.indexes.Index("docs/"+ws).Put(in.Context(), docs[:chunks/20], time.Hour)
	in.must(err)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// timed returns the sorted times of n calls, in milliseconds.
func timed(n int, call func(i int)) []float64 {
	times := make([]float64, n)
	for i := range times {
		start := time.Now()
		call(i)
		times[i] = milliseconds(time.Since(start))
	}
	slices.Sort(times)
	return times
}

func (in instance) top10(text string) (found bool) {
	results, err := in.Search(in.Context(), ws, knowledge.Query{Text: text, TopK: 10})
	if err != nil || (len(results.Hits) != 10 && len(results.Hits) != 0) || results.Limits != "" {
		in.Fatalf("%d hits, notice %q, %v", len(results.Hits), results.Notice, err)
	}
	return len(results.Hits) > 0
}

// BenchmarkSearch measures one workspace at two sizes. Searches include
// embedding the query with the real model. Adding a document leaves the model out.
func BenchmarkSearch(b *testing.B) {
	for _, chunks := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(chunks), func(b *testing.B) {
			w, folder, model := newWorld(b), b.TempDir(), realModel(b)
			var err error
			w.blobs, err = dir.Open(folder)
			w.must(err)
			writer := w.start(scattered{model})
			seed(writer, chunks)
			b.ReportMetric(float64(w.list("index/files/")[0].Size)/(1<<20), "snapshot-MiB")

			add := timed(20, func(i int) {
				writer.put(fmt.Sprint("new", i), strings.Repeat(fmt.Sprintf("## Part %d\n%s\n", i, strings.Repeat("Some new words. ", 40)), 10))
			})
			b.ReportMetric(add[len(add)/2], "add-p50-ms")

			var answers labelled // so that each question has some, and is not cut short as irrelevant
			w.readJSON("testdata/sets/go.json", &answers)
			answers.index(w.start(model))

			var set struct{ Questions []struct{ Text string } }
			w.readJSON("testdata/questions.json", &set)
			reader := w.start(model)
			reader.top10("warm up the compiler")
			unanswered := 0
			warm := timed(3*len(set.Questions), func(i int) {
				if !reader.top10(set.Questions[i%len(set.Questions)].Text) {
					unanswered++
				}
			})
			// A search that finds nothing relevant reads no text, so many of those would flatter the times.
			b.ReportMetric(100*float64(unanswered)/float64(len(warm)), "nothing-relevant-%")
			if unanswered > len(warm)/5 {
				b.Errorf("%d of %d searches found nothing relevant", unanswered, len(warm))
			}
			b.ReportMetric(warm[len(warm)/2], "warm-p50-ms")
			b.ReportMetric(warm[len(warm)*95/100], "warm-p95-ms")

			for _, name := range []string{"cold", "cold-remote"} {
				child := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkSearchOnce$", "-test.benchtime=1x")
				child.Env = append(os.Environ(), "PERCH_BENCH_BLOBS="+folder, "PERCH_BENCH_CASE="+name)
				start := time.Now()
				out, err := child.CombinedOutput()
				b.ReportMetric(milliseconds(time.Since(start)), name+"-ms")
				peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(out)
				if err != nil || peak == nil {
					b.Fatalf("%v: %s", err, out)
				}
				kB, _ := strconv.ParseFloat(string(peak[1]), 64)
				b.ReportMetric(kB/1024, name+"-peak-MB")
			}
		})
	}
}

// BenchmarkSearchOnce is the new process in which BenchmarkSearch times a cold
// search. By itself, it searches a small index.
func BenchmarkSearchOnce(b *testing.B) {
	w, model := newWorld(b), realModel(b)
	folder := os.Getenv("PERCH_BENCH_BLOBS")
	if folder == "" {
		seed(w.start(scattered{model}), 100)
		b.ResetTimer()
		w.start(model).top10("return an error")
		return
	}
	blobs, err := dir.Open(folder)
	w.must(err)
	if w.blobs = blobs; os.Getenv("PERCH_BENCH_CASE") == "cold-remote" {
		w.blobs = remote{blobs, make(chan struct{}, 1)}
	}
	w.start(model).top10("How big does a goroutine's stack start out, and can it get larger than that?")
	status, err := os.ReadFile("/proc/self/status")
	w.must(err)
	fmt.Printf("%s", status)
}

// remote reads as over a link to S3 might: each request waits 25 ms, and all share 75 MB/s.
type remote struct {
	blob.Store
	link chan struct{}
}

func (r remote) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	time.Sleep(25 * time.Millisecond)
	r.link <- struct{}{}
	time.Sleep(time.Duration(len(p)) * time.Second / 75e6)
	<-r.link
	return r.Store.ReadAt(ctx, key, p, offset)
}

func (r remote) Load(ctx context.Context, key, known string) ([]byte, string, error) {
	time.Sleep(25 * time.Millisecond)
	return r.Store.Load(ctx, key, known)
}

// BenchmarkIndexDocument stores prose of a usual size and of the largest, without a model.
func BenchmarkIndexDocument(b *testing.B) {
	prose, err := os.ReadFile(filepath.Join(goRoot(b), "src/runtime/HACKING.md"))
	if err != nil {
		b.Fatal(err)
	}
	in, text := newWorld(b).start(embed.None{}), strings.Repeat(string(prose), knowledge.MaxDocumentBytes/len(prose)+1)
	for _, kB := range []int{40, 400, 4000} {
		times := timed(3, func(i int) { in.put(fmt.Sprint(kB, i), strings.ToValidUTF8(text[:kB*1000], "")) })
		b.ReportMetric(times[1], fmt.Sprintf("%dkB-ms", kB))
	}
}

// BenchmarkSmallDocuments gives the disk that 1,000 documents of 400 bytes take
// in the table and the blobs, in times their text.
func BenchmarkSmallDocuments(b *testing.B) {
	w, folder := newWorld(b), b.TempDir()
	records, err := sqlite.Open(filepath.Join(folder, "perch.db"))
	w.must(err)
	blobs, err := dir.Open(filepath.Join(folder, "blobs"))
	w.must(err)
	prose, err := os.ReadFile(filepath.Join(goRoot(b), "src/runtime/malloc.go"))
	w.must(err)
	words, text := strings.Fields(strings.ReplaceAll(string(prose), "//", "")), 0
	in := w.startOn(records, blobs, scattered{realModel(b)})
	for i := range 1000 {
		content := strings.Join(words[i*10:][:200], " ")[:400]
		in.put(fmt.Sprint("note", i), content)
		text += len(content)
	}
	w.must(records.Close())
	out, err := exec.Command("du", "-sk", folder).Output()
	w.must(err)
	kiB, err := strconv.ParseFloat(strings.Fields(string(out))[0], 64)
	w.must(err)
	b.ReportMetric(kiB*1024/float64(text), "times-text")
}
