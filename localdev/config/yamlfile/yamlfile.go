// Package yamlfile reads and edits YAML that people write by hand: settings,
// workflows and documents. It forgives the spelling of keys, names the line of
// a mistake, and leaves what the keys mean to its callers.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"reflect"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parse returns the file's one document with aliases and merge keys written
// out, or nil when the file holds nothing.
func Parse(data []byte) (*yaml.Node, error) {
	doc, err := parseDocument(data)
	if err != nil || doc == nil {
		return nil, err
	}
	root := doc.Content[0]
	if line := bareTemplate(root); line > 0 {
		return nil, fmt.Errorf("line %d: put quotes around text that starts with {{", line)
	}
	// The library's own decoding refuses repeated keys, cycles and alias bombs.
	if err := Decode(root, new(any)); err != nil {
		return nil, err
	}
	return expand(root), nil
}

// parseDocument gives each error a line. The library gives none for the first
// line, a bad character or an unknown anchor: the fault is then on the first
// line after which the text fails in that way.
func parseDocument(data []byte) (*yaml.Node, error) {
	doc, err := onlyDocument(data)
	if err == nil {
		return doc, nil
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	var number int
	if _, unnumbered := fmt.Sscanf(err.Error(), "line %d:", &number); unnumbered != nil {
		number = 1 + sort.Search(len(lines)-1, func(i int) bool {
			_, sooner := onlyDocument(bytes.Join(lines[:i+1], nil))
			return sooner != nil && sooner.Error() == err.Error()
		})
		err = fmt.Errorf("line %d: %w", number, err)
	}
	// The fault can be a character that no editor shows, on that line or beside it.
	for i := max(number-2, 0); i < min(number+1, len(lines)); i++ {
		if bytes.HasPrefix(bytes.TrimLeft(lines[i], " "), []byte("\t")) {
			return nil, fmt.Errorf("%w (line %d is indented with a tab; use spaces)", err, i+1)
		}
		if bytes.ContainsRune(lines[i], '\u00a0') {
			return nil, fmt.Errorf("%w (line %d has a no-break space; use a plain one)", err, i+1)
		}
	}
	return nil, err
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	var found *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, plain(err)
		case doc.Content[0].Tag == "!!null":
		case found != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here; only one is read", doc.Line)
		default:
			found = &doc
		}
	}
}

// bareTemplate returns the first line on which a map is a key, as in {{ name }}, or 0.
func bareTemplate(node *yaml.Node) int {
	for i, inner := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && inner.Kind == yaml.MappingNode {
			return inner.Line
		}
		if line := bareTemplate(inner); line > 0 {
			return line
		}
	}
	return 0
}

// expand returns a copy of node without aliases or merge keys.
func expand(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return expand(node.Alias)
	}
	out := *node
	out.Anchor, out.Content = "", nil
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			out.Content = append(out.Content, expand(item))
		}
		return &out
	}
	var merged []*yaml.Node
	for key, value := range Pairs(node) {
		value = expand(value)
		switch {
		case key.Tag != "!!merge":
			out.Content = append(out.Content, expand(key), value)
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		for key, value := range Pairs(source) {
			if Lookup(&out, key.Value) == nil {
				out.Content = append(out.Content, key, value)
			}
		}
	}
	return &out
}

// Decode is node.Decode with an error that reads as one line.
func Decode(node *yaml.Node, into any) error { return plain(node.Decode(into)) }

func plain(err error) error {
	if err == nil {
		return nil
	}
	if many, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(strings.Join(many.Errors[:min(len(many.Errors), 5)], "; "))
	}
	return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
}

// Value returns an expanded node as the Go values that JSON has. Dates stay
// the text that was written.
func Value(node *yaml.Node) (any, error) {
	var err error
	switch {
	case node == nil || node.IsZero():
		return nil, nil
	case node.Kind == yaml.MappingNode:
		object := map[string]any{}
		for key, value := range Pairs(node) {
			if object[key.Value], err = Value(value); err != nil {
				return nil, err
			}
		}
		return object, nil
	case node.Kind == yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			if list[i], err = Value(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	case node.Tag == "!!timestamp":
		return node.Value, nil
	}
	var value any
	err = Decode(node, &value)
	if f, ok := value.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
		return node.Value, nil
	}
	return value, err
}

// Pairs yields the keys and values of a mapping, and nothing for another node.
func Pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// Lookup returns the value of a mapping's key, or nil.
func Lookup(node *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(node) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// String returns a node for text. It also quotes what only YAML 1.1 readers would take for something else, such as no.
func String(text string) *yaml.Node {
	node := new(yaml.Node)
	if err := node.Encode(text); err != nil || node.Value != text || node.Tag != "!!str" {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: yaml.DoubleQuotedStyle}
	}
	return node
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Field finds the field of a struct that a key means, however it is cased or
// its words are joined: api_key, apiKey and API-Key are one key.
func Field(structType reflect.Type, key string) (reflect.StructField, bool) {
	for field := range structType.Fields() {
		name := field.Tag.Get("yaml")
		if name != "" && name != "-" && strings.EqualFold(separators.Replace(name), separators.Replace(key)) {
			return field, true
		}
	}
	return reflect.StructField{}, false
}

// Conform respells the keys under an expanded node as the type spells them, and
// removes and returns those that the type lacks. It takes the quotes off a
// number or a boolean, and drops the items of a list that were left empty.
func Conform(node *yaml.Node, t reflect.Type) (unknown []*yaml.Node) {
	switch {
	case t == reflect.TypeFor[yaml.Node]():
	case (t.Kind() == reflect.Int || t.Kind() == reflect.Bool) && node.Tag == "!!str":
		node.Tag, node.Style = "", 0
	case t.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			if t.Elem().Kind() == reflect.String && item.Kind == yaml.ScalarNode && item.Value != "" {
				item.Tag = "!!str" // among arguments, ~ is the home folder and null is a word
			}
		}
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool { return item.Tag == "!!null" })
		for _, item := range node.Content {
			unknown = append(unknown, Conform(item, t.Elem())...)
		}
	case t.Kind() == reflect.Map:
		for _, value := range Pairs(node) {
			unknown = append(unknown, Conform(value, t.Elem())...)
		}
	case t.Kind() == reflect.Struct && node.Kind == yaml.MappingNode:
		var kept []*yaml.Node
		for key, value := range Pairs(node) {
			field, ok := Field(t, key.Value)
			if !ok {
				unknown = append(unknown, key)
				continue
			}
			key.Value = field.Tag.Get("yaml")
			unknown = append(unknown, Conform(value, field.Type)...)
			kept = append(kept, key, value)
		}
		node.Content = kept
	}
	return unknown
}
