package search

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/charset"
)

const (
	chunkBytes    = 128 << 10
	maxLineBytes  = workspace.MaxFileBytes
	maxShownBytes = 400
)

var newline = []byte{'\n'}

// scanner reads one file after another through the same buffers. Package
// regexp decides what matches, but is too slow to see every line: a required
// literal, or else an automaton, picks the lines worth showing it.
type scanner struct {
	*pattern
	automaton *automaton
	buffer    []byte
	lowered   []byte
}

func newScanner(p *pattern) *scanner {
	return &scanner{pattern: p, automaton: newAutomaton(p.program), buffer: make([]byte, chunkBytes)}
}

// scan reports a file's matching lines until found returns false. A binary file has none.
func (s *scanner) scan(ctx context.Context, file io.Reader, found func(Match) bool) error {
	filled, err := io.ReadFull(file, s.buffer[:chunkBytes])
	if encoding := charset.Marked(s.buffer[:filled]); encoding != nil {
		file = encoding.NewDecoder().Reader(io.MultiReader(bytes.NewReader(slices.Clone(s.buffer[:filled])), file))
		filled, err = io.ReadFull(file, s.buffer[:chunkBytes])
	}
	if bytes.IndexByte(s.buffer[:min(filled, 8<<10)], 0) >= 0 {
		return nil
	}
	for line := 1; ctx.Err() == nil; {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			s.lines(s.buffer[:filled], line, found)
			return nil
		}
		if err != nil {
			return err
		}
		whole := bytes.LastIndexByte(s.buffer[:filled], '\n') + 1
		if !s.lines(s.buffer[:whole], line, found) {
			return nil
		}
		line += bytes.Count(s.buffer[:whole], newline)
		filled = copy(s.buffer, s.buffer[whole:filled])
		if filled == len(s.buffer) {
			if filled >= maxLineBytes {
				return fmt.Errorf("line %d is longer than %d MiB", line, maxLineBytes>>20)
			}
			s.buffer = append(make([]byte, 0, 2*filled), s.buffer...)[:2*filled]
		}
		var n int
		n, err = io.ReadFull(file, s.buffer[filled:])
		filled += n
	}
	return nil
}

// lines searches whole lines, of which the first has this number.
func (s *scanner) lines(text []byte, number int, found func(Match) bool) bool {
	text = charset.DecodeLines(text)
	haystack := text
	if s.folded {
		s.lowered = lowerASCII(s.lowered, text)
		haystack = s.lowered
	}
	for counted, at := 0, 0; at < len(text); {
		var hit int
		if s.literal != nil {
			hit = s.literal.index(haystack[at:])
		} else {
			hit = s.automaton.index(text[at:])
		}
		if hit < 0 {
			break
		}
		start, end := at+bytes.LastIndexByte(text[at:at+hit], '\n')+1, len(text)
		if i := bytes.IndexByte(text[at+hit:], '\n'); i >= 0 {
			end = at + hit + i
		}
		at = end + 1
		line := bytes.TrimSuffix(text[start:end], []byte("\r"))
		if s.literal != nil && len(line) > 0 && s.automaton.index(line) < 0 {
			continue
		}
		if span := s.regexp.FindIndex(line); span != nil {
			number, counted = number+bytes.Count(text[counted:start], newline), start
			if !found(excerpt(line, span[0], number)) {
				return false
			}
		}
	}
	return true
}

func excerpt(line []byte, at, number int) Match {
	if len(line) <= maxShownBytes {
		return Match{Line: number, Text: string(line)}
	}
	start := min(max(0, at-maxShownBytes/4), len(line)-maxShownBytes)
	return Match{Line: number, Text: strings.ToValidUTF8(string(line[start:start+maxShownBytes]), ""), Cut: true}
}

// lowerASCII copies text into buffer with A to Z in lower case, eight bytes at a time.
func lowerASCII(buffer, text []byte) []byte {
	const ones = 0x0101010101010101
	size := len(text)
	buffer = append(append(buffer[:0], text...), make([]byte, 8)...)
	for rest := buffer; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		low := word & (0x7f * ones)
		upper := (low + (0x80-'A')*ones) &^ (low + (0x7f-'Z')*ones) &^ word & (0x80 * ones)
		binary.LittleEndian.PutUint64(rest, word|upper>>2)
	}
	return buffer[:size]
}
