package workflow

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"perch/localdev/connector/toolkit/jinja"
	"perch/shared/base/fault"
)

const (
	maxRetries  = 5
	maxNesting  = 8
	maxProblems = 20
)

// Signature is as much of a tool's input schema as a check needs.
type Signature struct {
	Properties map[string]json.RawMessage `json:"properties"`
	Required   []string                   `json:"required"`
}

var (
	idSyntax  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	reference = regexp.MustCompile(`(?:^|[^.\w'"/])(steps|errors|inputs)\.([A-Za-z_]\w*)\b(\(?)`)
	code      = regexp.MustCompile(`(?s)\{[{%].*?[%}]\}`)
	reserved  = []string{"inputs", "steps", "errors", "error", "run", "workspace", "settings", "state", "now"}
)

type checker struct {
	*Workflow
	engine    *jinja.Engine
	signature func(tool string) (Signature, error)
	ids       map[string]bool
	problems  []string
}

// Check finds every mistake that can be found without running a step.
func (w *Workflow) Check(ctx context.Context, engine *jinja.Engine, signature func(tool string) (Signature, error)) error {
	c := checker{Workflow: w, engine: engine, signature: signature, ids: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(w.Inputs)) {
		if kind := w.Inputs[name].Type; kind != "" && !slices.Contains(inputTypes, kind) {
			c.problems = append(c.problems, fmt.Sprintf("input %s: type is one of %s", name, strings.Join(inputTypes, ", ")))
		}
	}
	if len(w.Steps) == 0 {
		c.add(1, "there are no steps")
	}
	c.steps(ctx, w.Steps, 1)
	c.templates(ctx, w.Output.Line, w.output)
	if len(c.problems) > 0 {
		return fault.Invalid("name", "%s", strings.Join(c.problems[:min(len(c.problems), maxProblems)], "; "))
	}
	return nil
}

func (c *checker) add(line int, format string, args ...any) {
	c.problems = append(c.problems, fmt.Sprintf("line %d: ", line)+fmt.Sprintf(format, args...))
}

func (c *checker) steps(ctx context.Context, steps []Step, depth int) {
	for _, s := range steps {
		if depth > maxNesting {
			c.add(s.line, "steps nest more than %d deep", maxNesting)
			return
		}
		c.shape(s)
		c.templates(ctx, s.line, []any{expression(s.If), s.loop(), s.Fail})
		c.templates(ctx, s.With.Line, s.with)
		if s.Tool != "" {
			c.arguments(s)
		}
		c.steps(ctx, s.Steps, depth+1)
		c.steps(ctx, s.Catch, depth+1)
		if s.ID != "" && c.ids[s.ID] {
			c.add(s.line, "another step has the id %s", s.ID)
		}
		c.ids[s.ID] = true
	}
}

func (c *checker) shape(s Step) {
	actions := slices.DeleteFunc([]bool{s.Tool != "", len(s.Steps) > 0, s.Fail != ""}, func(has bool) bool { return !has })
	_, withIsObject := s.with.(map[string]any)
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{len(actions) != 1, "a step has exactly one of tool, steps and fail"},
		{s.with != nil && (s.Tool == "" || !withIsObject), "with gives a tool's arguments, as keys with values"},
		{s.ID != "" && !idSyntax.MatchString(s.ID), "an id is letters, digits and _, so that expressions can name it"},
		{s.As != "" && (s.forEach == nil || !idSyntax.MatchString(s.As) || slices.Contains(reserved, s.As)), "as names the item of for_each, with a word that is not in use"},
		{s.Retries < 0 || s.Retries > maxRetries, fmt.Sprintf("retries is from 0 to %d", maxRetries)},
		{s.OnError != "" && s.OnError != "stop" && s.OnError != "continue", "on_error is stop or continue"},
	} {
		if rule.broken {
			c.add(s.line, "%s", rule.text)
		}
	}
}

func (c *checker) arguments(s Step) {
	signature, err := c.signature(s.Tool)
	if err != nil {
		c.add(s.line, "%v", err)
		return
	}
	given, _ := s.with.(map[string]any)
	for _, name := range signature.Required {
		if _, ok := given[name]; !ok {
			c.add(s.line, "%s needs the argument %s", s.Tool, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, ok := signature.Properties[name]; !ok && len(signature.Properties) > 0 {
			c.add(s.line, "%s has no argument %s; it has %s", s.Tool, name, strings.Join(slices.Sorted(maps.Keys(signature.Properties)), ", "))
		}
	}
}

func (c *checker) templates(ctx context.Context, line int, source any) {
	if err := c.engine.Check(ctx, source); err != nil {
		c.add(line, "%v", err)
	}
	for _, template := range jinja.Templates(source) {
		for _, m := range reference.FindAllStringSubmatch(strings.Join(code.FindAllString(template, -1), " "), -1) {
			_, isInput := c.Inputs[m[2]]
			switch {
			case m[3] != "": // a method, such as inputs.items()
			case m[1] == "inputs" && !isInput:
				c.add(line, "there is no input %s", m[2])
			case m[1] != "inputs" && !c.ids[m[2]]:
				c.add(line, "no earlier step has the id %s", m[2])
			}
		}
	}
}

// expression is jinja.Expression for a key that may be absent.
func expression(text string) string {
	if text == "" {
		return ""
	}
	return jinja.Expression(text)
}

// loop is the source of the list that the step goes through: an expression, or a list written out.
func (s Step) loop() any {
	if text, ok := s.forEach.(string); ok {
		return expression(text)
	}
	return s.forEach
}
