package redact

import "strings"

// value is what stands after a name, as far as lookAhead.
type value struct {
	text  string
	start int
	// quote closes the value, if it is in quotes.
	quote string
}

func (v value) end() int { return v.start + len(v.text) }

// quoteAt returns the quotation mark at a place, with the backslashes that escape it.
func (s *scanner) quoteAt(at int) string {
	text := s.ahead(at)
	n := skip(text, 0, func(b byte) bool { return b == '\\' })
	if n < len(text) && isQuote(text[n]) {
		return text[:n+1]
	}
	return ""
}

func (s *scanner) valueAt(at int) value {
	if oneOf(s.byteAt(at), "bfru") && isQuote(s.byteAt(at+1)) { // Python's b'…'
		at++
	}
	v := value{quote: s.quoteAt(at)}
	v.start = at + len(v.quote)
	text := s.ahead(v.start)
	v.text = text[:valueLength(text, v.quote)]
	return v
}

// foundValue takes the whole of a value, however long, for a secret.
func (s *scanner) foundValue(v value) {
	s.found(v.start, v.start+valueLength(s.text[v.start:], v.quote))
}

func valueLength(text, quote string) int {
	if quote == "" {
		return bareLength(text)
	}
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\n' || text[i] == '\r' || strings.HasPrefix(text[i:], quote):
			return i
		case text[i] == '\\':
			i++
		}
	}
	return len(text)
}

// bareLength is the length of a value with no quotes. A password may hold
// punctuation, which therefore ends it only where something else plainly begins.
func bareLength(text string) int {
	n := 0
	for n < len(text) && !endsBare(text[n], text[n+1:]) {
		n++
	}
	return len(strings.TrimRight(text[:n], ".,;:)]}"))
}

func endsBare(b byte, rest string) bool {
	switch b {
	case ' ', '\t', '\n', '\r':
		return true
	case '"', '\'', '`':
		return rest == "" || !isAlnum(rest[0])
	case '\\':
		return rest == "" || oneOf(rest[0], `nrt"'\`) || isSpace(rest[0])
	case '<':
		return strings.HasPrefix(rest, "/")
	case '&', ';', ',':
		name := skip(rest, 0, isWordByte)
		return rest == "" || rest[0] == '&' || isQuote(rest[0]) || (name > 0 && name < len(rest) && rest[name] == '=')
	}
	return false
}

// code reports whether a value with no quotes is an expression that fetches a
// secret, as the source lines of a stack trace have them.
func (s *scanner) code(v value) bool {
	if v.quote != "" {
		return false
	}
	text := strings.TrimLeft(v.text, "&*")
	name := text[:skip(text, 0, isWordByte)]
	if name == "" || (!isLetter(name[0]) && name[0] != '_') || (len(name) >= 16 && generated(name)) {
		return false
	}
	if after := text[len(name):]; after != "" {
		closed := len(after) == 1 || isQuote(after[1]) || strings.ContainsAny(s.ahead(v.start+len(name)), ")]")
		return oneOf(after[0], "([") && closed && !strings.ContainsAny(after, "!@#$%^&")
	}
	if has(name, isDigit) {
		return false
	}
	if strings.Contains(name, ".") {
		return member(name) || senseOf(name) > ordinary
	}
	assigned := strings.HasSuffix(s.text[:v.start], "= ")
	if assigned && member(s.at(s.word)) {
		return true
	}
	argument := oneOf(s.byteAt(v.end()), ",)")
	return (assigned || argument) && senseOf(name) >= bareWord
}

// member reports whether a name is like self.token.
func member(name string) bool {
	object, _, dotted := strings.Cut(name, ".")
	return dotted && (len(object) == 1 || listed(object, " args cfg conf config ctx env options opts os params process req request self settings this "))
}

// endsField reports whether no prose goes on after a value.
func (s *scanner) endsField(v value) bool {
	rest := strings.TrimLeft(s.ahead(v.end()), " \t")
	word := skip(rest, 0, isWordByte)
	return word == 0 || !isLetter(rest[0]) || (word < len(rest) && oneOf(rest[word], ":="))
}
