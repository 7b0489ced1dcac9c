package tool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/fault"
)

// decode fills in from a model's arguments. Clients often send numbers, arrays
// and objects as strings, so text that parses cleanly as the wanted type is
// taken as that. Null means absent, and unknown arguments are ignored.
func (s *Schema) decode(args json.RawMessage, in any) error {
	if absent(args) {
		args = json.RawMessage("{}")
	}
	args, err := s.conform("", args)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(args, in); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fault.Invalid(mismatch.Field, "%s cannot be %s", mismatch.Field, mismatch.Value)
		}
		return fault.Invalid("", "Invalid arguments: %v", err)
	}
	return nil
}

func absent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// conform returns value as the type that s wants, or says why it cannot be.
func (s *Schema) conform(field string, value json.RawMessage) (json.RawMessage, error) {
	if s.Type == "" {
		return value, nil
	}
	var text string
	if s.Type != "string" && value[0] == '"' && json.Unmarshal(value, &text) == nil && json.Valid([]byte(text)) {
		value = bytes.TrimSpace([]byte(text))
	}
	switch first := value[0]; {
	case s.Type == "object" && first == '{':
		return s.conformObject(field, value)
	case s.Type == "array" && first == '[':
		return s.conformArray(field, value)
	case s.Type == "string" && first == '"':
		return value, s.checkEnum(field, value)
	case s.Type == "boolean" && (first == 't' || first == 'f'):
		return value, nil
	case s.Type == "number" || s.Type == "integer":
		if n, err := strconv.ParseFloat(string(value), 64); err == nil && (s.Type == "number" || n == math.Trunc(n)) {
			return s.conformNumber(field, value, n)
		}
	}
	if field == "" {
		field = "arguments"
	}
	return nil, fault.Invalid(field, "%s must be of type %s", field, s.Type)
}

func (s *Schema) conformObject(field string, value json.RawMessage) (json.RawMessage, error) {
	if s.Properties == nil {
		return value, nil
	}
	var given map[string]json.RawMessage
	if err := json.Unmarshal(value, &given); err != nil {
		return nil, fault.Invalid(field, "Invalid arguments: %v", err)
	}
	known := []byte{'{'}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property, member := s.Properties[name], given[name]
		path := strings.TrimPrefix(field+"."+name, ".")
		required := slices.Contains(s.Required, name)
		blank := property.Type != "" && (absent(member) || !required && string(member) == `""` && (property.Type != "string" || property.Enum != nil))
		if blank || len(member) == 0 {
			if required {
				return nil, fault.Invalid(path, "%s is required", path)
			}
			continue
		}
		member, err := property.conform(path, member)
		if err != nil {
			return nil, err
		}
		known = fmt.Appendf(known, "%q:%s,", name, member)
	}
	return append(bytes.TrimSuffix(known, []byte(",")), '}'), nil
}

func (s *Schema) conformArray(field string, value json.RawMessage) (json.RawMessage, error) {
	var items []json.RawMessage
	err := json.Unmarshal(value, &items)
	if err != nil {
		return nil, fault.Invalid(field, "Invalid arguments: %v", err)
	}
	parts := make([][]byte, len(items))
	for i, item := range items {
		if parts[i], err = s.Items.conform(fmt.Sprintf("%s[%d]", field, i), item); err != nil {
			return nil, err
		}
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(","))), nil
}

func (s *Schema) conformNumber(field string, value json.RawMessage, n float64) (json.RawMessage, error) {
	switch {
	case s.Minimum != nil && n < *s.Minimum:
		return nil, fault.Invalid(field, "%s must be at least %.f", field, *s.Minimum)
	case s.Maximum != nil && n > *s.Maximum:
		return nil, fault.Invalid(field, "%s must be at most %.f", field, *s.Maximum)
	case s.Type == "integer" && bytes.ContainsAny(value, ".eE"): // 40.0, as JavaScript and Python may write it
		return strconv.AppendFloat(nil, n, 'f', 0, 64), nil
	}
	return value, nil
}

func (s *Schema) checkEnum(field string, value json.RawMessage) error {
	if s.Enum == nil {
		return nil
	}
	var text string
	if err := json.Unmarshal(value, &text); err == nil && slices.Contains(s.Enum, any(text)) {
		return nil
	}
	return fault.Invalid(field, "Invalid %s '%.200s'. Valid: %s", field, text, fault.Choices(s.Enum))
}
