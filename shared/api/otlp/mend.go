package otlp

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A sender that shortens a text may cut a character in half. The decoders would
// refuse the whole export for that, so such halves are replaced first, in place.

// mendUTF8 puts a question mark for each byte that is no part of a character.
func mendUTF8(data []byte) {
	if utf8.Valid(data) {
		return
	}
	for at := 0; at < len(data); {
		character, size := utf8.DecodeRune(data[at:])
		if character == utf8.RuneError && size == 1 {
			data[at] = '?'
		}
		at += size
	}
}

const escapeSize = len(`\ud83d`)

// mendJSON also replaces each escape of half a surrogate pair, which JavaScript writes.
func mendJSON(data []byte) {
	mendUTF8(data)
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 {
			return
		}
		data = data[at:]
		size := len(`\n`)
		if first := escapedUnit(data); utf16.IsSurrogate(first) {
			size = 2 * escapeSize
			if utf16.DecodeRune(first, escapedUnit(data[escapeSize:])) == utf8.RuneError {
				size = copy(data, `\ufffd`)
			}
		}
		data = data[min(size, len(data)):]
	}
}

// escapedUnit returns the UTF-16 unit whose escape begins data, or 0.
func escapedUnit(data []byte) rune {
	if len(data) < escapeSize || !bytes.HasPrefix(data, []byte(`\u`)) {
		return 0
	}
	unit, _ := strconv.ParseUint(string(data[2:escapeSize]), 16, 16) // the decoder refuses a malformed one
	return rune(unit)
}
