package app_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"perch/shared/app/apptest"
)

// layers are listed from the top. A package may import its own layer and those
// below it. A folder stands for every package in it.
var layers = []struct {
	name    string
	folders []string
}{
	{"mains", []string{"functions", "infra", "localdev"}},
	{"app", []string{"shared/app"}},
	{"faces", []string{"shared/api", "web"}},
	{"domains", []string{
		"shared/access", "shared/alert", "shared/archive", "shared/ask", "shared/catalog", "shared/declare",
		"shared/fleet", "shared/gateway", "shared/jobstatus", "shared/knowledge", "shared/metrics", "shared/sealing", "shared/spend", "shared/trace",
	}},
	{"ports", []string{"shared/mcp", "shared/search", "shared/store"}},
	{"base", []string{"shared/base"}},
}

func inFolder(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// layerOf returns a package's index in layers, or -1.
func layerOf(pkg string) int {
	for i, layer := range layers {
		if slices.ContainsFunc(layer.folders, func(folder string) bool { return inFolder(pkg, folder) }) {
			return i
		}
	}
	return -1
}

// importGraph holds, by folder, the packages of Perch that each package imports.
type importGraph map[string][]string

// readImports reads the source of every system and build tag, but no tests.
func readImports(t *testing.T) importGraph {
	t.Helper()
	module, graph := os.DirFS("../.."), importGraph{}
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, apptest.Must(fs.ReadFile(module, name)), parser.ImportsOnly)
		if err != nil {
			return err
		}
		imports := graph[path.Dir(name)]
		for _, spec := range file.Imports {
			pkg, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "perch/")
			if own && !slices.Contains(imports, pkg) {
				imports = append(imports, pkg)
			}
		}
		graph[path.Dir(name)] = imports
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(graph["shared/app"], "shared/fleet") {
		t.Fatalf("the module's imports were not found: %v", graph)
	}
	return graph
}

// reachedFrom returns what a package imports, directly or not.
func (g importGraph) reachedFrom(pkg string) []string {
	reached := slices.Clone(g[pkg])
	for i := 0; i < len(reached); i++ {
		for _, next := range g[reached[i]] {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return reached
}

func TestImportsPointDownTheLayers(t *testing.T) {
	for pkg, imports := range readImports(t) {
		from := layerOf(pkg)
		if from < 0 {
			t.Errorf("%s is in no layer: move it, or add its folder to layers", pkg)
			continue
		}
		for _, imported := range imports {
			if to := layerOf(imported); to >= 0 && to < from {
				t.Errorf("%s (%s) imports %s (%s)", pkg, layers[from].name, imported, layers[to].name)
			}
		}
	}
}

func TestPackagesDoNotReachWhatTheyMustWorkWithout(t *testing.T) {
	graph := readImports(t)
	for folder, forbidden := range map[string][]string{
		"shared":    {"functions", "infra", "localdev"},
		"functions": {"infra", "localdev"},
	} {
		for pkg := range graph {
			if !inFolder(pkg, folder) {
				continue
			}
			for _, reached := range graph.reachedFrom(pkg) {
				if slices.ContainsFunc(forbidden, func(other string) bool { return inFolder(reached, other) }) {
					t.Errorf("%s depends on %s", pkg, reached)
				}
			}
		}
	}
}

func TestClientsImportNoServer(t *testing.T) {
	graph := readImports(t)
	if got := graph.reachedFrom("shared/api/v1"); !slices.Equal(got, []string{"shared/fleet/vocab"}) {
		t.Errorf("api/v1 depends on %v", got)
	}
	// The hook runs at each step of every coding session.
	if got := graph.reachedFrom("localdev/coding/hook"); len(got) >= 10 {
		t.Errorf("the hook depends on %d of Perch's packages: %v", len(got), got)
	}
}
