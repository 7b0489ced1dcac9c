// Package yamlfile reads and edits YAML that people write by hand: settings,
// workflows and documents. It forgives the spelling of keys, names the line of
// a mistake, and leaves what the keys mean to its callers.
package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// maxDecodedKeys bounds a mapping that the library decodes, as it compares each key with every other.
const maxDecodedKeys = 5000

// Decode is node.Decode with an error that reads as one line.
func Decode(node *yaml.Node, into any) error {
	if err := checkKeys(node); err != nil {
		return err
	}
	return plain(node.Decode(into))
}

// checkKeys also finds the keys that Conform has made the same.
func checkKeys(node *yaml.Node) error {
	keys, err := keysOf(node)
	if len(keys) > maxDecodedKeys {
		return fmt.Errorf("line %d: there are %d keys here; the limit is %d", node.Line, len(keys), maxDecodedKeys)
	}
	for i := 0; i < len(node.Content) && err == nil; i++ {
		err = checkKeys(node.Content[i])
	}
	return err
}

func plain(err error) error {
	if err == nil {
		return nil
	}
	if many, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(strings.Join(many.Errors[:min(len(many.Errors), 5)], "; "))
	}
	return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
}

// Value returns an expanded node as the Go values that JSON has. A number is
// a json.Number with the digits that were written. What only YAML takes for a
// date or a number, such as 02134, +4930123 or 0xAB12, stays text.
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
	case node.Tag == "!!str", node.Tag == "!!timestamp":
		return node.Value, nil
	case (node.Tag == "!!int" || node.Tag == "!!float") && node.Style&yaml.TaggedStyle == 0:
		return number(node.Value), nil
	}
	var value any
	err = Decode(node, &value)
	if f, ok := value.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
		return node.Value, nil
	}
	return value, err
}

// thousands is a number whose digits are grouped, as in 10_000.
var thousands = regexp.MustCompile(`^-?[1-9]\d{0,2}(_\d{3})+(\.\d+)?$`)

func number(written string) any {
	digits := written
	if strings.Contains(written, "_") && thousands.MatchString(written) {
		digits = strings.ReplaceAll(written, "_", "")
	}
	if sign, fraction, _ := strings.Cut(written, "."); sign == "" || sign == "-" {
		digits = sign + "0." + fraction
	}
	if json.Valid([]byte(digits)) {
		return json.Number(digits)
	}
	return written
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
	fields, known := fieldsByType.Load(structType)
	if !known {
		byName := map[string]reflect.StructField{}
		for field := range structType.Fields() {
			if name := field.Tag.Get("yaml"); name != "" && name != "-" {
				byName[separators.Replace(name)] = field
			}
		}
		fields = byName
		fieldsByType.Store(structType, fields)
	}
	field, found := fields.(map[string]reflect.StructField)[strings.ToLower(separators.Replace(key))]
	return field, found
}

// fieldsByType spares Field a walk of the struct for each key of a large file.
var fieldsByType sync.Map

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
