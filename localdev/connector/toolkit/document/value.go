package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"perch/localdev/config/datafile"
	"perch/shared/base/fault"
)

// Format is a syntax for values.
type Format string

// The formats. The values of Markdown are those of its front matter.
const (
	JSON     Format = "json"
	YAML     Format = "yaml"
	TOML     Format = "toml"
	Markdown Format = "markdown"
)

var syntaxes = map[Format]struct {
	read func(source string) (node, error)
	set  func(source string, path []string, value hujson.Value) (string, error)
}{
	JSON: {readJSON, datafile.JSON.Set},
	TOML: {readTOML, datafile.TOML.Set},
	YAML: {readYAML, setYAML},
}

var extensions = map[string]Format{
	".json": JSON, ".jsonc": JSON, ".yaml": YAML, ".yml": YAML, ".toml": TOML,
	".md": Markdown, ".markdown": Markdown, ".mdx": Markdown, ".mdc": Markdown,
}

// FormatOf tells a file's format from its name.
func FormatOf(name string) (Format, error) {
	format, ok := extensions[strings.ToLower(path.Ext(name))]
	if !ok {
		return "", fault.Invalid("path", "%s is not named as a JSON, YAML, TOML or Markdown file", name)
	}
	return format, nil
}

// MaxValueBytes bounds a value that is read, as JSON.
const MaxValueBytes = 256 << 10

var errTooLarge = fault.TooLarge("key", "The value is too large: the limit for one result is %d KiB. Give the key of a part of it", MaxValueBytes>>10)

// locate reads a source, and follows steps as far as they lead.
func (f Format) locate(source string, steps []step) (place, error) {
	if f == Markdown {
		front := FrontMatterOf(source)
		return front.Format.locate("\n"+front.Text, steps) // so that a mistake is named by its line in the whole text
	}
	root, err := syntaxes[f].read(source)
	if errors.Is(err, datafile.ErrTooMany) {
		return place{}, fault.TooLarge("path", "too large to read as %s: %v. read_file, search_files and edit_file work on its text", strings.ToUpper(string(f)), err)
	}
	if err != nil {
		return place{}, fault.Invalid("path", "not valid %s: %v", strings.ToUpper(string(f)), err)
	}
	if all, several := root.(yamlDocuments); several {
		return all.find(steps)
	}
	return place{node: root, rest: steps}.find(), nil
}

// Get returns the value at a key, or the whole document for "".
func (f Format) Get(source, key string) (json.RawMessage, error) {
	steps, err := parseKey(key)
	if err != nil {
		return nil, err
	}
	found, err := f.locate(source, steps)
	if err != nil {
		return nil, err
	}
	return found.value()
}

func (p place) value() (json.RawMessage, error) {
	if len(p.rest) > 0 {
		return nil, p.missing()
	}
	value, err := p.encode(MaxValueBytes)
	if len(value) > MaxValueBytes {
		return nil, errTooLarge
	}
	return value, err
}

// Set returns source with a JSON value at a key. It creates the keys that are
// missing, and appends to a list at the index one past its end.
func (f Format) Set(source, key string, value json.RawMessage) (string, error) {
	steps, err := parseKey(key)
	if err != nil {
		return "", err
	}
	if len(steps) == 0 {
		return "", fault.Invalid("key", "key is empty; to replace the whole file, use write_file")
	}
	found, err := f.locate(source, steps)
	if err != nil {
		return "", err
	}
	if f == Markdown {
		front := FrontMatterOf(source)
		text, err := front.Format.Set(front.Text, key, value)
		if err != nil {
			return "", err
		}
		return front.Replace(source, text)
	}
	if old, err := found.value(); err == nil && sameValue(old, value) {
		return source, nil
	}
	found = found.likeItsNeighbours()
	whole := slices.Concat(found.path, found.rest)
	at, nested, err := found.graft(value)
	if err != nil {
		return "", err
	}
	result, err := syntaxes[f].set(source, names(at), nested)
	if err != nil {
		return "", fault.Invalid("key", "Cannot set %s: %v", key, err)
	}
	if !f.holds(result, whole, value) {
		return "", fault.Invalid("key", "Cannot set %s without rewriting more of the file, so nothing was changed; use edit_file", key)
	}
	return result, nil
}

// sameValue tells 3.10 from 3.1, either of which may be a version.
func sameValue(old, value json.RawMessage) bool {
	if _, err := strconv.ParseFloat(string(old), 64); err == nil {
		return bytes.Equal(old, bytes.TrimSpace(value))
	}
	return datafile.Equal(old, value)
}

// holds reports whether an edited source is valid, and has the value that was set.
func (f Format) holds(source string, path []step, value json.RawMessage) bool {
	for i := range path {
		path[i].bare = false
	}
	found, err := f.locate(source, path)
	if err != nil || len(found.rest) > 0 {
		return false
	}
	if f == YAML { // whose editor has compared every value already
		return true
	}
	got, err := found.encode(len(source))
	return err == nil && datafile.Equal(got, value)
}

// graft reduces a change to one step from something that exists: it returns
// where to put a value, and the value wrapped in the keys that are missing.
func (p place) graft(value json.RawMessage) ([]step, hujson.Value, error) {
	at, wrapping := p.path, p.rest
	if len(p.rest) > 0 && p.shape() != null {
		if !p.canAdd(p.rest[0]) {
			return nil, hujson.Value{}, p.missing()
		}
		at, wrapping = append(at, p.rest[0]), p.rest[1:]
	}
	var opening, closing []byte
	for i, s := range wrapping {
		switch {
		case !s.index:
			opening, closing = fmt.Appendf(opening, "{%s:", []byte(hujson.String(s.name))), append(closing, '}')
		case s.name == "0":
			opening, closing = append(opening, '['), append(closing, ']')
		default:
			return nil, hujson.Value{}, place{node: decodedNode{[]any{}}, path: slices.Concat(at, wrapping[:i]), rest: wrapping[i:]}.missing()
		}
	}
	slices.Reverse(closing)
	nested, err := datafile.ParseJSON(string(opening) + string(value) + string(closing))
	if err != nil {
		return nil, hujson.Value{}, fault.Invalid("value", "value is not usable: %v", err)
	}
	nested.Minimize()
	return at, nested, nil
}

// canAdd reports whether a step can name a new member, or the item after the last.
func (p place) canAdd(next step) bool {
	if p.shape() != list {
		return p.shape() == object && !next.index
	}
	length := 0
	for range p.entries() {
		length++
	}
	return datafile.Index(next.name) == length
}
