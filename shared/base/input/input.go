// Package input reads the JSON that callers send, for REST and MCP alike. It
// takes a value however it is spelled, so long as the spelling can mean only one
// thing, and counts entries before it decodes them. What a value may be is for
// the domains to say.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1" // encoding/json's next version, which reads twice as fast

	"perch/shared/base/fault"
	"perch/shared/base/text"
)

// MaxEntries bounds the items of the lists and the members of the maps in one
// input, together. A value that is kept as JSON, such as metadata, counts as one.
const MaxEntries = 20_000

// MaxValues bounds the keys and values of JSON that may be decoded into maps,
// which takes up to a few hundred bytes for each, however short it is written.
const MaxValues = 250_000

// schemas holds a *Schema for each type that Decode has filled.
var schemas sync.Map

// Decode fills a pointer from a request's body, or from the part of one that
// errors call name. Unknown members are ignored, and the type's tags are not enforced.
func Decode(name string, data []byte, into any) error {
	r := reader{name: name}
	return r.decode(schemaFor(into), data, into)
}

// DecodeKnown is Decode for a body in which a mistyped name must not pass for
// an absent one. It refuses a member that the type lacks, unless that is among ignored.
func DecodeKnown(name string, data []byte, into any, ignored ...string) error {
	if err := Decode(name, data, into); err != nil {
		return err
	}
	schema, object := schemaFor(into), unwrap(text.WalkJSON(data))
	if object.First() != '{' {
		return nil
	}
	for written := range object.Entries() {
		if schema.ownName(written.String()) == "" && !slices.Contains(ignored, strings.ToLower(written.String())) {
			return fault.Invalid("", "%s has the unknown field %.100q; it takes %s", name, written.String(), strings.Join(schema.names, ", "))
		}
	}
	return nil
}

// DecodeStrict is Decode for what people write and keep. At any depth, it refuses a
// member that the type lacks or that is given twice. A null list or map is an empty one.
func DecodeStrict(name string, data []byte, into any) error {
	r := reader{name: name, strict: true}
	return r.decode(schemaFor(into), data, into)
}

func schemaFor(into any) *Schema {
	t := reflect.TypeOf(into).Elem()
	schema, known := schemas.Load(t)
	if !known {
		schema = SchemaOf(t)
		schemas.Store(t, schema)
	}
	return schema.(*Schema)
}

// DecodeArguments fills a pointer from a tool's arguments, and enforces the
// schema, which is all that a model was told. Null means absent.
func (s *Schema) DecodeArguments(args []byte, into any) error {
	if len(args) == 0 || string(args) == "null" {
		args = []byte("{}")
	}
	r := reader{name: "arguments", enforce: true}
	return r.decode(s, args, into)
}

// reader writes an input again, in the one spelling that encoding/json takes.
type reader struct {
	name    string
	enforce bool
	strict  bool
	out     []byte
	entries int
}

func (r *reader) decode(s *Schema, data []byte, into any) error {
	if !utf8.Valid(data) {
		return fault.Invalid("", "%s is not UTF-8", r.name)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](syntaxError(data)); ok {
		return fault.Invalid("", "%s is not valid JSON: %v (at byte %d)", r.name, syntax, syntax.Offset)
	}
	r.out = make([]byte, 0, len(data))
	if err := r.value(s, "", text.WalkJSON(data)); err != nil {
		return err
	}
	err := json.Unmarshal(r.out, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fault.Invalid(mismatch.Field, "%s cannot be %.100s", mismatch.Field, mismatch.Value)
	}
	if _, refused := fault.As(err); err != nil && !refused {
		return fault.Invalid("", "%s is not valid: %.300v", r.name, err)
	}
	return err
}

func syntaxError(data []byte) error {
	if json.Valid(data) {
		return nil
	}
	return json.Unmarshal(data, new(struct{}))
}

var typeNames = map[string]string{
	"string": "a string", "boolean": "true or false", "array": "an array", "object": "an object", "number": "a number", "integer": "a whole number",
}

var emptyValues = map[string]string{"array": "[]", "object": "{}"}

func (r *reader) mismatch(field, want string, v text.JSONValue) error {
	if field == "" {
		return fault.Invalid("", "%s must be %s", r.name, want)
	}
	got := map[byte]string{'{': "an object", '[': "an array"}[v.First()]
	if got == "" {
		got = text.Chars(string(v.Bytes()), 40)
	}
	return fault.Invalid(field, "%s must be %s, not %s", field, want, got)
}

func (r *reader) value(s *Schema, field string, v text.JSONValue) error {
	if s.Type == "object" || s.Type == "array" {
		v = unwrap(v)
	}
	switch first := v.First(); {
	case s.Type == "object" && first == '{' && s.Properties != nil:
		return r.members(s, field, v)
	case s.Type == "object" && first == '{' && s.values != nil:
		return r.collection(s.values, field, v)
	case s.Type == "array" && first == '[':
		if n := v.Len(); s.maxItems != nil && n > *s.maxItems {
			return fault.Invalid(field, "%s has %d entries; the limit is %d", field, n, *s.maxItems)
		}
		return r.collection(s.Items, field, v)
	case first == 'n' && r.strict && emptyValues[s.Type] != "":
		r.out = append(r.out, emptyValues[s.Type]...)
		return nil
	case s.Type == "", s.Loose, s.Type == "object" && first == '{', first == 'n' && !r.enforce:
		r.out = append(r.out, v.Bytes()...)
		return nil
	}
	spelled, want := s.respell(field, v)
	if spelled == nil {
		return r.mismatch(field, want, v)
	}
	r.out = append(r.out, spelled...)
	if r.enforce {
		return s.check(field, spelled)
	}
	return nil
}

// unwrap returns the object or array that a string holds, as clients often send them, or else v.
func unwrap(v text.JSONValue) text.JSONValue {
	if v.First() != '"' {
		return v
	}
	inner := text.WalkJSON([]byte(v.String()))
	if (inner.First() == '{' || inner.First() == '[') && json.Valid(inner.Text) {
		return inner
	}
	return v
}

// members writes the members that the schema has.
func (r *reader) members(s *Schema, field string, object text.JSONValue) error {
	given := map[string]text.JSONValue{}
	for written, member := range object.Entries() {
		spelled := written.String()
		name := s.ownName(spelled)
		if r.strict && (name == "" || given[name].First() != 0) {
			return s.refuseMember(field, spelled)
		}
		if name == spelled || given[name].First() == 0 {
			given[name] = member
		}
	}
	r.out = append(r.out, '{')
	for _, name := range s.names {
		property, member := s.member(name), given[name]
		required := r.enforce && slices.Contains(s.Required, name)
		if property == nil || !required && member.First() == 0 {
			continue
		}
		path := strings.TrimPrefix(field+"."+name, ".")
		if r.absent(property, member, required) {
			if required {
				return fault.Invalid(path, "%s is required", path)
			}
			continue
		}
		if property.Type == "" && hasTooManyValues(member) {
			return fault.TooLarge(path, "%s has too many keys and values; the limit is %d", path, MaxValues)
		}
		r.out = append(strconv.AppendQuote(r.out, name), ':')
		if err := r.value(property, path, member); err != nil {
			return err
		}
		r.out = append(r.out, ',')
	}
	r.out = append(bytes.TrimSuffix(r.out, []byte(",")), '}')
	return nil
}

// refuseMember is for a member that is unknown, or repeated in another spelling.
func (s *Schema) refuseMember(field, spelled string) error {
	path := strings.TrimPrefix(field+"."+text.Chars(spelled, 100), ".")
	if name := s.ownName(spelled); name != "" {
		return fault.Invalid(path, "%s is given twice", name)
	}
	return fault.Invalid(path, "%.100q is unknown here; the names are %s", spelled, strings.Join(s.names, ", "))
}

func hasTooManyValues(v text.JSONValue) bool {
	values := 0
	for range text.JSONTokens(v.Bytes()) {
		values++
	}
	return values > MaxValues
}

// absent reports whether a member says nothing. An empty string does so where it
// can be no value, as when a script fills in a variable that is not set.
func (r *reader) absent(s *Schema, member text.JSONValue, required bool) bool {
	switch {
	case member.First() == 0, s.foreign && member.First() == '[':
		return true
	case s.Type == "":
		return false
	case member.First() == 'n':
		return r.enforce
	}
	isText := s.Type == "string" && !s.isTime && (s.Enum == nil || !r.enforce)
	return string(member.Bytes()) == `""` && !isText && !required
}

// collection writes a list or a map, whose entries all have one schema.
func (r *reader) collection(each *Schema, field string, v text.JSONValue) error {
	r.entries += v.Len()
	if r.entries > MaxEntries {
		return fault.TooLarge(field, "%s has too many entries; the limit for all lists and maps together is %d", field, MaxEntries)
	}
	r.out = append(r.out, v.First())
	i := 0
	for name, entry := range v.Entries() {
		path := fmt.Sprintf("%s[%d]", field, i)
		if v.First() == '{' {
			path = fmt.Sprintf("%s.%.200s", field, name)
			r.out = append(append(r.out, name.Bytes()...), ':')
		}
		if err := r.value(each, path, entry); err != nil {
			return err
		}
		r.out = append(r.out, ',')
		i++
	}
	r.out = append(bytes.TrimSuffix(r.out, []byte(",")), v.Text[v.End-1])
	return nil
}

// check enforces enum, minimum and maximum.
func (s *Schema) check(field string, spelled []byte) error {
	if s.Enum == nil && s.Minimum == nil && s.Maximum == nil {
		return nil
	}
	value := text.WalkJSON(spelled).String()
	n, _ := strconv.ParseFloat(value, 64) // only numbers have bounds
	switch {
	case s.Enum != nil && s.Type == "string" && !slices.Contains(s.Enum, any(value)):
		return fault.Invalid(field, "Invalid %s '%.200s'. Valid: %s", field, value, fault.Choices(s.Enum))
	case s.Minimum != nil && n < *s.Minimum:
		return fault.Invalid(field, "%s must be at least %.f", field, *s.Minimum)
	case s.Maximum != nil && n > *s.Maximum:
		return fault.Invalid(field, "%s must be at most %.f", field, *s.Maximum)
	}
	return nil
}
