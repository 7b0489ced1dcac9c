package numfmt

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// number shows a value that is not negative.
func (s section) number(value float64) string {
	tokens := slices.Clone(s.tokens)
	grouped := false
	for i, t := range tokens {
		switch {
		case t.kind == percent:
			value *= 100
		case t.kind != comma || !slices.ContainsFunc(tokens[:i], isDigit):
		case i+1 < len(tokens) && tokens[i+1].kind == digit:
			grouped, tokens[i].text = true, ""
		case tokens[i-1].kind == digit || tokens[i-1].kind == comma: // a comma after the digits counts in thousands
			value, tokens[i].text = value/1000, ""
		}
	}
	for i, t := range tokens {
		switch {
		case t.kind == general:
			tokens[i].text = General(value)
		case t.kind == exponent:
			return scientific(tokens[:i], t, tokens[i+1:], value)
		case t.text == "/" && i > 0 && tokens[i-1].kind == digit && i+1 < len(tokens):
			return fraction(tokens[:i], tokens[i+1:], value)
		}
	}
	return decimal(tokens, value, grouped)
}

func isDigit(t token) bool { return t.kind == digit }

func countDigits(tokens []token) (n int) {
	for _, t := range tokens {
		if t.kind == digit {
			n++
		}
	}
	return n
}

func splitAtPoint(tokens []token) (whole, decimals []token) {
	if i := slices.IndexFunc(tokens, func(t token) bool { return t.kind == point }); i >= 0 && countDigits(tokens) > 0 {
		return tokens[:i], tokens[i:]
	}
	return tokens, nil
}

// round rounds half away from zero in decimal, as Excel does: 1.005 is 1.01.
func round(value float64, places int) float64 {
	const significant = 15
	scale := math.Pow10(min(places, significant))
	scaled, _ := strconv.ParseFloat(strconv.FormatFloat(value*scale, 'e', significant-1, 64), 64) // it was just formatted
	return math.Round(scaled) / scale
}

func decimal(tokens []token, value float64, grouped bool) string {
	whole, decimals := splitAtPoint(tokens)
	places := countDigits(decimals)
	wholeDigits, decimalDigits, _ := strings.Cut(strconv.FormatFloat(round(value, places), 'f', places, 64), ".")
	wholeDigits, decimalDigits = strings.TrimLeft(wholeDigits, "0"), strings.TrimRight(decimalDigits, "0")

	// The digits fill their places from the right, and the first place takes all that are left.
	var reversed []string
	written := 0
	put := func(d string) {
		if grouped && written > 0 && written%3 == 0 {
			d += ","
		}
		reversed, written = append(reversed, d), written+1
	}
	first := slices.IndexFunc(whole, isDigit)
	for i, t := range slices.Backward(whole) {
		switch {
		case t.kind != digit:
			reversed = append(reversed, t.text)
		case wholeDigits == "" && t.text == "0":
			put("0")
		}
		for t.kind == digit && wholeDigits != "" {
			put(wholeDigits[len(wholeDigits)-1:])
			wholeDigits = wholeDigits[:len(wholeDigits)-1]
			if i != first {
				break
			}
		}
	}
	slices.Reverse(reversed)
	shown := strings.Join(reversed, "")
	if decimals != nil {
		shown += wholeDigits // ".00" has no place for them
	}
	for _, t := range decimals {
		switch {
		case t.kind == digit && decimalDigits != "":
			shown, decimalDigits = shown+decimalDigits[:1], decimalDigits[1:]
		case t.kind != digit || t.text == "0":
			shown += t.text
		}
	}
	return shown
}

func scientific(mantissa []token, e token, power []token, value float64) string {
	whole, decimals := splitAtPoint(mantissa)
	step, n := max(countDigits(whole), 1), 0
	if value > 0 {
		n = int(math.Floor(math.Log10(value)/float64(step))) * step
	}
	if round(value/math.Pow10(n), countDigits(decimals)) >= math.Pow10(step) {
		n += step
	}
	sign := strings.Trim(e.text[1:], "-")
	if n < 0 {
		sign = "-"
	}
	return decimal(mantissa, value/math.Pow10(n), false) + e.text[:1] + sign + decimal(power, math.Abs(float64(n)), false)
}

// fraction shows 1.5 as "1 1/2". The denominator is fixed, or has as many digits as it has places.
func fraction(before, after []token, value float64) string {
	for len(before) > 0 && isDigit(before[len(before)-1]) {
		before = before[:len(before)-1]
	}
	whole := 0.0
	if countDigits(before) > 0 {
		whole, value = math.Modf(value)
	}
	places := ""
	for len(after) > 0 && len(after[0].text) == 1 && strings.Contains("0123456789#?", after[0].text) {
		places, after = places+after[0].text, after[1:]
	}
	denominator, err := strconv.ParseFloat(places, 64)
	if err != nil || denominator == 0 {
		denominator = 1
		miss := func(d float64) float64 { return math.Abs(math.Round(value*d)/d - value) }
		for d := 2.0; d < math.Pow10(min(len(places), 3)); d++ {
			if miss(d) < miss(denominator)-1e-12 {
				denominator = d
			}
		}
	}
	numerator := math.Round(value * denominator)
	if countDigits(before) > 0 && (numerator == 0 || numerator == denominator) {
		return General(whole+numerator/denominator) + decimal(after, 0, false)
	}
	return fmt.Sprintf("%s%.0f/%.0f%s", decimal(before, whole, false), numerator, denominator, decimal(after, 0, false))
}
