package connector

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"perch/shared/base/text"
)

const (
	// maxLine leaves room for the largest file that a tool writes, with every character escaped.
	maxLine = 34 << 20
	// keptEnd is how much is kept of each end of a longer line, to find its id.
	keptEnd = 256
)

// line is one message from the client.
type line struct {
	text []byte
	// tooLong says that text has only the two ends of the line.
	tooLong bool
}

// readLines ends with io.EOF, or with why the input could not be read.
func readLines(ctx context.Context, in io.Reader) (<-chan line, <-chan error) {
	lines, failed := make(chan line), make(chan error, 1)
	go func() {
		reader := bufio.NewReaderSize(in, 64<<10)
		for {
			next, err := readLine(reader)
			select {
			case lines <- next:
			case <-ctx.Done():
				return
			}
			if err != nil {
				failed <- err
				return
			}
		}
	}()
	return lines, failed
}

func readLine(reader *bufio.Reader) (line, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := reader.ReadSlice('\n')
		size += len(part)
		parts = append(parts, slices.Clone(part))
		if size > maxLine {
			parts = [][]byte{parts[0][:keptEnd], parts[len(parts)-2], parts[len(parts)-1]}
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line{text: slices.Concat(parts...), tooLong: size > maxLine}, err
		}
	}
}

// Clients write a request's id before its params or after them.
var (
	idAtStart = text.LazyRegexp(`^\s*\{[^{\[]*?"id"\s*:\s*(-?\d+|"[^"\\]*")`)
	idAtEnd   = text.LazyRegexp(`"id"\s*:\s*(-?\d+|"[^"\\]*")[^}\]]*\}\s*$`)
)

// id finds the id of a line that is not to be decoded, or returns null.
func (l line) id() json.RawMessage {
	found := idAtStart().FindSubmatch(l.text[:min(len(l.text), keptEnd)])
	if found == nil {
		found = idAtEnd().FindSubmatch(l.text[max(0, len(l.text)-keptEnd):])
	}
	if found == nil || !json.Valid(found[1]) {
		return json.RawMessage("null")
	}
	return found[1]
}
