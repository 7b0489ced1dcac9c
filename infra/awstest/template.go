package awstest

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// Template is template.yaml, with each part as it is written.
type Template struct {
	Parameters map[string]Parameter `yaml:"Parameters"`
	Conditions map[string]yaml.Node `yaml:"Conditions"`
	Globals    struct {
		Function yaml.Node `yaml:"Function"`
	} `yaml:"Globals"`
	Resources map[string]Resource `yaml:"Resources"`
}

// Parameter is one of the template's parameters.
type Parameter struct {
	Default string `yaml:"Default"`
}

// Resource is one of the template's resources.
type Resource struct {
	Type                string    `yaml:"Type"`
	DeletionPolicy      string    `yaml:"DeletionPolicy,omitempty"`
	UpdateReplacePolicy string    `yaml:"UpdateReplacePolicy,omitempty"`
	Properties          yaml.Node `yaml:"Properties"`
}

// Root returns the top of the repository.
func Root(t testing.TB) string {
	t.Helper()
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	must(t, err)
	return filepath.Dir(strings.TrimSpace(string(gomod)))
}

// ReadTemplate reads template.yaml.
func ReadTemplate(t testing.TB) Template {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), "template.yaml"))
	must(t, err)
	var template Template
	must(t, yaml.Unmarshal(text, &template))
	return template
}

// Names returns the names of the resources of one type, sorted.
func (tp Template) Names(resourceType string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tp.Resources)), func(name string) bool {
		return tp.Resources[name].Type != resourceType
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
