package knowledgepages_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func newAdmin(t *testing.T) *webtest.Person {
	p := apptest.Start(t)
	return webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
}

func TestDocumentIsUploadedFoundReadAndDeleted(t *testing.T) {
	admin := newAdmin(t)
	page := admin.Open("/knowledge").Expect("#knowledge-sources", "No documents yet")
	page = page.Upload("/knowledge", "files", "refunds.md", "\ufeff# Refunds\r\n\r\nThey go back to the card.\r\n", "notes.txt", "Orders ship on Fridays.")
	page.Expect(".notice.ok", "Indexed 2 files as 2 chunks")
	page.ExpectEach("#knowledge-sources a.name", "notes.txt", "refunds.md")

	page = admin.Open("/knowledge/search?q=card").Follow("#knowledge-hits a").Expect("#chunk-0", "Refunds", "They go back to the card.")
	page.Follow(".tabs a:not([aria-current])").Expect("#knowledge-text", "# Refunds They go back")
	page.Submit("/knowledge/delete").ExpectEach("#knowledge-sources a.name", "notes.txt")
	if gone := admin.Open(page.URL.RequestURI()).Expect("main", "“refunds.md” is gone"); gone.Status != http.StatusNotFound {
		t.Errorf("a deleted document has status %d", gone.Status)
	}
}

func TestOneRefusedFileStopsNoOther(t *testing.T) {
	p := apptest.Start(t)
	admin := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
	form := admin.Open("/knowledge")
	const logo = "\x89PNG\r\n\x1a\n\x00\x00\x00"
	form.Upload("/knowledge", "files", "logo.png", logo, "blank.md", " \n").Expect(".field-error", "Nothing was indexed", "logo.png: the file is an image", "blank.md: the file is empty")
	form.Upload("/knowledge", "files").Expect(".field-error", "Choose at least one file")
	form.Upload("/knowledge", "files", "huge.md", strings.Repeat("word ", 1<<20+1)).Expect("main", "limit of 4 MiB")
	form.Submit("/knowledge", "source_type", webtest.Markup).ExpectMistake("files", "", "Choose at least one file")
	admin.Open("/knowledge").Expect("#knowledge-sources", "No documents yet")

	page := form.Upload("/knowledge", "files", webtest.Markup[:8]+".png", logo, "good.md", "Fine.").Expect(".notice.ok", "Indexed good.md")
	page.Expect("#knowledge-uploads", ".png not indexed", "the file is an image")
	if page.Submit("/knowledge/uploads/dismiss").Find("#knowledge-uploads").Length() > 0 {
		t.Error("the refusal is still listed")
	}
}

func TestUploadAsksBeforeItReplaces(t *testing.T) {
	admin := newAdmin(t)
	page := admin.Open("/knowledge").Upload("/knowledge", "files", "README.md", "The shop.", "README.md", "The site.")
	page.Expect("#knowledge-uploads", "README.md", "Replace it?").Follow("#knowledge-sources a.name").Expect("#knowledge-text", "The shop.")
	page = page.Submit("/knowledge/uploads/answer", "if_exists", "keep_both").Expect(".notice.ok", "Indexed README (2).md")
	page.ExpectEach("#knowledge-sources a.name", "README (2).md", "README.md")

	page.Upload("/knowledge", "files", "README.md", "Discarded.").Submit("/knowledge/uploads/dismiss")
	admin.Open("/knowledge/document?source_name=README.md").Expect("#knowledge-text", "The shop.")
	page.Upload("/knowledge", "files", "README.md", "The new shop.").Submit("/knowledge/uploads/answer", "if_exists", "replace")
	for _, old := range []string{"chunk=9", "offset=999"} {
		admin.Open("/knowledge/document?source_name=README.md&"+old).Expect("main", "The new shop.", "no longer there")
	}
}

func TestHitCitesItsPlaceAndTheOriginalDownloadsAsNoPage(t *testing.T) {
	admin := newAdmin(t)
	const original = "<h1>Menu</h1>\n<p>Soup.</p><script>alert(1)</script>"
	admin.Open("/knowledge").Upload("/knowledge", "files", "menu.html", original)
	admin.Open("/search?q=soup").Expect("main", "menu.html, line 2")
	file := admin.Open("/knowledge/search?q=soup").Expect("#knowledge-hits", "line 2").Follow("#knowledge-hits a").Expect("#chunk-0", "line 2").Follow("#knowledge-download")
	if file.Source != original || file.Header.Get("Content-Type") != "application/octet-stream" || file.Header.Get("Content-Disposition") != "attachment; filename=menu.html" {
		t.Errorf("downloaded %q with %v", file.Source, file.Header)
	}
}

func TestLongDocumentIsReadToItsEnd(t *testing.T) {
	var text strings.Builder
	for i := range 120 {
		fmt.Fprintf(&text, "# Part %d\n\nThe words of part %[1]d.\n\n", i)
	}
	page := newAdmin(t).Open("/knowledge").Upload("/knowledge", "files", "long.md", text.String()).Follow("#knowledge-sources a.name")
	last := page.Expect("#knowledge-text", "part 0.", "part 50.").Follow("a[rel=next]").Expect("#knowledge-text", "part 51.").Follow("a[rel=next]")
	if last.Expect("#knowledge-text", "part 119."); last.Find("a[rel=next]").Length() > 0 {
		t.Error("the last page has a next")
	}
}
