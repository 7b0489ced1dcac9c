// Package datafile edits JSON and TOML text in place: every byte outside an
// edit stays, and new text takes the indentation and line ends around it. A
// path is a list of keys, in which a list's item is named by its index. Reading
// files, byte-order marks included, is left to the caller.
package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"perch/shared/base/text"

	"github.com/tailscale/hujson"
)

// MaxDepth limits the nesting of JSON, whose parser recurses.
const MaxDepth = 200

// ErrTooMany is in the error for a text that would take too much memory to read.
var ErrTooMany = errors.New("too many")

// Syntax is a file format.
type Syntax struct {
	// Decode returns maps, lists and single values. Its errors name the line.
	Decode func(source string) (any, error)
	// Set replaces the value at path in a valid source, or adds it to its parent, which must exist.
	Set setter

	remove func(source string, path []string) string
	// offset returns where the value at path is written.
	offset func(source string, path []string) int
}

type setter = func(source string, path []string, value hujson.Value) (string, error)

// JSON may have comments and trailing commas, as editors' settings do.
var JSON = &Syntax{Decode: decodeJSON, Set: setJSON, remove: removeJSON, offset: offsetJSON}

// TOML can remove tables and whole lines, but nothing from inside a value.
var TOML = &Syntax{Decode: decodeTOML, Set: setTOML, remove: removeTOML, offset: offsetTOML}

// Index returns the index of a list that a key names, or -1.
func Index(key string) int {
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && strconv.Itoa(i) == key {
		return i
	}
	return -1
}

// Descend follows path for as long as its keys exist, and returns how many did.
func Descend(value any, path ...string) (any, int) {
	for depth, key := range path {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		if member, ok := object[key]; ok {
			value = member
		} else if i := Index(key); i >= 0 && i < len(list) {
			value = list[i]
		} else {
			return value, depth
		}
	}
	return value, len(path)
}

// Equal reports whether two values mean the same in JSON.
func Equal(a, b any) bool {
	plainA, errA := plainJSON(encode(a))
	plainB, errB := plainJSON(encode(b))
	return errA == nil && errB == nil && reflect.DeepEqual(plainA, plainB)
}

// encode returns a value's JSON, or nothing if it has none.
func encode(value any) []byte {
	if raw, ok := value.(json.RawMessage); ok {
		return raw
	}
	data, _ := text.JSON(value) // whatever reads the empty result refuses it
	return data
}

// plainJSON decodes numbers so that 1.50 equals 1.5, yet large integers stay distinct.
func plainJSON(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if len(bytes.TrimLeft(data[decoder.InputOffset():], space)) > 0 {
		return nil, errors.New("text follows the value")
	}
	return ReplaceAll(value, func(n json.Number) any {
		if f, err := n.Float64(); err == nil && (-1e15 < f && f < 1e15 || strings.ContainsAny(string(n), ".eE")) {
			return f
		}
		return n
	}), nil
}

// ReplaceAll replaces each T in a decoded value.
func ReplaceAll[T any](value any, replace func(T) any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = ReplaceAll(member, replace)
		}
	case []any:
		for i, item := range v {
			v[i] = ReplaceAll(item, replace)
		}
	case T:
		return replace(v)
	}
	return value
}
