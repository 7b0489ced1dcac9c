package redact

import "strings"

func isDigit(b byte) bool    { return '0' <= b && b <= '9' }
func isLower(b byte) bool    { return 'a' <= b && b <= 'z' }
func isUpper(b byte) bool    { return 'A' <= b && b <= 'Z' }
func isLetter(b byte) bool   { return isLower(b | 0x20) }
func isAlnum(b byte) bool    { return isLetter(b) || isDigit(b) }
func isBlank(b byte) bool    { return b == ' ' || b == '\t' }
func isSpace(b byte) bool    { return isBlank(b) || b == '\n' || b == '\r' }
func isQuote(b byte) bool    { return b == '"' || b == '\'' || b == '`' }
func isURLSafe(b byte) bool  { return isAlnum(b) || b == '_' || b == '-' }
func isWordByte(b byte) bool { return isURLSafe(b) || b == '.' }
func isBase64(b byte) bool   { return isAlnum(b) || b == '+' || b == '/' || b == '=' }

// isTokenByte covers the alphabets of tokens that have several parts.
func isTokenByte(b byte) bool { return isWordByte(b) || isBase64(b) || b == '~' }

func oneOf(b byte, set string) bool { return strings.IndexByte(set, b) >= 0 }

// skip returns the first place, from at on, whose byte is not in a class.
func skip(text string, at int, class func(byte) bool) int {
	for at < len(text) && class(text[at]) {
		at++
	}
	return at
}

func all(text string, class func(byte) bool) bool { return skip(text, 0, class) == len(text) }

func has(text string, class func(byte) bool) bool {
	return !all(text, func(b byte) bool { return !class(b) })
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// listed reports whether a word, in any case, is in a list that has a space around each entry.
func listed(word, list string) bool {
	return word != "" && len(word) < 24 && strings.Contains(list, " "+strings.ToLower(word)+" ")
}

// nextPart returns the first part of a name such as apiKey, API_KEY or APIKey2:
// a word or a number. It is empty if there is none.
func nextPart(name string) (part, rest string) {
	start := skip(name, 0, func(b byte) bool { return !isAlnum(b) })
	end := skip(name, start, isDigit)
	if end == start {
		end = skip(name, start, isUpper)
		if lower := skip(name, end, isLower); end-start <= 1 {
			end = lower
		} else if lower > end {
			end-- // the last capital begins the next word
		}
	}
	return name[start:end], name[end:]
}
