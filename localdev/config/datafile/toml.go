package datafile

import (
	"errors"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"
)

// statement is a table's header, or a key and its value. A comment on a line of its own is in none.
type statement struct {
	// node is valid until the next statement is read.
	node *unstable.Node
	// table is the path of the table that it is in or opens, and path is its own.
	table, path []string
	// start and end take in its whole lines.
	start, end int
}

// statements reads a valid source.
func statements(source string) iter.Seq[statement] {
	return func(yield func(statement) bool) {
		var parser unstable.Parser
		parser.Reset([]byte(source))
		var table []string
		counts := map[string]int{}
		for parser.NextExpression() {
			node := parser.Expression()
			key, end := keyOf(node)
			start := lineStart(source, end)
			if node.Kind == unstable.KeyValue {
				end = int(node.Raw.Offset + node.Raw.Length)
			} else {
				table, key = tablePath(key, node.Kind == unstable.ArrayTable, counts), nil
			}
			if !yield(statement{node: node, table: table, path: slices.Concat(table, key), start: start, end: lineEnd(source, end)}) {
				return
			}
		}
	}
}

func offsetTOML(source string, path []string) int {
	for s := range statements(source) {
		if hasPrefix(s.path, path) || s.node.Kind == unstable.KeyValue && hasPrefix(path, s.path) {
			return s.start
		}
	}
	return 0
}

func removeTOML(source string, path []string) string {
	for _, s := range slices.Backward(slices.Collect(statements(source))) {
		if hasPrefix(s.path, path) {
			source = CutParagraph(source, s.start, s.end)
		}
	}
	return source
}

// setTable replaces all that is at path with a table at the end of the file.
func setTable(source string, path []string, value hujson.Value) (string, error) {
	lines, err := tomlPairs(value.Value.(*hujson.Object))
	lines = slices.Insert(lines, 0, "["+tomlKey(path...)+"]")
	return AppendParagraph(removeTOML(source, path), strings.Join(lines, "\n")+"\n"), err
}

// tomlEdit writes value, which is TOML already, into source.
type tomlEdit struct{ source, value string }

func setTOML(source string, path []string, value hujson.Value) (string, error) {
	text, err := toTOML(value)
	if err != nil {
		return "", err
	}
	parent := path[:len(path)-1]
	// home is the innermost table that holds the path, and end is where its last line ends.
	var home, arrayKey []string
	end, arrayEnd := 0, 0
	for s := range statements(source) {
		switch isHeader := s.node.Kind != unstable.KeyValue; {
		case !isHeader && hasPrefix(path, s.path):
			return tomlEdit{source: source, value: text}.inside(s.node.Value(), valueStart(source, s.node), path[len(s.path):]), nil
		case isHeader && hasPrefix(s.table, path):
			return "", errors.New("it is a [table] with lines of its own; set its keys one by one")
		case hasPrefix(path, s.table) && len(s.table) > len(home):
			home = s.table
		case s.node.Kind == unstable.ArrayTable && slices.Equal(s.table[:len(s.table)-1], parent):
			arrayKey, _ = keyOf(s.node)
		}
		if slices.Equal(s.table, home) {
			end = s.end
		}
		if hasPrefix(s.table, parent) {
			arrayEnd = s.end
		}
	}
	if object, ok := value.Value.(*hujson.Object); ok && arrayKey != nil {
		lines, err := tomlPairs(object)
		return insertLines(source, arrayEnd, "\n[["+tomlKey(arrayKey...)+"]]\n"+strings.Join(lines, "\n")), err
	}
	if end == 0 { // the first key of the top level goes below the comments that open the file
		end = len(openingComments.FindString(source))
	}
	return insertLines(source, end, tomlKey(path[len(home):]...)+" = "+text), nil
}

var openingComments = regexp.MustCompile(`^(?:#.*\n)+(?:\r?\n|$)`)

// tablePath puts the index of each [[array]]'s current item into a header's key.
func tablePath(key []string, isArray bool, counts map[string]int) (path []string) {
	var id []byte
	for i, name := range key {
		path = append(path, name)
		id = strconv.AppendQuote(id, name)
		if isArray && i == len(key)-1 {
			counts[string(id)]++
		}
		if n := counts[string(id)]; n > 0 {
			path = append(path, strconv.Itoa(n-1))
			id = strconv.AppendInt(id, int64(n), 10)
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
		last = at
		if child.Kind == unstable.KeyValue {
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
		at = len(e.source) - len(strings.TrimLeft(e.source[at:], space+","))
		if !strings.HasPrefix(e.source[at:], "#") {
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

func insertLines(source string, at int, lines string) string {
	if at > 0 && source[at-1] != '\n' {
		return Splice(source, at, at, "\n"+lines)
	}
	return Splice(source, at, at, lines+"\n")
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
	return strings.ReplaceAll(string(encode(text)), "\x7f", `\u007f`)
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
