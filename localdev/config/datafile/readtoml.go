package datafile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// These bound the memory that a TOML text takes once it is read.
const (
	maxTOMLMarks  = 1_000_000
	maxTOMLTables = 200_000
)

// decodeTOML builds the values from go-toml's parser, since its decoder compares
// each key with every earlier one. Numbers keep their digits, and dates, inf and nan become text.
func decodeTOML(source string) (any, error) {
	marks := 0
	for _, mark := range []string{"=", ",", ".", "["} {
		marks += strings.Count(source, mark)
	}
	if marks > maxTOMLMarks {
		return nil, fmt.Errorf("it has %w keys and values: the limit is about %d", ErrTooMany, maxTOMLMarks)
	}
	var parser unstable.Parser
	parser.Reset([]byte(source))
	reader := tomlReader{root: &tomlTable{members: map[string]any{}}}
	reader.current = reader.root
	for parser.NextExpression() {
		if err := reader.read(parser.Expression()); err != nil {
			_, end := keyOf(parser.Expression())
			return nil, tomlError(source, end, err)
		}
	}
	if mistake, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		return nil, tomlError(source, int(parser.Range(mistake.Highlight).Offset), mistake)
	}
	return reader.root.plain(), parser.Error()
}

func tomlError(source string, offset int, err error) error {
	err = fmt.Errorf("line %d: %w", LineAt(source, offset), err)
	if strings.Contains(source[lineStart(source, offset):lineEnd(source, offset)], "\u00a0") { // which no editor shows
		return fmt.Errorf("%w (the line has a no-break space; use a plain one)", err)
	}
	return err
}

// tomlTable is a table that later lines may still add to. Its members are such
// tables, lists of them from [[headers]], and finished values.
type tomlTable struct {
	members map[string]any
	origin  tableOrigin
}

type tableOrigin int

const (
	aboveHeader tableOrigin = iota
	byHeader
	byDottedKey
)

func (t *tomlTable) plain() map[string]any {
	for name, member := range t.members {
		switch member := member.(type) {
		case *tomlTable:
			t.members[name] = member.plain()
		case []*tomlTable:
			list := make([]any, len(member))
			for i, item := range member {
				list[i] = item.plain()
			}
			t.members[name] = list
		}
	}
	return t.members
}

type tomlReader struct {
	root, current *tomlTable
	tables        int
}

var (
	errTooManyTables = fmt.Errorf("it has %w tables: the limit is %d", ErrTooMany, maxTOMLTables)
	errTooDeep       = fmt.Errorf("nested more than %d levels deep", MaxDepth)
)

func definedTwice(name string) error { return fmt.Errorf("the key %.200s is already defined", name) }

func (r *tomlReader) newTable(origin tableOrigin) *tomlTable {
	r.tables++
	return &tomlTable{members: map[string]any{}, origin: origin}
}

func (r *tomlReader) read(node *unstable.Node) error {
	if node.Kind == unstable.KeyValue {
		return r.addPair(r.current, node, 0)
	}
	key, _ := keyOf(node)
	parent, err := r.descend(r.root, key, aboveHeader)
	if err != nil {
		return err
	}
	name := key[len(key)-1]
	existing, exists := parent.members[name]
	table, isTable := existing.(*tomlTable)
	list, isList := existing.([]*tomlTable)
	switch {
	case node.Kind == unstable.ArrayTable && (isList || !exists):
		r.current = r.newTable(byHeader)
		parent.members[name] = append(list, r.current)
	case !exists:
		r.current = r.newTable(byHeader)
		parent.members[name] = r.current
	case node.Kind == unstable.Table && isTable && table.origin == aboveHeader:
		r.current, table.origin = table, byHeader
	default:
		return definedTwice(name)
	}
	return nil
}

// descend returns the table that holds a key's last part, and makes those that are missing.
func (r *tomlReader) descend(table *tomlTable, key []string, origin tableOrigin) (*tomlTable, error) {
	if len(key) > MaxDepth {
		return nil, errTooDeep
	}
	if r.tables > maxTOMLTables {
		return nil, errTooManyTables
	}
	for _, name := range key[:len(key)-1] {
		if table.members[name] == nil {
			table.members[name] = r.newTable(origin)
		}
		inner, isTable := table.members[name].(*tomlTable)
		list, isList := table.members[name].([]*tomlTable)
		switch {
		case isList && origin == aboveHeader:
			table = list[len(list)-1]
		case isTable && (origin == aboveHeader || inner.origin == byDottedKey):
			table = inner
		default:
			return nil, definedTwice(name)
		}
	}
	return table, nil
}

func (r *tomlReader) addPair(table *tomlTable, pair *unstable.Node, depth int) error {
	key, _ := keyOf(pair)
	parent, err := r.descend(table, key, byDottedKey)
	if err != nil {
		return err
	}
	name := key[len(key)-1]
	if parent.members[name] != nil {
		return definedTwice(name)
	}
	parent.members[name], err = r.value(pair.Value(), depth+len(key))
	return err
}

func (r *tomlReader) value(node *unstable.Node, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	switch node.Kind {
	case unstable.Array:
		list := []any{}
		for items := node.Children(); items.Next(); {
			item, err := r.value(items.Node(), depth+1)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	case unstable.InlineTable:
		table := r.newTable(byHeader)
		for pairs := node.Children(); pairs.Next(); {
			if err := r.addPair(table, pairs.Node(), depth); err != nil {
				return nil, err
			}
		}
		return table.plain(), nil
	}
	return tomlScalar(node.Kind, string(node.Data))
}

func tomlScalar(kind unstable.Kind, text string) (any, error) {
	switch kind {
	case unstable.String:
		return text, nil
	case unstable.Bool:
		return text == "true", nil
	case unstable.Integer:
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			return nil, fmt.Errorf("%.40s does not fit in a whole number of 64 bits", text)
		}
		return json.Number(strconv.FormatInt(n, 10)), nil
	case unstable.Float:
		if strings.HasSuffix(text, "inf") || strings.HasSuffix(text, "nan") {
			return text, nil
		}
	}
	if toml.Unmarshal([]byte("v="+text), new(struct{ V any })) != nil {
		return nil, fmt.Errorf("%.40s is no valid date or number", text)
	}
	if kind == unstable.Float {
		return json.Number(strings.TrimPrefix(strings.ReplaceAll(text, "_", ""), "+")), nil
	}
	return text, nil
}
