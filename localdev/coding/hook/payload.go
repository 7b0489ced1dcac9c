package hook

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"perch/localdev/coding"
	"perch/shared/fleet/vocab"
)

// maxPayload is far above the largest tool output that a client hands to a hook.
const maxPayload = 64 << 20

// parse reads one event, without waiting for the input to end. Its errors quote nothing of the input.
func parse(in Invocation, input io.Reader) (coding.Client, coding.Event, error) {
	limited := &io.LimitedReader{R: input, N: maxPayload}
	reader := bufio.NewReaderSize(limited, 64<<10)
	for mark := []byte("\ufeff"); ; _, _ = reader.Discard(len(mark)) {
		if head, _ := reader.Peek(len(mark)); !bytes.Equal(head, mark) {
			break
		}
	}
	var fields coding.Fields
	if err := json.NewDecoder(reader).Decode(&fields); err != nil {
		if limited.N == 0 {
			return coding.Client{}, coding.Event{}, fmt.Errorf("the input is larger than %d MiB", maxPayload>>20)
		}
		return coding.Client{}, coding.Event{}, errors.New("the input is not JSON in UTF-8, or not an object")
	}
	given := coding.Input{Fields: fields, Args: in.Args, Getenv: in.Getenv, Ancestors: in.Ancestors}
	client := coding.Sender(in.Client, given)
	e := client.Read(given)
	switch {
	case e.Kind == "":
		return client, e, errors.New("the input has no hook_event_name")
	case e.Session == "":
		return client, e, errors.New("the input has no session_id or conversation_id")
	case max(len(e.Session), len(e.Call.Tool), len(e.Subagent), len(e.SubagentType)) > maxName:
		return client, e, fmt.Errorf("a name or id in the input is longer than %d bytes", maxName)
	}
	return client, e, nil
}

// maxName is the longest name or run id that Perch takes.
const maxName = vocab.MaxName
