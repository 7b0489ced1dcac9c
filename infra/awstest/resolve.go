package awstest

import (
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// Resolver fills in the template's intrinsic functions, as CloudFormation would.
type Resolver struct {
	T        testing.TB
	Template Template
	// Values holds parameters that are not left at their default, and what Ref
	// ("Table") and GetAtt ("Table.Arn") give. Any other resource stands for itself.
	Values map[string]string
}

const noValue = "AWS::NoValue"

var placeholder = regexp.MustCompile(`\$\{[^}]+\}`)

// Decode resolves a part of the template into a struct.
func (r Resolver) Decode(node yaml.Node, into any) {
	r.T.Helper()
	must(r.T, r.resolve(&node).Decode(into))
}

// Properties resolves a resource's properties into a struct. A function's start from the template's Globals.
func (r Resolver) Properties(name string, into any) {
	r.T.Helper()
	resource, ok := r.Template.Resources[name]
	if !ok {
		r.T.Fatalf("template.yaml has no resource %s", name)
	}
	if resource.Type == "AWS::Serverless::Function" {
		r.Decode(r.Template.Globals.Function, into)
	}
	r.Decode(resource.Properties, into)
}

func (r Resolver) value(name string) string {
	if value, ok := r.Values[name]; ok {
		return value
	}
	if parameter, ok := r.Template.Parameters[name]; ok {
		return parameter.Default
	}
	return name
}

func (r Resolver) resolve(node *yaml.Node) *yaml.Node {
	switch node.Tag {
	case "!Ref", "!GetAtt":
		return scalar(r.value(node.Value))
	case "!Sub":
		return scalar(placeholder.ReplaceAllStringFunc(node.Value, func(name string) string { return r.value(strings.Trim(name, "${}")) }))
	case "!If":
		if condition := r.Template.Conditions[node.Content[0].Value]; r.holds(&condition) {
			return r.resolve(node.Content[1])
		}
		return r.resolve(node.Content[2])
	}
	resolved := *node
	resolved.Content = nil
	for _, child := range node.Content {
		if child = r.resolve(child); child.Value != noValue {
			resolved.Content = append(resolved.Content, child)
		}
	}
	return &resolved
}

func (r Resolver) holds(condition *yaml.Node) bool {
	switch condition.Tag {
	case "!Not":
		return !r.holds(condition.Content[0])
	case "!Equals":
		return r.resolve(condition.Content[0]).Value == r.resolve(condition.Content[1]).Value
	}
	r.T.Fatalf("line %d of template.yaml: cannot evaluate %q", condition.Line, condition.Tag)
	return false
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// Function is what the tests need of a function's properties.
type Function struct {
	FunctionName string `yaml:"FunctionName"`
	CodeURI      string `yaml:"CodeUri"`
	MemorySize   int    `yaml:"MemorySize"`
	Timeout      int    `yaml:"Timeout"`
	Environment  struct {
		Variables map[string]string `yaml:"Variables"`
	} `yaml:"Environment"`
	Events map[string]struct {
		Properties struct {
			ScheduleExpression string `yaml:"ScheduleExpression"`
		} `yaml:"Properties"`
	} `yaml:"Events"`
	// Policies holds the names of managed policies, and policies written in place.
	Policies []yaml.Node `yaml:"Policies"`
}

// Functions resolves every function, by its name in the template.
func (r Resolver) Functions() map[string]Function {
	functions := map[string]Function{}
	for _, name := range r.Template.Names("AWS::Serverless::Function") {
		var f Function
		r.Properties(name, &f)
		functions[name] = f
	}
	return functions
}
