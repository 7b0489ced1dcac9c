package datafile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// File is a settings file under a series of edits. After the first error, edits do nothing.
type File struct {
	syntax         *Syntax
	original, text string
	err            error
	// root is the decoded text, unless stale. Read it through values.
	root  any
	stale bool
}

// Open reads text that holds an object, or no value yet.
func Open(syntax *Syntax, text string) *File {
	f := &File{syntax: syntax, original: text, text: text}
	f.root, f.err = syntax.Decode(text)
	if _, isObject := f.root.(map[string]any); f.root != nil && !isObject {
		f.fail(nil, "the file must hold a JSON object")
	}
	return f
}

// Result returns the edited text, or the first error.
func (f *File) Result() (string, error) { return f.text, f.err }

// values decodes the text only when it is read, which after a large file's last edit it is not.
func (f *File) values() any {
	if f.stale && f.err == nil {
		f.root, f.err = f.syntax.Decode(f.text)
		f.stale = false
	}
	return f.root
}

// Get returns the value at path, or nil.
func (f *File) Get(path ...string) any {
	if value, depth := Descend(f.values(), path...); depth == len(path) {
		return value
	}
	return nil
}

// Copy sets path to the value that another file has there. JSON keeps its order and comments.
func (f *File) Copy(from *File, path ...string) {
	value := from.Get(path...)
	if from.syntax == JSON && value != nil {
		found := findJSON(from.text, path)
		value = json.RawMessage(from.text[found.StartOffset:found.EndOffset])
	}
	f.Set(value, path...)
}

// Set gives path this value, unless it has an equal one, and creates the objects
// above it. In TOML, an object becomes a [table] at the end of the file.
func (f *File) Set(value any, path ...string) {
	old, depth := Descend(f.values(), path...)
	_, isObject := old.(map[string]any)
	encoded := encode(value)
	switch {
	case depth == len(path) && Equal(old, value):
	case depth < len(path) && old != nil && !isObject:
		f.fail(path[:depth], fmt.Sprintf("%q must be an object", strings.Join(path[:depth], ".")))
	case f.syntax == TOML && strings.HasPrefix(string(encoded), "{"):
		f.write(setTable, path, encoded)
	default:
		if isObject && depth < len(path) {
			depth++
		}
		for _, key := range slices.Backward(path[depth:]) {
			encoded = fmt.Appendf(nil, "{%s:%s}", encode(key), encoded)
		}
		f.write(f.syntax.Set, path[:depth], encoded)
	}
}

// Add appends value to the list at path, unless the list holds an equal one.
func (f *File) Add(value any, path ...string) {
	switch list, isList := f.Get(path...).([]any); {
	case f.Get(path...) == nil:
		f.Set([]any{value}, path...)
	case !isList:
		f.fail(path, fmt.Sprintf("%q must be a list", strings.Join(path, ".")))
	case !slices.ContainsFunc(list, func(item any) bool { return Equal(item, value) }):
		f.write(f.syntax.Set, itemPath(path, len(list)), encode(value))
	}
}

// Remove deletes the value at path, and each object or list above it that is left with neither entries nor comments.
func (f *File) Remove(path ...string) {
	if _, depth := Descend(f.values(), path...); f.err == nil && depth == len(path) {
		f.update(f.syntax.remove(f.text, path), path)
	}
}

// RemoveItems deletes the items that match from the list at path.
func (f *File) RemoveItems(match func(item any) bool, path ...string) {
	list, _ := f.Get(path...).([]any)
	for i, item := range slices.Backward(list) {
		if match(item) {
			f.Remove(itemPath(path, i)...)
		}
	}
}

func itemPath(list []string, i int) []string { return append(slices.Clip(list), strconv.Itoa(i)) }

func (f *File) write(set setter, path []string, encoded []byte) {
	if f.err != nil {
		return
	}
	value, err := ParseJSON(string(encoded))
	text := ""
	if err == nil {
		text, err = set(f.text, path, value)
	}
	if err != nil {
		f.fail(path, err.Error())
	}
	f.update(text, path)
}

// update takes an edit's result. Only inside an inline table of TOML can an edit do nothing, or spoil the syntax.
func (f *File) update(text string, path []string) {
	var root any
	var err error
	stale := f.syntax == JSON && json.Valid([]byte(text))
	if !stale {
		root, err = f.syntax.Decode(text)
	}
	if err != nil || text == f.text {
		f.fail(path, "an inline table cannot be changed; write it as a [table] on lines of its own")
	}
	if f.err == nil {
		f.text, f.root, f.stale = text, root, stale
	}
}

// fail records an error with the line of path, as the user sees the file.
func (f *File) fail(path []string, message string) {
	if f.err == nil {
		f.err = fmt.Errorf("line %d: %s", LineAt(f.original, f.syntax.offset(f.original, path)), message)
	}
}
