package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/datafile"
)

const (
	// maxNodes bounds a file's keys and values, each of which takes the parser about 200 bytes.
	maxNodes = 1_000_000
	// maxCopied bounds the keys and values that aliases add. Long text counts as several.
	maxCopied = 250_000
	// maxSearchedBytes bounds a file that is parsed again and again to find a fault's line.
	maxSearchedBytes = 256 << 10
)

// Parse returns the file's one document with aliases and merge keys written
// out, or nil when the file holds nothing.
func Parse(data []byte) (*yaml.Node, error) {
	docs, err := parseDocuments(data)
	if err := cmp.Or(err, onlyOne(docs)); err != nil || len(docs) == 0 {
		return nil, err
	}
	return newExpander().expand(docs[0].Content[0])
}

// ParseAll is Parse for a file of any number of documents. It leaves out those that hold nothing.
func ParseAll(data []byte) ([]*yaml.Node, error) {
	docs, err := parseDocuments(data)
	e := newExpander()
	for i := 0; i < len(docs) && err == nil; i++ {
		docs[i], err = e.expand(docs[i].Content[0])
	}
	return docs, err
}

func onlyOne(docs []*yaml.Node) error {
	if len(docs) > 1 {
		return fmt.Errorf("line %d: a second YAML document starts here; only one is read", docs[1].Line)
	}
	return nil
}

// estimateNodes counts the marks that can start a key or a value, those inside
// text included. Comments and lines take memory too.
func estimateNodes(data []byte) int {
	nodes, lines := 0, 0
	for i, c := range data {
		beforeSpace := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~'
		switch {
		case c == '\n':
			lines++
		case c == ',', c == '{', c == '?', c == ':' && (beforeSpace || i > 0 && (data[i-1] == '"' || data[i-1] == '\'')):
			nodes += 2
		case c == '-' && beforeSpace && i > 0 && data[i-1] == '-':
			nodes += 2
		case c == '[', c == '#', c == '-' && beforeSpace:
			nodes++
		}
	}
	return nodes + lines/8
}

// parseDocuments gives each error its line, and a hint if the cause is hard to see.
func parseDocuments(data []byte) ([]*yaml.Node, error) {
	if estimateNodes(data) > maxNodes {
		return nil, fmt.Errorf("it has %w keys and values: the limit is about %d", datafile.ErrTooMany, maxNodes)
	}
	docs, err := decodeDocuments(data)
	if err == nil || len(data) > maxSearchedBytes {
		return docs, err
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	number, problem := locate(lines, err)
	err = fmt.Errorf("line %d: %s", number, problem)
	// The fault can be a character that no editor shows, on that line or beside it.
	for i := max(number-2, 0); i < min(number+1, len(lines)); i++ {
		if bytes.HasPrefix(bytes.TrimLeft(lines[i], " "), []byte("\t")) {
			return nil, fmt.Errorf("%w (line %d is indented with a tab; use spaces)", err, i+1)
		}
		if bytes.ContainsRune(lines[i], '\u00a0') {
			return nil, fmt.Errorf("%w (line %d has a no-break space; use a plain one)", err, i+1)
		}
	}
	if hint := hintFor(problem, lines[min(number, len(lines))-1]); hint != "" {
		return nil, fmt.Errorf("%w (%s)", err, hint)
	}
	return nil, err
}

// locate finds the line of a fault. The library gives none for the first line, a bad
// character or an unknown anchor, and for a missing token it gives where the block
// around it starts. The fault is then on the first line after which the text fails in that way.
func locate(lines [][]byte, err error) (number int, problem string) {
	problem = err.Error()
	if _, unnumbered := fmt.Sscanf(problem, "line %d:", &number); unnumbered == nil {
		_, problem, _ = strings.Cut(problem, ": ")
		if !strings.HasPrefix(problem, "did not find expected") {
			return number, problem
		}
	}
	// A cut inside brackets would itself fail for want of a comma.
	var ending []byte
	if strings.Contains(problem, "expected ','") {
		ending = []byte(",")
	}
	last := len(lines) - 1
	if len(lines[last]) == 0 {
		last--
	}
	return 1 + sort.Search(last, func(i int) bool {
		_, sooner := decodeDocuments(append(bytes.Join(lines[:i+1], nil), ending...))
		return sooner != nil && sooner.Error() == err.Error()
	}), problem
}

func hintFor(problem string, line []byte) string {
	switch {
	case strings.HasPrefix(problem, "unknown anchor"), strings.Contains(problem, "alphabetic or numeric"):
		return "put quotes around text that starts with * or &"
	case strings.Contains(problem, "expected ','") && bytes.Contains(line, []byte("${")):
		return "inside brackets or braces, put quotes around text that has ${"
	case strings.HasSuffix(problem, "expected key"), strings.HasSuffix(problem, "'-' indicator"):
		return "check its indentation and its quotes"
	}
	return ""
}

func decodeDocuments(data []byte) (docs []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		doc := new(yaml.Node)
		err := decoder.Decode(doc)
		switch {
		case errors.Is(err, io.EOF):
			return docs, nil
		case err != nil:
			return nil, plain(err)
		case doc.Content[0].Tag != "!!null":
			docs = append(docs, doc)
		}
	}
}

// expander writes out aliases and merge keys, in place. It makes the checks that
// the library's decoder would, which compares each key with every other.
type expander struct {
	// open has the anchored nodes that are being expanded.
	open   map[*yaml.Node]bool
	copied int
}

func newExpander() *expander { return &expander{open: map[*yaml.Node]bool{}} }

func (e *expander) expand(node *yaml.Node) (_ *yaml.Node, err error) {
	if node.Kind == yaml.AliasNode {
		if e.open[node.Alias] {
			return nil, fmt.Errorf("line %d: the anchor %s contains itself", node.Line, node.Value)
		}
		// An anchor comes before its aliases, so it is expanded already.
		if copied := e.copy(node.Alias); e.copied <= maxCopied {
			return copied, nil
		}
		return nil, fmt.Errorf("line %d: its aliases stand for %w keys and values: the limit is %d", node.Line, datafile.ErrTooMany, maxCopied)
	}
	if node.Anchor != "" {
		e.open[node] = true
		defer delete(e.open, node)
	}
	for i, inner := range node.Content {
		if node.Content[i], err = e.expand(inner); err != nil {
			return nil, err
		}
	}
	if node.Kind != yaml.MappingNode {
		return node, nil
	}
	names, err := keysOf(node)
	if err != nil {
		return nil, err
	}
	return node, merge(node, names)
}

// copy gives up once the file's aliases are past their limit.
func (e *expander) copy(node *yaml.Node) *yaml.Node {
	e.copied += 1 + len(node.Value)/64
	out := *node
	out.Content = nil
	for _, inner := range node.Content {
		if e.copied > maxCopied {
			break
		}
		out.Content = append(out.Content, e.copy(inner))
	}
	return &out
}

// keysOf returns the line of each key of a mapping, which must be single values that all differ.
func keysOf(mapping *yaml.Node) (map[string]int, error) {
	lines := map[string]int{}
	for key := range Pairs(mapping) {
		switch first, repeated := lines[key.Value]; {
		case key.Kind == yaml.MappingNode:
			return nil, fmt.Errorf("line %d: put quotes around text that starts with {{", key.Line)
		case key.Kind == yaml.SequenceNode:
			return nil, fmt.Errorf("line %d: a key cannot be a list", key.Line)
		case repeated:
			return nil, fmt.Errorf("line %d: mapping key %.200q already defined at line %d", key.Line, key.Value, first)
		}
		lines[key.Value] = key.Line
	}
	return lines, nil
}

// merge replaces a mapping's << with those keys of its sources that the mapping lacks.
func merge(mapping *yaml.Node, keys map[string]int) error {
	if _, merges := keys["<<"]; !merges {
		return nil
	}
	var own, sources []*yaml.Node
	for key, value := range Pairs(mapping) {
		switch {
		case key.Tag != "!!merge":
			own = append(own, key, value)
		case value.Kind == yaml.SequenceNode:
			sources = value.Content
		default:
			sources = []*yaml.Node{value}
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << takes keys with values, or a list of those", keys["<<"])
		}
		for key, value := range Pairs(source) {
			if _, has := keys[key.Value]; !has {
				own, keys[key.Value] = append(own, key, value), key.Line
			}
		}
	}
	mapping.Content = own
	return nil
}
