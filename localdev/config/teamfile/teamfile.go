// Package teamfile is a workspace's configuration as YAML. It fills in variables
// and finds lines, and leaves what the keys mean to the Perch that is sent them.
package teamfile

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
	"perch/shared/base/text"
	"perch/shared/declare/plan"
)

// File is a configuration that has been read.
type File struct{ root *yaml.Node }

// Parse reads YAML, or JSON.
func Parse(data []byte) (File, error) {
	root, err := yamlfile.Parse(data)
	switch {
	case err != nil:
		return File{}, err
	case root == nil:
		return File{}, errors.New("it holds no settings")
	case root.Kind != yaml.MappingNode:
		return File{}, fmt.Errorf("line %d: it must begin with a key such as rules or servers, as `perch export` writes", root.Line)
	}
	return File{root: root}, nil
}

// JSON returns the configuration as Perch takes it.
func (f File) JSON() ([]byte, error) {
	value, err := yamlfile.Value(f.root)
	if err != nil {
		return nil, err
	}
	return text.JSON(value)
}

// plain is a key or a path in the one spelling in which they are compared.
func plain(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// visit calls found for each value under node, with its path and the line of its key.
func visit(node *yaml.Node, path string, found func(path string, line int, value *yaml.Node)) {
	for key, value := range yamlfile.Pairs(node) {
		inner := strings.TrimPrefix(path+"."+plain(key.Value), ".")
		found(inner, key.Line, value)
		visit(value, inner, found)
	}
	if node.Kind == yaml.SequenceNode {
		for i, item := range node.Content {
			found(plan.Item(path, i), item.Line, item)
			visit(item, plan.Item(path, i), found)
		}
	}
}

// Line returns the line of a path or, if the file lacks that, of as much as it has of it.
func (f File) Line(path string) int {
	path = plain(path)
	line, longest := f.root.Line, 0
	visit(f.root, "", func(at string, atLine int, _ *yaml.Node) {
		rest, within := strings.CutPrefix(path, at)
		if within && len(at) >= longest && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			line, longest = atLine, len(at)
		}
	})
	return line
}

// takesVariables matches the paths of addresses and secrets. Elsewhere ${NAME} is
// text, so that instructions can speak of a variable without giving its value away.
var takesVariables = text.LazyRegexp(`^(rules\[\d+\]\.(webhookurl|recipient)|servers\[\d+\]\.(url|clientid|clientsecret|headers\..+)|catalog\.servers\[\d+\]\.secrets\..+)$`)

// miswritten matches a variable in a shell's other forms: ${NAME:-default}, or $NAME as a word.
var miswritten = text.LazyRegexp(`\$\{|(^| )\$[A-Z_][A-Z0-9_]*$`)

// Unset is a variable that has no value.
type Unset struct {
	Name string
	Line int
}

// Fill puts in the value of each variable, as it is. A text with a variable that
// is unset or empty stays as it is written, which to Perch means the stored one.
func (f File) Fill(getenv func(string) string) (unset []Unset, err error) {
	visit(f.root, "", func(path string, line int, value *yaml.Node) {
		if value.Kind != yaml.ScalarNode || !strings.Contains(value.Value, "$") || !takesVariables().MatchString(path) {
			return
		}
		if err == nil && miswritten().MatchString(plan.Variable().ReplaceAllString(value.Value, "_")) {
			err = fmt.Errorf("line %d: write a variable as ${NAME}, with only letters, digits and _ in its name", line)
		}
		before := len(unset)
		filled := plan.Variable().ReplaceAllStringFunc(value.Value, func(variable string) string {
			name := plan.Variable().FindStringSubmatch(variable)[1]
			given := strings.TrimSpace(getenv(name))
			if given == "" {
				unset = append(unset, Unset{Name: name, Line: line})
			} else if err == nil && plan.Unfilled(given) {
				err = fmt.Errorf("line %d: the value of %s holds a variable itself", line, name)
			}
			return given
		})
		if len(unset) == before {
			value.Value = filled
		}
	})
	return unset, err
}
