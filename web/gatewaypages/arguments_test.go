package gatewaypages

import (
	"encoding/json"
	"testing"

	"perch/shared/base/fault"
	"perch/shared/mcp"
)

func TestConsoleSeesThroughOptionalAndNamedTypes(t *testing.T) {
	for property, want := range map[string]string{
		`{"anyOf": [{"type": "integer"}, {"type": "null"}]}`:   "integer",
		`{"type": ["string", "null"]}`:                         "string",
		`{"$ref": "#/$defs/Order"}`:                            "choice",
		`{"anyOf": [{"type": "integer"}, {"type": "string"}]}`: "json",
		`{"$ref": "#/$defs/Missing"}`:                          "json",
		`true`:                                                 "json",
	} {
		fields := argumentFields(json.RawMessage(`{"$defs": {"Order": {"enum": ["new", "old"]}}, "properties": {"x": ` + property + `}}`))
		if len(fields) != 1 || fields[0].Kind != want {
			t.Errorf("%s gives %+v, want a field of kind %s", property, fields, want)
		}
	}
}

// Whatever a server's schema and a person's typing, the console sends JSON or names a field.
func FuzzConsoleForm(f *testing.F) {
	f.Add(`{"required":["n"],"properties":{"n":{"type":"number"},"s":{"type":["string","null"]}}}`, "1e3")
	f.Add(`{"properties":{"r":{"$ref":"#/properties/r"},"e":{"enum":[1,"1"]}}}`, `{"a":`)
	f.Add(`{"properties":[1,2],"required":7}`, "")
	f.Fuzz(func(t *testing.T, schema, typed string) {
		arguments, err := typedArguments(argumentFields(json.RawMessage(schema)), func(string) string { return typed })
		if refusal, ok := fault.As(err); err != nil && (!ok || refusal.Field == "") {
			t.Errorf("the refusal names no field: %v", err)
		}
		if err == nil && !json.Valid(mcp.Encode(arguments)) {
			t.Errorf("the arguments are not JSON: %s", arguments)
		}
	})
}
