package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"perch/shared/base/text"

	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// gonja's operators take whatever is no number for 0, round towards zero and
// overflow silently. They are replaced by calls of compute, which follows Jinja.
const (
	// computeName is one that no template can write.
	computeName = "compute operator"
	// cannotCompute starts the part of an error that is worth showing.
	cannotCompute = "cannot compute "
)

var (
	arithmetic  = []string{"+", "-", "*", "/", "//", "%", "**"}
	comparisons = []string{"<", "<=", ">", ">="}
)

// replaceOperators walks a parsed template. It goes by reflection because gonja
// has no walk of its own, and its statements keep their expressions in private fields.
func replaceOperators(v reflect.Value, seen map[*nodes.BinaryExpression]bool) {
	switch v.Kind() {
	case reflect.Interface:
		replaceOperators(v.Elem(), seen)
	case reflect.Pointer:
		if v.Type() != reflect.TypeFor[*nodes.BinaryExpression]() {
			replaceOperators(v.Elem(), seen)
		} else if operation := (*nodes.BinaryExpression)(v.UnsafePointer()); operation != nil && !seen[operation] {
			seen[operation] = true
			replaceOperators(v.Elem(), seen)
			replaceOperator(operation)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			// A method call's Parent is also part of its Func.
			if v.Type() != reflect.TypeFor[nodes.Call]() || v.Type().Field(i).Name != "Parent" {
				replaceOperators(v.Field(i), seen)
			}
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			replaceOperators(item, seen)
		}
	}
}

// replaceOperator turns a + b into true and compute("+", a, b), as the node must keep its type.
func replaceOperator(operation *nodes.BinaryExpression) {
	at := operation.Operator.Token
	if !slices.Contains(arithmetic, at.Val) && !slices.Contains(comparisons, at.Val) {
		return
	}
	name := &nodes.Name{Name: &tokens.Token{Type: tokens.Name, Val: computeName}}
	arguments := []nodes.Expression{&nodes.String{Location: at, Val: at.Val}, operation.Left, operation.Right}
	*operation = nodes.BinaryExpression{
		Left:     &nodes.Bool{Location: at, Val: true},
		Operator: &nodes.BinOperator{Token: &tokens.Token{Type: tokens.And, Val: "and"}},
		Right:    &nodes.Call{Location: at, Func: name, Args: arguments},
	}
}

func compute(args *exec.VarArgs) *exec.Value {
	operator, left, right := args.Args[0].String(), args.Args[1], args.Args[2]
	result, err := operate(operator, left, right)
	if err != nil {
		return exec.AsValue(fmt.Errorf("%s%s %s %s: %w", cannotCompute, describe(left), operator, describe(right), err))
	}
	return exec.AsValue(result)
}

func describe(v *exec.Value) string {
	switch {
	case v.IsString():
		return fmt.Sprintf("%.40q", v.String())
	case v.IsList():
		return "a list"
	case v.IsDict():
		return "an object"
	case v.IsNil():
		return "none"
	}
	return fmt.Sprintf("%.40s", v.String())
}

var (
	errTypes    = errors.New("the types do not go together; ~ joins text, and the filters int, float and format convert")
	errZero     = errors.New("a number cannot be divided by zero")
	errOverflow = errors.New("the result does not fit in a whole number of 64 bits")
)

func operate(operator string, left, right *exec.Value) (any, error) {
	if slices.Contains(comparisons, operator) {
		order, err := compare(left, right)
		return map[string]bool{"<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0}[operator], err
	}
	left, right = countBoolean(left), countBoolean(right)
	switch {
	case left.IsInteger() && right.IsInteger():
		return operateOnIntegers(operator, left.Integer(), right.Integer())
	case left.IsNumber() && right.IsNumber():
		return operateOnFloats(operator, left.Float(), right.Float())
	case operator == "+" && left.IsString() && right.IsString():
		return left.String() + right.String(), nil
	case operator == "+" && left.IsList() && right.IsList():
		return append(itemsOf(left), itemsOf(right)...), nil
	case operator == "*" && right.IsInteger():
		return repeat(left, right.Integer())
	case operator == "*" && left.IsInteger():
		return repeat(right, left.Integer())
	}
	return nil, errTypes
}

func countBoolean(v *exec.Value) *exec.Value {
	switch {
	case !v.IsBool():
		return v
	case v.Bool():
		return exec.AsValue(1)
	}
	return exec.AsValue(0)
}

func itemsOf(list *exec.Value) []any {
	items := make([]any, list.Len())
	for i := range items {
		items[i] = list.Index(i).Interface()
	}
	return items
}

// compare refuses a boolean, which is what the left side of a < b < c would be.
func compare(left, right *exec.Value) (int, error) {
	switch {
	case left.IsInteger() && right.IsInteger():
		return cmp.Compare(left.Integer(), right.Integer()), nil
	case left.IsNumber() && right.IsNumber():
		return cmp.Compare(left.Float(), right.Float()), nil
	case left.IsString() && right.IsString():
		return cmp.Compare(left.String(), right.String()), nil
	case left.IsList() && right.IsList():
		for i := range min(left.Len(), right.Len()) {
			if order, err := compare(exec.ToValue(left.Index(i).Interface()), exec.ToValue(right.Index(i).Interface())); order != 0 || err != nil {
				return order, err
			}
		}
		return cmp.Compare(left.Len(), right.Len()), nil
	case left.IsBool():
		return 0, errors.New("write a < b < c as a < b and b < c")
	}
	return 0, errTypes
}

// decimalText is how get_value gives 1.50 from YAML. Whoever multiplies it wants no repeat.
var decimalText = text.LazyRegexp(`^-?\d+\.\d+$`)

func repeat(v *exec.Value, times int) (any, error) {
	if !v.IsList() && (!v.IsString() || decimalText().MatchString(v.String())) {
		return nil, errTypes
	}
	times = max(times, 0)
	if v.Len() > 0 && times > maxOutputBytes/v.Len() {
		return nil, errOutput
	}
	if v.IsString() {
		return strings.Repeat(v.String(), times), nil
	}
	return slices.Repeat(itemsOf(v), times), nil
}

func operateOnIntegers(operator string, left, right int) (any, error) {
	a, b := big.NewInt(int64(left)), big.NewInt(int64(right))
	switch {
	case operator == "/", operator == "**" && right < 0, right == 0 && (operator == "//" || operator == "%"):
		return operateOnFloats(operator, float64(left), float64(right))
	case operator == "+":
		a.Add(a, b)
	case operator == "-":
		a.Sub(a, b)
	case operator == "*":
		a.Mul(a, b)
	case operator == "**":
		if right > 64 && a.BitLen() > 1 {
			return nil, errOverflow
		}
		a.Exp(a, b, nil)
	default:
		quotient, remainder := new(big.Int).QuoRem(a, b, new(big.Int))
		if remainder.Sign()*b.Sign() < 0 { // Jinja rounds down
			quotient.Sub(quotient, big.NewInt(1))
			remainder.Add(remainder, b)
		}
		a = map[string]*big.Int{"//": quotient, "%": remainder}[operator]
	}
	if !a.IsInt64() {
		return nil, errOverflow
	}
	return int(a.Int64()), nil
}

func operateOnFloats(operator string, left, right float64) (any, error) {
	switch operator {
	case "+":
		return left + right, nil
	case "-":
		return left - right, nil
	case "*":
		return left * right, nil
	case "**":
		return math.Pow(left, right), nil
	}
	if right == 0 {
		return nil, errZero
	}
	remainder := math.Mod(left, right)
	if remainder != 0 && (remainder < 0) != (right < 0) {
		remainder += right
	}
	return map[string]float64{"/": left / right, "//": math.Round((left - remainder) / right), "%": remainder}[operator], nil
}
