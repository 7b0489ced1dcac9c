package text

import (
	"bytes"
	"encoding/json"
	"iter"
)

// JSONTokens yields the first byte of each value and of each member's name, with
// the number of arrays and objects around it.
func JSONTokens(data []byte) iter.Seq2[byte, int] {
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

// JSONValue is where a value is written in a text. It lets a caller count JSON,
// or find one part, without decoding or copying it. No syntax is checked: on
// text that json.Valid refuses a walk still ends, but its results mean nothing.
type JSONValue struct {
	Text       []byte
	Start, End int
	// ends, after Indexed, has the end of each large array and object by its start.
	ends map[int]int
}

// WalkJSON returns the value that a text holds. It is empty if the text is blank.
func WalkJSON(data []byte) JSONValue {
	start := skipFiller(data, 0)
	return JSONValue{Text: data, Start: start, End: max(start, len(bytes.TrimRight(data, " \t\r\n")))}
}

// Bytes returns the value as it is written.
func (v JSONValue) Bytes() []byte { return v.Text[v.Start:v.End] }

// First returns the value's first byte, which tells its type, or 0 if it is empty.
func (v JSONValue) First() byte {
	if v.Start == v.End {
		return 0
	}
	return v.Text[v.Start]
}

// String returns the text that a string stands for, or any other value as it is written.
func (v JSONValue) String() string {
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
func (v JSONValue) Entries() iter.Seq2[JSONValue, JSONValue] {
	return func(yield func(name, value JSONValue) bool) {
		if v.First() != '{' && v.First() != '[' {
			return
		}
		inside := v.Text[:v.End-1]
		next := func(from int) JSONValue {
			start := skipFiller(inside, min(from, len(inside)))
			end, known := v.ends[start]
			if !known {
				end = endOf(inside, start)
			}
			return JSONValue{Text: v.Text, Start: start, End: end, ends: v.ends}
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
func (v JSONValue) Len() (n int) {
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
		return EndOfJSONString(data, at)
	case '[', '{':
		return endOfContainer(data, at)
	}
	at++
	for at < len(data) && !isFiller(data[at]) && data[at] != ']' && data[at] != '}' {
		at++
	}
	return at
}

// EndOfJSONString returns the offset just past the string whose opening quote is at an offset.
func EndOfJSONString(data []byte, at int) int {
	for at++; at < len(data); at++ {
		length := bytes.IndexByte(data[at:], '"')
		if length < 0 {
			break
		}
		start, backslashes := at, 0
		at += length
		for at-backslashes > start && data[at-backslashes-1] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 { // else the quote is escaped
			return at + 1
		}
	}
	return len(data)
}

func endOfContainer(data []byte, at int) int {
	for depth := 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = EndOfJSONString(data, at) - 1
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
