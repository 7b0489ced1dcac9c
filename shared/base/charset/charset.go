// Package charset turns the bytes of a user's text file into UTF-8. A file is
// UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
package charset

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// Marked returns the encoding that a file's byte-order mark names, or nil if it has none.
func Marked(start []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(start, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(start, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// Of returns the encoding of a file, or nil for UTF-8 with no byte-order mark.
// It judges by all the bytes, so valid UTF-8 is never taken for anything else.
func Of(file []byte) encoding.Encoding {
	if marked := Marked(file); marked != nil {
		return marked
	}
	if utf8.Valid(file) {
		return nil
	}
	return charmap.Windows1252
}

// The errors of Decode complete a sentence that starts with the file's name.
var (
	ErrBinary = errors.New("is binary, or UTF-16 with no byte-order mark")
	errOther  = errors.New("is binary, or text that is not UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
)

// Decode returns the text of a file, without its byte-order mark. Encoding the
// text again, as Of says, gives the same bytes. A file that would be misread is refused.
func Decode(file []byte) (string, error) {
	text, enc := string(file), Of(file)
	if enc != nil {
		var err error
		text, err = enc.NewDecoder().String(text)
		if err != nil {
			return "", errOther
		}
	}
	if strings.Contains(text, "\x00") {
		return "", ErrBinary
	}
	if enc == nil {
		return text, nil
	}
	if enc == charmap.Windows1252 {
		if err := checkWestern(file); err != nil {
			return "", err
		}
	}
	// A decoder replaces what it cannot read.
	if again, err := enc.NewEncoder().Bytes([]byte(text)); err != nil || !bytes.Equal(again, file) {
		if enc == charmap.Windows1252 {
			return "", errOther
		}
		return "", errors.New("has bytes that are not in the encoding that its byte-order mark names: save it as UTF-8")
	}
	return text, nil
}

// checkWestern refuses what Windows-1252 would garble: damaged UTF-8, and the
// older encodings of other scripts, whose words are runs of bytes outside ASCII.
func checkWestern(file []byte) error {
	var characters, strays, firstStray, run, inLongRuns int
	for at := 0; at < len(file); {
		r, size := utf8.DecodeRune(file[at:])
		switch {
		case r < utf8.RuneSelf:
			run = 0
		case size > 1:
			characters++
		default:
			if strays == 0 {
				firstStray = at
			}
			strays++
			// A rule of one repeated character is no word.
			if at == 0 || file[at] != file[at-1] {
				run++
			}
			if run > 3 {
				inLongRuns++
			}
		}
		at += size
	}
	switch {
	case characters >= strays:
		return fmt.Errorf("is UTF-8 with a damaged character on line %d", bytes.Count(file[:firstStray], []byte("\n"))+1)
	case inLongRuns > strays/8:
		return errOther
	}
	return nil
}
