package mcp

import (
	"encoding/json"
	"maps"
	"slices"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/text"
)

// Encode writes a value as compact JSON on one line. It panics as text.MustJSON
// does. What is JSON already must be valid: it is copied, and not parsed again.
func Encode(value any) json.RawMessage {
	switch v := value.(type) {
	case json.RawMessage:
		return appendRaw(make([]byte, 0, len(v)), v)
	case Object:
		return v.appendTo(make([]byte, 0, v.size()))
	case []json.RawMessage:
		return encodeList(v)
	case []Object:
		if v != nil {
			items := make([]json.RawMessage, len(v))
			for i, o := range v {
				items[i] = Encode(o)
			}
			return encodeList(items)
		}
	}
	return text.MustJSON(value)
}

// Encode returns the message as it is sent, on one line. The slice has room for a line end.
func (m Message) Encode() []byte {
	const envelopeBytes = 64
	out := make([]byte, 0, envelopeBytes+len(m.ID)+len(m.Method)+m.Params.size()+m.Result.size())
	out = append(out, `{"jsonrpc":"`+mcpgo.JSONRPC_VERSION+`"`...)
	if len(m.ID) > 0 {
		out = appendRaw(append(out, `,"id":`...), m.ID)
	}
	if m.Method != "" {
		out = appendString(append(out, `,"method":`...), string(m.Method))
	}
	if m.Params != nil {
		out = m.Params.appendTo(append(out, `,"params":`...))
	}
	if m.Result != nil {
		out = m.Result.appendTo(append(out, `,"result":`...))
	}
	if m.Error != nil {
		out = append(append(out, `,"error":`...), Encode(m.Error)...)
	}
	return append(out, '}')
}

// size is about how many bytes the object takes as JSON.
func (o Object) size() int {
	size := len("null")
	for name, member := range o {
		size += len(`"":,`) + len(name) + len(member)
	}
	return size
}

// appendTo writes the members in the order of their names, as encoding/json does.
func (o Object) appendTo(out []byte) []byte {
	if o == nil {
		return append(out, "null"...)
	}
	out = append(out, '{')
	for i, name := range slices.Sorted(maps.Keys(o)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendRaw(append(appendString(out, name), ':'), o[name])
	}
	return append(out, '}')
}

func encodeList(items []json.RawMessage) []byte {
	if items == nil {
		return []byte("null")
	}
	size := len("[]")
	for _, item := range items {
		size += len(item) + len(",")
	}
	out := append(make([]byte, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendRaw(out, item)
	}
	return append(out, ']')
}

func appendString(out []byte, s string) []byte {
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return append(out, text.MustJSON(s)...)
		}
	}
	return append(append(append(out, '"'), s...), '"')
}

// appendRaw copies valid JSON without the space between its parts. No JSON at all is null.
func appendRaw(out, raw []byte) []byte {
	if len(raw) == 0 {
		return append(out, "null"...)
	}
	copied := 0
	for at := 0; at < len(raw); at++ {
		switch raw[at] {
		case '"':
			at = text.EndOfJSONString(raw, at) - 1
		case ' ', '\t', '\r', '\n':
			out = append(out, raw[copied:at]...)
			copied = at + 1
		}
	}
	return append(out, raw[copied:]...)
}
