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
	errBinary = errors.New("is binary (it holds NUL bytes), or UTF-16 with no byte-order mark")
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
		return "", errBinary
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

// DecodeLines returns whole lines as UTF-8, for a reader that does not hold all of a file.
// It refuses nothing: each line that is not UTF-8 is read as Windows-1252.
func DecodeLines(lines []byte) []byte {
	if utf8.Valid(lines) {
		return lines
	}
	decoded, decoder := make([]byte, 0, 2*len(lines)), charmap.Windows1252.NewDecoder()
	for line := range bytes.Lines(lines) {
		if !utf8.Valid(line) && !isMostlyUTF8(line) {
			line, _ = decoder.Bytes(line) // every byte has a character, or becomes U+FFFD
		}
		decoded = append(decoded, line...)
	}
	return decoded
}

// isMostlyUTF8 reports whether text has as many characters of several bytes as bytes that belong to none.
func isMostlyUTF8(text []byte) bool {
	balance := 0
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if size > 1 {
			balance++
		} else if r == utf8.RuneError {
			balance--
		}
		text = text[size:]
	}
	return balance >= 0
}

// checkWestern refuses what Windows-1252 would garble: damaged UTF-8, and the
// older encodings of other scripts, whose words are runs of bytes outside ASCII.
func checkWestern(file []byte) error {
	if isMostlyUTF8(file) {
		number := 1
		for line := range bytes.Lines(file) {
			if !utf8.Valid(line) {
				break
			}
			number++
		}
		return fmt.Errorf("is UTF-8 with a damaged character on line %d", number)
	}
	const longestWesternRun = 3
	var outside, run, inLongRuns int
	for i, b := range file {
		switch {
		case b < utf8.RuneSelf:
			run = 0
		case i == 0 || b != file[i-1]: // a rule of one repeated character is no word
			outside++
			run++
			if run > longestWesternRun {
				inLongRuns++
			}
		}
	}
	if inLongRuns > outside/8 {
		return errOther
	}
	return nil
}
