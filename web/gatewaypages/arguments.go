package gatewaypages

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// argumentField is the control for one property of a tool's input schema.
type argumentField struct {
	Name, Description string
	// Kind is string, number, integer, choice, or json for all else.
	Kind string
	// Type is what the schema asks for, in words.
	Type     string
	Required bool
	Default  string
	Choices  []argumentChoice
}

type argumentChoice struct {
	// Value is JSON, so that "1" and 1 stay apart.
	Value, Label string
}

// Input is the control's name in the form, clear of the form's own fields.
func (f argumentField) Input() string { return "argument." + f.Name }

// argumentFields gives a control for each property, in the schema's order.
func argumentFields(schema json.RawMessage) (fields []argumentField) {
	var root mcp.Object
	var required []string
	// The gateway lists only schemas in which both have the right type, or are absent.
	_ = json.Unmarshal(schema, &root)
	_ = json.Unmarshal(root["required"], &required)
	properties := root.Object("properties")
	for _, name := range memberNames(root["properties"]) {
		field := newArgumentField(root, properties.Object(name))
		field.Name, field.Required = name, slices.Contains(required, name)
		fields = append(fields, field)
	}
	return fields
}

func memberNames(object json.RawMessage) (names []string) {
	dec := json.NewDecoder(bytes.NewReader(object))
	for _, err := dec.Token(); err == nil && dec.More(); err = dec.Decode(new(json.RawMessage)) {
		if token, _ := dec.Token(); token != nil {
			names = append(names, fmt.Sprint(token))
		}
	}
	return names
}

func newArgumentField(root, property mcp.Object) argumentField {
	shape := plainShape(root, property)
	field := argumentField{
		Description: cmp.Or(property.Text("description"), shape.Text("description")),
		Kind:        "json", Type: shape.Text("type"), Default: plainValue(property["default"]),
	}
	var choices []json.RawMessage
	if json.Unmarshal(shape["enum"], &choices) != nil && field.Type == "boolean" {
		choices = []json.RawMessage{[]byte("true"), []byte("false")}
	}
	for _, choice := range choices {
		field.Choices = append(field.Choices, argumentChoice{Value: string(choice), Label: plainValue(choice)})
	}
	switch {
	case len(choices) > 0:
		field.Kind = "choice"
	case field.Type == "string" || field.Type == "number" || field.Type == "integer":
		field.Kind = field.Type
	}
	return field
}

// plainShape sees through the ways in which generators write an optional or a
// named type.
func plainShape(root, property mcp.Object) mcp.Object {
	options := slices.DeleteFunc(slices.Concat(property.Objects("anyOf"), property.Objects("oneOf")),
		func(option mcp.Object) bool { return option.Text("type") == "null" })
	if len(options) == 1 {
		property = options[0]
	}
	if path := strings.Split(property.Text("$ref"), "/"); len(path) == 3 && path[0] == "#" {
		property = root.Object(path[1]).Object(path[2])
	}
	var types []string
	if json.Unmarshal(property["type"], &types) == nil {
		types = slices.DeleteFunc(types, func(t string) bool { return t == "null" })
		if len(types) == 1 {
			return property.With("type", types[0])
		}
	}
	return property
}

func plainValue(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}

// consistsOf reports whether text is not empty and has only these characters.
func consistsOf(text, chars string) bool { return text != "" && strings.Trim(text, chars) == "" }

// typedArguments turns a filled form into a call's arguments. A blank field is left out.
func typedArguments(fields []argumentField, value func(string) string) (mcp.Object, error) {
	arguments := mcp.Object{}
	for _, field := range fields {
		typed := strings.ReplaceAll(value(field.Input()), "\r\n", "\n")
		text := strings.TrimSpace(typed)
		isJSON := json.Valid([]byte(text))
		switch {
		case field.Kind == "string" && (typed != "" || field.Required):
			arguments[field.Name] = mcp.Encode(typed)
		case text == "" && field.Required:
			return nil, fault.Invalid(field.Input(), "%s is required", field.Name)
		case text == "":
		case field.Kind == "integer" && (!isJSON || !consistsOf(text, "-0123456789")):
			return nil, fault.Invalid(field.Input(), "%s must be a whole number, such as 1200", field.Name)
		case field.Kind == "number" && (!isJSON || !consistsOf(text, "-+.eE0123456789")):
			return nil, fault.Invalid(field.Input(), "%s must be a number, such as 0.5", field.Name)
		case !isJSON:
			return nil, fault.Invalid(field.Input(), `%s must be JSON, such as ["a", "b"] or {"a": 1}`, field.Name)
		default:
			arguments[field.Name] = json.RawMessage(text)
		}
	}
	return arguments, nil
}
