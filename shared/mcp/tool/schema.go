package tool

import (
	"encoding/json"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"perch/shared/base/input"
)

// Schema describes a tool's arguments, and decodes them.
type Schema = input.Schema

// Object is an argument that is a JSON object of any shape, kept as sent.
type Object json.RawMessage

// Schema tells the schema generator that an Object is not a byte string.
func (Object) Schema(huma.Registry) *huma.Schema { return &huma.Schema{Type: huma.TypeObject} }

// UnmarshalJSON keeps the text.
func (o *Object) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(o).UnmarshalJSON(data) }

// MarshalJSON returns the text.
func (o Object) MarshalJSON() ([]byte, error) { return json.RawMessage(o).MarshalJSON() }

func schemaOf(t reflect.Type) *Schema {
	root := input.SchemaOf(t)
	if root.Properties == nil { // some model APIs refuse a root without them
		root.Properties = map[string]*Schema{}
	}
	return root
}
