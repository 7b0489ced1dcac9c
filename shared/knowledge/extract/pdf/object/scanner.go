package object

import (
	"bytes"
	"strings"
)

// Scanner reads objects and keywords from a file, a content stream or a character map.
// It never fails: what is malformed comes out as a Keyword that means nothing.
type Scanner struct {
	data []byte
	at   int
	// refs says that "1 0 R" is a reference, as it is outside streams.
	refs    bool
	decrypt func([]byte) []byte
	// elements counts those of the arrays and dictionaries in the last object.
	elements int
}

// NewScanner returns a scanner of a stream's data.
func NewScanner(data []byte) *Scanner { return &Scanner{data: data} }

// These bound one object. Past them, the rest of it comes out as loose objects.
const maxDepth, maxElements = 64, 1_000_000

// end is the keyword after the last object.
const end Keyword = ""

// Next returns the next object or keyword, and false after the last.
func (s *Scanner) Next() (Object, bool) {
	s.elements = 0
	o := s.object(0)
	keyword, isKeyword := o.(Keyword)
	return o, !isKeyword || keyword != end
}

func isSpace(c byte) bool {
	return c == ' ' || c == '\n' || c == '\r' || c == '\t' || c == '\f' || c == 0
}

func isRegular(c byte) bool {
	switch c {
	case '(', ')', '<', '>', '[', ']', '{', '}', '/', '%':
		return false
	}
	return !isSpace(c)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func (s *Scanner) skipSpace() {
	for inComment := false; s.at < len(s.data); s.at++ {
		switch c := s.data[s.at]; {
		case c == '\n' || c == '\r':
			inComment = false
		case c == '%':
			inComment = true
		case !inComment && !isSpace(c):
			return
		}
	}
}

func (s *Scanner) take(belongs func(byte) bool) []byte {
	start := s.at
	for s.at < len(s.data) && belongs(s.data[s.at]) {
		s.at++
	}
	return s.data[start:s.at]
}

func (s *Scanner) skip(prefix string) bool {
	found := len(s.data)-s.at >= len(prefix) && string(s.data[s.at:s.at+len(prefix)]) == prefix
	if found {
		s.at += len(prefix)
	}
	return found
}

func (s *Scanner) object(depth int) Object {
	s.skipSpace()
	if s.at >= len(s.data) {
		return end
	}
	switch c := s.data[s.at]; {
	case isDigit(c) || c == '-' || c == '+' || c == '.':
		return s.numberOrRef()
	case s.skip("/"):
		return s.name()
	case s.skip("("):
		return s.decrypted(s.literalString())
	case depth < maxDepth && s.skip("["):
		return s.array(depth)
	case depth < maxDepth && s.skip("<<"):
		return pairs(s.array(depth))
	case s.skip(">>"):
		return Keyword(">>")
	case s.skip("<"):
		digits := s.take(func(c byte) bool { return c != '>' })
		s.skip(">")
		return s.decrypted(fromHex(digits))
	case !isRegular(c):
		s.at++
		return Keyword(s.data[s.at-1 : s.at])
	}
	switch word := s.take(isRegular); string(word) {
	case "true", "false":
		return string(word) == "true"
	case "null":
		return nil
	default:
		return Keyword(word)
	}
}

// array reads up to the end of an array or a dictionary.
func (s *Scanner) array(depth int) Array {
	array := Array{}
	for s.elements < maxElements {
		element := s.object(depth + 1)
		switch keyword, isKeyword := element.(Keyword); {
		case !isKeyword:
			array = append(array, element)
			s.elements++
		case keyword == "]" || keyword == ">>" || keyword == "endobj" || keyword == end:
			return array
		}
	}
	return array
}

func pairs(list Array) Dict {
	dict := Dict{}
	for i := 0; i+1 < len(list); i++ {
		if key, ok := list[i].(Name); ok {
			dict[key] = list[i+1]
			i++
		}
	}
	return dict
}

func (s *Scanner) numberOrRef() Object {
	const largest = 1e15
	start := s.at
	negative := bytes.ContainsRune(s.take(func(c byte) bool { return c == '-' || c == '+' }), '-')
	value := 0.0
	for _, d := range s.take(isDigit) {
		value = min(value*10+float64(d-'0'), largest)
	}
	if s.skip(".") {
		unit := 1.0
		for _, d := range s.take(isDigit) {
			unit /= 10
			value += float64(d-'0') * unit
		}
	} else if s.refs && isDigit(s.data[start]) && s.restOfRef() {
		return Ref{Number: int(value)}
	}
	if negative {
		return -value
	}
	return value
}

// restOfRef passes over " 0 R", if that comes next.
func (s *Scanner) restOfRef() bool {
	start := s.at
	s.take(isSpace)
	generation := s.take(isDigit)
	s.take(isSpace)
	if len(generation) > 0 && s.skip("R") {
		return true
	}
	s.at = start
	return false
}

func (s *Scanner) name() Name {
	word := s.take(isRegular)
	if !bytes.ContainsRune(word, '#') {
		return Name(word)
	}
	var name []byte
	for i := 0; i < len(word); i++ {
		if word[i] == '#' && i+2 < len(word) {
			name = append(name, fromHex(word[i+1:i+3])...)
			i += 2
		} else {
			name = append(name, word[i])
		}
	}
	return Name(name)
}

func (s *Scanner) decrypted(stored []byte) String {
	if s.decrypt != nil {
		return String(s.decrypt(stored))
	}
	return String(stored)
}

func (s *Scanner) literalString() (text []byte) {
	for depth := 1; s.at < len(s.data); {
		c := s.data[s.at]
		s.at++
		switch c {
		case '(':
			depth++
		case ')':
			depth--
			if depth == 0 {
				return text
			}
		case '\\':
			text = s.appendEscaped(text)
			continue
		}
		text = append(text, c)
	}
	return text
}

func (s *Scanner) appendEscaped(text []byte) []byte {
	if s.skip("\r\n") || s.skip("\n") || s.skip("\r") || s.at == len(s.data) {
		return text
	}
	start := s.at
	if digits := s.take(func(c byte) bool { return c >= '0' && c <= '7' && s.at < start+3 }); len(digits) > 0 {
		var code byte
		for _, d := range digits {
			code = code<<3 | (d - '0')
		}
		return append(text, code)
	}
	c := s.data[s.at]
	s.at++
	if i := strings.IndexByte("nrtbf", c); i >= 0 {
		c = "\n\r\t\b\f"[i]
	}
	return append(text, c)
}

// fromHex passes over what is no digit, and takes a last odd digit as followed by 0.
func fromHex(digits []byte) (data []byte) {
	high := true
	for _, c := range digits {
		value := strings.IndexByte("0123456789abcdef", c|0x20)
		switch {
		case value < 0 || c < '0':
			continue
		case high:
			data = append(data, byte(value)<<4)
		default:
			data[len(data)-1] |= byte(value)
		}
		high = !high
	}
	return data
}

// SkipImage passes over the data of an inline image, which follows the keyword ID.
// Nothing gives its length, so it ends at the first EI that text follows.
func (s *Scanner) SkipImage() {
	const lookAhead = 10
	for {
		found := bytes.Index(s.data[s.at:], []byte("EI"))
		if found < 0 {
			s.at = len(s.data)
			return
		}
		s.at += found + len("EI")
		after := s.data[s.at:min(s.at+lookAhead, len(s.data))]
		isBinary := bytes.ContainsFunc(after, func(r rune) bool { return r > '~' || r == 0 || r < ' ' && !isSpace(byte(r)) })
		if before := s.data[max(s.at-3, 0)]; len(after) == 0 || isSpace(after[0]) && !isBinary && (before > '~' || !isRegular(before) || before < ' ') {
			return
		}
	}
}
