package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// parseJSON takes comments and trailing commas too, as tsconfig.json and editors' settings have them.
func parseJSON(source string) (hujson.Value, error) {
	if err := checkDepth(source); err != nil {
		return hujson.Value{}, err
	}
	root, err := hujson.Parse([]byte(source + "\n")) // a last comment needs its line end
	if err != nil {
		return hujson.Value{}, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return root, nil
}

// checkDepth comes first because the parser recurses without a limit.
func checkDepth(source string) error {
	depth := 0
	skipTo := func(i int, end string) int {
		if n := strings.Index(source[i:], end); n >= 0 {
			return i + n + len(end) - 1
		}
		return len(source)
	}
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case c == '"':
			for i++; i < len(source) && source[i] != '"'; i++ {
				if source[i] == '\\' {
					i++
				}
			}
		case strings.HasPrefix(source[i:], "//"):
			i = skipTo(i, "\n")
		case strings.HasPrefix(source[i:], "/*"):
			i = skipTo(i+2, "*/")
		case c == ']' || c == '}':
			depth--
		case c == '[' || c == '{':
			if depth++; depth > maxDepth {
				return fmt.Errorf("line %d: nested more than %d deep", strings.Count(source[:i], "\n")+1, maxDepth)
			}
		}
	}
	return nil
}

func decodeJSON(source string) (any, error) {
	if strings.TrimSpace(source) == "" {
		return nil, nil
	}
	root, err := parseJSON(source)
	if err != nil {
		return nil, err
	}
	root.Standardize()
	return plainJSON(root.Pack())
}

// childJSON returns the member or item that a step names, or nil, and the container's last entry, or nil.
func childJSON(v *hujson.Value, s step) (child, lastStart, lastValue *hujson.Value) {
	switch container := v.Value.(type) {
	case *hujson.Object:
		for i := range container.Members { // of two with one name, the later counts
			m := &container.Members[i]
			if lastStart, lastValue = &m.Name, &m.Value; m.Name.Value.(hujson.Literal).String() == s.name {
				child = &m.Value
			}
		}
	case *hujson.Array:
		for i := range container.Elements {
			if lastStart, lastValue = &container.Elements[i], &container.Elements[i]; i == s.position() {
				child = lastValue
			}
		}
	}
	return child, lastStart, lastValue
}

func setJSON(source string, steps []step, value hujson.Value) (string, error) {
	if strings.TrimSpace(source) == "" {
		return layOut(value, "", "  ") + "\n", nil
	}
	root, err := parseJSON(source)
	if err != nil {
		return "", err
	}
	unit := "  "
	if _, last, _ := childJSON(&root, step{}); last != nil {
		unit = indentAt(source, last.StartOffset)
	}
	at := &root
	for _, s := range steps {
		child, lastStart, lastValue := childJSON(at, s)
		if child != nil {
			at = child
			continue
		}
		name := ""
		if at.Value.Kind() == '{' {
			name = string(hujson.String(s.name)) + ": "
		}
		closing := at.EndOffset - 1
		end := len(strings.TrimRight(source[:closing], " \t\n")) // past any comment on the last entry
		if lastValue == nil {
			outer := indentAt(source, at.StartOffset)
			return source[:end] + "\n" + outer + unit + name + layOut(value, outer+unit, unit) + "\n" + outer + source[closing:], nil
		}
		indent := indentAt(source, lastStart.StartOffset)
		entry := "\n" + indent + name + layOut(value, indent, unit)
		if !strings.Contains(source[at.StartOffset:closing], "\n") {
			entry = " " + name + string(value.Pack())
		}
		if lastValue.AfterExtra != nil { // the file has trailing commas
			return source[:end] + entry + "," + source[end:], nil
		}
		return source[:lastValue.EndOffset] + "," + source[lastValue.EndOffset:end] + entry + source[end:], nil
	}
	if old := source[at.StartOffset:at.EndOffset]; at.Value.Kind() == '[' && len(old) > 2 && !strings.Contains(old, "\n") {
		unit = "" // a list on one line stays on one
	}
	return source[:at.StartOffset] + layOut(value, indentAt(source, at.StartOffset), unit) + source[at.EndOffset:], nil
}

// indentAt returns the indentation of the line that holds an offset.
func indentAt(source string, offset int) string {
	line := source[strings.LastIndexByte(source[:offset], '\n')+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func layOut(value hujson.Value, indent, unit string) string {
	var out bytes.Buffer
	if unit == "" || json.Indent(&out, value.Pack(), indent, unit) != nil {
		return string(value.Pack())
	}
	return out.String()
}
