package document

import (
	"bytes"
	"encoding/json"
	"iter"
	"strconv"

	"perch/localdev/config/datafile"
	"perch/shared/base/text"
)

// node is a value in a document of any format. Only the one that a key leads to is ever decoded.
type node interface {
	shape() shape
	// entries yields an object's members, or a list's items with their indexes as names.
	entries() iter.Seq2[string, node]
	// encode returns the value as JSON, or errTooLarge if it sees that this would have more than limit bytes.
	encode(limit int) (json.RawMessage, error)
}

type shape int

const (
	null shape = iota
	single
	object
	list
)

// fits reports whether a value has no more entries, at any depth, than are left.
func fits(n node, left *int) bool {
	for _, inner := range n.entries() {
		*left--
		if *left < 0 || !fits(inner, left) {
			return false
		}
	}
	return true
}

type jsonNode text.JSONValue

func readJSON(source string) (node, error) {
	root, err := datafile.ReadJSON(source)
	return jsonNode(root), err
}

func (n jsonNode) shape() shape {
	switch text.JSONValue(n).First() {
	case 0, 'n':
		return null
	case '{':
		return object
	case '[':
		return list
	}
	return single
}

func (n jsonNode) entries() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		i, isList := 0, n.shape() == list
		for written, member := range text.JSONValue(n).Entries() {
			var name string
			if isList {
				name = strconv.Itoa(i)
			} else {
				name = written.String()
			}
			if !yield(name, jsonNode(member)) {
				return
			}
			i++
		}
	}
}

func (n jsonNode) encode(int) (json.RawMessage, error) {
	if n.shape() == null {
		return json.RawMessage("null"), nil
	}
	var out bytes.Buffer
	err := json.Compact(&out, text.JSONValue(n).Bytes())
	return out.Bytes(), err
}

// decodedNode holds maps, lists and single values.
type decodedNode struct{ value any }

func readTOML(source string) (node, error) {
	root, err := datafile.TOML.Decode(source)
	return decodedNode{root}, err
}

func (n decodedNode) shape() shape {
	switch n.value.(type) {
	case nil:
		return null
	case map[string]any:
		return object
	case []any:
		return list
	}
	return single
}

func (n decodedNode) entries() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		members, _ := n.value.(map[string]any)
		for name, member := range members {
			if !yield(name, decodedNode{member}) {
				return
			}
		}
		items, _ := n.value.([]any)
		for i, item := range items {
			if !yield(strconv.Itoa(i), decodedNode{item}) {
				return
			}
		}
	}
}

func (n decodedNode) encode(int) (json.RawMessage, error) { return text.JSON(n.value) }
