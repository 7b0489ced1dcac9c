package redact

import "strings"

// findBearer finds the token after the word Bearer, wherever that stands.
func (s *scanner) findBearer() {
	start := skip(s.text, s.word.end, isBlank)
	text := s.ahead(start)
	text = strings.TrimRight(text[:skip(text, 0, isTokenByte)], ".")
	if start > s.word.end && len(text) >= 8 && !plainWords(text) && !variableName(text) && !strings.Contains(strings.TrimRight(text, "="), "=") {
		s.foundRun(start, isTokenByte)
	}
}

// foundRun takes the bytes of a class for a secret, less a full stop that ends them.
func (s *scanner) foundRun(start int, class func(byte) bool) {
	s.found(start, start+len(strings.TrimRight(s.text[start:skip(s.text, start, class)], ".")))
}

// findInAuthorization finds the credentials in the header's value, and keeps their scheme.
func (s *scanner) findInAuthorization(v value) {
	if placeholder(v.text) || s.code(v) {
		return
	}
	text := s.ahead(v.start)
	scheme := text[:skip(text, 0, isURLSafe)]
	at := skip(text, len(scheme), isBlank)
	known := listed(scheme, " api-key apikey basic bearer bot dpop key negotiate ntlm splunk ssws token ")
	if at == len(scheme) || long(scheme) && !hasPrefixFold(scheme, "AWS4-") { // no scheme
		if !known && (v.quote != "" || !plainWords(v.text)) && !quantity(v.text) {
			s.foundValue(v)
		}
		return
	}
	credentials := s.valueAt(v.start + at)
	switch {
	case placeholder(credentials.text) || (credentials.quote != "" && credentials.quote == v.quote):
	case listed(scheme, " aws4-hmac-sha256 digest hawk oauth signature ") && strings.Contains(credentials.text, "="): // a list of parameters
		closing := v.quote
		if closing == "" {
			closing = "'"
		}
		s.found(credentials.start, credentials.start+valueLength(s.text[credentials.start:], closing))
	case known && !remark(credentials.text) && !variableName(credentials.text), len(credentials.text) >= 8 && !plainWords(credentials.text):
		s.foundValue(credentials)
	}
}

// findCookies finds the pairs of a Cookie or Set-Cookie header. Any of them may be a session.
func (s *scanner) findCookies(v value) {
	end := v.start
	for at := v.start; ; {
		name := skip(s.text, at, func(b byte) bool { return isWordByte(b) || oneOf(b, "%$[]") })
		if name == at || s.byteAt(name) != '=' || (at > v.start && listed(s.text[at:name], " domain expires max-age path samesite ")) {
			break
		}
		end = s.cookieEnd(name+1, v.quote)
		if s.byteAt(end) != ';' {
			break
		}
		at = skip(s.text, end+1, isBlank)
	}
	if end > v.start {
		s.found(v.start, end)
	} else if !placeholder(v.text) && !s.code(v) && len(v.text) >= 8 && !plainWords(v.text) {
		s.foundValue(v)
	}
}

// cookieEnd is where a cookie's value ends, in a header that is itself within quote.
func (s *scanner) cookieEnd(start int, quote string) int {
	if own := s.quoteAt(start); own != "" && own != quote && isAlnum(s.byteAt(start+len(own))) {
		end := start + len(own) + valueLength(s.text[start+len(own):], own)
		return end + len(s.quoteAt(end))
	}
	return skip(s.text, start, func(b byte) bool { return !isSpace(b) && !isQuote(b) && !oneOf(b, `;\]`) })
}
