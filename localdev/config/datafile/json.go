package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"perch/shared/base/text"

	"github.com/tailscale/hujson"
)

// ParseJSON reads one value. Text with only space and comments gives a null that is placed past its end.
func ParseJSON(source string) (hujson.Value, error) {
	if _, err := standardize(source); err != nil { // the parser recurses without a limit
		return hujson.Value{}, err
	}
	root, err := hujson.Parse([]byte(source + "\n")) // a last comment needs its line end
	if err == nil {
		root.AfterExtra = nil
		return root, nil
	}
	if null, err := hujson.Parse([]byte(source + "\nnull")); err == nil && null.StartOffset > len(source) {
		return null, nil
	}
	_, err = hujson.Parse([]byte(source)) // for the line as the user sees it
	return hujson.Value{}, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
}

func decodeJSON(source string) (any, error) {
	if value, err := plainJSON([]byte(source)); err == nil { // the usual case, and the faster one
		_, err := standardize(source) // for its limit on nesting
		return value, err
	}
	root, err := ParseJSON(source)
	if err != nil {
		return nil, err
	}
	root.Standardize()
	return plainJSON(root.Pack())
}

// entry is a member of an object or an item of a list, whose name is its value.
// The value's AfterExtra leads to a comma; a last entry without a comma has none.
type entry struct{ name, value *hujson.Value }

// entries lists what a container holds, and returns the index of the one that key names, or -1.
func entries(container *hujson.Value, key string) (all []entry, found int) {
	found = -1
	switch c := container.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			all = append(all, entry{name: &c.Members[i].Name, value: &c.Members[i].Value})
			if c.Members[i].Name.Value.(hujson.Literal).String() == key {
				found = i // of two with one name, the later counts
			}
		}
	case *hujson.Array:
		for i := range c.Elements {
			all = append(all, entry{name: &c.Elements[i], value: &c.Elements[i]})
		}
		if Index(key) < len(all) {
			found = Index(key)
		}
	}
	return all, found
}

// findJSON returns the value at path in a valid source, or the nearest one above it.
func findJSON(source string, path []string) *hujson.Value {
	root, _ := ParseJSON(source)
	at := &root
	for _, key := range path {
		all, i := entries(at, key)
		if i < 0 {
			break
		}
		at = all[i].value
	}
	return at
}

func offsetJSON(source string, path []string) int {
	return min(findJSON(source, path).StartOffset, len(source))
}

func setJSON(source string, path []string, value hujson.Value) (string, error) {
	at, err := ReadJSON(source)
	if err != nil {
		return "", err
	}
	if at.First() == 0 {
		return AppendParagraph(source, layOut(value, "", "  ")+"\n"), nil
	}
	unit := "  " // one level of indentation, or "" in a file on one line
	if name, _ := lastEntry(at); name.First() != 0 {
		unit = indentAt(source, name.Start)
	}
	for _, key := range path {
		inner, found := member(at, key)
		if !found {
			return addJSON(source, at, key, value, unit), nil
		}
		at = inner
	}
	if old := source[at.Start:at.End]; at.First() == '[' && len(old) > 2 && !strings.Contains(old, "\n") {
		unit = "" // a list on one line stays on one
	}
	return Splice(source, at.Start, at.End, layOut(value, indentAt(source, at.Start), unit)), nil
}

// addJSON appends an entry to a container, laid out like the one before it.
func addJSON(source string, container text.JSONValue, key string, value hujson.Value, unit string) string {
	name := ""
	if container.First() == '{' {
		name = string(encode(key)) + ": "
	}
	closing := container.End - 1
	end := len(strings.TrimRight(source[:closing], space)) // past any comment on the last entry
	oneLine := !strings.Contains(source[container.Start:closing], "\n")
	lastName, last := lastEntry(container)
	if last.First() == 0 {
		if oneLine && unit == "" {
			return Splice(source, end, end, name+string(value.Pack()))
		}
		outer := indentAt(source, container.Start)
		return Splice(source, end, closing, "\n"+outer+unit+name+layOut(value, outer+unit, unit)+"\n"+outer)
	}
	indent := indentAt(source, lastName.Start)
	text := "\n" + indent + name + layOut(value, indent, unit)
	if oneLine {
		text = " " + name + string(value.Pack())
	}
	if hasTrailingComma(source[last.End:closing]) {
		return Splice(source, end, end, text+",")
	}
	return Splice(Splice(source, end, end, text), last.End, last.End, ",")
}

// removeJSON deletes an entry with its comma, and keeps the comments around it.
func removeJSON(source string, path []string) string {
	above := path[:len(path)-1]
	container := findJSON(source, above)
	all, i := entries(container, path[len(above)])
	gone := all[i]
	head, tail := source[:gone.name.StartOffset], source[gone.value.EndOffset:]
	before := string(gone.name.BeforeExtra)
	switch {
	case i < len(all)-1 || gone.value.AfterExtra != nil:
		tail = string(gone.value.AfterExtra) + tail[len(gone.value.AfterExtra)+1:]
	case i > 0:
		comma := all[i-1].value.EndOffset + len(all[i-1].value.AfterExtra)
		head = head[:comma] + head[comma+1:]
		before = head[all[i-1].value.EndOffset:]
	}
	// A line comment needs a line end after it, or it would swallow the tail.
	_, swallowed := hujson.Parse([]byte(strings.TrimRight(before, space) + "0"))
	if swallowed == nil || strings.HasPrefix(tail, newlineOf(source)) {
		head = strings.TrimRight(head, space)
	}
	closing := len(tail) - len(source[container.EndOffset-1:])
	if len(head) > container.StartOffset+1 || strings.TrimSpace(tail[:closing]) != "" {
		return head + tail
	}
	if len(above) > 0 {
		return removeJSON(source, above)
	}
	return head + tail[closing:]
}

// maxIndentation bounds the space that laying out one value may add.
const maxIndentation = 16 << 20

// layOut puts a value on indented lines, unless that would multiply its size.
func layOut(value hujson.Value, indent, unit string) string {
	packed, indentation := value.Pack(), 0
	for _, depth := range text.JSONTokens(packed) {
		indentation += len(indent) + depth*len(unit)
	}
	var out bytes.Buffer
	if unit == "" || indentation > maxIndentation || json.Indent(&out, packed, indent, unit) != nil {
		return string(packed)
	}
	return out.String()
}
