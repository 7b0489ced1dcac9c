package input

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Schema is the part of JSON Schema that every MCP client accepts: one type
// for each value, no references and no alternatives.
type Schema struct {
	// Type is empty for a value that may be any JSON.
	Type        string             `json:"type,omitempty"`
	Description string             `json:"description,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	Minimum     *float64           `json:"minimum,omitempty"`
	Maximum     *float64           `json:"maximum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitzero"`
	Required    []string           `json:"required,omitempty"`
	// Loose makes the Type of an object only advice: any other value is kept as it is.
	Loose bool `json:"-"`

	// unlisted has the members that are read, but not worth a model's attention: those that are only read or only written.
	unlisted map[string]*Schema
	// names are the keys of Properties and unlisted, in order.
	names []string
	// spellings has each of names under itself, and without its underscores.
	spellings map[string]string
	// values is the schema of a map's members.
	values   *Schema
	maxItems *int
	isTime   bool
	// foreign marks a member of another program's format, which some give a list where Perch takes an object.
	foreign bool
}

// SchemaOf describes a type that does not contain itself. Fields without
// omitempty are required, and the tags doc, enum, minimum, maximum and maxItems describe them.
func SchemaOf(t reflect.Type) *Schema {
	registry := huma.NewMapRegistry("#/", func(t reflect.Type, _ string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		return t.PkgPath() + " " + t.String()
	})
	return plain(registry, huma.SchemaFromType(registry, t))
}

func plain(registry huma.Registry, from *huma.Schema) *Schema {
	description := from.Description
	if from.Ref != "" {
		from = registry.SchemaFromRef(from.Ref)
	}
	s := &Schema{
		Type: from.Type, Description: description, Enum: from.Enum, Minimum: from.Minimum, Maximum: from.Maximum, Required: from.Required,
		names: slices.Sorted(maps.Keys(from.Properties)), maxItems: from.MaxItems, isTime: from.Format == "date-time",
	}
	if from.Items != nil {
		s.Items = plain(registry, from.Items)
	}
	if values, isMap := from.AdditionalProperties.(*huma.Schema); isMap {
		s.values = plain(registry, values)
	}
	for name, property := range from.Properties {
		if s.Properties == nil {
			s.Properties, s.unlisted, s.spellings = map[string]*Schema{}, map[string]*Schema{}, map[string]string{}
		}
		s.spellings[name], s.spellings[strings.ReplaceAll(name, "_", "")] = name, name
		if property.ReadOnly || property.WriteOnly {
			s.unlisted[name] = plain(registry, property)
			s.unlisted[name].foreign = property.WriteOnly
		} else {
			s.Properties[name] = plain(registry, property)
		}
	}
	return s
}

func (s *Schema) member(name string) *Schema { return cmp.Or(s.Properties[name], s.unlisted[name]) }

// ownName returns the member that a name stands for, in any case or in camelCase, or "".
func (s *Schema) ownName(written string) string {
	if s.member(written) != nil {
		return written
	}
	name := s.spellings[strings.ToLower(written)]
	if s.member(name) == nil {
		return ""
	}
	return name
}
