// Package worker extracts text in a child process, where its time and memory
// can be bounded and a crash ends nothing else. The child is the same program,
// started with Arg. What is read, and how, belongs to package extract.
package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime/debug"

	"perch/shared/base/fault"
	"perch/shared/base/memory"
	"perch/shared/knowledge/extract"
)

// Arg is the argument with which a program that uses a Pool must call Serve.
const Arg = "extract-worker"

// MaxMemoryBytes is the most that reading one file may take.
const MaxMemoryBytes = 768 << 20

// Input is something to read.
type Input struct {
	// Name gives the format.
	Name string `json:"name"`
	// Given is set if Data came as a string, and not as a file.
	Given bool   `json:"given,omitempty"`
	Data  []byte `json:"-"`
}

// Read extracts the text in this process.
func (in Input) Read(ctx context.Context, extractor extract.Extractor) (text extract.Text, err error) {
	crash := fault.Catch(func() error {
		if in.Given {
			text, err = extract.Given(in.Name, string(in.Data))
		} else {
			text, err = extractor.File(ctx, in.Name, in.Data)
		}
		return nil
	})
	if crash != nil {
		return extract.Text{}, errors.Join(errCrashed(), crash)
	}
	return text, err
}

func errCrashed() error {
	return extract.Refuse(extract.Damaged, "the file made Perch's reader crash, so it may be damaged: save or export it again")
}

// request is a line of JSON, which the input's data follows.
type request struct {
	Input
	Bytes int `json:"bytes"`
}

// reply is a line of JSON.
type reply struct {
	Text extract.Text `json:"text"`
	// Error is a refusal if it has a Cause.
	Error string        `json:"error,omitempty"`
	Cause extract.Cause `json:"cause,omitempty"`
	// Bloated says that the worker keeps too much memory to be given another file.
	Bloated bool `json:"bloated,omitempty"`
}

func (r reply) err() error {
	switch {
	case r.Cause != "":
		return extract.Refuse(r.Cause, "%s", r.Error)
	case r.Error != "":
		return errors.New(r.Error)
	}
	return nil
}

// Serve is the child process. It answers requests until its input ends, even in
// the middle of one, so it never outlives its parent.
func Serve(in io.Reader, out io.Writer, extractor extract.Extractor) {
	debug.SetMaxStack(MaxMemoryBytes / 4)
	debug.SetMemoryLimit(MaxMemoryBytes / 2)
	inputs := make(chan Input)
	go func() {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		for input := range inputs {
			_ = encoder.Encode(answer(input, extractor)) // fails only when the parent has gone
		}
	}()
	requests := bufio.NewReader(in)
	for {
		input, err := receive(requests)
		if err != nil {
			return
		}
		inputs <- input
	}
}

func receive(requests *bufio.Reader) (Input, error) {
	line, err := requests.ReadBytes('\n')
	if err != nil {
		return Input{}, err
	}
	var r request
	if err := json.Unmarshal(line, &r); err != nil {
		return Input{}, err
	}
	r.Data = make([]byte, r.Bytes)
	_, err = io.ReadFull(requests, r.Data)
	return r.Input, err
}

func answer(input Input, extractor extract.Extractor) reply {
	defer memory.ExitAbove(MaxMemoryBytes)()
	text, err := input.Read(context.Background(), extractor)
	r := reply{Text: text, Cause: extract.CauseOf(err), Bloated: memory.InUse() > MaxMemoryBytes/3}
	if refusal, ok := fault.As(err); ok {
		r.Error = refusal.Message
	} else if err != nil {
		r.Error = err.Error()
	}
	return r
}
