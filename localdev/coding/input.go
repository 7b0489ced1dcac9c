package coding

import (
	"bytes"
	"encoding/json"
)

// Input is all that a client gives a hook.
type Input struct {
	Fields
	// Args follow the client's name in the hook's command line.
	Args   []string
	Getenv func(string) string
	// Ancestors, unless nil, gives the processes that the hook runs under, the nearest first.
	Ancestors func() []Process
}

// Fields is a JSON object.
type Fields map[string]json.RawMessage

// get returns the zero T for a field that is missing or has another type, since clients change monthly.
func get[T any](in Fields, name string) (value T) {
	if in[name] == nil || json.Unmarshal(in[name], &value) != nil {
		return *new(T)
	}
	return value
}

func (in Fields) has(name string) bool { return in[name] != nil }

func (in Fields) text(name string) string { return get[string](in, name) }

// object returns the fields of a member, even one that is wrapped in a string.
func (in Fields) object(name string) Fields { return fieldsOf(in[name]) }

// Unquoted returns the text inside a JSON string, in which some clients wrap a tool's input and output, and any other value as it is.
func Unquoted(value json.RawMessage) []byte {
	var text string
	if bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}

func fieldsOf(value json.RawMessage) (in Fields) {
	_ = json.Unmarshal(Unquoted(value), &in) // a value of another shape has no fields
	return in
}
