package extract_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf"
)

var update = flag.Bool("update", false, "rewrite the chunks in testdata/chunks")

var extractor = extract.Extractor{PDF: pdf.Read}

func load(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func files(t testing.TB, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob("testdata/" + pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	return paths
}

func read(t testing.TB, name string, file []byte) extract.Text {
	t.Helper()
	text, err := extractor.File(t.Context(), name, file)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return text
}

// cited shows each chunk of a text below its place and trail.
func cited(text extract.Text) string {
	var all strings.Builder
	for _, c := range chunk.Split(text) {
		fmt.Fprintf(&all, "[%s; %s]\n%s\n", c.Place, c.Trail, c.Content)
	}
	return all.String()
}

// testdata/source/make.sh makes the files, each named after its producer.
func TestFilesOfRealProducers(t *testing.T) {
	for _, path := range files(t, "[a-z]*.*") {
		text := read(t, path, load(t, path))
		got, snapshot := cited(text), "testdata/chunks/"+filepath.Base(path)+".txt"
		if *update {
			if err := os.WriteFile(snapshot, []byte(got), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(string(load(t, snapshot)), got); diff != "" || text.Notice != "" {
			t.Errorf("%s has the notice %q, and differs (-want +got):\n%s", path, text.Notice, diff)
		}
	}
}

func words(text string) []string {
	return regexp.MustCompile(`[\pL\pM]+`).FindAllString(strings.ToLower(text), -1)
}

func TestEveryWordOfTheSourceIsRead(t *testing.T) {
	// This is what the sources have that no reader sees.
	markup := regexp.MustCompile(`(?s)^---.*?---|\[\^\w+\]|` + "```" + `\w*|::: notes|<style>.*?</style>|<text:tracked-changes.*?</text:tracked-changes>|<[^>]*>`)
	for source, made := range map[string][]string{
		"guide.md":      {"pandoc.docx", "pandoc.html", "pandoc.rst", "pandoc.adoc", "pandoc.ipynb"},
		"talk.md":       {"pandoc.pptx", "libreoffice.pptx"},
		"contract.fodt": {"libreoffice.docx"},
		"budget.fods":   {"libreoffice.xlsx"},
		"columns.html":  {"chromium.pdf", "source/columns.html"},
	} {
		written := strings.NewReplacer("&shy;", "", "Page <", "<").Replace(string(load(t, "testdata/source/"+source)))
		want := words(markup.ReplaceAllString(written, " "))
		for _, name := range made {
			got := " " + strings.Join(words(cited(read(t, name, load(t, "testdata/"+name)))), " ") + " "
			for _, word := range want {
				if !strings.Contains(got, " "+word+" ") {
					t.Errorf("%s lacks %q", name, word)
				}
			}
		}
	}
}

func TestAPDFReadsTheSameHoweverItIsStored(t *testing.T) {
	want := read(t, "a.pdf", load(t, "testdata/dvipdfmx.pdf")).Content
	for _, path := range files(t, "same/*.pdf") {
		if got := read(t, path, load(t, path)).Content; got != want {
			t.Errorf("%s: %s", path, cmp.Diff(want, got))
		}
	}
	// A program that miscounts has moved every object from where the index says.
	moved := strings.Replace(string(load(t, "testdata/dvipdfmx.pdf")), "\n", "\n% a comment\n", 1)
	if got := read(t, "no extension", []byte(moved)).Content; got != want {
		t.Errorf("with wrong offsets: %s", cmp.Diff(want, got))
	}
}

func expectRefusal(t testing.TB, name string, file []byte, cause extract.Cause, says string) {
	t.Helper()
	text, err := extractor.File(t.Context(), name, file)
	if extract.CauseOf(err) != cause || !strings.Contains(err.Error(), says) {
		t.Errorf("%s gives %.80q and %q (%v), want %q with %q", name, text.Content, extract.CauseOf(err), err, cause, says)
	}
}

func TestRefusalsNameTheRealCause(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
	for _, c := range []struct {
		name string
		// file is in testdata, or else content is the file.
		file, content string
		cause         extract.Cause
		says          string
	}{
		{name: "a.pdf", file: "refused/password-128.pdf", cause: extract.Encrypted, says: "password"},
		{name: "a.pdf", file: "refused/password-256.pdf", cause: extract.Encrypted, says: "password"},
		{name: "a.docx", file: "refused/password.docx", cause: extract.Encrypted, says: "password"},
		{name: "a.pdf", file: "refused/scanned.pdf", cause: extract.Scanned, says: "OCR"},
		{name: "a.pdf", file: "pandoc.docx", cause: extract.Mislabelled, says: "says PDF, but it is a Word file"},
		{name: "a.docx", file: "pdflatex.pdf", cause: extract.Mislabelled, says: "says Word, but it is a PDF"},
		{name: "a.md", file: "pdflatex.pdf", cause: extract.Mislabelled, says: "it is a PDF"},
		{name: "a.docx", file: "libreoffice.xlsx", cause: extract.Mislabelled, says: "it is an Excel file"},
		{name: "a.csv", file: "libreoffice.xlsx", cause: extract.Mislabelled, says: "it is an Excel file"},
		{name: "a.pdf", file: "pandoc.html", cause: extract.Mislabelled, says: "an HTML page"},
		{name: "a.xlsx", file: "libreoffice.csv", cause: extract.Mislabelled, says: "it is text"},
		{name: "a.ipynb", file: "pandoc.rst", cause: extract.Mislabelled, says: "not the JSON"},
		{name: "a.txt", content: png, cause: extract.Mislabelled, says: "image/png"},
		{name: "a.png", content: png, cause: extract.Unsupported, says: "image/png"},
		{name: "a.pdf", content: "version https://git-lfs.github.com/spec/v1\n", cause: extract.Mislabelled, says: "git lfs pull"},
		{name: "a.doc", content: "x", cause: extract.Unsupported, says: "save the file as .docx"},
		{name: "a.pdf", cause: extract.Empty, says: "is empty"},
		{name: "a.html", content: "<script>run()</script>", cause: extract.Empty, says: "no text"},
		{name: "a.txt", content: "a\x00b\x00", cause: extract.Unsupported, says: "binary"},
		{name: "a.txt", content: "\xcf\xf0\xe8\xe2\xe5\xf2 \xec\xe8\xf0", cause: extract.Unsupported, says: "save it as UTF-8"},
	} {
		file := []byte(c.content)
		if c.file != "" {
			file = load(t, "testdata/"+c.file)
		}
		expectRefusal(t, c.name, file, c.cause, c.says)
	}
}

func TestCutFilesAreRefused(t *testing.T) {
	for _, name := range []string{"chromium.pdf", "pdflatex.pdf", "same/linearized.pdf", "libreoffice.docx", "pandoc.pptx", "libreoffice.xlsx", "pandoc.ipynb"} {
		file := load(t, "testdata/"+name)
		for _, length := range []int{len(file) / 10, len(file) / 2, len(file) - 10} {
			expectRefusal(t, name, file[:length], extract.Damaged, "cut short")
		}
	}
}

func TestACancelledReadIsNoRefusal(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{"pdflatex.pdf", "pandoc.docx"} {
		if _, err := extractor.File(ctx, name, load(t, "testdata/"+name)); err != context.Canceled { //nolint:errorlint // it must be bare
			t.Errorf("%s: %v", name, err)
		}
	}
}

// checkAny fails unless a file is refused, or gives a sound text whose chunks all have a place.
func checkAny(t *testing.T, name string, file []byte) {
	text, err := extractor.File(t.Context(), name, file)
	if err != nil {
		if extract.CauseOf(err) == "" {
			t.Fatal(err)
		}
		return
	}
	if !utf8.ValidString(text.Content) || strings.ContainsAny(text.Content, "\r\x00") {
		t.Fatalf("the text is %q", text.Content)
	}
	for i, mark := range text.Marks {
		if mark.Offset > len(text.Content) || i > 0 && mark.Offset < text.Marks[i-1].Offset {
			t.Fatalf("the marks are %v", text.Marks)
		}
	}
	for _, c := range chunk.Split(text) {
		if c.Place.First < 1 || c.Place.Last < c.Place.First {
			t.Fatalf("a chunk is %+v", c)
		}
	}
}

func FuzzTextFormats(f *testing.F) {
	names := []string{"a.html", "a.csv", "a.ipynb", "a.rst", "a.adoc", "a.md", "a.mdx", "a.py", "a.txt"}
	for i, name := range names {
		for _, c := range textCases {
			if filepath.Ext(c.name) == filepath.Ext(name) {
				f.Add(uint8(i), []byte(c.file))
			}
		}
	}
	f.Fuzz(func(t *testing.T, format uint8, file []byte) { checkAny(t, names[int(format)%len(names)], file) })
}
