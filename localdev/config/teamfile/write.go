package teamfile

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
	"perch/shared/base/text"
)

const header = "# A Perch workspace, for `perch apply`. Variables are read from its environment.\n"

// FromJSON writes a configuration as YAML, in the same order.
func FromJSON(configuration []byte) ([]byte, error) {
	out := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(nodeOf(text.WalkJSON(configuration))); err != nil {
		return nil, fmt.Errorf("write the configuration: %w", err)
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func nodeOf(value text.JSONValue) *yaml.Node {
	switch value.First() {
	case '{':
		node := &yaml.Node{Kind: yaml.MappingNode}
		for key, member := range value.Entries() {
			node.Content = append(node.Content, yamlfile.String(key.String()), nodeOf(member))
		}
		return node
	case '[':
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value.Entries() {
			node.Content = append(node.Content, nodeOf(item))
		}
		return node
	case '"':
		return yamlfile.String(value.String())
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(value.Bytes())}
}
