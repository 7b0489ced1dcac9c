package tool

import (
	"encoding/json"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
)

// Schema is the part of JSON Schema that every MCP client accepts: one type
// for each value, no references and no alternatives.
type Schema struct {
	// Type is empty for an argument that takes any JSON value.
	Type        string             `json:"type,omitempty"`
	Description string             `json:"description,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	Minimum     *float64           `json:"minimum,omitempty"`
	Maximum     *float64           `json:"maximum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitzero"`
	Required    []string           `json:"required,omitempty"`
}

// Object is an argument that is a JSON object of any shape, kept as sent.
type Object json.RawMessage

// Schema tells the schema generator that an Object is not a byte string.
func (Object) Schema(huma.Registry) *huma.Schema { return &huma.Schema{Type: huma.TypeObject} }

// UnmarshalJSON keeps the text.
func (o *Object) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(o).UnmarshalJSON(data) }

// MarshalJSON returns the text.
func (o Object) MarshalJSON() ([]byte, error) { return json.RawMessage(o).MarshalJSON() }

func schemaOf(t reflect.Type) *Schema {
	registry := huma.NewMapRegistry("#/", huma.DefaultSchemaNamer)
	root := plain(registry, huma.SchemaFromType(registry, t))
	if root.Properties == nil { // some model APIs refuse a root without them
		root.Properties = map[string]*Schema{}
	}
	return root
}

func plain(registry huma.Registry, from *huma.Schema) *Schema {
	description := from.Description
	if from.Ref != "" {
		from = registry.SchemaFromRef(from.Ref)
	}
	s := &Schema{
		Type: from.Type, Description: description, Enum: from.Enum,
		Minimum: from.Minimum, Maximum: from.Maximum, Required: from.Required,
	}
	if from.Items != nil {
		s.Items = plain(registry, from.Items)
	}
	for name, property := range from.Properties {
		if s.Properties == nil {
			s.Properties = map[string]*Schema{}
		}
		s.Properties[name] = plain(registry, property)
	}
	return s
}
