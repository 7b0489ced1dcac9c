//go:build integration

package extract_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/unicode/norm"

	"perch/shared/knowledge/chunk"
)

func pdftotext(t testing.TB, file []byte) string {
	t.Helper()
	command := exec.Command("pdftotext", "-q", "-", "-")
	command.Stdin = bytes.NewReader(file)
	out, err := command.Output()
	if err != nil {
		t.Fatalf("pdftotext: %v", err)
	}
	return norm.NFKC.String(strings.ReplaceAll(string(out), "\u00ad", ""))
}

// foundWords counts the words that pdftotext reads, and returns those that no chunk has.
func foundWords(t testing.TB, file []byte) (all int, missing []string) {
	t.Helper()
	have := map[string]bool{}
	for _, c := range chunk.Split(read(t, "a.pdf", file)) {
		for _, word := range words(norm.NFKC.String(c.Trail + " " + c.Content)) {
			have[word] = true
		}
	}
	for _, word := range words(pdftotext(t, file)) {
		all++
		if !have[word] {
			missing = append(missing, word)
		}
	}
	return all, missing
}

func TestIntegrationPDFsHaveTheWordsThatPdftotextReads(t *testing.T) {
	// pdftotext leaves some hyphenated words in pieces, which are no words.
	var written []string
	for _, path := range files(t, "source/*") {
		written = append(written, words(strings.NewReplacer("&shy;", "", `\'e`, "é", `\"u`, "ü").Replace(string(load(t, path))))...)
	}
	isPiece := func(word string) bool { return !slices.Contains(written, word) }
	total, lost := 0, 0
	for _, path := range files(t, "*.pdf") {
		all, missing := foundWords(t, load(t, path))
		missing = slices.DeleteFunc(missing, isPiece)
		t.Logf("%s: %d words, and missing %q", path, all, missing)
		total, lost = total+all, lost+len(missing)
	}
	if total == 0 || lost*50 > total {
		t.Errorf("%d of %d words are missing", lost, total)
	}
}

// BenchmarkPDFWords compares with pdftotext on the PDFs in the folder PERCH_TEST_PDFS, such as /usr/share/doc.
func BenchmarkPDFWords(b *testing.B) {
	folder := os.Getenv("PERCH_TEST_PDFS")
	if folder == "" {
		b.Skip("PERCH_TEST_PDFS names no folder")
	}
	var count, total, lost, below float64
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !strings.HasSuffix(strings.TrimSuffix(path, ".gz"), ".pdf") {
			return err
		}
		file := load(b, path)
		if unpacked, notPacked := gzip.NewReader(bytes.NewReader(file)); notPacked == nil {
			file, err = io.ReadAll(unpacked)
		}
		if _, refusal := extractor.File(b.Context(), "a.pdf", file); refusal != nil {
			b.Logf("%s: %v", path, refusal)
			return err
		}
		all, missing := foundWords(b, file)
		count, total, lost = count+1, total+float64(all), lost+float64(len(missing))
		if len(missing)*50 > all {
			below++
		}
		return err
	})
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(count, "files")
	b.ReportMetric(total, "words")
	b.ReportMetric(100*(1-lost/total), "%found")
	b.ReportMetric(below, "files<98%")
}

// BenchmarkPDF300Pages reads and chunks 300 full pages, whose words are placed one by one as TeX places them.
func BenchmarkPDF300Pages(b *testing.B) {
	vocabulary := strings.Fields(strings.Join(words(string(load(b, "testdata/source/paper.tex"))), " "))
	random := rand.New(rand.NewPCG(1, 2))
	var streams []string
	for page := range 300 {
		content := fmt.Sprintf("BT /B 14 Tf 50 750 Td (Topic %d) Tj /F 10 Tf 0 -12 Td\n", page)
		for line := range 55 {
			content += "0 -12 Td ["
			for range 12 {
				content += "(" + vocabulary[random.IntN(len(vocabulary))] + ") -300 "
			}
			if line%5 == 4 {
				content += "300 (.)"
			}
			content += "] TJ\n"
		}
		streams = append(streams, stream("/Filter /FlateDecode", deflated(content+"ET")))
	}
	file := handMade(helvetica, "null", streams...)
	for b.Loop() {
		started := time.Now()
		text := read(b, "a.pdf", file)
		b.ReportMetric(time.Since(started).Seconds(), "extract-s")
		started = time.Now()
		chunks := chunk.Split(text)
		b.ReportMetric(time.Since(started).Seconds(), "chunk-s")
		if last := chunks[len(chunks)-1]; last.Place.First != 300 || last.Trail != "Topic 299" {
			b.Fatalf("the last chunk is %+v", last)
		}
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.Sys)/1e6, "process-MB")
		started = time.Now()
		pdftotext(b, file)
		b.ReportMetric(time.Since(started).Seconds(), "pdftotext-s")
	}
}
