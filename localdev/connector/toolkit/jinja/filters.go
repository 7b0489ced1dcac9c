package jinja

import (
	"errors"
	"fmt"
	"strings"

	"perch/shared/base/text"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

// filters are gonja's, but for those that treat numbers otherwise than Jinja does.
func filters() *exec.FilterSet {
	own := exec.NewFilterSet(map[string]exec.FilterFunction{
		"round": filterRound, "sum": filterSum, "format": filterFormat, "int": countingBooleans("int"), "float": countingBooleans("float"),
	})
	return exec.NewFilterSet(map[string]exec.FilterFunction{}).Update(builtins.Filters).Update(own)
}

func builtin(name string) exec.FilterFunction {
	filter, _ := builtins.Filters.Get(name) // the tests use each that is named here
	return filter
}

// countingBooleans is one of gonja's filters, which takes true for 0.
func countingBooleans(name string) exec.FilterFunction {
	return func(e *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
		return builtin(name)(e, countBoolean(in), params)
	}
}

// filterSum adds as + does. gonja's leaves out what is no number, and loses digits of large ones.
func filterSum(e *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	attribute, total := exec.AsValue(nil), exec.AsValue(0)
	if err := params.Take(exec.KeywordArgument("attribute", attribute, keep(&attribute)), exec.KeywordArgument("start", total, keep(&total))); err != nil {
		return exec.AsValue(exec.ErrInvalidCall(err))
	}
	items := builtin("map")(e, in, &exec.VarArgs{KwArgs: map[string]*exec.Value{"attribute": attribute}})
	if items.IsError() {
		return items
	}
	for _, item := range itemsOf(items) {
		total = compute(&exec.VarArgs{Args: []*exec.Value{exec.AsValue("+"), total, exec.ToValue(item)}})
		if total.IsError() {
			break
		}
	}
	return total
}

func keep(into **exec.Value) exec.ArgumentTransmuter {
	return func(v *exec.Value) error {
		*into = v
		return nil
	}
}

var placeholder = text.LazyRegexp(`%[-+ #0]*\d{0,4}(\.\d{1,4})?.?`)

// filterFormat converts each argument to what its placeholder takes. gonja's writes Go's complaint into the text.
func filterFormat(_ *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	var err error
	rest := params.Args
	formatted := placeholder().ReplaceAllStringFunc(in.String(), func(written string) string {
		if written == "%%" {
			return "%"
		}
		if len(rest) == 0 {
			err = errors.New("it has more placeholders than arguments")
			return ""
		}
		text, ok := fill(written, rest[0])
		if !ok {
			err = fmt.Errorf("%s does not take %s", written, describe(rest[0]))
		}
		rest = rest[1:]
		return text
	})
	if err == nil && len(rest) > 0 {
		err = errors.New("it has more arguments than placeholders")
	}
	if err != nil {
		return exec.AsValue(fmt.Errorf("%s%s | format: %w", cannotCompute, describe(in), err))
	}
	return exec.AsValue(formatted)
}

func fill(written string, argument *exec.Value) (text string, ok bool) {
	options, verb, number := written[:len(written)-1], written[len(written)-1:], countBoolean(argument)
	switch {
	case verb == "s":
		return fmt.Sprintf(written, argument.String()), true
	case strings.Contains("di", verb) && number.IsNumber():
		return fmt.Sprintf(options+"d", number.Integer()), true
	case strings.Contains("oxXc", verb) && number.IsInteger():
		return fmt.Sprintf(written, number.Integer()), true
	case strings.Contains("eEfFgG", verb) && number.IsNumber():
		if !strings.Contains(options, ".") {
			options += ".6"
		}
		return fmt.Sprintf(options+verb, number.Float()), true
	}
	return "", false
}
