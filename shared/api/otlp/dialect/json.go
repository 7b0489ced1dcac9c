package dialect

import (
	"encoding/json"
	"slices"

	"perch/shared/base/text"
)

// value is a place in valid JSON. The zero value stands for one that is missing.
type value = text.JSONValue

// parse returns the object, array or string that a text holds. Any other text is taken as a string.
func parse(written string) value {
	v := text.WalkJSON([]byte(written))
	if written == "" || slices.Contains([]byte(`{["`), v.First()) && json.Valid(v.Text) {
		return v
	}
	return text.WalkJSON(text.MustJSON(written))
}

// object has the first members of a JSON object. Nothing that Perch reads has more.
type object []member

const maxMembers = 64

type member struct{ name, value value }

// membersOf gives none for a value that is no object.
func membersOf(v value) (members object) {
	if v.First() != '{' {
		return nil
	}
	for name, value := range v.Entries() {
		members = append(members, member{name: name, value: value})
		if len(members) == maxMembers {
			break
		}
	}
	return members
}

// get returns the first of these members that is not null.
func (o object) get(names ...string) value {
	for _, name := range names {
		for _, m := range o {
			quoted := m.name.Bytes()
			if string(quoted[1:len(quoted)-1]) == name && m.value.First() != 'n' {
				return m.value
			}
		}
	}
	return value{}
}

func (o object) text(names ...string) string { return o.get(names...).String() }

func exists(v value) bool { return v.First() != 0 }

// inside returns what lies at a path of members in a text, as a text, or "".
func inside(written string, path ...string) string {
	v := parse(written)
	for _, name := range path {
		v = membersOf(v).get(name)
	}
	return v.String()
}

// jsonOf returns arguments or a result as JSON, whether a text is JSON or plain.
func (r *record) jsonOf(written string) json.RawMessage {
	if written == "" {
		return nil
	}
	if len(written) <= maxContent && json.Valid([]byte(written)) {
		return json.RawMessage(written)
	}
	return text.MustJSON(r.bounded("A tool's arguments or result", written, maxContent))
}
