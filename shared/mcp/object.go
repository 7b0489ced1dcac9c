package mcp

import (
	"encoding/json"
	"maps"

	"perch/shared/base/text"
)

// Object is a JSON object whose members stay as their sender wrote them, so
// that fields Perch has never heard of, and numbers that a float cannot hold,
// pass through. Methods that change one return a copy.
type Object map[string]json.RawMessage

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string {
	var text string
	_ = json.Unmarshal(o[name], &text) // any other type counts as absent
	return text
}

// Flag reports whether a member is true.
func (o Object) Flag(name string) bool { return string(o[name]) == "true" }

// Object returns a member that is an object, or nil.
func (o Object) Object(name string) Object {
	var member Object
	_ = json.Unmarshal(o[name], &member) // any other type counts as absent
	return member
}

// Objects returns a member that is a list of objects, or nil.
func (o Object) Objects(name string) []Object {
	var members []Object
	if json.Unmarshal(o[name], &members) != nil {
		return nil
	}
	return members
}

// With returns the object with one member set.
func (o Object) With(name string, value any) Object {
	changed := o.Without()
	changed[name] = Encode(value)
	return changed
}

// Without returns a copy of the object that lacks these members.
func (o Object) Without(names ...string) Object {
	changed := make(Object, len(o)+1)
	maps.Copy(changed, o)
	for _, name := range names {
		delete(changed, name)
	}
	return changed
}

// Encode writes a value as compact JSON on one line. It panics as text.MustJSON does.
func Encode(value any) json.RawMessage { return text.MustJSON(value) }

// ObjectOf returns the members of a value that encodes as a JSON object.
func ObjectOf(value any) (o Object) {
	_ = json.Unmarshal(Encode(value), &o) // anything else has none
	return o
}
