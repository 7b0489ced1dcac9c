package yamlfile

import (
	"bytes"

	"go.yaml.in/yaml/v3"
)

// Edit returns the file after change has altered its document. Comments and
// order are kept. A file that holds nothing starts as an empty mapping.
func Edit(data []byte, change func(root *yaml.Node) error) ([]byte, error) {
	doc, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if doc == nil {
		doc = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
		if len(bytes.TrimSpace(data)) > 0 {
			out.Write(bytes.TrimRight(data, "\r\n"))
			out.WriteByte('\n')
		}
	}
	if err := change(doc.Content[0]); err != nil {
		return nil, err
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(doc); err != nil {
		return nil, plain(err)
	}
	return out.Bytes(), nil
}
