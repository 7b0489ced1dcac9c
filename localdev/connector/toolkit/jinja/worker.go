package jinja

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"perch/shared/base/memory"
)

// Serve is the worker process. It answers requests until its input ends, even
// in the middle of one, so it never outlives its parent.
func Serve(in io.Reader, out io.Writer) {
	debug.SetMaxStack(maxStackBytes)
	debug.SetMemoryLimit(maxMemoryBytes / 2)
	fmt.Fprintln(out, "ready")
	requests := make(chan request)
	go func() {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		for r := range requests {
			stop := memory.ExitAbove(maxMemoryBytes)
			_ = encoder.Encode(answer(r)) // fails only when the parent has gone
			stop()
		}
	}()
	decoder := json.NewDecoder(in)
	decoder.UseNumber()
	for {
		var r request
		if decoder.Decode(&r) != nil {
			return
		}
		requests <- r
	}
}

var errOutput = fmt.Errorf("the result is larger than the limit of %d MiB", maxOutputBytes>>20)

func answer(r request) (a reply) {
	defer func() {
		if cause := recover(); cause != nil {
			a = reply{Error: fmt.Sprintf("cannot evaluate: %v", cause)}
		}
	}()
	value, err := evaluate(r)
	if err == nil {
		a.Value, err = json.Marshal(value)
	}
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		err = errors.New("the result is not a finite number: is something divided by zero?")
	}
	if _, ok := errors.AsType[*json.UnsupportedTypeError](err); ok {
		err = errors.New("the result is a function, not a value")
	}
	if text, ok := value.(string); len(text) > maxOutputBytes || !ok && len(a.Value) > maxOutputBytes {
		err = errOutput
	}
	if err != nil {
		return reply{Error: fmt.Sprintf("%.2000s", err)}
	}
	return a
}
