package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/api/rest"
	"perch/shared/catalog/catalogtest"
	"perch/shared/knowledge"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/knowledgetest"
)

func TestIndexSkipsTheUnchangedAndPrunesOnlyWhatIsGone(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	m.Run("search", "invoices").Expect(0, "Nothing matches")
	m.Run("index", "docs").Expect(1, "docs", "no such file")
	m.Write("docs/logo.png", "\x89PNG\x00")
	m.Run("index", "docs").Expect(1, "Skipped docs/logo.png: .png is not a format", "no file to index")

	m.Write("docs/billing.md", "# Billing\n\n## Invoices\nWe keep invoices for ten years.\n")
	old := m.Write("docs/old plans/100%.txt", "Buy a zeppelin.")
	m.Write("docs/draft.md", "Soon.")
	m.Write("docs/.private/notes.md", "Named on purpose.")
	m.Write("docs/node_modules/left/README.md", "Not ours.")
	m.Write("docs2/other.md", "In another folder.")
	if err := os.Symlink("billing.md", filepath.Join(m.Project, "docs/link.md")); err != nil {
		t.Fatal(err)
	}
	m.Run("index", "docs", "docs2", "docs/.private/notes.md").Expect(0, "5 indexed, 0 unchanged", "Skipped docs/link.md")
	m.Run("index", "--type", "prd", "docs/old plans").Expect(0, "1 indexed")
	m.Run("search", "how", "long", "are", "invoices", "kept?").Expect(0, "docs/billing.md", "Billing > Invoices", "ten years")

	m.Write("docs/draft.md", "\n")
	if err := errors.Join(os.Remove(old), os.RemoveAll(filepath.Join(m.Project, "docs2"))); err != nil {
		t.Fatal(err)
	}
	m.Run("index", "./docs/").Expect(0, "Deleted docs/draft.md", "0 indexed, 1 unchanged, 1 deleted")
	m.Run("index", "--prune", "docs").Expect(0, "Deleted docs/old plans/100%.txt", "Skipped docs/draft.md: it is empty", "0 indexed, 1 unchanged, 1 deleted")
	m.Run("search", "--type", "doc", "zeppelin").Expect(0, "Nothing matches")
	m.Run("search", "zeppelin", "purpose", "folder").Expect(0, "100%.txt", "notes.md", "other.md")
}

func TestIndexTakesOverAnUnchangedDocumentFromAnotherProject(t *testing.T) {
	m := perchtest.New(t)
	s := m.Serve()
	const text = "We keep invoices for ten years."
	document := rest.Document{Ref: knowledge.Ref{Type: knowledge.TypeDoc, Name: "docs/billing.md"}, Content: new(text), Origin: "another project"}
	if _, err := client.Repeat[knowledge.Indexed](t.Context(), s.Agent, "/embeddings/index", document); err != nil {
		t.Fatal(err)
	}
	m.Write("docs/other.md", "Something else.")
	billing := m.Write("docs/billing.md", text)
	m.Run("index", "docs").Expect(0, "2 indexed, 0 unchanged")
	if err := os.Remove(billing); err != nil {
		t.Fatal(err)
	}
	m.Run("index", "--prune", "docs").Expect(0, "Deleted docs/billing.md")
}

func TestIndexReadsFilesAsWindowsSavesThemAndNamesThoseThatItCannot(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	const text = "# Menu\n\nA café on\nthe corner.\n"
	windows, wide := "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), []byte{}
	for _, r := range windows {
		wide = append(wide, byte(r), byte(r>>8))
	}
	m.Write("clean.md", text)
	m.Write("windows.md", windows)
	m.Write("wide.md", string(wide))
	m.Run("index", ".").Expect(0, "3 indexed")

	m.Write("clean.md", "\x00\x01\x02")
	m.Write("western.md", strings.ReplaceAll(text, "é", "\xe9"))
	if err := os.Truncate(m.Write("huge.txt", ""), extract.MaxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	m.Run("index", "--prune", ".").Expect(1, "clean.md: the file is binary", "huge.txt: the file has 52428801 bytes; the limit is 50 MiB", "1 indexed, 2 unchanged, 0 deleted, 2 failed")
	var hits []knowledge.Hit
	if err := json.Unmarshal([]byte(m.Run("search", "--json", "cafe").Expect(0).Stdout), &hits); err != nil || len(hits) != 4 {
		t.Fatalf("found %+v, %v", hits, err)
	}
	for _, hit := range hits {
		if want := (knowledge.Passage{Heading: "# Menu", Trail: "Menu", Place: "lines 3-4", Content: "A café on\nthe corner."}); hit.Passage != want {
			t.Errorf("%s reads %+v", hit.Name, hit.Passage)
		}
	}
}

func TestCatalogIsSyncedAndSearchedAndOutlastsItsRegistry(t *testing.T) {
	m, registry := perchtest.New(t), catalogtest.NewRegistry(t)
	registry.Publish(`{"name":"io.test/weather","description":"Forecasts for any city\u001b[2J on earth","packages":[{"registryType":"npm","identifier":"weather","transport":{"type":"stdio"}}]}`)
	registry.Publish(`{"name":7}`)
	m.Env = append(m.Env, "PERCH_REGISTRY_URL="+registry.URL)
	m.Serve()
	m.Run("catalog", "sync").Expect(0, "registry: 1 entries, 1 malformed")
	m.Run("catalog", "search", "zeppelin").Expect(0, "No server matches")

	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusForbidden)
		return true
	})
	m.Run("catalog", "sync").Expect(1, "registry", "403")
	if out := m.Run("catalog", "search", "city", "forecast").Expect(0, "io.test/weather", "needs approval").Stdout; strings.Contains(out, "\x1b") {
		t.Errorf("a stranger's escape reached the terminal: %q", out)
	}
}

func TestPruneLeavesAnotherProjectsDocuments(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	m.Write("docs/theirs.md", "Their notes")
	m.Write("docs/wiki.md", "More notes")
	m.Run("index", ".").Expect(0, "2 indexed")

	m.Project = filepath.Join(m.Home, "other")
	m.Write("docs/ours.md", "Our notes")
	m.Run("index", "--prune", ".").Expect(0, "Kept docs/theirs.md and 1 more", "1 indexed, 0 unchanged, 0 deleted")
	m.Run("search", "their").Expect(0, "docs/theirs.md")
}

func TestIndexKeepsPrivateFilesHomeAndPrunesThoseThatGotOut(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	m.Write(".git/HEAD", "ref: refs/heads/main\n")
	m.Write("README.md", "The shop.")
	m.Write("notes/salaries.md", "A zeppelin for each.")
	m.Run("index", ".").Expect(0, "2 indexed")

	m.Write(".gitignore", "notes/\n")
	m.Run("index", ".").Expect(0, "Skipped notes/: git ignores it", "Perch still has notes/salaries.md", "0 deleted")
	m.Run("index", "--prune", ".").Expect(0, "Deleted notes/salaries.md")
	m.Run("index", "README.md", "notes").Expect(0, "0 indexed, 1 unchanged, 0 deleted, 0 failed, 1 skipped")     // as from *
	m.Run("index", "notes").Expect(1, "Skipped notes/: git ignores it", "--include-private", "no file to index") // as from n*
	m.Run("index", "--include-private", "README.md", "notes").Expect(1, "takes one path")
	m.Run("search", "zeppelin").Expect(0, "Nothing matches")
	m.Run("index", "--include-private", "notes").Expect(0, "1 indexed")
}

func TestIndexKeepsTheREADMEOfEachProject(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	cloneOf := func(repository, folder, readme string) {
		m.Project = filepath.Join(m.Home, folder)
		m.Write(".git/HEAD", "ref: refs/heads/main\n")
		m.Write(".git/config", "[remote \"origin\"]\nurl = git@example.com:acme/"+repository+".git\n")
		m.Write("README.md", readme)
	}
	cloneOf("shop", "a/app", "The shop sells zeppelins.")
	m.Run("index", ".").Expect(0, "1 indexed")
	cloneOf("site", "b/app", "The site shows zeppelins.")
	m.Run("index", ".").Expect(0, "Indexed README.md as site/README.md", "1 indexed")
	m.Run("index", "--prune", ".").Expect(0, "0 indexed, 1 unchanged, 0 deleted")
	cloneOf("site", "a-colleagues-folder", "The site draws zeppelins.")
	m.Run("index", ".").Expect(0, "1 indexed")
	if out := m.Run("search", "zeppelins").Expect(0, "shop sells", "site draws", "site/README.md, line 1").Stdout; strings.Contains(out, "shows") {
		t.Errorf("another clone made another document: %s", out)
	}
	if err := os.Remove(filepath.Join(m.Project, "README.md")); err != nil {
		t.Fatal(err)
	}
	m.Run("index", "--prune", ".").Expect(0, "Deleted site/README.md", "Kept README.md", "1 deleted")
}

func TestALargeFileIsIndexedAndOutlivesABackup(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	file := knowledgetest.Word("Refunds take a week.", knowledge.PartBytes)
	m.Write("refunds.docx", string(file))
	m.Write("cut.docx", string(file[:2000]))
	m.Write("__init__.py", "")
	result := m.Run("index", ".").Expect(1, "cut.docx: the file is", "Skipped __init__.py: it is empty", "1 indexed, 0 unchanged, 0 deleted, 1 failed, 1 skipped")
	if strings.Contains(result.Stdout+result.Stderr, "\r") {
		t.Errorf("a progress bar went into a pipe: %+v", result)
	}
	backup := filepath.Join(m.Home, "backup.gz")
	m.Run("backup", backup).Expect(0)

	other := perchtest.New(t)
	s := other.Serve()
	other.Run("restore", backup).Expect(0)
	other.Run("search", "refunds").Expect(0, "take a week")
	var restored []byte
	for _, part := range []string{"0", "1"} {
		data, _, err := s.Admin.Send(t.Context(), client.Request{Method: http.MethodGet, Path: "/embeddings/files/refunds.docx?part=" + part})
		if err != nil {
			t.Fatal(err)
		}
		restored = append(restored, data...)
	}
	if !bytes.Equal(restored, file) {
		t.Errorf("the original of %d bytes came back changed, with %d", len(file), len(restored))
	}
}
