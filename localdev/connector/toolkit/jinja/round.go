package jinja

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/nikolalohinski/gonja/v2/exec"
)

// maxPrecision is more places, on either side of the point, than a number has.
const maxPrecision = 400

// filterRound replaces gonja's, which takes a half away from zero, and whatever is no number for 0.
func filterRound(_ *exec.Evaluator, in *exec.Value, params *exec.VarArgs) *exec.Value {
	if in.IsError() {
		return in
	}
	var precision int
	var method string
	if err := params.Take(
		exec.KeywordArgument("precision", exec.AsValue(0), exec.IntArgument(&precision)),
		exec.KeywordArgument("method", exec.AsValue("common"), exec.StringArgument(&method)),
	); err != nil {
		return exec.AsValue(exec.ErrInvalidCall(err))
	}
	result, err := round(countBoolean(in), min(max(precision, -maxPrecision), maxPrecision), method)
	if err != nil {
		return exec.AsValue(fmt.Errorf("%s%s | round: %w", cannotCompute, describe(in), err))
	}
	return exec.AsValue(result)
}

func round(v *exec.Value, precision int, method string) (any, error) {
	switch {
	case !v.IsNumber():
		return nil, errors.New("it is no number; the filter float converts")
	case method == "floor":
		return math.Floor(v.Float()*math.Pow10(precision)) / math.Pow10(precision), nil
	case method == "ceil":
		return math.Ceil(v.Float()*math.Pow10(precision)) / math.Pow10(precision), nil
	case method != "common":
		return nil, errors.New("the method must be common, ceil or floor")
	case v.IsInteger():
		rounded := roundToEven(big.NewRat(int64(v.Integer()), 1), precision).Num()
		if !rounded.IsInt64() {
			return nil, errOverflow
		}
		return int(rounded.Int64()), nil
	case math.IsInf(v.Float(), 0) || math.IsNaN(v.Float()):
		return v.Float(), nil
	}
	rounded, _ := roundToEven(new(big.Rat).SetFloat64(v.Float()), precision).Float64() // the nearest will do
	return math.Copysign(rounded, v.Float()), nil
}

// roundToEven rounds a number's exact value, as Python does: 2.5 gives 2, and 2.675, which is stored as a little less, 2.67.
func roundToEven(number *big.Rat, precision int) *big.Rat {
	scale, _ := new(big.Rat).SetString(fmt.Sprintf("1e%d", precision)) // which is always a number
	scaled := new(big.Rat).Mul(number, scale)
	whole, rest := new(big.Int).DivMod(scaled.Num(), scaled.Denom(), new(big.Int))
	pastHalf := rest.Lsh(rest, 1).Cmp(scaled.Denom())
	if pastHalf > 0 || pastHalf == 0 && whole.Bit(0) == 1 {
		whole.Add(whole, big.NewInt(1))
	}
	return scaled.Quo(scaled.SetInt(whole), scale)
}
