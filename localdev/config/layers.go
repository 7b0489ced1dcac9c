package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
)

const (
	maxSettingsBytes = 1 << 20
	maxWarnings      = 100
)

// Layer is where a value was set.
type Layer string

// The layers, each overriding the last.
const (
	LayerDefault Layer = "default"
	LayerUser    Layer = "user"
	LayerProject Layer = "project"
	LayerLocal   Layer = "local"
)

// Config is the settings for one project, and how they came about.
type Config struct {
	Settings
	// Files are the layers that exist on disk, lowest first.
	Files []File
	// Warnings name each key that was ignored, and why.
	Warnings []string

	tree *setting
}

// File is a settings file that was read.
type File struct {
	Layer Layer  `json:"layer"`
	Path  string `json:"path"`
}

// setting is one node of the merged layers: a map, or else a value.
type setting struct {
	children map[string]*setting
	value    *yaml.Node
	layer    Layer
}

const settingsName = "settings"

// extensions are those of a layer's file. If both exist, the later overrides the earlier.
var extensions = []string{".yaml", ".yml"}

// projectFiles are the files that a project's .perch may have, lowest first.
func projectFiles() (files []File) {
	for _, base := range []File{{Layer: LayerProject, Path: settingsName}, {Layer: LayerLocal, Path: settingsName + ".local"}} {
		for _, extension := range extensions {
			files = append(files, File{Layer: base.Layer, Path: base.Path + extension})
		}
	}
	return files
}

// IsProjectFile reports whether a file of this name, in a project's .perch, holds settings.
func IsProjectFile(name string) bool {
	return slices.ContainsFunc(projectFiles(), func(file File) bool { return file.Path == name })
}

// Load merges the defaults, the user's settings and, unless project is "", the
// files in that folder's .perch.
func Load(dirs Dirs, project string) (Config, error) {
	c := Config{tree: &setting{}}
	if err := c.add(File{Layer: LayerDefault}, []byte(defaults)); err != nil {
		return Config{}, err
	}
	var files []File
	for _, extension := range extensions {
		files = append(files, File{Layer: LayerUser, Path: filepath.Join(dirs.Config, settingsName+extension)})
	}
	if project != "" {
		for _, file := range projectFiles() {
			files = append(files, File{Layer: file.Layer, Path: filepath.Join(project, ".perch", file.Path)})
		}
	}
	for _, file := range files {
		data, err := file.read()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = c.add(file, data)
		}
		if err != nil {
			return Config{}, fmt.Errorf("read %s: %w", file.Path, err)
		}
		c.Files = append(c.Files, file)
	}
	if err := decodeSettings(c.tree.node(), &c.Settings); err != nil {
		return Config{}, fmt.Errorf("merge the settings: %w", err)
	}
	return c, nil
}

// read keeps a project's files inside the project: a link there could
// otherwise show any YAML file on the machine to expressions.
func (f File) read() ([]byte, error) {
	info, err := os.Stat(f.Path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if info.Size() > maxSettingsBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is 1 MiB", info.Size())
	}
	if f.Layer == LayerUser {
		return os.ReadFile(f.Path)
	}
	file, err := os.OpenInRoot(filepath.Dir(f.Path), filepath.Base(f.Path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (c *Config) add(file File, data []byte) error {
	root, err := yamlfile.Parse(data)
	if err != nil || root == nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: settings are keys with values, such as `tools: {files: false}`", root.Line)
	}
	warn := func(key *yaml.Node, why string) {
		switch {
		case len(c.Warnings) < maxWarnings:
			c.Warnings = append(c.Warnings, fmt.Sprintf("%s line %d: %.200s is ignored: %s", file.Path, key.Line, key.Value, why))
		case len(c.Warnings) == maxWarnings:
			c.Warnings = append(c.Warnings, fmt.Sprintf("%s line %d: more keys are ignored from here on", file.Path, key.Line))
		}
	}
	schema := reflect.TypeFor[Settings]()
	var kept []*yaml.Node
	for key, value := range yamlfile.Pairs(root) {
		field, known := yamlfile.Field(schema, key.Value)
		if known && field.Tag.Get("project") == "" && (file.Layer == LayerProject || file.Layer == LayerLocal) {
			warn(key, "only the user's own settings may set it")
			continue
		}
		if known {
			key.Value = field.Tag.Get("yaml")
			for _, unknown := range yamlfile.Conform(value, field.Type) {
				warn(unknown, key.Value+" has no such setting")
			}
		}
		kept = append(kept, key, value)
	}
	root.Content = kept
	// Decoding each file alone is what lets an error name its file and line.
	if err := decodeSettings(root, new(Settings)); err != nil {
		return err
	}
	for key, value := range yamlfile.Pairs(root) {
		if key.Value != "value_mappings" {
			c.tree.child(key.Value).merge(value, file.Layer)
			continue
		}
		for _, item := range value.Content {
			var m Mapping
			if err := m.UnmarshalYAML(item); err != nil {
				return err
			}
			*c.tree.child(key.Value).child(m.Name) = setting{value: item, layer: file.Layer}
		}
	}
	return nil
}

// decodeSettings keeps the user's own keys and the values of mappings, which may be large, from the library's decoder.
func decodeSettings(root *yaml.Node, into *Settings) error {
	known := &yaml.Node{Kind: yaml.MappingNode}
	for key, value := range yamlfile.Pairs(root) {
		_, isSetting := yamlfile.Field(reflect.TypeFor[Settings](), key.Value)
		switch {
		case key.Value == "value_mappings" && value.Kind == yaml.SequenceNode:
			into.ValueMappings = make([]Mapping, len(value.Content))
			for i, item := range value.Content {
				if err := into.ValueMappings[i].UnmarshalYAML(item); err != nil {
					return err
				}
			}
		case isSetting:
			known.Content = append(known.Content, key, value)
		}
	}
	return yamlfile.Decode(known, into)
}

func (s *setting) child(key string) *setting {
	if s.children == nil {
		s.children, s.value = map[string]*setting{}, nil
	}
	if s.children[key] == nil {
		s.children[key] = &setting{}
	}
	return s.children[key]
}

func (s *setting) merge(value *yaml.Node, layer Layer) {
	switch {
	case value.Tag == "!!null":
		// A key left empty, as when its lines are commented out, changes nothing.
	case value.Kind == yaml.MappingNode:
		for key, inner := range yamlfile.Pairs(value) {
			s.child(key.Value).merge(inner, layer)
		}
	default:
		*s = setting{value: value, layer: layer}
	}
}

func (s *setting) keys() []string { return slices.Sorted(maps.Keys(s.children)) }

// node turns the root of the tree back into YAML.
func (s *setting) node() *yaml.Node {
	root := s.mapping()
	for key, value := range yamlfile.Pairs(root) {
		if key.Value == "value_mappings" {
			list := yaml.Node{Kind: yaml.SequenceNode}
			for _, item := range yamlfile.Pairs(value) {
				list.Content = append(list.Content, item)
			}
			*value = list
		}
	}
	return root
}

func (s *setting) mapping() *yaml.Node {
	if s.value != nil {
		return s.value
	}
	if s.children == nil {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range s.keys() {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, s.children[key].mapping())
	}
	return node
}

// Value is one setting as `perch config` shows it.
type Value struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
	Layer Layer  `json:"layer"`
}

// Values lists every setting by its dotted key, with secrets hidden.
func (c Config) Values() ([]Value, error) {
	var values []Value
	var walk func(path []string, s *setting) error
	walk = func(path []string, s *setting) error {
		for _, key := range s.keys() {
			if err := walk(append(slices.Clip(path), key), s.children[key]); err != nil {
				return err
			}
		}
		if s.value == nil {
			return nil
		}
		v := Value{Key: strings.Join(path, "."), Layer: s.layer}
		var err error
		switch {
		case path[0] == "api_key", path[0] == "servers" && slices.Contains(path, "env"):
			v.Value = hidden
		case path[0] == "packages":
			v.Value = packageNames(c.Packages)
		case path[0] == "value_mappings":
			v.Value, err = yamlfile.Value(yamlfile.Lookup(s.value, "value"))
		default:
			v.Value, err = yamlfile.Value(s.value)
		}
		values = append(values, v)
		return err
	}
	err := walk(nil, c.tree)
	return values, err
}

const hidden = "[hidden]"

func packageNames(packages []Package) []string {
	names := make([]string, len(packages))
	for i, p := range packages {
		names[i] = p.Registry + ":" + p.Name
	}
	return names
}

// Public returns the settings that expressions may read: all, the user's own
// keys included, but those that can hold a secret.
func (c Config) Public() (any, error) {
	public := setting{children: maps.Clone(c.tree.children)}
	for _, key := range []string{"url", "api_key", "servers", "packages"} {
		delete(public.children, key)
	}
	return yamlfile.Value(public.node())
}
