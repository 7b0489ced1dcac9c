package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"
)

func decodeTOML(source string) (any, error) {
	values := map[string]any{}
	err := toml.Unmarshal([]byte(source), &values)
	if mistake, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := mistake.Position()
		err = fmt.Errorf("line %d: %s", line, strings.TrimPrefix(mistake.Error(), "toml: "))
	}
	return finite(values), err
}

// finite spells inf and nan as text, since JSON has neither.
func finite(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = finite(member)
		}
	case []any:
		for i, item := range v {
			v[i] = finite(item)
		}
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return strings.ToLower(fmt.Sprint(v))
		}
	}
	return value
}

// tomlEdit is one change to a TOML text: value goes at path.
type tomlEdit struct {
	source string
	path   []string
	value  string
}

func setTOML(source string, steps []step, value hujson.Value) (string, error) {
	e := tomlEdit{source: source}
	for _, s := range steps {
		e.path = append(e.path, s.name)
	}
	var err error
	if e.value, err = toTOML(value); err != nil {
		return "", err
	}
	var p unstable.Parser
	p.Reset([]byte(source))
	// home is the innermost table that holds the path, and end is where its last line ends.
	var table, home, arrayKey []string
	end, arrayEnd, counts := 0, 0, map[string]int{}
	for p.NextExpression() {
		node := p.Expression()
		key, keyEnd := keyOf(node)
		if node.Kind == unstable.KeyValue {
			keyEnd = int(node.Raw.Offset + node.Raw.Length)
			if full := slices.Concat(table, key); hasPrefix(e.path, full) {
				return e.inside(node.Value(), valueStart(source, node), e.path[len(full):]), nil
			}
		} else {
			table = tablePath(key, node.Kind == unstable.ArrayTable, counts)
			if hasPrefix(table, e.path) {
				return "", errors.New("it is a [table] with lines of its own; set its keys one by one")
			}
			if hasPrefix(e.path, table) && len(table) > len(home) {
				home = table
			}
			if node.Kind == unstable.ArrayTable && slices.Equal(table[:len(table)-1], e.path[:len(e.path)-1]) {
				arrayKey = key
			}
		}
		if slices.Equal(table, home) {
			end = lineEnd(source, keyEnd)
		}
		if hasPrefix(table, e.path[:len(e.path)-1]) {
			arrayEnd = lineEnd(source, keyEnd)
		}
	}
	if object, ok := value.Value.(*hujson.Object); ok && arrayKey != nil {
		lines, err := tomlPairs(object)
		return insertLines(source, arrayEnd, "\n[["+tomlKey(arrayKey...)+"]]\n"+strings.Join(lines, "\n")), err
	}
	if end == 0 { // the first key of the top level goes below the comments that open the file
		end = len(openingComments.FindString(source))
	}
	return insertLines(source, end, tomlKey(e.path[len(home):]...)+" = "+e.value), p.Error()
}

var openingComments = regexp.MustCompile(`^(?:#.*\n)+(?:\n|$)`)

// tablePath puts the index of each [[array]]'s current item into a header's key.
func tablePath(key []string, isArray bool, counts map[string]int) (path []string) {
	for i, name := range key {
		path = append(path, name)
		id := tomlKey(path...)
		if isArray && i == len(key)-1 {
			counts[id]++
		}
		if counts[id] > 0 {
			path = append(path, strconv.Itoa(counts[id]-1))
		}
	}
	return path
}

// inside makes the change within the value that starts at an offset.
func (e tomlEdit) inside(node *unstable.Node, start int, path []string) string {
	if len(path) == 0 {
		value := e.value
		if date, err := strconv.Unquote(value); err == nil && node.Kind >= unstable.LocalDate && tomlDate.MatchString(date) {
			value = date
		}
		return e.source[:start] + value + e.source[e.endOf(node, start):]
	}
	entry := e.value
	if node.Kind == unstable.InlineTable {
		entry = tomlKey(path...) + " = " + entry
	}
	last, end := -1, start+1
	for i, children := 0, node.Children(); children.Next(); i++ {
		child, at, key := children.Node(), e.skipFiller(end), []string{strconv.Itoa(i)}
		if last = at; child.Kind == unstable.KeyValue {
			key, _ = keyOf(child)
			child, at = child.Value(), valueStart(e.source, child)
		}
		if hasPrefix(path, key) {
			return e.inside(child, at, path[len(key):])
		}
		end = e.endOf(child, at)
	}
	switch {
	case last < 0:
		return e.source[:end] + entry + e.source[end:]
	case lineEnd(e.source, end) > e.skipFiller(end): // the bracket closes on this line
		return e.source[:end] + ", " + entry + e.source[end:]
	case strings.HasPrefix(strings.TrimLeft(e.source[end:], " \t"), ","):
		return insertLines(e.source, lineEnd(e.source, end), indentAt(e.source, last)+entry+",")
	}
	source := e.source[:end] + "," + e.source[end:]
	return insertLines(source, lineEnd(source, end), indentAt(source, last)+entry)
}

var tomlDate = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|\d\d:\d\d)[\dTZ:.+-]*$`)

// endOf returns where a value ends. The parser keeps no range for arrays and inline tables.
func (e tomlEdit) endOf(node *unstable.Node, start int) int {
	if node.Kind != unstable.Array && node.Kind != unstable.InlineTable {
		return int(node.Raw.Offset + node.Raw.Length)
	}
	end := start + 1
	for children := node.Children(); children.Next(); {
		end = e.endOf(children.Node(), e.skipFiller(end))
	}
	return e.skipFiller(end) + 1
}

// skipFiller passes the spaces, commas and comments between items.
func (e tomlEdit) skipFiller(at int) int {
	for {
		if at = len(e.source) - len(strings.TrimLeft(e.source[at:], " \t\r\n,")); !strings.HasPrefix(e.source[at:], "#") {
			return at
		}
		at = lineEnd(e.source, at)
	}
}

func keyOf(node *unstable.Node) (key []string, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		key, end = append(key, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return key, end
}

func valueStart(source string, pair *unstable.Node) int {
	_, end := keyOf(pair)
	return len(source) - len(strings.TrimLeft(source[end:], " \t="))
}

func hasPrefix(path, prefix []string) bool {
	return len(prefix) <= len(path) && slices.Equal(path[:len(prefix)], prefix)
}

// lineEnd returns the offset just past the line that holds an offset.
func lineEnd(source string, offset int) int {
	if i := strings.IndexByte(source[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(source)
}

func insertLines(source string, at int, lines string) string {
	if at > 0 && source[at-1] != '\n' {
		return source + "\n" + lines
	}
	return source[:at] + lines + "\n" + source[at:]
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func tomlKey(names ...string) string {
	names = slices.Clone(names)
	for i, name := range names {
		if !bareKey.MatchString(name) {
			names[i] = tomlString(name)
		}
	}
	return strings.Join(names, ".")
}

// tomlString relies on every escape that Go's JSON writes being one of TOML's.
func tomlString(text string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.ReplaceAll(strings.TrimSuffix(b.String(), "\n"), "\x7f", `\u007f`)
}

func toTOML(value hujson.Value) (string, error) {
	switch v := value.Value.(type) {
	case *hujson.Object:
		pairs, err := tomlPairs(v)
		if len(pairs) == 0 {
			return "{}", err
		}
		return "{ " + strings.Join(pairs, ", ") + " }", err
	case *hujson.Array:
		items := make([]string, len(v.Elements))
		for i, item := range v.Elements {
			var err error
			if items[i], err = toTOML(item); err != nil {
				return "", err
			}
		}
		return "[" + strings.Join(items, ", ") + "]", nil
	}
	switch literal := value.Value.(hujson.Literal); literal.Kind() {
	case '"':
		return tomlString(literal.String()), nil
	case 'n':
		return "", errors.New("TOML has no null")
	default:
		return string(literal), nil
	}
}

func tomlPairs(object *hujson.Object) (pairs []string, err error) {
	for _, m := range object.Members {
		value, err := toTOML(m.Value)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, tomlKey(m.Name.Value.(hujson.Literal).String())+" = "+value)
	}
	return pairs, nil
}
