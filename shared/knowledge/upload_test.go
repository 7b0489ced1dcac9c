package knowledge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/knowledge"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/knowledgetest"
	"perch/shared/knowledge/worker"
	"perch/shared/search/embed"
	"perch/shared/search/index"
	"perch/shared/store/table"
)

var tester = access.System(ws, "test")

func (in instance) runExtractor() {
	in.Helper()
	in.must(in.RunExtractor(in.Context(), []string{ws}, nil))
}

// send adds a file, and lets the extractor job run if it must.
func (in instance) send(f knowledge.File, data []byte) knowledge.Upload {
	in.Helper()
	upload, err := in.AddFile(in.Context(), tester, knowledge.Content{File: f, Data: data})
	in.must(err)
	if upload.Status == knowledge.StatusPending {
		in.runExtractor()
		upload = in.outcome(upload)
	}
	return upload
}

func (in instance) outcome(upload knowledge.Upload) knowledge.Upload {
	in.Helper()
	upload, err := in.Await(in.Context(), tester, upload.ID, 0)
	in.must(err)
	return upload
}

func fileNamed(name string) knowledge.File { return knowledge.File{Ref: named(name)} }

func (in instance) expectNames(want ...string) {
	in.Helper()
	var got []string
	for _, source := range in.sources() {
		got = append(got, source.Name)
	}
	if !slices.Equal(got, want) {
		in.Errorf("the documents are %q, want %q", got, want)
	}
}

// expectBlobsAfterCleanUp lets every deletion fall due.
func (in instance) expectBlobsAfterCleanUp(want int) {
	in.Helper()
	in.wait(7 * time.Hour)
	in.runIndexer()
	if left := in.list("docs/"); len(left) != want {
		in.Errorf("%v are left, want %d", left, want)
	}
}

func TestALargeFileGoesUpAndComesDownInParts(t *testing.T) {
	p := apptest.Start(t)
	const binary = "application/octet-stream"
	file := knowledgetest.Word("Refunds take a week.", knowledge.PartBytes+1000)
	parts := slices.Collect(slices.Chunk(file, knowledge.PartBytes))
	p.Do(p.Agent, "POST /embeddings/uploads", `{"source_type":"doc","source_name":"a.docx","bytes":52428801}`).Expect(413, "50 MiB")
	begun := p.Do(p.Agent, "POST /embeddings/uploads", fmt.Sprintf(`{"source_type":"doc","source_name":"Refunds","file_name":"a \"é\".docx","bytes":%d}`, len(file)))
	upload := "/embeddings/uploads/" + apptest.Decode[knowledge.Upload](begun.Expect(201, `"parts":2`)).ID

	p.Do(p.Agent, "PUT "+upload+"/parts/1", parts[1], "Content-Type", binary).Expect(204)
	p.Do(p.Agent, "POST "+upload+"/finish", nil).Expect(409, "Part 0")
	p.Do(p.Agent, "PUT "+upload+"/parts/0", parts[1], "Content-Type", binary).Expect(400, "must have 4194304 bytes")
	p.Do(p.Agent, "PUT "+upload+"/parts/2", parts[1], "Content-Type", binary).Expect(400, "from 0 to 1")
	p.Do(p.Admin, "PUT "+upload+"/parts/1", parts[1], "Content-Type", binary).Expect(404)
	p.Do(p.Agent, "PUT "+upload+"/parts/0", parts[0], "Content-Type", binary).Expect(204)
	for range 2 {
		p.Do(p.Agent, "POST "+upload+"/finish", nil).Expect(202, "pending")
	}
	p.Do(p.Agent, "PUT "+upload+"/parts/1", parts[1], "Content-Type", binary).Expect(409)
	p.RunJobs("extractor")
	p.Do(p.Agent, "GET "+upload+"?wait_seconds=20", nil).Expect(200, `"status":"indexed"`)
	p.Do(p.Viewer, "GET /embeddings/search?q=refunds", nil).Expect(200, "take a week")
	p.Do(p.Viewer, "GET /embeddings/sources/Refunds", nil).Expect(200, `"content":"Refunds take a week.`)
	p.Do(p.Viewer, "GET /embeddings/sources", nil).Expect(200, `"format":"Word"`, `"parts":2`, fmt.Sprint(`"extractor_version":`, extract.Version))
	p.Do(p.Admin, "GET /audit", nil).Expect(200, `"by":"agent"`, "indexed document")

	p.Do(p.Viewer, "GET /embeddings/files/Refunds", nil).Expect(400, "each part from 0 to 1")
	p.Do(p.Viewer, "GET /embeddings/files/Refunds?part=1&sha256=other", nil).Expect(409, "replaced")
	p.Do(p.Workspace("other"), "GET /embeddings/files/Refunds?part=1", nil).Expect(404)
	for n, want := range parts {
		got := p.Do(p.Viewer, fmt.Sprintf("GET /embeddings/files/Refunds?part=%d&sha256=%s", n, text.SHA256(string(file))), nil).Expect(200)
		if !bytes.Equal(got.Body, want) || got.Header.Get("Content-Disposition") != `attachment; filename*=utf-8''a%20%22%C3%A9%22.docx` {
			t.Errorf("part %d has %d bytes, and the header %v", n, len(got.Body), got.Header)
		}
	}
}

func TestHTMLIsFoundByItsTextAtOnceAndDownloadsAsNoPage(t *testing.T) {
	p := apptest.Start(t)
	const page = "<h1>Menu</h1>\n<p>A caf&eacute; in Orl\xe9ans.</p><script>zeppelin()</script>"
	p.Do(p.Agent, "POST /embeddings/files?source_name=menu.html", page, "Content-Type", "application/x-www-form-urlencoded").Expect(200, `"status":"indexed"`)
	p.Do(p.Viewer, "GET /embeddings/search?q=cafe", nil).Expect(200, "A café in Orléans.", `"place":"line 2"`)
	p.Do(p.Viewer, "GET /embeddings/sources/menu.html", nil).Expect(200, "Orléans")
	got := p.Do(p.Viewer, "GET /embeddings/files/menu.html", nil).Expect(200)
	if string(got.Body) != page || got.Header.Get("Content-Type") != "application/octet-stream" ||
		got.Header.Get("X-Content-Type-Options") != "nosniff" || got.Header.Get("Content-Disposition") != "attachment; filename=menu.html" {
		t.Errorf("downloaded %q with %v", got.Body, got.Header)
	}
	p.Do(p.Agent, "POST /embeddings/files?source_name=menu.html", " \n").Expect(400, "empty")
	p.Do(p.Agent, "POST /embeddings/files?source_name=menu.html", "<script>only()</script>").Expect(400, "no text")
	p.Do(p.Viewer, "GET /embeddings/search?q=cafe", nil).Expect(200, "Orléans")
}

func TestARefusedFileSaysWhyAndLeavesTheOldVersionAndNoParts(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	whole := knowledgetest.Word("The old text.", 3000)
	in.send(fileNamed("a.docx"), whole)
	for why, file := range map[string][]byte{"cut short": whole[:len(whole)/2], "says Word, but it is text": []byte("Just text.")} {
		if got := in.send(fileNamed("a.docx"), file); got.Status != knowledge.StatusRefused || !strings.Contains(got.Error, why) {
			t.Errorf("got %+v, want %q", got, why)
		}
	}
	in.expect("text", "The old text.")
	in.expectBlobsAfterCleanUp(1)
}

func TestEveryPartOfAnAbandonedReplacedOrDeletedFileIsDeleted(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	abandoned, err := in.Begin(t.Context(), tester, fileNamed("b.docx"), 2*knowledge.PartBytes+1)
	in.must(err)
	in.must(in.PutPart(t.Context(), tester, abandoned.ID, 2, []byte("x")))
	in.send(fileNamed("a.docx"), knowledgetest.Word("The first.", knowledge.PartBytes))
	in.expectBlobsAfterCleanUp(2)
	if err := in.PutPart(t.Context(), tester, abandoned.ID, 2, []byte("x")); !fault.Is(err, fault.KindNotFound) {
		t.Errorf("a part for an upload that was cleaned up: %v", err)
	}
	in.send(fileNamed("a.docx"), knowledgetest.Word(strings.Repeat("The second. ", 400), 0))
	in.expectBlobsAfterCleanUp(2) // the original and its text
	in.must(in.Delete(t.Context(), tester, named("a.docx")))
	in.expectBlobsAfterCleanUp(0)
}

func TestAnIndexIsRebuiltFromStoredTextsWithNoExtractor(t *testing.T) {
	w := newWorld(t)
	w.start(embed.None{}).send(fileNamed("a.docx"), knowledgetest.Word("A word.", 0))
	w.must(w.blobs.Delete(t.Context(), w.list(index.Manifests)[0].Key))
	in := w.start(embed.None{})
	in.UseExtractor(func(context.Context, worker.Input, time.Duration) (extract.Text, error) {
		return extract.Text{}, errors.New("this function links no extractor")
	})
	in.expect("word", "A word.")
}

func TestACrashAtEachStepOfTheExtractorLosesNoUpload(t *testing.T) {
	for n := 1; ; n++ {
		w := newWorld(t)
		healthy := w.start(embed.None{})
		upload, err := healthy.AddFile(t.Context(), tester, knowledge.Content{File: fileNamed("a.docx"), Data: knowledgetest.Word("A word.", 3000)})
		w.must(err)
		in, crashed := w.doomed(n, embed.None{})
		_ = in.RunExtractor(t.Context(), []string{ws}, nil) // it fails until n is past its last step
		w.wait(5 * time.Minute)
		healthy.runExtractor()
		if got := healthy.outcome(upload); got.Status != knowledge.StatusIndexed {
			t.Errorf("a crash at step %d leaves %+v", n, got)
		}
		healthy.expectBlobsAfterCleanUp(1)
		healthy.expect("word", "A word.")
		if !crashed() {
			return
		}
	}
}

func TestAFileThatAlwaysFailsIsGivenUpAndHoldsUpNoOther(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.UseExtractor(func(ctx context.Context, input worker.Input, _ time.Duration) (extract.Text, error) {
		if input.Name == "bad.docx" {
			panic("a bug")
		}
		return input.Read(ctx, extract.Extractor{})
	})
	file := knowledgetest.Word("A word.", 0)
	uploads, _, err := in.AddFiles(t.Context(), tester, []knowledge.Content{{File: fileNamed("bad.docx"), Data: file}, {File: fileNamed("good.docx"), Data: file}})
	in.must(err)
	for range 3 {
		if err := in.RunExtractor(t.Context(), nil, nil); err == nil {
			t.Error("the job hid its failure")
		}
		in.expectNames("good.docx")
		in.wait(5 * time.Minute)
	}
	in.runExtractor()
	if got := in.outcome(uploads[0]); got.Status != knowledge.StatusRefused {
		t.Errorf("after three failures: %+v", got)
	}
}

func TestAWaitingFileUndoesNoLaterChange(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	queue := func(paragraph string) knowledge.Upload {
		upload, err := in.AddFile(t.Context(), tester, knowledge.Content{File: fileNamed("a.docx"), Data: knowledgetest.Word(paragraph, 0)})
		in.must(err)
		in.wait(time.Second)
		return upload
	}
	queue("First word.")
	queue("Second word.")
	in.runExtractor()
	in.expect("word", "Second word.")

	late := queue("Third word.")
	in.must(in.Delete(t.Context(), tester, named("a.docx")))
	in.runExtractor()
	if got := in.outcome(late); !strings.Contains(got.Error, "later change stays") {
		t.Errorf("got %+v", got)
	}
	in.expect("word")
}

func TestANameGainsItsProjectOnlyOnACollision(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	from := func(project, content, wantName string) {
		t.Helper()
		if got := in.send(knowledge.File{Ref: named("README.md"), Origin: "folder", Project: project}, []byte(content)); got.Name != wantName {
			t.Errorf("%q of %s became %s, want %s", content, project, got.Name, wantName)
		}
	}
	from("example.com/acme/shop", "word one", "README.md")
	from("example.com/acme/site", "word one", "site/README.md")
	from("example.com/other/site", "word three", "example.com/other/site/README.md")
	from("example.com/acme/site", "word two", "site/README.md")
	in.expect("word", "word one", "word two", "word three")

	// An agent's edit leaves the name with its project, and a freed name changes no other.
	in.put("README.md", "word edited")
	from("example.com/acme/shop", "word four", "README.md")
	in.put("README.md", "")
	from("example.com/acme/site", "word five", "site/README.md")

	// A document of no project is kept too, unless it is the same file.
	in.put("README.md", "word uploaded")
	from("example.com/acme/blog", "word six", "blog/README.md")
	from("example.com/acme/wiki", "word uploaded", "README.md")
	in.expect("word", "word three", "word five", "word six", "word uploaded")
}

func TestAFileThatAsksReplacesNothingUntilItIsAnswered(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	for _, name := range []string{"a.md", "a.docx"} {
		ask := func(content string) knowledge.Upload {
			data := []byte(content)
			if name == "a.docx" {
				data = knowledgetest.Word(content, 0)
			}
			return in.send(knowledge.File{Ref: named(name), IfExists: knowledge.Ask}, data)
		}
		answer := func(u knowledge.Upload, with knowledge.IfExists) {
			_, err := in.Finish(t.Context(), tester, u.ID, with)
			in.must(err)
			in.runExtractor()
		}
		ask("word one")
		same, second, third := ask("word one"), ask("word two"), ask("word three")
		if same.Status != knowledge.StatusIndexed || second.Status != knowledge.StatusExists {
			t.Errorf("the same file is %s, and another %s", same.Status, second.Status)
		}
		in.expect("word", "word one")
		answer(second, knowledge.KeepBoth)
		answer(third, knowledge.Replace)
		in.expect("word", "word two", "word three")
		numbered := strings.Replace(name, ".", " (2).", 1)
		in.expectNames(numbered, name)
		in.put(name, "")
		in.put(numbered, "")
	}
}

// putFormat1 stores a document as the released version did: as it came, and indexed as Markdown.
func (in instance) putFormat1(name, content string) {
	in.Helper()
	key := "docs/default/" + text.Hash(name)
	in.must(in.blobs.Put(in.Context(), key, strings.NewReader(content)))
	record := fmt.Sprintf(`{"source_type":"doc","source_name":%q,"version":1,"updated_at":"2026-01-02T03:04:05Z","blob":%q,"sha256":%q,"bytes":%d,"chunks":1}`,
		name, key, text.SHA256(content), len(content))
	in.must(in.table.Write(in.Context(), table.Put(table.Item{Key: table.Key{PK: "default#DOC", SK: table.Hash(name) + "#" + table.Hash("doc")}, Data: []byte(record)})))
	_, err := in.indexes.Index("docs/default").Put(in.Context(), []index.Doc{{ID: "doc\n" + name, Kind: "doc", Version: 1, Chunks: []index.Chunk{{Text: content}}}}, 0)
	in.must(err)
}

func TestNewerReadersReachTheDocumentsOfTheReleasedVersion(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	const page = "<p>A caf&eacute;.</p><script>zeppelin()</script>"
	in.putFormat1("menu.html", page)
	in.putFormat1("plain.pdf", "%PDF-1.4\n1 0 obj zeppelin")
	in.putFormat1("scan.pdf", "%PDF-1.4\n1 0 obj zeppelin scan")
	in.putFormat1("summary.pdf", "What an agent read in a PDF.")
	pdfs := 0
	in.UseExtractor(func(ctx context.Context, input worker.Input, _ time.Duration) (extract.Text, error) {
		return input.Read(ctx, extract.Extractor{PDF: func(_ context.Context, file []byte) (extract.Text, error) {
			pdfs++
			if bytes.HasSuffix(file, []byte("scan")) {
				return extract.Text{}, extract.Refuse(extract.Scanned, "the file is a scan")
			}
			return extract.Text{Content: "Its real words."}, nil
		}})
	})
	in.runExtractor()
	in.runExtractor()
	in.expect("zeppelin")
	in.expect("cafe", "A café.")
	in.expect("real", "Its real words.")
	in.expect("agent", "What an agent read in a PDF.")
	sources := in.sources()
	if menu := sources[0]; menu.ExtractorVersion != extract.Version || menu.UpdatedAt.Year() != 2026 || !strings.Contains(sources[2].Notice, "a scan") || pdfs != 2 {
		t.Errorf("after %d PDFs were read, the documents are %+v", pdfs, sources)
	}
	in.expectBlobsAfterCleanUp(4)
	if got, err := in.Download(t.Context(), ws, named("menu.html"), knowledge.Whole, ""); err != nil || string(got.Data) != page {
		t.Errorf("the original is %q, %v", got.Data, err)
	}
}

func TestAPDFIsKnownByItsContentIfItsNameGivesNoFormat(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.UseExtractor(func(_ context.Context, input worker.Input, _ time.Duration) (extract.Text, error) {
		return extract.Text{Content: "The words of " + input.Name}, nil
	})
	in.send(fileNamed("Spec v1.2"), []byte("%PDF-1.4\n"))
	in.expect("words", "The words of Spec v1.2.pdf")
}

func TestAnOldLinkGivesTheDocumentOrSaysThatItIsGone(t *testing.T) {
	p := apptest.Start(t)
	putDocument(p, "prd", "checkout", "Now it is short.")
	p.Do(p.Viewer, "GET /embeddings/sources/checkout/chunks/7", nil).Expect(200, "Now it is short.", "no chunk 7 now")
	putDocument(p, "prd", "checkout", "")
	for _, path := range []string{"sources/checkout/chunks/7", "sources/checkout", "files/checkout"} {
		p.Do(p.Viewer, "GET /embeddings/"+path, nil).Expect(404, "is gone")
	}
}
