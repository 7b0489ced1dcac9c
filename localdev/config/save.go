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

	"github.com/gofrs/flock"
	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
)

// SaveEndpoint puts the URL and key into the user's settings, keeping the
// file's other keys and its comments. An empty value removes its key.
func SaveEndpoint(dirs Dirs, url, key string) error {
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
		setKey(root, "url", url)
		setKey(root, "api_key", key)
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

func setKey(root *yaml.Node, name, value string) {
	var content []*yaml.Node
	found := false
	for k, v := range yamlfile.Pairs(root) {
		if field, _ := yamlfile.Field(reflect.TypeFor[Settings](), k.Value); field.Tag.Get("yaml") == name {
			found = true
			if value == "" {
				continue
			}
			v.SetString(value)
		}
		content = append(content, k, v)
	}
	if !found && value != "" {
		content = append(content, yamlfile.String(name), yamlfile.String(value))
	}
	root.Content = content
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
