package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

const eventStream = "text/event-stream"

// event is one server-sent event.
type event struct {
	name string
	data []byte
}

// isMessage is false for other kinds of event, and for the empty one with
// which a server hands out an id to resume from.
func (e event) isMessage() bool {
	return (e.name == "" || e.name == "message") && len(bytes.TrimSpace(e.data)) > 0
}

// eventReader parses a stream of server-sent events.
type eventReader struct {
	lines *bufio.Scanner
	// read counts bytes towards budget, which is zero for a stream without one.
	read, budget int
	lastID       string
	retry        time.Duration
}

func newEventReader(r io.Reader, budget int) *eventReader {
	events := &eventReader{budget: budget}
	events.reset(r)
	return events
}

// reset continues on another stream.
func (r *eventReader) reset(stream io.Reader) { r.lines = newLineScanner(stream) }

// next returns io.EOF at the end of the stream, and drops an unfinished event.
func (r *eventReader) next() (event, error) {
	var e event
	for r.lines.Scan() {
		line := r.lines.Bytes()
		if r.read == 0 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		r.read += len(line) + 1
		if r.budget > 0 && r.read > r.budget {
			return event{}, tooLarge("the reply to one request", r.budget)
		}
		if len(line) == 0 {
			if e.data != nil {
				e.data = e.data[:len(e.data)-1]
				return e, nil
			}
			e.name = ""
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			e.name = string(value)
		case "data":
			if len(e.data)+len(value) > MaxMessageBytes {
				return event{}, errMessageTooLarge
			}
			e.data = append(append(e.data, value...), '\n')
		case "id":
			r.lastID = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
	return event{}, endOfLines(r.lines)
}

func newLineScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxMessageBytes+len("data: \r\n"))
	searched := 0 // for a line end, which a Scanner would do from the line's start after each read
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return lines
}

func endOfLines(lines *bufio.Scanner) error {
	switch err := lines.Err(); {
	case err == nil:
		return io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return errMessageTooLarge
	default:
		return err
	}
}
