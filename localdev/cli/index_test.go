package cli_test

import (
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
)

func TestIndexSkipsTheUnchangedAndPrunesOnlyWhatIsGone(t *testing.T) {
	m := perchtest.New(t)
	m.Serve()
	m.Run("search", "invoices").Expect(0, "Nothing matches")
	m.Run("index", "docs").Expect(1, "docs", "no such file")
	m.Write("docs/logo.png", "\x89PNG\x00")
	m.Run("index", "docs").Expect(1, ".md")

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
	m.Run("index", "--prune", "docs").Expect(0, "Deleted docs/old plans/100%.txt", "0 indexed, 2 unchanged, 1 deleted")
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

	m.Write("clean.md", "# Menu\n\nA caf\xe9.\n")
	m.Write("huge.txt", strings.Repeat("x", 3*knowledge.MaxDocumentBytes))
	m.Run("index", "--prune", ".").Expect(1, "clean.md: content is not UTF-8 on line 3", "huge.txt: it is over the limit of 4 MiB", "2 unchanged, 0 deleted, 2 failed")
	var hits []knowledge.Hit
	if err := json.Unmarshal([]byte(m.Run("search", "--json", "cafe").Expect(0).Stdout), &hits); err != nil || len(hits) != 3 {
		t.Fatalf("found %+v, %v", hits, err)
	}
	for _, hit := range hits {
		if want := (knowledge.Passage{Heading: "# Menu", Trail: "Menu", Content: "A café on\nthe corner."}); hit.Passage != want {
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
	m.Run("index", ".").Expect(0, "1 indexed")

	m.Project = filepath.Join(m.Home, "other")
	m.Write("docs/ours.md", "Our notes")
	m.Run("index", "--prune", ".").Expect(0, "Kept docs/theirs.md", "1 indexed, 0 unchanged, 0 deleted")
	m.Run("search", "their").Expect(0, "docs/theirs.md")
}
