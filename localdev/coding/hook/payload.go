package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"perch/localdev/coding"
	"perch/shared/fleet/vocab"
)

const (
	// maxPayload is far above the largest tool output that a client hands to a hook.
	maxPayload = 64 << 20
	// maxString is all of one string that is looked at. Far less is ever kept.
	maxString = 1 << 20
	// maxObject bounds the input once its strings are shortened.
	maxObject = 8 << 20
	// maxName is the longest name or run id that Perch takes.
	maxName = vocab.MaxName
)

// No error quotes the input.
var (
	errNotJSON  = errors.New("the input is not JSON in UTF-8, or not an object")
	errTooSlow  = errors.New("the input did not arrive in time, and the hook gave up on the rest")
	errTooLarge = fmt.Errorf("the input is larger than %d MiB, or has more than %d MiB apart from its long strings", maxPayload>>20, maxObject>>20)
)

// readFields reads one JSON object, without waiting for the input to end. With
// an error it still gives the members that it could read, since a stop must
// hold whatever the size of a call. shortened says that a string was cut at maxString.
func readFields(input io.Reader, wait time.Duration) (fields coding.Fields, shortened bool, err error) {
	chunks, abandoned := make(chan []byte, 4), make(chan struct{})
	defer close(abandoned)
	go readChunks(input, chunks, abandoned)

	var object objectScanner
	late := time.After(wait)
	for total := 0; !object.done && err == nil; {
		select {
		case chunk, open := <-chunks:
			if !open {
				err = errNotJSON
			}
			total += len(chunk)
			object.scan(chunk)
			object.overflowed = object.overflowed || total > maxPayload
		case <-late:
			err = errTooSlow
		}
	}
	if json.Unmarshal(object.wholeMembers(), &fields) != nil {
		return nil, false, errors.Join(err, errNotJSON)
	}
	if object.overflowed {
		return fields, object.shortened, errTooLarge
	}
	return fields, object.shortened, err
}

func readChunks(input io.Reader, chunks chan<- []byte, abandoned <-chan struct{}) {
	defer close(chunks)
	for {
		chunk := make([]byte, 64<<10)
		n, err := input.Read(chunk)
		select {
		case chunks <- chunk[:n]:
		case <-abandoned:
			return
		}
		if err != nil {
			return
		}
	}
}

// objectScanner copies a JSON object as it arrives, in bounded memory: it
// shortens long strings, and leaves out a member that does not fit. It leaves
// checking the syntax to package json.
type objectScanner struct {
	copied []byte
	// whole is the length of copied after its last whole member.
	whole int
	depth int
	// inString is set inside a string, which has had stringSize bytes, the last of them a backslash if escaped is set.
	inString, escaped bool
	stringSize        int
	// skipping is set inside a member that is being left out.
	skipping   bool
	overflowed bool
	shortened  bool
	done       bool
}

func (o *objectScanner) scan(chunk []byte) {
	for len(chunk) > 0 && !o.done {
		if o.inString {
			chunk = chunk[o.scanString(chunk):]
		} else {
			o.scanStructure(chunk[0])
			chunk = chunk[1:]
		}
		if len(o.copied) > maxObject {
			o.copied, o.skipping, o.overflowed = o.copied[:o.whole], true, true
		}
	}
}

func (o *objectScanner) scanStructure(b byte) {
	switch {
	case o.depth == 0 && b == '{':
		o.copied, o.whole, o.depth = []byte{b}, 1, 1
		return
	case o.depth == 0:
		o.done = bytes.IndexByte([]byte(" \t\r\n\ufeff"), b) < 0
		return
	case o.depth == 1 && (b == ',' || b == '}'):
		o.whole, o.skipping, o.done = len(o.copied), false, b == '}'
		if o.whole > 1 {
			o.copied = append(o.copied, ',')
		}
		return
	case b == '{' || b == '[':
		o.depth++
	case (b == '}' || b == ']') && o.depth > 1:
		o.depth--
	case b == '"':
		o.inString, o.stringSize = true, 0
	}
	o.copy(b)
}

// scanString takes the next piece of a string, and returns its length.
func (o *objectScanner) scanString(chunk []byte) int {
	size := 1
	switch {
	case o.escaped:
		o.escaped = false
	case chunk[0] == '\\':
		o.escaped = true
	case chunk[0] == '"':
		o.inString = false
		if o.stringSize > maxString && !o.skipping {
			o.copied, o.shortened = withoutCutEscape(o.copied), true
		}
		o.copy('"')
		return size
	default:
		size = bytes.IndexAny(chunk, `"\`)
		if size < 0 {
			size = len(chunk)
		}
	}
	o.copy(chunk[:min(size, max(maxString-o.stringSize, 0))]...)
	o.stringSize += size
	return size
}

func (o *objectScanner) copy(data ...byte) {
	if !o.skipping {
		o.copied = append(o.copied, data...)
	}
}

// withoutCutEscape trims the text of a string that may have been cut inside an escape.
func withoutCutEscape(text []byte) []byte {
	tail := len(text) - len(`\u0000`)
	backslash := bytes.LastIndexByte(text[tail:], '\\')
	if backslash < 0 {
		return text
	}
	return bytes.TrimRight(text[:tail+backslash], `\`)
}

// wholeMembers is the object of the members that have ended.
func (o *objectScanner) wholeMembers() []byte { return append(o.copied[:o.whole], '}') }

// parsed is a hook's input, and what it says.
type parsed struct {
	fields coding.Fields
	client coding.Client
	event  coding.Event
}

// parse reads one event. With an error, the event is whatever could be told.
func parse(in Invocation, input io.Reader, wait time.Duration) (parsed, error) {
	fields, shortened, err := readFields(input, wait)
	given := coding.Input{Fields: fields, Args: in.Args, Getenv: in.Getenv, Ancestors: in.Ancestors}
	client := coding.Sender(in.Client, given)
	e := client.Read(given)
	switch {
	case err != nil:
	case e.Kind == "":
		err = errors.New("the input has no hook_event_name")
	case e.Session == "":
		err = errors.New("the input has no session_id or conversation_id")
	case !hasShortNames(e):
		err = fmt.Errorf("a name or id in the input is longer than %d bytes", maxName)
	}
	if err != nil || shortened {
		e.Dialog = nil // nobody may approve what they cannot see whole
	}
	return parsed{fields: fields, client: client, event: e}, err
}

func hasShortNames(e coding.Event) bool {
	return max(len(e.Session), len(e.Call.Tool), len(e.Subagent), len(e.SubagentType)) <= maxName
}
