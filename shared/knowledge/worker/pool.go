package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"perch/shared/base/memory"
	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
)

const (
	// maxWorkers is one for the extractor job, and one for requests.
	maxWorkers = 2
	// keepIdle lets one worker read the files of a folder, and then gives its memory back.
	keepIdle = 20 * time.Second
)

// Pool starts workers as they are needed. It is safe for concurrent use.
type Pool struct {
	turns *semaphore.Weighted

	mu   sync.Mutex
	idle []*process
}

// NewPool starts no process yet.
func NewPool() *Pool { return &Pool{turns: semaphore.NewWeighted(maxWorkers)} }

// Extract reads an input in a worker. One that takes longer than limit, needs
// too much memory or crashes the worker gets an *extract.Refusal that says so.
func (p *Pool) Extract(ctx context.Context, input Input, limit time.Duration) (extract.Text, error) {
	if err := p.turns.Acquire(ctx, 1); err != nil {
		return extract.Text{}, err
	}
	defer p.turns.Release(1)
	worker, err := p.take()
	if err != nil {
		return extract.Text{}, fmt.Errorf("start the extraction worker: %w", err)
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	spare := context.AfterFunc(bounded, worker.kill)
	answer, err := worker.exchange(input)
	alive := spare()
	if err == nil && alive && !answer.Bloated {
		p.keep(worker)
		return answer.Text, answer.err()
	}
	exit := worker.stop()
	switch {
	case err == nil:
		return answer.Text, answer.err()
	case ctx.Err() != nil:
		return extract.Text{}, ctx.Err()
	case !alive:
		return extract.Text{}, extract.Refuse(extract.TooLarge, "reading the file takes more than %g seconds, which is the limit: split it", limit.Seconds())
	case exit == memory.ExitCode:
		return extract.Text{}, extract.Refuse(extract.TooLarge, "reading the file takes more than %d MiB of memory, which is the limit: split it", MaxMemoryBytes>>20)
	}
	return extract.Text{}, errors.Join(errCrashed(), fmt.Errorf("the worker ended in %v: %s", worker.command.ProcessState, worker.said))
}

// take returns the worker that was used last, or a new one.
func (p *Pool) take() (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		worker := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		worker.retirement.Stop()
		if !worker.hasEnded() { // else its death would be blamed on the next file
			return worker, nil
		}
		worker.stop()
	}
	return start()
}

func (p *Pool) keep(worker *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, worker)
	worker.retirement = time.AfterFunc(keepIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, worker); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			worker.stop()
		}
	})
}

// Close ends the idle workers. A busy one ends with its caller's context.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, worker := range p.idle {
		worker.retirement.Stop()
		worker.stop()
	}
	p.idle = nil
}

// process is one worker.
type process struct {
	command *exec.Cmd
	in      io.Writer
	out     *os.File
	replies *json.Decoder
	// said is the start of its standard error, and may be read once it has ended.
	said       firstBytes
	ended      chan struct{}
	retirement *time.Timer
}

func start() (*process, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// Not StdoutPipe, which Wait would close under a reader.
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOut.Close()
	worker := &process{command: exec.Command(program, Arg), out: out, replies: json.NewDecoder(out), ended: make(chan struct{})}
	worker.command.Env = []string{} // it needs no credential
	worker.command.Stdout, worker.command.Stderr = childOut, &worker.said
	worker.in, err = worker.command.StdinPipe()
	if err == nil {
		err = worker.command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	go func() {
		_ = worker.command.Wait() // ProcessState says how it ended
		close(worker.ended)
	}()
	return worker, nil
}

func (w *process) exchange(input Input) (answer reply, err error) {
	header := append(text.MustJSON(request{Input: input, Bytes: len(input.Data)}), '\n')
	for _, part := range [][]byte{header, input.Data} {
		if _, err := w.in.Write(part); err != nil {
			return reply{}, err
		}
	}
	err = w.replies.Decode(&answer)
	return answer, err
}

func (w *process) hasEnded() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

func (w *process) kill() { _ = w.command.Process.Kill() } // it may have ended by itself

// stop ends the worker, and returns its exit status.
func (w *process) stop() int {
	w.kill()
	<-w.ended
	_ = w.out.Close() // it was only read
	return w.command.ProcessState.ExitCode()
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	const kept = 2000
	*b = append(*b, p[:min(len(p), kept-len(*b))]...)
	return len(p), nil
}
