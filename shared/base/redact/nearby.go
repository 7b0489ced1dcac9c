package redact

import "strings"

// findInBlock finds a value that YAML has on the lines below its name, after | or >.
// It reports whether v opens such a block.
func (s *scanner) findInBlock(named sense, v value) bool {
	if named < bareWord || v.quote != "" || !listed(v.text, " | |- |+ > >- >+ ") || !oneOf(s.byteAt(v.end()), "\r\n") {
		return false
	}
	before := s.text[max(s.word.start-lookAhead, 0):s.word.start]
	column := len(before) - strings.LastIndexByte(before, '\n') - 1
	isBreak := func(b byte) bool { return b == '\r' || b == '\n' }
	start, end := skip(s.text, v.end(), isSpace), v.end()
	if first := s.valueAt(start); first.text != "" && placeholder(first.text) {
		return true
	}
	for {
		line := skip(s.text, end, isBreak)
		text := skip(s.text, line, isBlank)
		if text-line <= column {
			break
		}
		end = skip(s.text, text, func(b byte) bool { return !isBreak(b) })
	}
	s.found(start, end)
	return true
}

// findPiped finds the password in `echo … | docker login --password-stdin`.
func (s *scanner) findPiped() {
	if s.at(s.word) != "echo" {
		return
	}
	at := skip(s.text, s.word.end, isBlank)
	if strings.HasPrefix(s.text[at:], "-n ") {
		at += len("-n ")
	}
	v := s.valueAt(at)
	rest, _, _ := strings.Cut(s.ahead(v.end()), "\n")
	command, piped := strings.CutPrefix(strings.TrimLeft(rest, `"' `), "|")
	if !piped || placeholder(v.text) {
		return
	}
	for _, reader := range [...]string{"--password-stdin", "--with-token", "sudo -S"} {
		if strings.Contains(command, reader) {
			s.foundValue(v)
			return
		}
	}
}
