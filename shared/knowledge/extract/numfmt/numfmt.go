// Package numfmt shows a number as a spreadsheet's format code says: as money, a
// percentage, a date and so on. Names of months and separators are English, as
// a file does not say in which language it is shown.
package numfmt

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Format is a parsed format code, such as `#,##0.00;(#,##0.00)`.
type Format struct{ sections []section }

// section is the part of a code for some numbers: the positive ones, unless it has a condition.
type section struct {
	tokens     []token
	comparison string
	bound      float64
}

type token struct {
	kind tokenKind
	text string
}

type tokenKind int

const (
	literal tokenKind = iota
	general
	digit    // 0, # or ?
	point    // .
	comma    // ,
	percent  // %
	exponent // E+ or E-
	datePart // a run of y, m, d, h or s, in lower case
	elapsed  // the same, in brackets
	meridiem // AM/PM or A/P
)

// BuiltIn returns the code of a format that files name only by number. Those whose
// form depends on the reader's country give dates as 2024-03-31.
func BuiltIn(id int) string {
	codes := [...]string{
		1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00",
		5: "$#,##0;($#,##0)", 6: "$#,##0;($#,##0)", 7: "$#,##0.00;($#,##0.00)", 8: "$#,##0.00;($#,##0.00)",
		9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?", 13: "# ??/??",
		14: "yyyy-mm-dd", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy",
		18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 22: "yyyy-mm-dd h:mm", 32: "h:mm", 33: "h:mm:ss",
		37: "#,##0;(#,##0)", 38: "#,##0;(#,##0)", 39: "#,##0.00;(#,##0.00)", 40: "#,##0.00;(#,##0.00)",
		41: "#,##0;(#,##0)", 42: "$#,##0;($#,##0)", 43: "#,##0.00;(#,##0.00)", 44: "$#,##0.00;($#,##0.00)",
		45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0",
	}
	switch {
	case id >= 0 && id < len(codes) && codes[id] != "":
		return codes[id]
	case id >= 27 && id <= 36 || id >= 50 && id <= 58: // East Asian dates
		return "yyyy-mm-dd"
	}
	return "General"
}

// New parses a code. What it does not understand is shown as it stands.
func New(code string) *Format {
	const longestCode = 255 // as in Excel
	if code == "" || utf8.RuneCountInString(code) > longestCode {
		code = "General"
	}
	f := &Format{sections: []section{{}}}
	for code != "" {
		if code[0] == ';' {
			f.sections, code = append(f.sections, section{}), code[1:]
		} else {
			code = f.sections[len(f.sections)-1].take(code)
		}
	}
	return f
}

// take adds the token that code starts with, and returns the rest.
func (s *section) take(code string) string {
	_, size := utf8.DecodeRuneInString(code)
	next := token{kind: literal, text: code[:size]}
	hasPrefix := func(prefix string) bool {
		return len(code) >= len(prefix) && strings.EqualFold(code[:len(prefix)], prefix)
	}
	switch first := strings.ToLower(next.text); {
	case first == `"`:
		quoted, rest, _ := strings.Cut(code[1:], `"`)
		next.text, size = quoted, len(code)-len(rest)
	case first == "[":
		inside, rest, _ := strings.Cut(code[1:], "]")
		s.takeBracket(inside)
		return rest
	case first == `\` || first == "_" || first == "*": // the next character itself, its width, or padding
		_, following := utf8.DecodeRuneInString(code[1:])
		next.text, size = code[1:1+following], 1+following
		if first != `\` {
			next.text = " "
		}
	case hasPrefix("general"):
		next.kind, size = general, len("general")
	case first == "@":
		next.kind = general
	case hasPrefix("am/pm"):
		next, size = token{kind: meridiem, text: "PM"}, len("am/pm")
	case hasPrefix("a/p"):
		next, size = token{kind: meridiem, text: "P"}, len("a/p")
	case hasPrefix("e+") || hasPrefix("e-"):
		next, size = token{kind: exponent, text: code[:2]}, 2
	case strings.Contains("0#?", first):
		next.kind = digit
	case first == ".":
		next.kind = point
	case first == ",":
		next.kind = comma
	case first == "%":
		next.kind = percent
	case strings.Contains("ymdhs", first) && size == 1:
		size = len(code) - len(strings.TrimLeft(code, first+strings.ToUpper(first)))
		next = token{kind: datePart, text: strings.Repeat(first, size)}
	}
	s.tokens = append(s.tokens, next)
	return code[size:]
}

// takeBracket reads a currency, a condition or elapsed time, and passes over a colour.
func (s *section) takeBracket(inside string) {
	lower := strings.ToLower(inside)
	switch {
	case inside == "":
	case inside[0] == '$':
		symbol, _, _ := strings.Cut(inside[1:], "-")
		s.tokens = append(s.tokens, token{kind: literal, text: symbol})
	case strings.ContainsAny(inside[:1], "<>="):
		bound := strings.TrimLeft(inside, "<>=")
		s.comparison = inside[:len(inside)-len(bound)]
		s.bound, _ = strconv.ParseFloat(bound, 64) // Excel saves no other
	case strings.ContainsAny(lower[:1], "hms") && strings.Trim(lower, lower[:1]) == "":
		s.tokens = append(s.tokens, token{kind: elapsed, text: lower})
	}
}

func (s section) accepts(value float64) bool {
	return strings.Contains(s.comparison, "<") && value < s.bound ||
		strings.Contains(s.comparison, ">") && value > s.bound ||
		strings.Contains(s.comparison, "=") && value == s.bound
}

func (s section) has(kind tokenKind) bool {
	for _, t := range s.tokens {
		if t.kind == kind {
			return true
		}
	}
	return false
}

// choose returns the section for a value, and whether that shows the sign in its own way.
func (f *Format) choose(value float64) (s section, showsSign bool) {
	if f.sections[0].comparison != "" {
		for _, s := range f.sections {
			if s.comparison == "" || s.accepts(value) {
				return s, strings.HasPrefix(s.comparison, "<") && s.bound <= 0
			}
		}
		return section{tokens: []token{{kind: general}}}, false
	}
	switch isText := func(i int) bool { return len(f.sections[i].tokens) == 1 && f.sections[i].tokens[0].text == "@" }; {
	case value < 0 && len(f.sections) > 1 && !isText(1):
		return f.sections[1], true
	case value == 0 && len(f.sections) > 2 && !isText(2):
		return f.sections[2], true
	}
	return f.sections[0], false
}

// Show returns a value as the format shows it. A date counts days from 1900, or from 1904.
func (f *Format) Show(value float64, from1904 bool) string {
	if math.IsNaN(value) || math.Abs(value) > 1e100 {
		return General(value)
	}
	s, showsSign := f.choose(value)
	if s.has(datePart) || s.has(elapsed) {
		return s.date(value, from1904)
	}
	shown := strings.Join(strings.Fields(s.number(math.Abs(value))), " ")
	if value < 0 && !showsSign && strings.ContainsAny(shown, "123456789") {
		return "-" + shown
	}
	return shown
}

// General shows a number that has no format: whole if it has 15 digits or fewer, and else to 10 digits.
func General(value float64) string {
	if size := math.Abs(value); size >= 1e15 || size < 1e-9 && size > 0 || math.IsNaN(value) {
		return strconv.FormatFloat(value, 'G', 6, 64)
	}
	wholeDigits := len(strconv.FormatFloat(math.Abs(math.Trunc(value)), 'f', 0, 64))
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', min(max(10, wholeDigits+2), 15)-1, 64), 64) // it was just formatted
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
