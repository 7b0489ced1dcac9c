package yamlfile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/datafile"
)

// maxEncoded bounds the keys and values that one edit writes anew. The encoder keeps about 1 KB for each.
const maxEncoded = 100_000

var errTooMuchToWrite = fmt.Errorf("more than %d keys and values would be written anew; edit the file's text instead", maxEncoded)

// Edit returns the file after change has altered its one document, with comments
// and order kept. A file that holds nothing starts as an empty mapping.
//
// The encoder drops blank lines and spacing, so only the entries that changed
// go through it. Where that would not mean the same, the whole file does.
func Edit(data []byte, change func(root *yaml.Node) error) ([]byte, error) {
	docs, err := parseDocuments(data)
	if err := cmp.Or(err, onlyOne(docs)); err != nil {
		return nil, err
	}
	return edit(data, docs, 0, clone, change)
}

// EditAt is Edit for a change that alters only the nodes on one path, and so
// needs no copy of the others. In a file of several documents, the path starts
// with a document's index, and change gets that document and the rest of the path.
func EditAt(data []byte, path []string, change func(root *yaml.Node, path []string) error) ([]byte, error) {
	docs, err := parseDocuments(data)
	if err != nil {
		return nil, err
	}
	index := 0
	if len(docs) > 1 {
		if len(path) == 0 || datafile.Index(path[0]) < 0 || datafile.Index(path[0]) >= len(docs) {
			return nil, fmt.Errorf("the file has %d documents; to add one, edit its text", len(docs))
		}
		index, path = datafile.Index(path[0]), path[1:]
	}
	remember := func(root *yaml.Node) *yaml.Node { return clonePath(root, path) }
	return edit(data, docs, index, remember, func(root *yaml.Node) error { return change(root, path) })
}

func edit(data []byte, docs []*yaml.Node, index int, remember func(*yaml.Node) *yaml.Node, change func(*yaml.Node) error) ([]byte, error) {
	if len(docs) == 0 {
		return begin(data, change)
	}
	root := docs[index].Content[0]
	before := remember(root)
	if err := change(root); err != nil {
		return nil, err
	}
	meaning := digest(docs)
	s := splicer{lines: slices.Collect(strings.Lines(string(data))), indent: indentOf(before)}
	spliced := s.mapping(before, root) || s.sequence(before, root)
	if s.err != nil {
		return nil, s.err
	}
	// The whole is encoded first, so that a large tree is not kept while another is parsed.
	whole, err := encode(s.indent, docs...)
	if text := []byte(strings.Join(s.lines, "")); spliced && means(text, meaning) {
		return text, nil
	}
	if err == nil && !means([]byte(whole), meaning) {
		return nil, errors.New("the file cannot be written again without changing another value; edit its text instead")
	}
	return []byte(whole), err
}

// begin adds the first keys to a file that has at most comments.
func begin(data []byte, change func(*yaml.Node) error) ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	if err := change(root); err != nil || len(root.Content) == 0 {
		return data, err
	}
	if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		data = append(slices.Clip(data), '\n')
	}
	text, err := encode(2, root)
	return append(slices.Clip(data), text...), err
}

func clone(node *yaml.Node) *yaml.Node {
	out := *node
	out.Content = nil
	for _, child := range node.Content {
		out.Content = append(out.Content, clone(child))
	}
	return &out
}

// clonePath copies the nodes on a path, and shares the others.
func clonePath(node *yaml.Node, path []string) *yaml.Node {
	out := *node
	out.Content = slices.Clone(node.Content)
	if len(path) > 0 {
		if i := slices.Index(out.Content, Child(node, path[0])); i >= 0 {
			out.Content[i] = clonePath(out.Content[i], path[1:])
		}
	}
	return &out
}

// Child returns what a key names in a mapping, or an index in a list, or nil.
func Child(node *yaml.Node, key string) *yaml.Node {
	if i := datafile.Index(key); node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
		return node.Content[i]
	}
	return Lookup(node, key)
}

// digest is the same for documents that differ only in layout, quotes and comments.
func digest(docs []*yaml.Node) string {
	sum := sha256.New()
	for _, doc := range docs {
		addToDigest(sum, doc.Content[0])
	}
	return string(sum.Sum(nil))
}

func addToDigest(sum hash.Hash, node *yaml.Node) {
	tag, value := node.ShortTag(), node.Value
	if tag == "!!null" && node.Kind == yaml.ScalarNode {
		value = ""
	}
	fmt.Fprintln(sum, tag, node.Anchor, len(node.Content), len(value), value)
	for _, child := range node.Content {
		addToDigest(sum, child)
	}
}

func means(text []byte, meaning string) bool {
	docs, err := decodeDocuments(text)
	return err == nil && digest(docs) == meaning
}

func encode(indent int, nodes ...*yaml.Node) (string, error) {
	if count(nodes) > maxEncoded {
		return "", errTooMuchToWrite
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(limited{&out})
	encoder.SetIndent(indent)
	for _, node := range nodes {
		prepare(node, false)
		if err := encoder.Encode(node); err != nil {
			return "", plain(err)
		}
	}
	return out.String(), nil
}

// limited stops the encoder where indentation would multiply a text's size.
type limited struct{ text *strings.Builder }

const maxEncodedBytes = 17 << 20

var errTooLong = errors.New("the result is too large")

func (l limited) Write(p []byte) (int, error) {
	if l.text.Len() > maxEncodedBytes {
		return 0, errTooLong
	}
	return l.text.Write(p)
}

func count(nodes []*yaml.Node) int {
	n := len(nodes)
	for _, node := range nodes {
		n += count(node.Content)
	}
	return n
}

// prepare keeps the encoder from writing << as !!merge <<, and an empty value between braces as empty text.
func prepare(node *yaml.Node, inFlow bool) {
	if node.Tag == "!!merge" {
		node.Tag = ""
	}
	if inFlow && node.Tag == "!!null" && node.Value == "" {
		node.Value = "null"
	}
	for _, child := range node.Content {
		prepare(child, inFlow || node.Style&yaml.FlowStyle != 0)
	}
}
