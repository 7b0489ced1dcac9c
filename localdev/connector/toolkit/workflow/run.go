package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"perch/localdev/connector/toolkit/jinja"
	"perch/shared/base/text"
)

const (
	maxStepsRun   = 10_000
	maxStepsShown = 200
	maxLoopBytes  = 16 << 20
	// maxKeptBytes bounds the results of all the steps that have an id.
	maxKeptBytes = 24 << 20
	// maxPreviewBytes bounds what a dry run works out. Past it, arguments are shown as written.
	maxPreviewBytes = 1 << 20
	maxErrorBytes   = 4 << 10
)

// Halt is an error that ends the workflow whatever a step says about errors.
type Halt struct {
	Reason string
	// Stopped is set when a person asked for it.
	Stopped bool
}

func (h *Halt) Error() string { return h.Reason }

// Host is what a workflow runs on.
type Host struct {
	Engine *jinja.Engine
	// Scope returns what any expression can name, given the words in it.
	Scope func(names map[string]bool) (jinja.Scope, error)
	// Call runs a tool and returns its result as JSON.
	Call func(ctx context.Context, tool string, args json.RawMessage) (json.RawMessage, error)
}

// Outcome is what became of one step, or would in a dry run.
type Outcome struct {
	Step string `json:"step"`
	Tool string `json:"tool,omitempty"`
	// Status is ok, skipped, failed or, in a dry run, planned.
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	// A dry run shows these, worked out unless they need an earlier step's result.
	With    any `json:"with,omitempty"`
	If      any `json:"if,omitempty"`
	ForEach any `json:"for_each,omitempty"`
}

// Report is what a run did.
type Report struct {
	Steps []Outcome `json:"steps"`
	// StepsNotShown counts the earliest steps, left out of a long run's list.
	StepsNotShown int `json:"steps_not_shown,omitempty"`
	// Output is the workflow's own or, if it declares none, the last tool's result.
	Output json.RawMessage `json:"output,omitempty"`
}

// vars are the names that a workflow adds to expressions.
type vars map[string]any

func (v vars) with(name string, value any) vars {
	v = maps.Clone(v)
	v[name] = value
	return v
}

type runner struct {
	Host
	Report
	results map[string]json.RawMessage
	errors  map[string]any
	budget  int
}

func (w *Workflow) runner(host Host) *runner {
	r := &runner{Host: host, results: map[string]json.RawMessage{}, errors: map[string]any{}, budget: maxStepsRun}
	r.forget(w.Steps)
	return r
}

// Run runs the steps in order. The report is good even with an error.
func (w *Workflow) Run(ctx context.Context, host Host, inputs map[string]any) (Report, error) {
	r, v := w.runner(host), vars{"inputs": inputs}
	last, err := r.steps(ctx, w.Steps, v)
	if err == nil && w.output != nil {
		if last, err = r.render(ctx, w.output, v); err != nil {
			err = fmt.Errorf("output (line %d): %w", w.Output.Line, err)
		}
	}
	r.Output = last
	r.StepsNotShown = max(0, len(r.Steps)-maxStepsShown)
	r.Steps = r.Steps[r.StepsNotShown:]
	return r.Report, err
}

// Plan lists the steps without running any.
func (w *Workflow) Plan(ctx context.Context, host Host, inputs map[string]any) Report {
	r := w.runner(host)
	previewed := 0
	var preview func(source any) any
	preview = func(source any) any {
		if object, ok := source.(map[string]any); ok {
			shown := map[string]any{}
			for name, member := range object {
				shown[name] = preview(member)
			}
			return shown
		}
		if source == nil || source == "" {
			return nil
		}
		if names := jinja.Names(source); !names["steps"] && !names["errors"] && previewed < maxPreviewBytes {
			if value, err := r.render(ctx, source, vars{"inputs": inputs}); err == nil {
				previewed += len(value)
				return value
			}
		}
		return source
	}
	var plan func(steps []Step, within string)
	plan = func(steps []Step, within string) {
		for _, s := range steps {
			label := within + s.label()
			r.Steps = append(r.Steps, Outcome{Step: label, Tool: s.Tool, Status: "planned", With: preview(s.with), If: preview(expression(s.If)), ForEach: preview(s.loop())})
			plan(s.Steps, label+" > ")
			plan(s.Catch, label+" > catch > ")
		}
	}
	plan(w.Steps, "")
	return r.Report
}

// forget gives steps no result and no error, so that one that is skipped
// reads as none, and not as its result in an earlier iteration of a loop.
func (r *runner) forget(steps []Step) {
	for _, s := range steps {
		if s.ID != "" {
			r.results[s.ID], r.errors[s.ID] = nil, nil
		}
		r.forget(s.Steps)
		r.forget(s.Catch)
	}
}

func (r *runner) render(ctx context.Context, source any, v vars) (json.RawMessage, error) {
	names := jinja.Names(source)
	scope, err := r.Scope(names)
	if err != nil {
		return nil, err
	}
	// Only what is named travels, or each iteration of a loop would copy every result.
	results := maps.Clone(r.results)
	maps.DeleteFunc(results, func(id string, _ json.RawMessage) bool { return !names[id] })
	if len(results) == 0 {
		results = r.results
	}
	for name, value := range v.with("steps", results).with("errors", r.errors) {
		if names[name] {
			scope.Values[name] = value
		}
	}
	return r.Engine.Render(ctx, source, scope)
}

// steps returns the result of the last step that had one.
func (r *runner) steps(ctx context.Context, steps []Step, v vars) (last json.RawMessage, err error) {
	r.forget(steps)
	for _, s := range steps {
		result, err := r.step(ctx, s, v)
		if err != nil {
			return nil, err
		}
		if result != nil {
			last = result
		}
		if err := r.keep(s, result); err != nil {
			return nil, err
		}
	}
	return last, nil
}

// keep makes a step's result known to later steps, if it has an id.
func (r *runner) keep(s Step, result json.RawMessage) error {
	if s.ID == "" {
		return nil
	}
	r.results[s.ID] = result
	size := 0
	for _, kept := range r.results {
		size += len(kept)
	}
	if size > maxKeptBytes {
		return &Halt{Reason: fmt.Sprintf("with step %s (line %d), the results of steps that have an id passed the limit of %d MiB", s.label(), s.line, maxKeptBytes>>20)}
	}
	return nil
}

func (r *runner) step(ctx context.Context, s Step, v vars) (json.RawMessage, error) {
	if s.forEach == nil {
		return r.runOnce(ctx, s, v)
	}
	var items []json.RawMessage
	list, err := r.render(ctx, s.loop(), v)
	if err == nil && json.Unmarshal(list, &items) != nil {
		err = fmt.Errorf("for_each needs a list, not %.100s", list)
	}
	if err != nil {
		return r.handleError(ctx, s, v, r.failed(s, err))
	}
	results, size := []json.RawMessage{}, 0
	for i, item := range items {
		result, err := r.runOnce(ctx, s, v.with(cmp.Or(s.As, "item"), item).with("index", i))
		if err != nil {
			return nil, err
		}
		size += len(result)
		if size > maxLoopBytes {
			return nil, &Halt{Reason: fmt.Sprintf("the results of step %s (line %d) passed the limit of %d MiB for one loop", s.label(), s.line, maxLoopBytes>>20)}
		}
		if result != nil {
			results = append(results, result)
		}
	}
	return json.Marshal(results)
}

// runOnce runs a step once, or for one item of its loop.
func (r *runner) runOnce(ctx context.Context, s Step, v vars) (result json.RawMessage, err error) {
	for range 1 + s.Retries {
		if result, err = r.attempt(ctx, s, v); err == nil || isHalt(err) {
			return result, err
		}
	}
	return r.handleError(ctx, s, v, err)
}

func (r *runner) attempt(ctx context.Context, s Step, v vars) (json.RawMessage, error) {
	r.budget--
	if r.budget < 0 {
		return nil, &Halt{Reason: fmt.Sprintf("the workflow ran past its limit of %d steps", maxStepsRun)}
	}
	if ctx.Err() != nil {
		return nil, &Halt{Reason: context.Cause(ctx).Error()}
	}
	if s.If != "" {
		condition, err := r.render(ctx, expression(s.If), v)
		if err != nil {
			return nil, r.failed(s, err)
		}
		if slices.Contains(falsy, string(condition)) {
			r.Steps = append(r.Steps, Outcome{Step: s.label(), Tool: s.Tool, Status: "skipped"})
			return nil, nil
		}
	}
	if len(s.Steps) > 0 {
		return r.steps(ctx, s.Steps, v)
	}
	result, err := r.act(ctx, s, v)
	if err != nil {
		return nil, r.failed(s, err)
	}
	r.Steps = append(r.Steps, Outcome{Step: s.label(), Tool: s.Tool, Status: "ok"})
	return result, nil
}

// falsy is what Jinja takes for false, and how a template prints that.
var falsy = []string{"false", "null", "0", `""`, "[]", "{}", `"False"`, `"false"`}

func (r *runner) act(ctx context.Context, s Step, v vars) (json.RawMessage, error) {
	if s.Fail != "" {
		rendered, err := r.render(ctx, s.Fail, v)
		message := string(rendered)
		_ = json.Unmarshal(rendered, &message) // another type is shown as its JSON
		return nil, cmp.Or(err, errors.New(message))
	}
	if s.with == nil {
		return r.Call(ctx, s.Tool, json.RawMessage("{}"))
	}
	args, err := r.render(ctx, s.with, v)
	if err != nil {
		return nil, err
	}
	return r.Call(ctx, s.Tool, args)
}

// stepError is a failure and the step where it began.
type stepError struct {
	step  Step
	cause error
}

func (e *stepError) Error() string {
	return fmt.Sprintf("step %s (line %d): %v", e.step.label(), e.step.line, e.cause)
}
func (e *stepError) Unwrap() error { return e.cause }

func (r *runner) failed(s Step, err error) error {
	r.Steps = append(r.Steps, Outcome{Step: s.label(), Tool: s.Tool, Status: "failed", Error: text.Bytes(err.Error(), maxErrorBytes)})
	return &stepError{s, err}
}

// handleError applies a step's catch and on_error. Catch steps that succeed handle the failure.
func (r *runner) handleError(ctx context.Context, s Step, v vars, err error) (result json.RawMessage, _ error) {
	if isHalt(err) {
		return nil, err
	}
	message := text.Bytes(errors.Unwrap(err).Error(), maxErrorBytes)
	if s.ID != "" {
		r.errors[s.ID] = message
	}
	if len(s.Catch) > 0 {
		result, err = r.steps(ctx, s.Catch, v.with("error", message))
	}
	if s.OnError == "continue" && !isHalt(err) {
		return result, nil
	}
	return result, err
}

func isHalt(err error) bool {
	_, ok := errors.AsType[*Halt](err)
	return ok
}
