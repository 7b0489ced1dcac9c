// Package redact takes secrets out of text before it is stored. It knows them
// by their own shape, such as a vendor's prefix, or by their place, such as
// after a name like DB_PASS. It cannot find a secret that has neither. All other
// text comes back byte for byte.
//
// It reads text once, word by word, and has nothing to compile or build first:
// the hook runs it in a process that lives for milliseconds.
package redact

import (
	"cmp"
	"slices"
	"strings"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

// lookAhead is how many bytes decide whether something is a secret. It keeps
// the time linear. A secret itself may be of any length.
const lookAhead = 128

// span is a part of the text. The zero value is none.
type span struct{ start, end int }

// scanner is one pass over a text.
type scanner struct {
	text string
	// word is the one being looked at, and previous the one before.
	word, previous span
	// program is the command whose arguments these are, if it takes a password.
	program program
	secrets []span
}

// Text returns text with each secret replaced by Mark.
func Text(text string) string {
	s := scanner{text: text}
	for s.nextWord() {
		s.findToken()
		s.findNamed()
		s.findInCommand()
		s.findPiped()
		switch s.byteAt(s.word.end) {
		case ':', '/', '(':
			s.findInURL()
		case ' ':
			s.findPrivateKey()
		}
	}
	return s.replace()
}

// HoldsKey reports whether text has a private key, or a token that its issuer
// marks. Unlike Text it goes by shape alone, as code names secrets without holding them.
func HoldsKey(text string) bool {
	s := scanner{text: text}
	for len(s.secrets) == 0 && s.nextWord() {
		s.findToken()
		if s.byteAt(s.word.end) == ' ' {
			s.findPrivateKey()
		}
	}
	return len(s.secrets) > 0
}

// nextWord moves to the next run of word bytes that is not in a secret.
func (s *scanner) nextWord() bool {
	s.previous = s.word
	text, at := s.text, s.word.end
	for ; at < len(text); at++ {
		if text[at] == '\\' || text[at] == '%' {
			at += max(escapeLength(text[at:])-1, 0)
		} else if last := s.lastSecret(); last.start <= at && at < last.end {
			at = last.end - 1
		} else if isWordByte(text[at]) {
			break
		}
	}
	end := at
	for end < len(text) && isWordByte(text[end]) {
		end++
	}
	s.word = span{at, end}
	return at < end
}

func (s *scanner) lastSecret() span {
	if len(s.secrets) == 0 {
		return span{}
	}
	return s.secrets[len(s.secrets)-1]
}

// escapeLength is the length of an escape such as \n or %20 at the start of text, or zero.
func escapeLength(text string) int {
	switch {
	case text[0] == '\\' && len(text) > 1 && strings.IndexByte("nrt", text[1]) >= 0:
		return 2
	case text[0] == '%' && len(text) > 2 && isDigit(text[1]) && isAlnum(text[2]):
		return 3
	}
	return 0
}

func (s *scanner) at(part span) string { return s.text[part.start:part.end] }

// byteAt is zero outside the text.
func (s *scanner) byteAt(i int) byte {
	if i < 0 || i >= len(s.text) {
		return 0
	}
	return s.text[i]
}

// ahead is the text from a place on, as far as lookAhead.
func (s *scanner) ahead(from int) string { return s.text[from:min(from+lookAhead, len(s.text))] }

func (s *scanner) found(start, end int) {
	if start < end {
		s.secrets = append(s.secrets, span{start, end})
	}
}

func (s *scanner) replace() string {
	if len(s.secrets) == 0 {
		return s.text
	}
	slices.SortFunc(s.secrets, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for i, secret := range s.secrets {
		if i == 0 || secret.start > done {
			out.WriteString(s.text[done:secret.start])
			out.WriteString(Mark)
		}
		done = max(done, secret.end)
	}
	out.WriteString(s.text[done:])
	return out.String()
}
