package manual

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	udiff "github.com/aymanbagabas/go-udiff"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit"
	"perch/localdev/server/daemon"
	"perch/shared/app/apptest"
)

// These snapshots are what clients are told. A difference is a change to the
// product: read it before you accept it with -update.

func TestEveryToolMatchesItsSnapshot(t *testing.T) {
	perch := apptest.Start(t)
	listed := map[string]any{}
	for tool, err := range perch.Connect(perch.Agent, apptest.Connection{}).Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		listed[tool.Name] = tool
	}
	for _, tool := range toolkit.Tools(config.Tools{Files: true, Documents: true, Evaluate: true, Workflows: true, Logging: true}) {
		listed[tool.Name] = tool.MCP()
	}
	for name, tool := range listed {
		expectSnapshot(t, "tools/"+name+".json", apptest.Must(json.Marshal(tool)))
	}
	for _, file := range apptest.Must(os.ReadDir("testdata/tools")) {
		if listed[strings.TrimSuffix(file.Name(), ".json")] == nil {
			t.Errorf("the tool of testdata/tools/%s is no longer offered", file.Name())
		}
	}
}

func TestOpenAPIDocumentMatchesItsSnapshot(t *testing.T) {
	perch := apptest.Start(t)
	daemon.Operator{Site: perch.Site}.Install()
	served := httptest.NewRecorder()
	perch.API().ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/api/v1/openapi.json", nil))
	expectSnapshot(t, "openapi.json", served.Body.Bytes())
}

func expectSnapshot(t *testing.T, name string, compact []byte) {
	t.Helper()
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(compact), "", "  "); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	indented.WriteByte('\n')
	expectGenerated(t, filepath.Join("testdata", name), indented.Bytes())
}

// expectGenerated compares a file with what the code gives, after rewriting it under -update.
func expectGenerated(t *testing.T, path string, want []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got := read(t, path); !bytes.Equal(got, want) {
		t.Errorf("%s is out of date: run go test ./infra/manual -update\n%s", path, udiff.Unified("file", "code", string(got), string(want)))
	}
}

// expectSection is expectGenerated for the part of a page between a comment with that name and one that says "end".
func expectSection(t *testing.T, page, name, want string) {
	t.Helper()
	path, start, end := filepath.Join(root, page), "<!-- "+name+" -->\n", "<!-- end -->\n"
	before, rest, _ := strings.Cut(string(read(t, path)), start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("%s has no %q and %q", path, start, end)
	}
	expectGenerated(t, path, []byte(before+start+want+end+after))
}
