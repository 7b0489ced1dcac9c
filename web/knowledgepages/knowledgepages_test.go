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
	if got := admin.Open(page.URL.RequestURI()).Status; got != http.StatusNotFound {
		t.Errorf("a deleted document has status %d", got)
	}
}

func TestUploadWithOneBadFileStoresNothing(t *testing.T) {
	admin := newAdmin(t)
	form := admin.Open("/knowledge")
	for why, files := range map[string][]string{
		"logo.png":                 {"logo.png", "\x89PNG\r\n\x1a\n\x00\x00\x00"},
		"the file is empty":        {"blank.md", " \n"},
		"two files have this name": {"good.md", "Again."},
	} {
		form.Upload("/knowledge", "files", append(files, "good.md", "Fine.")...).Expect(".field-error", "Nothing was indexed", why)
	}
	form.Upload("/knowledge", "files").Expect(".field-error", "Choose at least one file")
	form.Upload("/knowledge", "files", "huge.md", strings.Repeat("word ", 1<<20+1)).Expect("main", "limit of 4 MiB")
	form.Submit("/knowledge", "source_type", webtest.Markup).ExpectMistake("files", "", "Choose at least one file")
	admin.Open("/knowledge").Expect("#knowledge-sources", "No documents yet")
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
