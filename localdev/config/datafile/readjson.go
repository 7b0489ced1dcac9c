package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"perch/shared/base/text"
)

// ReadJSON checks a text and returns its value undecoded, which takes no more
// memory than the text. Offsets are those of source. The value is empty if
// source has only space and comments.
func ReadJSON(source string) (text.JSONValue, error) {
	data, err := standardize(source)
	if err != nil {
		return text.JSONValue{}, err
	}
	if len(bytes.Trim(data, space)) == 0 || json.Valid(data) {
		return text.WalkJSON(data).Indexed(), nil
	}
	err = json.Unmarshal(data, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at := int(syntax.Offset) - 1
		err = fmt.Errorf("line %d, column %d: %w", LineAt(source, at), at-lineStart(source, at)+1, err)
		if strings.HasPrefix(source[at:], "\u00a0") { // which no editor shows
			err = fmt.Errorf("%w (it is a no-break space; use a plain one)", err)
		}
	}
	return text.JSONValue{}, err
}

// standardize turns comments and trailing commas into spaces, and refuses deep nesting.
func standardize(source string) ([]byte, error) {
	data, depth := []byte(source), 0
	comma := -1 // where one follows a value, if nothing has come since
	var previous byte
	for at := 0; at < len(data); at++ {
		c := data[at]
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '/':
			if comment := commentAt(data[at:]); len(comment) > 0 {
				for i := range comment {
					comment[i] = ' '
				}
				continue
			}
		case '"':
			at = text.EndOfJSONString(data, at) - 1
		case '[', '{':
			depth++
			if depth > MaxDepth {
				return nil, fmt.Errorf("line %d: nested more than %d levels deep", LineAt(source, at), MaxDepth)
			}
		case ']', '}':
			depth--
			if comma >= 0 {
				data[comma] = ' '
			}
		}
		comma = -1
		if c == ',' && previous != '[' && previous != '{' {
			comma = at
		}
		previous = c
		if c == '/' {
			break // no comment starts here, so the text is not valid
		}
	}
	return data, nil
}

// commentAt returns the comment that data starts with, if it does.
func commentAt(data []byte) []byte {
	if bytes.HasPrefix(data, []byte("//")) {
		line, _, _ := bytes.Cut(data, []byte("\n"))
		return line
	}
	if bytes.HasPrefix(data, []byte("/*")) {
		if inside, _, closed := bytes.Cut(data[2:], []byte("*/")); closed {
			return data[:len(inside)+len("/**/")]
		}
	}
	return nil
}

// member returns what a key names in an object or a list. Of two members with one name, the later counts.
func member(container text.JSONValue, key string) (found text.JSONValue, ok bool) {
	i, wanted := 0, Index(key)
	for name, value := range container.Entries() {
		if container.First() == '[' && i == wanted {
			return value, true
		}
		if container.First() == '{' && name.String() == key {
			found, ok = value, true
		}
		i++
	}
	return found, ok
}

// lastEntry returns the last entry of a container, which is empty if it has none.
func lastEntry(container text.JSONValue) (name, value text.JSONValue) {
	for eachName, eachValue := range container.Entries() {
		name, value = eachName, eachValue
	}
	return name, value
}

// hasTrailingComma reports whether the text between a last entry and its bracket has a comma outside comments.
func hasTrailingComma(between string) bool {
	data, _ := standardize(between) // it nests nothing
	return bytes.ContainsRune(data, ',')
}
