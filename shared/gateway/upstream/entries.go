package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"perch/shared/mcp"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
)

// parse checks one entry of a list, as strictly as the official clients do.
func (l listing) parse(data json.RawMessage, seen map[string]bool) (mcp.Object, error) {
	var entry mcp.Object
	if json.Unmarshal(data, &entry) != nil {
		return nil, errors.New("is not an object")
	}
	// Some servers write null for what is absent, which strict clients refuse.
	maps.DeleteFunc(entry, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	key := entry.Text(l.key)
	switch {
	case key == "":
		return entry, fmt.Errorf("has no %s", l.key)
	case seen[key]:
		return entry, errors.New("is listed twice")
	}
	if err := l.check(entry); err != nil {
		return entry, err
	}
	seen[key] = true
	return entry, nil
}

// described holds the fields that every kind of entry may have.
type described struct {
	Name        string       `json:"name"`
	Title       string       `json:"title"`
	Description string       `json:"description"`
	Meta        mcp.Object   `json:"_meta"`
	Icons       []mcpgo.Icon `json:"icons"`
}

func checkTool(entry mcp.Object) error {
	type schema struct {
		Type       json.RawMessage `json:"type"`
		Properties mcp.Object      `json:"properties"`
		Required   []string        `json:"required"`
	}
	var tool struct {
		described
		Input       schema               `json:"inputSchema"`
		Output      schema               `json:"outputSchema"`
		Execution   mcp.Object           `json:"execution"`
		Annotations mcpgo.ToolAnnotation `json:"annotations"`
	}
	if err := fits(entry, &tool); err != nil {
		return err
	}
	if string(tool.Input.Type) != `"object"` {
		return errors.New(`has no inputSchema of type "object"`)
	}
	return nil
}

func checkPrompt(entry mcp.Object) error { return fits(entry, &mcpgo.Prompt{}) }

func checkResource(entry mcp.Object) error {
	if entry["name"] == nil {
		return errors.New("has no name")
	}
	return fits(entry, &struct {
		described
		MimeType    string     `json:"mimeType"`
		Size        float64    `json:"size"`
		Annotations mcp.Object `json:"annotations"`
	}{})
}

func fits(entry mcp.Object, shape any) error {
	err := json.Unmarshal(mcp.Encode(entry), shape)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("has a value of the wrong type (%s) in %s", mismatch.Value, mismatch.Field)
	}
	return err
}
