// Package rawjson walks JSON text without decoding or copying it, so that a
// caller can count it, or find one part, before spending memory on it. It checks
// no syntax: on text that json.Valid refuses it still ends, but its results mean nothing.
package rawjson

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Tokens yields the first byte of each value and of each member's name, with
// the number of arrays and objects around it.
func Tokens(data []byte) iter.Seq2[byte, int] {
	return func(yield func(byte, int) bool) {
		depth := 0
		for at := skipFiller(data, 0); at < len(data); at = skipFiller(data, at) {
			first := data[at]
			if first == ']' || first == '}' {
				depth--
				at++
				continue
			}
			if !yield(first, depth) {
				return
			}
			if first == '[' || first == '{' {
				depth++
				at++
			} else {
				at = endOf(data, at)
			}
		}
	}
}

// Value is where a value is written in a text.
type Value struct {
	Text       []byte
	Start, End int
}

// Root returns the value that a text holds. It is empty if the text is blank.
func Root(data []byte) Value {
	start := skipFiller(data, 0)
	return Value{Text: data, Start: start, End: max(start, len(bytes.TrimRight(data, " \t\r\n")))}
}

// Bytes returns the value as it is written.
func (v Value) Bytes() []byte { return v.Text[v.Start:v.End] }

// First returns the value's first byte, which tells its type, or 0 if it is empty.
func (v Value) First() byte {
	if v.Start == v.End {
		return 0
	}
	return v.Text[v.Start]
}

// String returns the text that a string stands for, or any other value as it is written.
func (v Value) String() string {
	written := v.Bytes()
	if v.First() != '"' || len(written) < 2 {
		return string(written)
	}
	if bytes.IndexByte(written, '\\') < 0 {
		return string(written[1 : len(written)-1])
	}
	var text string
	_ = json.Unmarshal(written, &text) // it is a string of a valid text
	return text
}

// Entries yields an object's names and members, or an array's items, each of
// which is its own name. Any other value has none.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(name, value Value) bool) {
		if v.First() != '{' && v.First() != '[' {
			return
		}
		inside := v.Text[:v.End-1]
		next := func(from int) Value {
			start := skipFiller(inside, min(from, len(inside)))
			return Value{Text: v.Text, Start: start, End: endOf(inside, start)}
		}
		for name := next(v.Start + 1); name.First() != 0; {
			value := name
			if v.First() == '{' {
				value = next(name.End)
			}
			if !yield(name, value) {
				return
			}
			name = next(value.End)
		}
	}
}

// Len counts the entries.
func (v Value) Len() (n int) {
	for range v.Entries() {
		n++
	}
	return n
}

func isFiller(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func skipFiller(data []byte, at int) int {
	for at < len(data) && isFiller(data[at]) {
		at++
	}
	return at
}

// endOf returns the offset just past the value that starts at an offset.
func endOf(data []byte, at int) int {
	if at == len(data) {
		return at
	}
	switch data[at] {
	case '"':
		return EndOfString(data, at)
	case '[', '{':
		return endOfContainer(data, at)
	}
	at++
	for at < len(data) && !isFiller(data[at]) && data[at] != ']' && data[at] != '}' {
		at++
	}
	return at
}

// EndOfString returns the offset just past the string whose opening quote is at an offset.
func EndOfString(data []byte, at int) int {
	for at++; at < len(data); at++ {
		switch data[at] {
		case '\\':
			at++
		case '"':
			return at + 1
		}
	}
	return len(data)
}

func endOfContainer(data []byte, at int) int {
	for depth := 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = EndOfString(data, at) - 1
		case '[', '{':
			depth++
		case ']', '}':
			depth--
			if depth == 0 {
				return at + 1
			}
		}
	}
	return len(data)
}
