package search

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"

	"perch/shared/base/fault"
)

const (
	maxPatternChars = 2000
	minLiteralBytes = 3
)

type pattern struct {
	regexp  *regexp.Regexp
	program *syntax.Prog
	// literal is in every match, if the pattern has such a part.
	literal *literal
	// folded says that literal is to be looked for in lower-cased text.
	folded bool
}

func compile(source string, isRegex, ignoreCase bool) (*pattern, error) {
	if err := fault.MaxChars("pattern", source, maxPatternChars); err != nil {
		return nil, err
	}
	if strings.Contains(source, "\n") {
		return nil, fault.Invalid("pattern", "pattern has a line break, but a match lies within one line")
	}
	if !isRegex {
		source = regexp.QuoteMeta(source)
	}
	if ignoreCase {
		source = "(?i)" + source
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	p := &pattern{}
	if err == nil {
		p.regexp, err = regexp.Compile(source)
	}
	if err == nil {
		p.program, err = syntax.Compile(tree.Simplify())
	}
	if err != nil {
		return nil, fault.Invalid("pattern", "pattern is not a regular expression in RE2 syntax: %v", err)
	}
	if text, folded := required(tree); len(text) >= minLiteralBytes {
		p.literal, p.folded = newLiteral(text), folded
	}
	return p, nil
}

// required returns the longest text that every match of re holds.
func required(re *syntax.Regexp) (text string, folded bool) {
	switch re.Op {
	case syntax.OpLiteral:
		folded = re.Flags&syntax.FoldCase != 0
		// Lowering ASCII does not fold other letters, nor K and S, which have
		// partners outside it. U+FFFD also matches any invalid byte.
		unsafe := func(r rune) bool {
			return r == utf8.RuneError || folded && unicode.SimpleFold(r) != r && (r >= utf8.RuneSelf || strings.ContainsRune("KSks", r))
		}
		for part := range strings.FieldsFuncSeq(string(re.Rune), unsafe) {
			if len(part) > len(text) {
				text = part
			}
		}
		if folded {
			text = string(lowerASCII(nil, []byte(text)))
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat:
		if re.Op == syntax.OpRepeat && re.Min == 0 {
			break
		}
		for _, sub := range re.Sub {
			if part, fold := required(sub); len(part) > len(text) {
				text, folded = part, fold
			}
		}
	}
	return text, folded
}

// literal is text to look for, starting from its rarest byte: bytes.Index
// skips ahead by the first byte, and is fast only while that one is rare.
type literal struct {
	text []byte
	rare int
}

// commonFirst orders bytes roughly by how often source code and prose have them.
const commonFirst = " \tetr0anios,clxd.fu/p()m1h\"g_bA:=vy2ST64EIRC8{}wM3kODPNL5FV-"

func newLiteral(text string) *literal {
	l := &literal{text: []byte(text)}
	rank := func(i int) uint { return uint(strings.IndexByte(commonFirst, text[i])) } // absent is highest
	for i := range len(text) - 1 {
		if rank(i) > rank(l.rare) {
			l.rare = i
		}
	}
	return l
}

func (l *literal) index(text []byte) int {
	for at := l.rare; at < len(text); at++ {
		i := bytes.Index(text[at:], l.text[l.rare:])
		if i < 0 {
			break
		}
		at += i
		if bytes.HasPrefix(text[at-l.rare:], l.text) {
			return at - l.rare
		}
	}
	return -1
}
