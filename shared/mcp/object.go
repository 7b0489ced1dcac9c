package mcp

import (
	"encoding/json"
	"maps"

	"github.com/go-json-experiment/json/jsontext"

	"perch/shared/base/text"
)

// Object is a JSON object whose members stay as their sender wrote them, so
// that fields Perch has never heard of, and numbers that a float cannot hold,
// pass through. Each member is valid JSON, which methods therefore do not check
// again. Those that change an object return a copy, which shares its members.
type Object map[string]json.RawMessage

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string { return decodeString(text.WalkJSON(o[name])) }

// decodeString returns "" for a value of another type. It replaces what is not UTF-8.
func decodeString(value text.JSONValue) string {
	if value.First() != '"' {
		return ""
	}
	written := value.Bytes()
	decoded, _ := jsontext.AppendUnquote(make([]byte, 0, len(written)), written) // the error says only that it replaced something
	return string(decoded)
}

// Flag reports whether a member is true.
func (o Object) Flag(name string) bool { return string(o[name]) == "true" }

// Object returns a member that is an object, or nil.
func (o Object) Object(name string) Object {
	members, _ := membersOf(text.WalkJSON(o[name]), nil)
	return members
}

// Objects returns a member that is a list of objects, or nil. An item that is null gives a nil Object.
func (o Object) Objects(name string) []Object {
	list := text.WalkJSON(o[name])
	if list.First() != '[' {
		return nil
	}
	objects := []Object{}
	for _, item := range list.Entries() {
		if item.First() != '{' && item.First() != 'n' {
			return nil
		}
		members, _ := membersOf(item, nil)
		objects = append(objects, members)
	}
	return objects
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

// ObjectOf returns the members of a value that encodes as a JSON object, or nil.
func ObjectOf(value any) Object {
	members, _ := membersOf(text.WalkJSON(Encode(value)), nil)
	return members
}
