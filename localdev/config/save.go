package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"

	"github.com/gofrs/flock"
	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
)

// SaveEndpoint puts the URL and key into the user's settings, keeping the
// file's other keys and its comments. An empty value removes its key.
func SaveEndpoint(dirs Dirs, url, key string) error {
	return editSettings(dirs, func(root *yaml.Node) {
		setKey[Settings](root, "url", optionalString(url))
		setKey[Settings](root, "api_key", optionalString(key))
	})
}

// SaveAnswerInPerch sets Hooks.AnswerInPerch in the user's settings.
func SaveAnswerInPerch(dirs Dirs, on bool) error {
	return editSettings(dirs, func(root *yaml.Node) {
		hooks := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"}
		for k, v := range yamlfile.Pairs(root) {
			if spells[Settings](k, "hooks") && v.Kind == yaml.MappingNode {
				hooks = v
			}
		}
		setKey[Hooks](hooks, "answer_in_perch", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: strconv.FormatBool(on)})
		setKey[Settings](root, "hooks", hooks)
	})
}

func optionalString(value string) *yaml.Node {
	if value == "" {
		return nil
	}
	return yamlfile.String(value)
}

func editSettings(dirs Dirs, change func(root *yaml.Node)) error {
	path := dirs.SettingsFile()
	// Dotfile managers make the file a link, which a rename would replace.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := yamlfile.Edit(old, func(root *yaml.Node) error {
		if root.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: settings are keys with values", root.Line)
		}
		change(root)
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if string(bytes.TrimSpace(data)) == "{}" {
		data = nil
	}
	return WritePrivate(path, data)
}

// spells reports whether a key is one of the spellings of a field of T.
func spells[T any](key *yaml.Node, name string) bool {
	field, _ := yamlfile.Field(reflect.TypeFor[T](), key.Value)
	return field.Tag.Get("yaml") == name
}

// setKey sets a field of T in its mapping, or with a nil value removes it.
func setKey[T any](mapping *yaml.Node, name string, value *yaml.Node) {
	var content []*yaml.Node
	found := false
	for k, v := range yamlfile.Pairs(mapping) {
		if spells[T](k, name) {
			found = true
			if value == nil {
				continue
			}
			// The node stays, with its comments.
			v.Kind, v.Tag, v.Value, v.Content = value.Kind, value.Tag, value.Value, value.Content
		}
		content = append(content, k, v)
	}
	if !found && value != nil {
		content = append(content, yamlfile.String(name), value)
	}
	mapping.Content = content
}

// WritePrivate replaces a file in one step with one that only its owner can
// read, creating its folder if need be.
func WritePrivate(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".perch-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// Lock waits for the lock file at path, creating its folder if need be.
func Lock(path string) (io.Closer, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	return lock, lock.Lock()
}
