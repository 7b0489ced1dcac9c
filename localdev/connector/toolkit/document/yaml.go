package document

import (
	"errors"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"perch/localdev/config/datafile"
	"perch/localdev/config/yamlfile"
)

func decodeYAML(source string) (any, error) {
	root, err := yamlfile.Parse([]byte(source))
	if err != nil {
		return nil, err
	}
	return yamlfile.Value(root)
}

func setYAML(source string, path []string, value hujson.Value) (string, error) {
	result, err := yamlfile.Edit([]byte(source), func(at *yaml.Node) error {
		for i, key := range path {
			child := yamlfile.Lookup(at, key)
			last := i == len(path)-1
			switch {
			case at.Kind == yaml.SequenceNode && datafile.Index(key) < len(at.Content):
				child = at.Content[datafile.Index(key)]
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
