package config

import (
	"fmt"
	"log/slog"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
)

// Settings are the merged layers. A project may set only the fields tagged
// `project:"yes"`, so a field added here is the user's alone until it says otherwise.
type Settings struct {
	URL         string            `yaml:"url"`
	APIKey      string            `yaml:"api_key"`
	Daemon      DaemonSettings    `yaml:"daemon"`
	AccessRoots []AccessRoot      `yaml:"access_roots"`
	AllowFiles  []string          `yaml:"allow_files"`
	Logging     Logging           `yaml:"logging"`
	Hooks       Hooks             `yaml:"hooks"`
	Servers     map[string]Server `yaml:"servers"`
	Packages    []Package         `yaml:"packages"`

	// Agent names the agent that sessions report as, in place of the project folder's name.
	Agent         string    `yaml:"agent" project:"yes"`
	Tools         Tools     `yaml:"tools" project:"yes"`
	ValueMappings []Mapping `yaml:"value_mappings" project:"yes"`
}

// DaemonSettings say how `perch connect` starts the local Perch.
type DaemonSettings struct {
	AutoStart bool `yaml:"auto_start"`
	Port      int  `yaml:"port"`
}

// AccessRoot is a folder that the file tools may use beside the workspace.
type AccessRoot struct {
	Path     string `yaml:"path"`
	Writable bool   `yaml:"writable"`
}

// Logging sets how much the connector says on standard error.
type Logging struct {
	Level slog.Level `yaml:"level"`
}

// Hooks opt in to what hooks do not send by default.
type Hooks struct {
	RecordPrompts bool `yaml:"record_prompts"`
	RecordOutput  bool `yaml:"record_output"`
	// AnswerInPerch sends a client's permission prompts and questions to Perch, and takes answers from there.
	AnswerInPerch bool `yaml:"answer_in_perch"`
}

// Server is a stdio MCP server that the connector starts.
type Server struct {
	Command  string            `yaml:"command"`
	Args     []string          `yaml:"args"`
	Env      map[string]string `yaml:"env"`
	Cwd      string            `yaml:"cwd"`
	Disabled bool              `yaml:"disabled"`
}

// Package lets the connector run one stdio package of the catalog.
type Package struct {
	// Name is the package's identifier in its registry.
	Name string `yaml:"name"`
	// Registry is npm, pypi or oci. The same name can have another owner in each.
	Registry string `yaml:"registry"`
	// Version pins the package. Without it, the catalog's version runs.
	Version string            `yaml:"version"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
}

// Tools turns groups of workspace tools on and off.
type Tools struct {
	Files     bool `yaml:"files"`
	Documents bool `yaml:"documents"`
	Evaluate  bool `yaml:"evaluate"`
	Workflows bool `yaml:"workflows"`
	Logging   bool `yaml:"logging"`
}

// Mapping gives expressions a name for a value. Text may hold {{ expressions }}.
type Mapping struct {
	Name  string `yaml:"name"`
	Value any    `yaml:"value"`
}

const defaults = `
daemon: {auto_start: true, port: 3000}
logging: {level: warn}
hooks: {record_prompts: false, record_output: false, answer_in_perch: false}
tools: {files: true, documents: true, evaluate: true, workflows: true, logging: true}
`

// UnmarshalYAML also takes a bare path, which is read-only.
func (r *AccessRoot) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&r.Path)
	}
	type plain AccessRoot
	if err := node.Decode((*plain)(r)); err != nil {
		return err
	}
	if r.Path == "" {
		return fmt.Errorf("line %d: an access root needs a path", node.Line)
	}
	return nil
}

// UnmarshalYAML gives a bad level a line, which slog's own error lacks.
func (l *Logging) UnmarshalYAML(node *yaml.Node) error {
	type plain Logging
	if node.Decode((*plain)(l)) != nil {
		return fmt.Errorf("line %d: logging takes a level, which is debug, info, warn or error", node.Line)
	}
	return nil
}

// UnmarshalYAML refuses a mapping that nothing could refer to.
func (m *Mapping) UnmarshalYAML(node *yaml.Node) error {
	if name := yamlfile.Lookup(node, "name"); name != nil && name.Tag != "!!null" {
		m.Name = name.Value
	}
	var err error
	if m.Value, err = yamlfile.Value(yamlfile.Lookup(node, "value")); err != nil {
		return err
	}
	if strings.TrimSpace(m.Name) == "" {
		return fmt.Errorf("line %d: a value mapping needs a name", node.Line)
	}
	return nil
}
