package document

import (
	"encoding/json"
	"errors"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/base/text"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"perch/localdev/config/datafile"
	"perch/localdev/config/yamlfile"
)

type yamlNode struct{ *yaml.Node }

// yamlDocuments is a file of several documents, read as a list of them.
type yamlDocuments struct{ yamlNode }

func readYAML(source string) (node, error) {
	docs, err := yamlfile.ParseAll([]byte(source))
	switch {
	case err != nil || len(docs) == 0:
		return decodedNode{}, err
	case len(docs) == 1:
		return yamlNode{docs[0]}, nil
	}
	return yamlDocuments{yamlNode{&yaml.Node{Kind: yaml.SequenceNode, Content: docs}}}, nil
}

// find also takes a key with no document's index, if only one document has it.
func (d yamlDocuments) find(steps []step) (place, error) {
	if len(steps) == 0 || datafile.Index(steps[0].name) >= 0 {
		return place{node: d, rest: steps}.find(), nil
	}
	var first place
	matches := 0
	for index, doc := range d.entries() {
		if found := (place{node: doc, path: []step{{name: index, index: true}}, rest: steps}).find(); len(found.rest) == 0 {
			matches++
			if matches == 1 {
				first = found
			}
		}
	}
	if matches != 1 {
		example := spell(append([]step{{name: "0", index: true}}, steps...))
		return place{}, fault.Invalid("key", "The file has %d documents, and %d of them have %s. Start the key with a document's index, as in %s", len(d.Content), matches, spell(steps), example)
	}
	return first, nil
}

func (n yamlNode) shape() shape {
	switch {
	case n.Kind == yaml.MappingNode:
		return object
	case n.Kind == yaml.SequenceNode:
		return list
	case n.Tag == "!!null":
		return null
	}
	return single
}

func (n yamlNode) entries() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		for key, value := range yamlfile.Pairs(n.Node) {
			if !yield(key.Value, yamlNode{value}) {
				return
			}
		}
		for i := 0; n.Kind == yaml.SequenceNode && i < len(n.Content); i++ {
			if !yield(strconv.Itoa(i), yamlNode{n.Content[i]}) {
				return
			}
		}
	}
}

// lastZero matches a decimal that loses a digit as a number. YAML needs no quotes around text, so it may be a version.
var lastZero = regexp.MustCompile(`\.\d+0$`)

func (n yamlNode) encode(limit int) (json.RawMessage, error) {
	if !fits(n, &limit) {
		return nil, errTooLarge
	}
	value, err := yamlfile.Value(n.Node)
	if err != nil {
		return nil, fault.Invalid("path", "not valid YAML: %v", err)
	}
	return text.JSON(datafile.ReplaceAll(value, func(number json.Number) any {
		if lastZero.MatchString(string(number)) {
			return string(number)
		}
		return number
	}))
}

func setYAML(source string, path []string, value hujson.Value) (string, error) {
	result, err := yamlfile.EditAt([]byte(source), path, func(at *yaml.Node, path []string) error {
		for i, key := range path {
			child := yamlfile.Child(at, key)
			last := i == len(path)-1
			switch {
			case child == nil && (at.Kind == yaml.AliasNode || !last):
				return errors.New(strings.Join(path[:i+1], ".") + " comes from an anchor that other keys may share; set it there")
			case child == nil:
				child = new(yaml.Node)
				if at.Kind == yaml.MappingNode {
					at.Content = append(at.Content, yamlfile.String(key))
				}
				at.Content = append(at.Content, child)
			}
			at = child
		}
		replaceYAML(at, toYAML(value))
		return nil
	})
	return string(result), err
}

// replaceYAML keeps the old node's comments, anchor and, where it suits the new value, style.
func replaceYAML(old, node *yaml.Node) {
	node.HeadComment, node.LineComment, node.FootComment, node.Anchor = old.HeadComment, old.LineComment, old.FootComment, old.Anchor
	const quoted = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	switch {
	case node.Kind != yaml.ScalarNode && node.Kind == old.Kind && len(old.Content) > 0:
		node.Style = old.Style & yaml.FlowStyle
	case node.Tag == "!!str" && old.Style&quoted != 0 && !strings.Contains(node.Value, "\n"):
		node.Style = old.Style & quoted
	case old.Tag == "!!timestamp" && (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).ShortTag() == old.Tag:
		node.Tag, node.Style = old.Tag, 0
	}
	*old = *node
}

func toYAML(value hujson.Value) *yaml.Node {
	switch v := value.Value.(type) {
	case *hujson.Object:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, m := range v.Members {
			node.Content = append(node.Content, toYAML(m.Name), toYAML(m.Value))
		}
		return node
	case *hujson.Array:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Elements {
			node.Content = append(node.Content, toYAML(item))
		}
		return node
	}
	literal := value.Value.(hujson.Literal)
	if literal.Kind() == '"' {
		return yamlfile.String(literal.String())
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(literal)}
}
