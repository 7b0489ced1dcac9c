package setup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// maxDepth bounds the nesting of a configuration, since the parser recurses.
const maxDepth = 200

// jsonFile edits JSON, with or without comments and trailing commas, and
// leaves every byte outside the edit as it was. The first edit that meets a
// value of the wrong kind sets err, and later edits do nothing.
type jsonFile struct {
	source  string
	root    hujson.Value
	newline string
	indent  string
	err     error
}

// editJSON applies change to text. Text that holds no value yet counts as an empty object.
func editJSON(text string, change func(*jsonFile)) (string, error) {
	f, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	before := f.root.String()
	if change(f); f.err != nil {
		return "", f.err
	}
	if after := f.root.String(); after != before {
		return after, nil
	}
	return text, nil
}

func parseJSON(text string) (*jsonFile, error) {
	f := &jsonFile{source: text, newline: newlineOf(text), indent: "  "}
	if line := tooDeep(text); line > 0 {
		return nil, fmt.Errorf("line %d: nested more than %d levels deep", line, maxDepth)
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += f.newline
		}
		var other error
		if root, other = hujson.Parse([]byte(text + "{}" + f.newline)); other != nil || root.StartOffset != len(text) {
			return nil, fmt.Errorf("%s", strings.TrimPrefix(err.Error(), "hujson: "))
		}
	}
	f.root = root
	top, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("line %d: the file must hold a JSON object", f.line(&root))
	}
	if len(top.Members) > 0 {
		if indent, ok := indentOf(top.Members[0].Name.BeforeExtra); ok && indent != "" {
			f.indent = indent
		}
	}
	return f, nil
}

// tooDeep returns the line at which brackets outside strings pass maxDepth, or 0.
func tooDeep(text string) int {
	depth, line, quoted := 0, 1, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			line, quoted = line+1, false
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == '{' || c == '['):
			if depth++; depth > maxDepth {
				return line
			}
		case !quoted && (c == '}' || c == ']'):
			depth = max(depth-1, 0)
		}
	}
	return 0
}

func (f *jsonFile) line(v *hujson.Value) int {
	return 1 + strings.Count(f.source[:min(v.StartOffset, len(f.source))], "\n")
}

// find returns the value at path, or nil.
func (f *jsonFile) find(path ...string) *hujson.Value {
	v := &f.root
	for _, name := range path {
		object, ok := v.Value.(*hujson.Object)
		if !ok {
			return nil
		}
		i := memberIndex(object, name)
		if i < 0 {
			return nil
		}
		v = &object.Members[i].Value
	}
	return v
}

// memberIndex finds the last member of that name, which is the one that clients read.
func memberIndex(object *hujson.Object, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

// decode reads v as a T, and gives the zero T for a missing value or another shape.
func decode[T any](v *hujson.Value) (out T) {
	if v != nil {
		plain := v.Clone()
		plain.Standardize()
		_ = json.Unmarshal(plain.Pack(), &out) // what does not fit stays zero
	}
	return out
}

// container returns the object or list at path, and creates it and the objects above it if need be.
func (f *jsonFile) container(empty hujson.ValueTrimmed, path ...string) *hujson.Value {
	if len(path) == 0 {
		return &f.root
	}
	parent := f.container(&hujson.Object{}, path[:len(path)-1]...)
	if f.err != nil {
		return nil
	}
	v := f.find(path...)
	switch {
	case v == nil:
		f.push(parent, len(path), path[len(path)-1], func(bool) hujson.ValueTrimmed { return empty })
		return f.find(path...)
	case v.Value.Kind() == 'n':
		v.Value = empty
	case v.Value.Kind() != empty.Kind():
		want := map[hujson.Kind]string{'{': "an object", '[': "a list"}[empty.Kind()]
		f.err = fmt.Errorf("line %d: %q must be %s", f.line(v), strings.Join(path, "."), want)
	}
	return v
}

// set gives path this value, unless it has an equal one.
func (f *jsonFile) set(value any, path ...string) {
	parent := f.container(&hujson.Object{}, path[:len(path)-1]...)
	if f.err != nil {
		return
	}
	render := f.renderer(value, len(path))
	if old := f.find(path...); old == nil {
		f.push(parent, len(path), path[len(path)-1], render)
	} else if !equal(old, value) {
		old.Value = render(false)
	}
}

// add appends value to the list at path, unless the list holds an equal one.
func (f *jsonFile) add(value any, path ...string) {
	list := f.container(&hujson.Array{}, path...)
	if f.err != nil {
		return
	}
	if !slices.ContainsFunc(list.Value.(*hujson.Array).Elements, func(v hujson.Value) bool { return equal(&v, value) }) {
		f.push(list, len(path)+1, "", f.renderer(value, len(path)+1))
	}
}

// remove deletes the member at path, and each object above it that this leaves empty.
func (f *jsonFile) remove(path ...string) {
	if len(path) == 0 || f.find(path...) == nil {
		return
	}
	above := path[:len(path)-1]
	parent := f.find(above...)
	f.cut(parent, memberIndex(parent.Value.(*hujson.Object), path[len(path)-1]))
	if isEmpty(parent) {
		f.remove(above...)
	}
}

// removeFrom deletes the elements that match from the list at path, and the list if this leaves it empty.
func (f *jsonFile) removeFrom(match func(*hujson.Value) bool, path ...string) {
	if list := f.find(path...); f.filter(list, match) && isEmpty(list) {
		f.remove(path...)
	}
}

// filter deletes the elements of list that match, and reports whether there were any.
func (f *jsonFile) filter(list *hujson.Value, match func(*hujson.Value) bool) (found bool) {
	if list == nil || list.Value.Kind() != '[' {
		return false
	}
	array := list.Value.(*hujson.Array)
	for i := len(array.Elements) - 1; i >= 0; i-- {
		if match(&array.Elements[i]) {
			f.cut(list, i)
			found = true
		}
	}
	return found
}

func equal(v *hujson.Value, value any) bool {
	return reflect.DeepEqual(decode[any](v), decode[any](&hujson.Value{Value: marshal(value, "", "", "\n")}))
}

// renderer returns a function that writes value on one line, or indented for this depth.
func (f *jsonFile) renderer(value any, depth int) func(inline bool) hujson.ValueTrimmed {
	return func(inline bool) hujson.ValueTrimmed {
		if inline {
			return marshal(value, "", "", f.newline)
		}
		return marshal(value, strings.Repeat(f.indent, depth), f.indent, f.newline)
	}
}

func marshal(value any, prefix, indent, newline string) hujson.ValueTrimmed {
	if kept, ok := value.(*hujson.Value); ok {
		return kept.Clone().Value
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(prefix, indent)
	_ = encoder.Encode(value) // the values are this package's own, and always encode
	parsed, _ := hujson.Parse(bytes.ReplaceAll(text.Bytes(), []byte("\n"), []byte(newline)))
	return parsed.Value
}
