//go:build integration

package web_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/shared/base/text"
	"perch/shared/knowledge"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/knowledgetest"
)

// keepExtracting stands in for the host, which wakes the job for each upload.
func (s *site) keepExtracting() {
	ctx, stop := context.WithCancel(s.T.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if err := s.Job("extractor").Run(context.WithoutCancel(ctx), nil); err != nil {
				s.T.Error(err)
			}
		}
	})
	s.T.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func TestIntegrationLargeFilesGoUpAndComeDownInParts(t *testing.T) {
	s := newSite(t)
	s.keepExtracting()
	apptest.Must(s.Knowledge.Index(t.Context(), access.System(workspace, "test"), knowledge.Ref{Type: "doc", Name: "README.md"}, "The shop."))
	large, folder := knowledgetest.Word("Refunds take a week.", knowledge.PartBytes+1000), t.TempDir()
	var paths []string
	add := func(name string, content []byte) string {
		path := filepath.Join(folder, name)
		s.check(os.WriteFile(path, content, 0o600))
		paths = append(paths, path)
		return path
	}
	s.check(os.Truncate(add("film.pptx", nil), extract.MaxFileBytes+1))
	add("empty.md", nil)
	add("cut.docx", large[:1000])
	add("README.md", []byte("The site."))
	add("refunds.docx", large)

	b := openTab(t, s.URL)
	b.signIn(s.Admin)
	b.show(360, "light")
	b.open("/knowledge")
	b.click("#knowledge-upload summary")
	run(b, chromedp.SetUploadFiles("[name=files]", paths))
	b.click("#knowledge-upload button")
	for _, says := range []string{"indexed as 1 chunk", "the limit is 50 MiB", "the file is empty", "cut short", "Replace it?"} {
		b.sees("#knowledge-uploads", says)
	}
	if over := eval[int](b, `document.documentElement.scrollWidth - innerWidth`); over > 0 {
		t.Errorf("the list is %d px too wide", over)
	}
	b.inspect("/knowledge/uploads")
	b.click("#knowledge-uploads [value=keep_both]")
	b.sees("#knowledge-sources", "README (2).md")

	b.open("/knowledge/document?source_name=refunds.docx")
	b.inspect("/knowledge/large-document")
	saved := filepath.Join(b.saveDownloadsIn(t.TempDir()), "refunds.docx")
	b.click("#knowledge-download")
	var got []byte
	for deadline := time.Now().Add(patience); len(got) < len(large) && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		got, _ = os.ReadFile(saved) // it is not there until it is whole
	}
	if !bytes.Equal(got, large) {
		t.Errorf("the browser saved %d bytes of %d, with the SHA-256 %s", len(got), len(large), text.SHA256(string(got)))
	}

	// A download of a document that has gone meanwhile says so.
	s.check(s.Knowledge.Delete(t.Context(), access.System(workspace, "test"), knowledge.Ref{Name: "refunds.docx"}))
	b.allow("404")
	b.click("#knowledge-download")
	b.sees("#knowledge-fetching", "is gone")
}
