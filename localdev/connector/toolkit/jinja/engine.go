// Package jinja evaluates Jinja expressions and templates within limits of
// time, memory, depth and output. gonja has no such limits, and Go can neither
// stop a goroutine nor survive its stack overflowing, so the work is done in a
// child process that can be killed. Templates there can load nothing.
package jinja

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"perch/shared/base/text"

	"perch/shared/base/fault"
	"perch/shared/base/memory"
)

// WorkerArg is the argument with which the program must call Serve.
const WorkerArg = "jinja-worker"

// MaxSourceBytes bounds one template.
const MaxSourceBytes = 256 << 10

const (
	maxOutputBytes = 1 << 20
	maxMemoryBytes = 256 << 20
	maxStackBytes  = 8 << 20
	maxRange       = 100_000
	startTimeout   = 30 * time.Second
)

// Scope is what templates can name.
type Scope struct {
	Values map[string]any `json:"values,omitempty"`
	// Mappings are values whose text is itself a template. Values hide them.
	Mappings map[string]any `json:"mappings,omitempty"`
}

type request struct {
	Source any `json:"source"`
	Scope
	CheckOnly bool `json:"check_only,omitempty"`
}

type reply struct {
	Value json.RawMessage `json:"value,omitempty"`
	Error string          `json:"error,omitempty"`
}

// Engine keeps one worker process, started when first needed.
type Engine struct {
	timeout time.Duration

	mu     sync.Mutex
	worker *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
}

// New returns an engine that gives each evaluation this much time.
func New(timeout time.Duration) *Engine { return &Engine{timeout: timeout} }

// IsTemplate reports whether text has anything to evaluate.
func IsTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%")
}

// Expression makes a template of a bare expression, and leaves a template as it is.
func Expression(text string) string {
	if IsTemplate(text) {
		return strings.TrimSpace(text)
	}
	return "{{ " + text + " }}"
}

var identifier = text.LazyRegexp(`[\pL_][\pL\pN_]*`)

// Templates lists the templates in a JSON value.
func Templates(source any) (templates []string) {
	_, _ = mapTemplates(source, func(template string) (any, error) { // never fails
		templates = append(templates, template)
		return nil, nil
	})
	return templates
}

// Names returns every word in the templates of a JSON value, which includes each name that they use.
func Names(source any) map[string]bool {
	names := map[string]bool{}
	for _, template := range Templates(source) {
		for _, name := range identifier().FindAllString(template, -1) {
			names[name] = true
		}
	}
	return names
}

// Render returns a JSON value with each template in it evaluated. A template
// that is one {{ expression }} gives that expression's value, of whatever type.
func (e *Engine) Render(ctx context.Context, source any, scope Scope) (json.RawMessage, error) {
	return e.run(ctx, request{Source: source, Scope: scope})
}

// Check reports the first syntax error or unknown filter in the templates of a JSON value.
func (e *Engine) Check(ctx context.Context, source any) error {
	_, err := e.run(ctx, request{Source: source, CheckOnly: true})
	return err
}

func (e *Engine) run(ctx context.Context, r request) (json.RawMessage, error) {
	templates := Templates(r.Source)
	for _, template := range templates {
		if err := fault.MaxBytes("expression", template, MaxSourceBytes); err != nil {
			return nil, err
		}
	}
	if len(templates) == 0 {
		return json.Marshal(r.Source)
	}
	line, err := json.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encode the expression's values: %w", err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.start(); err != nil {
		return nil, fmt.Errorf("start the expression worker: %w", err)
	}
	limited, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	process := e.worker.Process
	cancelKill := context.AfterFunc(limited, func() { _ = process.Kill() })
	if _, err = e.in.Write(append(line, '\n')); err == nil {
		line, err = e.out.ReadBytes('\n')
	}
	if inTime := cancelKill(); err != nil || !inTime {
		return nil, fault.First(ctx.Err(), e.explain(e.stop(), inTime))
	}
	var answer reply
	if err := json.Unmarshal(line, &answer); err != nil {
		return nil, fault.Invalid("expression", "The result is nested too deep")
	}
	if answer.Error != "" {
		return nil, fault.Invalid("expression", "%s", answer.Error)
	}
	return answer.Value, nil
}

func (e *Engine) explain(exit error, inTime bool) error {
	if !inTime {
		return fault.Invalid("expression", "The expression ran past its limit of %v", e.timeout)
	}
	if failed, ok := errors.AsType[*exec.ExitError](exit); ok && failed.ExitCode() == memory.ExitCode {
		return fault.Invalid("expression", "The expression needs more than its limit of %d MiB of memory", maxMemoryBytes>>20)
	}
	return fault.Invalid("expression", "The expression nests or recurses too deep, or builds a value too large for memory")
}

func (e *Engine) start() error {
	if e.worker != nil {
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.Command(program, WorkerArg)
	worker.Env = []string{}
	in, err := worker.StdinPipe()
	if err != nil {
		return err
	}
	out, err := worker.StdoutPipe()
	if err != nil {
		return err
	}
	if err := worker.Start(); err != nil {
		return err
	}
	e.worker, e.in, e.out = worker, in, bufio.NewReader(out)
	// On a busy machine the start alone could use up an expression's time.
	defer time.AfterFunc(startTimeout, func() { _ = worker.Process.Kill() }).Stop()
	if _, err := e.out.ReadBytes('\n'); err != nil {
		return errors.Join(err, e.stop())
	}
	return nil
}

func (e *Engine) stop() error {
	worker := e.worker
	e.worker = nil
	_ = worker.Process.Kill() // it may have ended by itself
	return worker.Wait()
}

// Close ends the worker.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.worker != nil {
		_ = e.stop() // killed, as intended
	}
}

// mapTemplates returns a copy of a JSON value with each template replaced by what f makes of it.
func mapTemplates(source any, f func(template string) (any, error)) (_ any, err error) {
	switch v := source.(type) {
	case string:
		if IsTemplate(v) {
			return f(v)
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			if list[i], err = mapTemplates(item, f); err != nil {
				return nil, err
			}
		}
		return list, nil
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, member := range v {
			if object[key], err = mapTemplates(member, f); err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return source, nil
}
