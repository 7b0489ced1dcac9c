package jinja

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"perch/shared/base/text"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"

	"perch/localdev/config/datafile"
)

const sourceName = "expression"

// soleSource is a loader that knows one template and no files.
type soleSource string

var errNoFiles = errors.New("templates cannot include, import or extend files")

func (s soleSource) Read(name string) (io.Reader, error) {
	if name != sourceName {
		return nil, errNoFiles
	}
	return strings.NewReader(string(s)), nil
}
func (soleSource) Resolve(string) (string, error)         { return "", errNoFiles }
func (soleSource) Inherit(string) (loaders.Loader, error) { return nil, errNoFiles }

type evaluation struct {
	Scope
	config      *config.Config
	environment *exec.Environment
	// resolving holds the mappings being worked out, to catch one that needs itself.
	resolving map[string]bool
}

func evaluate(r request) (any, error) {
	names := exec.EmptyContext().Update(builtins.GlobalFunctions)
	names.Set("range", boundedRange)
	names.Set("none", nil) // gonja knows only None
	names.Set(computeName, compute)
	for name, value := range r.Values {
		names.Set(name, withNumbers(value))
	}
	e := evaluation{Scope: r.Scope, config: config.New(), resolving: map[string]bool{}, environment: &exec.Environment{
		Context: names, Filters: filters(), Tests: builtins.Tests,
		ControlStructures: builtins.ControlStructures, Methods: builtins.Methods,
	}}
	// A mistyped name must not become an empty string in someone's file.
	e.config.StrictUndefined, e.config.KeepTrailingNewline = true, true
	if r.CheckOnly {
		_, err := mapTemplates(r.Source, e.check)
		return nil, err
	}
	return mapTemplates(r.Source, e.render)
}

// withNumbers turns JSON's numbers into ints where they are whole, so that 3 does not print as 3.0.
func withNumbers(value any) any {
	return datafile.ReplaceAll(value, func(number json.Number) any {
		if n, err := number.Int64(); err == nil {
			return int(n)
		}
		f, _ := number.Float64() // past the range it is infinite
		return f
	})
}

func (e evaluation) parse(source string) (*exec.Template, error) {
	template, err := exec.NewTemplate(sourceName, e.config, soleSource(source), e.environment)
	if cause := errors.Unwrap(err); cause != nil {
		err = fmt.Errorf("syntax error: %w", cause) // the wrapping repeats the whole source
	}
	return template, err
}

func (e evaluation) check(source string) (any, error) {
	if _, err := e.parse(source); err != nil {
		return nil, err
	}
	var previous tokens.Type
	for stream := tokens.LexAll(source, e.config); !stream.End(); {
		token := stream.Next()
		if previous == tokens.Pipe && token.Type == tokens.Name && !e.environment.Filters.Exists(token.Val) {
			return nil, fmt.Errorf("there is no filter %q", token.Val)
		}
		previous = token.Type
	}
	return nil, nil
}

func (e evaluation) render(source string) (any, error) {
	template, err := e.parse(source)
	if err != nil {
		return nil, err
	}
	replaceOperators(reflect.ValueOf(template.Root()), map[*nodes.BinaryExpression]bool{})
	e.resolveMappings(source)
	if parts := template.Root().Nodes; len(parts) == 1 {
		if output, ok := parts[0].(*nodes.Output); ok {
			return e.value(output)
		}
	}
	var out boundedText
	if err := template.Execute(&out, nil); err != nil {
		return nil, reword(err)
	}
	return out.text.String(), nil
}

// resolveMappings works out the mappings that a template may name. One that
// fails becomes an error value, which matters only if it is used.
func (e evaluation) resolveMappings(source string) {
	for name := range Names(source) {
		mapping, isMapping := e.Mappings[name]
		_, hidden := e.Values[name]
		if !isMapping || hidden || e.resolving[name] {
			continue
		}
		e.resolving[name] = true
		e.environment.Context.Set(name, fmt.Errorf("the value mapping %s needs itself", name))
		value, err := mapTemplates(withNumbers(mapping), e.render)
		if err != nil {
			value = fmt.Errorf("value mapping %s: %w", name, err)
		}
		e.environment.Context.Set(name, value)
	}
}

func (e evaluation) value(output *nodes.Output) (any, error) {
	evaluator := exec.Evaluator{Config: e.config, Environment: e.environment, Loader: soleSource("")}
	chosen := output.Expression
	if output.Condition != nil {
		condition := evaluator.Eval(output.Condition)
		if condition.IsError() {
			return nil, reword(condition)
		}
		if !condition.IsTrue() {
			chosen = output.Alternative
		}
	}
	if chosen == nil {
		return "", nil
	}
	value := evaluator.Eval(chosen).ToGoSimpleType(false)
	if err, ok := value.(error); ok {
		return nil, reword(err)
	}
	return value, nil
}

var unknownName = text.LazyRegexp(`Unable to evaluate name "([^"]+)"`)

func reword(err error) error {
	if m := unknownName().FindStringSubmatch(err.Error()); m != nil {
		return fmt.Errorf("%s is undefined", m[1])
	}
	if at := strings.LastIndex(err.Error(), cannotCompute); at >= 0 {
		return errors.New(err.Error()[at:])
	}
	return err
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxOutputBytes {
		return 0, errOutput
	}
	return b.text.Write(p)
}

// boundedRange replaces gonja's range, which has no limit and which filters cannot read.
func boundedRange(args *exec.VarArgs) ([]any, error) {
	bounds := []int{0, 0, 1}
	for i, arg := range args.Args {
		if i >= len(bounds) || !arg.IsInteger() {
			return nil, errors.New("range takes up to three integers")
		}
		bounds[i] = arg.Integer()
	}
	if len(args.Args) == 1 {
		bounds[0], bounds[1] = 0, bounds[0]
	}
	list := []any{}
	for n, stop, step := bounds[0], bounds[1], bounds[2]; step >= 0 && n < stop || step < 0 && n > stop; n += step {
		list = append(list, n)
		if len(list) > maxRange {
			return nil, fmt.Errorf("range is limited to %d items", maxRange)
		}
	}
	return list, nil
}
