package redact

import "strings"

// link is how a value is tied to its name.
type link int

// The links, from the weakest.
const (
	// spaced: token abc, or "token", "abc". Mostly prose.
	spaced link = iota
	// loose: password: abc, or password = abc. Often prose or code.
	loose
	// flag: --password abc.
	flag
	// tight: PASSWORD=abc, "password": "abc", or <password>abc</password>.
	tight
)

// findNamed finds the secret that the word names.
func (s *scanner) findNamed() {
	name := s.at(s.word)
	switch {
	case len(name) == len("bearer") && strings.EqualFold(name, "bearer"):
		s.findBearer()
		return
	case len(name) == len("by") && strings.EqualFold(s.at(s.previous), "identified"): // SQL
		if v := s.valueAt(skip(s.text, s.word.end, isBlank)); v.quote == "'" && !placeholder(v.text) {
			s.foundValue(v)
		}
		return
	}
	named := senseOf(name)
	if named == anyKey && s.wordBefore() != "" { // API key
		named = senseOf(s.wordBefore() + " key")
		if named == perhaps {
			named = anyKey
		}
	}
	if named == ordinary || s.findInElement(named) {
		return
	}
	at, how, ok := s.valueAfterName()
	if !ok {
		return
	}
	if s.byteAt(at) == '[' && !strings.HasPrefix(s.text[at:], Mark) && (named >= authorization || s.quoteAt(at+1) != "") { // a list of values
		at++
	}
	v := s.valueAt(at)
	switch {
	case v.text == "" || s.closesString(v):
	case named == authorization && how != spaced:
		s.findInAuthorization(v)
	case named == cookie && how != spaced:
		s.findCookies(v)
	case named == password && how == tight && s.findInConnectionString(at):
	case s.findInBlock(named, v), s.findPhrase(named, how, v):
	case s.isSecret(named, how, v) && !placeholder(v.text) && !s.code(v):
		s.foundValue(v)
	}
}

// closesString reports whether what seems to open a value ends the string that
// holds the name, as in input("Password: ") or "token=" + token.
func (s *scanner) closesString(v value) bool {
	if v.quote == "" || s.quoteAt(s.word.end) != "" {
		return false
	}
	return oneOf(v.text[0], " ),;") || (v.text[0] == '+' && isQuote(s.byteAt(s.word.start-1)))
}

// wordBefore is the word before this one, if only a space is between them.
func (s *scanner) wordBefore() string {
	if s.previous.end+1 == s.word.start && s.byteAt(s.previous.end) == ' ' {
		return s.at(s.previous)
	}
	return ""
}

// valueAfterName returns where the value that belongs to the word would begin.
func (s *scanner) valueAfterName() (at int, how link, ok bool) {
	closing := s.quoteAt(s.word.end)
	quoted, isFlag := closing != "", s.text[s.word.start] == '-'
	nameEnd := s.word.end + len(closing)
	if s.byteAt(nameEnd) == ']' { // env["PASSWORD"] = …
		nameEnd++
	}
	if at, ok := s.valueOfPair(nameEnd); ok {
		return at, tight, true
	}
	operator := skip(s.text, nameEnd, isBlank)
	length := operatorLength(s.ahead(operator))
	at = skip(s.text, operator+length, isBlank)
	if typed := skip(s.text, at, isLetter); listed(s.text[at:typed], " str string ") && strings.HasPrefix(s.text[typed:], " = ") {
		return typed + len(" = "), loose, true
	}
	switch {
	case length > 0 && ((s.text[operator] == '=' && at == nameEnd+1) || (quoted && s.quoteAt(at) != "")):
		return at, tight, true
	case length > 0 && s.text[operator] == '=' && operator == nameEnd && length == 1: // PASSWORD= is empty
		return at, spaced, true
	case length > 0:
		return at, loose, true
	case quoted && s.byteAt(operator) == ',':
		at = skip(s.text, operator+1, isBlank)
		if isFlag {
			return at, flag, true
		}
		return at, spaced, s.quoteAt(at) != ""
	case hasPrefixFold(s.text[nameEnd:], "%3D"): // in an address within an address
		return nameEnd + len("%3D"), tight, true
	case listed(s.wordBefore(), " env setenv setx ") && all(s.at(s.word), func(b byte) bool { return !isLower(b) }): // as in a Dockerfile
		return at, flag, at > nameEnd
	case isFlag:
		return at, flag, at > nameEnd && !quoted
	case strings.HasPrefix(s.text[at:], "is "):
		at += len("is ")
		if s.quoteAt(at) != "" {
			return at, loose, true
		}
	}
	return at, spaced, at > nameEnd && !quoted
}

// operatorLength is the length of the assignment that text begins with, or zero.
func operatorLength(text string) int {
	if strings.HasPrefix(text, "==") || (strings.HasPrefix(text, "::") && !strings.HasPrefix(strings.TrimLeft(text, ":"), "=")) {
		return 0
	}
	for _, operator := range [...]string{":::=", "::=", ":=", "=>", "?=", ".=", "=", ":"} {
		if strings.HasPrefix(text, operator) {
			return len(operator)
		}
	}
	return 0
}

// valueOfPair reads on from a name that is itself a value: name="password" value="…".
func (s *scanner) valueOfPair(nameEnd int) (at int, ok bool) {
	if !listed(s.at(s.previous), " name key ") {
		return 0, false
	}
	text := s.ahead(nameEnd)
	at = skip(text, 0, func(b byte) bool { return isSpace(b) || oneOf(b, `,"'\`) })
	if !hasPrefixFold(text[at:], "value") {
		return 0, false
	}
	at = skip(text, at+len("value"), func(b byte) bool { return isBlank(b) || oneOf(b, `"'\`) })
	length := operatorLength(text[at:])
	return nameEnd + skip(text, at+length, isBlank), length > 0
}

// isSecret judges a value by its name, their link and its own look.
func (s *scanner) isSecret(named sense, how link, v value) bool {
	text := v.text
	inURL := oneOf(s.byteAt(s.word.start-1), "?&") && how == tight
	if named == bareWord && listed(s.wordBefore(), " bad expected illegal missing next per unexpected unknown unrecognized ") {
		named = perhaps
	}
	switch {
	case location(text) && (named != password || how != tight || strings.HasSuffix(s.at(s.word), "PWD")):
		return false
	case named == inQuery:
		return inURL && len(text) >= 16 && !plainWords(text)
	case named <= perhaps && inURL:
		return len(text) >= 6 && !quantity(text) && !strings.ContainsAny(text, "/.") && (!plainWords(text) || len(text) >= 16) || long(text)
	case named == anyKey:
		return mixedKey(text) && how != spaced
	case named == perhaps || named >= authorization:
		return long(text) && how != spaced
	case how == spaced:
		sql := s.at(s.word) == "PASSWORD" && v.quote == "'"
		chosen := named == password && all(s.at(s.word), isLetter) && len(text) >= 6 && has(text, isLetter) && has(text, isDigit) && !strings.ContainsAny(text, " /=(")
		argument := named >= credential && v.quote != "" && len(text) >= 12 && has(text, isDigit) && all(text, isTokenByte) // set("API_KEY", "…")
		return sql || chosen || argument || long(text)
	case quantity(text):
		return named == password && all(text, isDigit) && len(text) > 2
	case how == tight:
		return true
	case variableName(text) && (v.quote == "" || named == bareWord):
		return false
	case v.quote != "":
		return named != bareWord || len(text) >= 4
	case how == flag:
		return text[0] != '-' && !remark(text) && (!all(text, isUpper) || senseOf(text) <= ordinary)
	case named == bareWord && s.at(s.word) == "PASS": // of a test
		return long(text) && !strings.HasPrefix(text, "Test")
	case !plainWords(text):
		return len(text) >= 4 && has(text, isAlnum) && !oneOf(text[0], "([{")
	}
	return s.isChosenWord(named, v)
}

// isChosenWord tells `password: letmein` from `password: too short`, and from `token = parse`.
func (s *scanner) isChosenWord(named sense, v value) bool {
	if remark(v.text) || !s.endsField(v) || len(v.text) < 4 || s.byteAt(v.end()) == ':' {
		return false
	}
	if named == password {
		return senseOf(v.text) == ordinary || !strings.ContainsAny(v.text, "_.")
	}
	camelCase := isUpper(v.text[0]) && named == bareWord
	return !camelCase && !strings.ContainsAny(v.text, "./") && (named != bareWord || s.wordBefore() == "")
}

// findInElement finds the text of an XML element, and reports whether the word opens one.
func (s *scanner) findInElement(named sense) bool {
	opening := s.byteAt(s.word.start - 1)
	if opening == ':' { // of a namespace
		opening = s.byteAt(s.previous.start - 1)
	}
	tag := strings.IndexByte(s.ahead(s.word.end), '>')
	if opening != '<' || tag < 0 || (tag > 0 && !isBlank(s.text[s.word.end])) {
		return false
	}
	start, closing := skip(s.text, s.word.end+tag+1, isSpace), "</"
	length := strings.IndexByte(s.text[start:], '<')
	if strings.HasPrefix(s.text[start:], "<![CDATA[") {
		start, closing = start+len("<![CDATA["), "]]>"
		length = strings.Index(s.ahead(start), closing)
	}
	if length < 0 || !strings.HasPrefix(s.text[start+length:], closing) {
		return false
	}
	text := strings.TrimSpace(s.text[start : start+length])
	if !placeholder(text) && s.isSecret(min(named, password), tight, value{text: text, start: start}) {
		s.found(start, start+len(text))
	}
	return true
}

// findInConnectionString finds a password that may hold spaces, as in `Server=db;Pwd=two words;`.
func (s *scanner) findInConnectionString(at int) bool {
	if s.byteAt(s.word.start-1) != ';' || s.quoteAt(at) != "" {
		return false
	}
	text := s.ahead(at)
	length := strings.IndexAny(text, ";\n\"")
	if text[0] == '{' {
		length = strings.IndexByte(text, '}') + 1
	}
	if length <= 0 || (text[0] != '{' && text[length] != ';') || placeholder(text[:length]) {
		return false
	}
	s.found(at, at+length)
	return true
}
