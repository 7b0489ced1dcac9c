//go:build integration

package cli_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

// prose returns so many words of the manual, in a random order.
func prose(random *rand.Rand, vocabulary []string, words int) string {
	var out strings.Builder
	for range words {
		out.WriteString(vocabulary[random.IntN(len(vocabulary))] + " ")
	}
	return strings.TrimSpace(out.String()) + "."
}

func manualWords() []string {
	return strings.FieldsFunc(string(apptest.Must(os.ReadFile("../../docs/concepts.md"))), func(r rune) bool { return r < 'a' || r > 'z' })
}

// printPDF has Chromium print 300 full pages, of which only the last has the word zeppelin.
func printPDF(b *testing.B, m *perchtest.Machine) string {
	random, vocabulary := rand.New(rand.NewPCG(1, 2)), manualWords()
	var page strings.Builder
	page.WriteString(`<style>body {font: 11pt serif} h2 ~ h2 {break-before: page}</style>`)
	for n := range 300 {
		fmt.Fprintf(&page, "<h2>Topic %d</h2>", n+1)
		for range 6 {
			page.WriteString("<p>" + prose(random, vocabulary, 100) + "</p>")
		}
	}
	source, pdf := m.Write(filepath.Join(m.Home, "book.html"), page.String()+"<p>The zeppelin lands.</p>"), filepath.Join(m.Project, "book.pdf")
	chromium := exec.Command("chromium", "--headless", "--no-sandbox", "--no-pdf-header-footer", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir="+b.TempDir(), "--print-to-pdf="+pdf, source)
	if output, err := chromium.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	return pdf
}

// childrenOf lists the processes that one has started and that still run.
func childrenOf(pid int) (children []int) {
	for _, thread := range apptest.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		list, _ := os.ReadFile(thread) // a thread that has ended has none
		for child := range strings.FieldsSeq(string(list)) {
			children = append(children, apptest.Must(strconv.Atoi(child)))
		}
	}
	return children
}

// BenchmarkIndexPDF300Pages times perch index and perch search on the real program,
// up to the hit on the last page. The memory is the peaks of the server and its worker, added.
func BenchmarkIndexPDF300Pages(b *testing.B) {
	m := perchtest.New(b).Build()
	pdf := printPDF(b, m)
	for b.Loop() {
		s := m.Serve()
		began := time.Now()
		m.Run("index", "book.pdf").Expect(0, "1 indexed")
		m.Run("search", "zeppelin").Expect(0, "book.pdf, page 300")
		b.ReportMetric(time.Since(began).Seconds(), "searchable-s")
		workers := childrenOf(s.PID)
		if len(workers) != 1 {
			b.Fatalf("the server has the workers %v", workers)
		}
		b.ReportMetric(perchtest.PeakMB(s.PID)+perchtest.PeakMB(workers[0]), "peak-MB")
		b.ReportMetric((perchtest.CPUTime(s.PID) + perchtest.CPUTime(workers[0])).Seconds(), "cpu-s")

		reference := exec.Command("pdftotext", pdf, os.DevNull)
		began = time.Now()
		if output, err := reference.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		b.ReportMetric(time.Since(began).Seconds(), "pdftotext-s")
		b.ReportMetric((reference.ProcessState.UserTime() + reference.ProcessState.SystemTime()).Seconds(), "pdftotext-cpu-s")
	}
}

// BenchmarkIndex1000SmallFiles gives the disk's blocks that the data folder then takes, as a multiple of the text.
func BenchmarkIndex1000SmallFiles(b *testing.B) {
	m, text := perchtest.New(b).Build(), 0
	random, vocabulary := rand.New(rand.NewPCG(1, 2)), manualWords()
	for n := range 1000 {
		content := fmt.Sprintf("# Note %d\n\n%s\n", n, prose(random, vocabulary, 75))
		m.Write(fmt.Sprintf("notes/%d.md", n), content)
		text += len(content)
	}
	timesTheText := func() float64 {
		var used int64
		_ = filepath.WalkDir(m.Dirs.Data, func(path string, _ fs.DirEntry, _ error) error {
			var file syscall.Stat_t
			if syscall.Lstat(path, &file) == nil { // else the server has just deleted it
				used += file.Blocks * 512
			}
			return nil
		})
		return float64(used) / float64(text)
	}
	for b.Loop() {
		m.Serve()
		m.Run("index", "notes").Expect(0, "1000 indexed")
		b.ReportMetric(float64(text)/1024, "text-KiB")
		b.ReportMetric(timesTheText(), "times-the-text-at-once")
		time.Sleep(5 * time.Second) // SQLite's log is cut when writes pause
		b.ReportMetric(timesTheText(), "times-the-text-after-5s")
	}
}
