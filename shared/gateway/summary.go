package gateway

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"perch/shared/base/redact"
	"perch/shared/base/text"
)

const (
	// summaryChars each for input and output keep an event near one write unit.
	summaryChars = 300
	// redactedBytes of a long text are searched for secrets. It is far more
	// than a summary keeps, so that a secret which starts in one is seen whole.
	redactedBytes = 16 << 10
)

// summarize returns the start of a call's input or output, without secrets. It ends with an
// ellipsis if there was more. scrub, unless nil, removes secrets that have no known shape.
func summarize(whole string, scrub func(string) string) string {
	start := text.FirstBytes(whole, redactedBytes)
	cut := len(start) < len(whole)
	switch {
	case !cut && json.Valid([]byte(start)):
		start = string(redact.JSON([]byte(start)))
	case cut && beginsJSON(start):
		start = string(redact.JSON([]byte(closeString(start))))
	default:
		start = redact.Text(start)
	}
	if scrub != nil {
		start = scrub(start)
	}
	if cut {
		start += text.Ellipsis
	}
	return preview(start, summaryChars)
}

// beginsJSON reports whether a text is valid JSON as far as it goes.
func beginsJSON(start string) bool {
	err := json.NewDecoder(strings.NewReader(start)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) || json.Valid([]byte(start))
}

// closeString ends the string in which JSON was cut, if it was cut in one, so that it can be decoded.
func closeString(start string) string {
	for at := 0; at < len(start); at++ {
		if start[at] != '"' {
			continue
		}
		length, closed := stringLength(start[at:])
		if !closed {
			return start[:at+length] + `"`
		}
		at += length - 1
	}
	return start
}

// stringLength is the length of the JSON string that a text starts with. If
// that is not closed, it is the length up to the last whole character or escape.
func stringLength(s string) (length int, closed bool) {
	for length = 1; length < len(s); {
		step := 1
		switch {
		case s[length] == '"':
			return length + 1, true
		case strings.HasPrefix(s[length:], `\u`):
			step = len(`\u0000`)
		case s[length] == '\\':
			step = len(`\n`)
		}
		if length+step > len(s) {
			break
		}
		length += step
	}
	return length, false
}
