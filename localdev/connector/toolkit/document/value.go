package document

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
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

var syntaxes = map[Format]*datafile.Syntax{JSON: datafile.JSON, TOML: datafile.TOML, YAML: {Decode: decodeYAML, Set: setYAML}}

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

// step is one part of a key such as servers[0].name.
type step struct {
	name string
	// index is set when the step was written as [0], and so can only mean an item of a list.
	index bool
}

var stepSyntax = regexp.MustCompile(`^(?:\.?\[(\d+)\]|\.?\[?"((?:[^"\\]|\\.)*)"\]?|\.?\[?'([^']*)'\]?|\.?([^.\[\]"]+))`)

func parseKey(key string) (steps []step, err error) {
	if key == "$" || key == "." {
		return nil, nil
	}
	for rest := strings.TrimPrefix(key, "$."); rest != ""; {
		m := stepSyntax.FindStringSubmatch(rest)
		if m != nil && m[2] != "" {
			m[2], err = strconv.Unquote(`"` + m[2] + `"`)
		}
		if m == nil || err != nil || len(steps) == datafile.MaxDepth {
			return nil, fault.Invalid("key", `%.200q is not a key like server.ports[0] or scripts["build.prod"], of at most %d parts`, key, datafile.MaxDepth)
		}
		steps = append(steps, step{name: m[1] + m[2] + m[3] + m[4], index: m[1] != ""})
		rest = rest[len(m[0]):]
	}
	return steps, nil
}

func spell(steps []step) string {
	var b strings.Builder
	for _, s := range steps {
		if s.index {
			b.WriteString("[" + s.name + "]")
		} else {
			b.WriteString("." + s.name)
		}
	}
	if b.Len() == 0 {
		return "the top level"
	}
	return strings.TrimPrefix(b.String(), ".")
}

func names(steps []step) (path []string) {
	for _, s := range steps {
		path = append(path, s.name)
	}
	return path
}

func missing(parent any, steps []step, depth int) error {
	where, name := spell(steps[:depth]), steps[depth].name
	switch parent := parent.(type) {
	case map[string]any:
		return fault.NotFound("%s has no key %q. Its keys are: %s", where, name, listSome(slices.Sorted(maps.Keys(parent))))
	case []any:
		return fault.NotFound("%s has no item %s: it is a list of %d, counted from 0", where, name, len(parent))
	}
	return fault.NotFound("%s has no key %q: it is a single value", where, name)
}

func (f Format) decode(source string) (value any, err error) {
	if f == Markdown {
		return FrontMatterOf(source).Values()
	}
	value, err = syntaxes[f].Decode(source)
	if err != nil {
		return nil, fault.Invalid("path", "not valid %s: %v", strings.ToUpper(string(f)), err)
	}
	return value, nil
}

// Get returns the value at a key, or the whole document for "".
func (f Format) Get(source, key string) (any, error) {
	steps, err := parseKey(key)
	if err != nil {
		return nil, err
	}
	root, err := f.decode(source)
	if err != nil {
		return nil, err
	}
	value, depth := datafile.Descend(root, names(steps)...)
	if depth < len(steps) {
		return nil, missing(value, steps, depth)
	}
	return value, nil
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
	root, err := f.decode(source)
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
	parent, depth := datafile.Descend(root, names(steps)...)
	if depth == len(steps) && datafile.Equal(parent, value) {
		return source, nil
	}
	at, nested, err := graft(parent, steps, depth, value)
	if err != nil {
		return "", err
	}
	result, err := syntaxes[f].Set(source, names(at), nested)
	if err != nil {
		return "", fault.Invalid("key", "Cannot set %s: %v", key, err)
	}
	if got, err := f.Get(result, key); err != nil || !datafile.Equal(got, value) {
		return "", fault.Invalid("key", "Cannot set %s without rewriting more of the file, so nothing was changed; use edit_file", key)
	}
	return result, nil
}

// graft reduces a change to one step from something that exists: it returns
// where to put a value, and the value wrapped in the keys that are missing.
func graft(parent any, steps []step, depth int, value json.RawMessage) ([]step, hujson.Value, error) {
	keep := depth
	if depth < len(steps) {
		list, isList := parent.([]any)
		_, isObject := parent.(map[string]any)
		switch {
		case isObject && !steps[depth].index, isList && datafile.Index(steps[depth].name) == len(list):
			keep++
		case parent != nil:
			return nil, hujson.Value{}, missing(parent, steps, depth)
		}
	}
	for i, s := range slices.Backward(steps[keep:]) {
		switch {
		case !s.index:
			value = slices.Concat[[]byte]([]byte("{"), hujson.String(s.name), []byte(":"), value, []byte("}"))
		case s.name == "0":
			value = slices.Concat([]byte("["), value, []byte("]"))
		default:
			return nil, hujson.Value{}, missing([]any{}, steps, keep+i)
		}
	}
	nested, err := datafile.ParseJSON(string(value))
	if err != nil {
		return nil, hujson.Value{}, fault.Invalid("value", "value is not usable: %v", err)
	}
	nested.Minimize()
	return steps[:keep], nested, nil
}
