// Package workflow checks and runs a YAML list of tool calls. It knows no tool:
// each step goes through the host, as a direct call would.
package workflow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/localdev/config/yamlfile"
	"perch/shared/base/fault"
	"perch/shared/base/input"
	"perch/shared/base/text"
)

// Workflow is one file.
type Workflow struct {
	Name        string           `yaml:"name"`
	Description string           `yaml:"description"`
	Inputs      map[string]Input `yaml:"inputs"`
	Steps       []Step           `yaml:"steps"`
	Output      yaml.Node        `yaml:"output"`

	output any
}

// Input is a value that the caller gives.
type Input struct {
	Type        string    `yaml:"type" json:"type,omitempty"`
	Description string    `yaml:"description" json:"description,omitempty"`
	Required    bool      `yaml:"required" json:"required,omitempty"`
	Default     yaml.Node `yaml:"default" json:"-"`
	// Fallback is the value of Default.
	Fallback any `yaml:"-" json:"default,omitempty"`
}

// Step calls a tool, runs a group of steps, or fails.
type Step struct {
	ID    string    `yaml:"id"`
	Name  string    `yaml:"name"`
	Tool  string    `yaml:"tool"`
	With  yaml.Node `yaml:"with"`
	Steps []Step    `yaml:"steps"`
	Fail  string    `yaml:"fail"`

	If      string    `yaml:"if"`
	ForEach yaml.Node `yaml:"for_each"`
	As      string    `yaml:"as"`
	Retries int       `yaml:"retries"`
	Catch   []Step    `yaml:"catch"`
	OnError string    `yaml:"on_error"`

	line          int
	with, forEach any
}

// UnmarshalYAML notes the step's line, for messages.
func (s *Step) UnmarshalYAML(node *yaml.Node) (err error) {
	type plain Step
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: a step is keys with values, such as `tool: read_file`", node.Line)
	}
	if err = node.Decode((*plain)(s)); err != nil {
		return err
	}
	s.line, s.OnError = node.Line, strings.ToLower(s.OnError)
	if s.with, err = yamlfile.Value(&s.With); err != nil {
		return err
	}
	s.forEach, err = yamlfile.Value(&s.ForEach)
	return err
}

func (s Step) label() string {
	return cmp.Or(s.ID, s.Name, s.Tool, fmt.Sprintf("line %d", s.line))
}

// Parse reads a workflow's text. Check finds the mistakes that need more than syntax.
func Parse(text string) (*Workflow, error) {
	root, err := yamlfile.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	if root == nil || root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line 1: a workflow is keys with values, among them `steps`")
	}
	var w Workflow
	if unknown := yamlfile.Conform(root, reflect.TypeOf(w)); len(unknown) > 0 {
		return nil, fmt.Errorf("line %d: there is no key %q here; help has the format, under run_workflow", unknown[0].Line, unknown[0].Value)
	}
	if err := yamlfile.Decode(root, &w); err != nil {
		return nil, err
	}
	for name, input := range w.Inputs {
		input.Type = strings.ToLower(input.Type)
		if input.Type == "string" && input.Default.Kind == yaml.ScalarNode && input.Default.Tag != "!!null" {
			input.Fallback = input.Default.Value // 1.10 as it was typed
		} else if input.Fallback, err = yamlfile.Value(&input.Default); err != nil {
			return nil, err
		}
		w.Inputs[name] = input
	}
	w.output, err = yamlfile.Value(&w.Output)
	return &w, err
}

var inputTypes = []string{"string", "number", "integer", "boolean", "array", "object"}

// Bind checks a caller's inputs, a JSON object, and adds the defaults.
func (w *Workflow) Bind(given json.RawMessage) (map[string]any, error) {
	inputs := map[string]any{}
	if len(given) > 0 {
		if err := decode(given, &inputs); err != nil {
			return nil, fault.Invalid("inputs", "inputs must be an object")
		}
	}
	names := slices.Sorted(maps.Keys(w.Inputs))
	for name := range inputs {
		if !slices.Contains(names, name) {
			return nil, fault.Invalid("inputs", "The workflow has no input %.200q. Its inputs are: %s", name, strings.Join(names, ", "))
		}
	}
	for _, name := range names {
		input, value := w.Inputs[name], inputs[name]
		var err error
		if value == nil {
			value = input.Fallback
		}
		if value == nil && input.Required {
			return nil, fault.Invalid("inputs", "The input %s is required", name)
		}
		if inputs[name], err = input.conform(name, value); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// conform reads a value as its type, just as tools read their arguments.
func (i Input) conform(name string, value any) (any, error) {
	typed := map[string]any{
		"string": new(string), "number": new(float64), "integer": new(int64), "boolean": new(bool),
		"array": new([]json.RawMessage), "object": new(map[string]json.RawMessage),
	}[i.Type]
	if _, isNumber := value.(json.Number); value == nil || typed == nil || isNumber && i.Type == "number" {
		return value, nil
	}
	if err := input.Decode("The input "+name, text.MustJSON(value), typed); err != nil {
		return nil, err
	}
	var conformed any
	err := decode(text.MustJSON(typed), &conformed)
	return conformed, err
}

// decode keeps numbers as they were written, so that large ones pass through.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
