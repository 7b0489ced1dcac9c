package errorgroup

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"perch/shared/base/text"
)

// token is a word, or any other one character.
type token struct {
	text string
	// word is set for ASCII letters and digits, with the hyphens and underscores
	// inside them and the dots between digits. A placeholder is a word too.
	word bool
	// spaced is set if white space comes before it.
	spaced bool
}

type tokens []token

// at returns a token, or an empty one past either end.
func (all tokens) at(i int) token {
	if i < 0 || i >= len(all) {
		return token{spaced: true}
	}
	return all[i]
}

var (
	colours = text.LazyRegexp(`\x1b\[[0-9;]{0,30}m`)
	// colonNumber matches a time of day, an IPv6 address and a MAC address.
	colonNumber = text.LazyRegexp(`^(?i)[0-9a-f]*(:[0-9a-f]*){2,}$`)
	email       = text.LazyRegexp(`^[\w.+-]+@[A-Za-z][\w-]*(\.[\w-]+)*\.[A-Za-z]+$`)
	spellings   = strings.NewReplacer(varies, " ", "µs", "us", "μs", "us", "HTTP/1.0", "HTTP", "HTTP/1.1", "HTTP", "HTTP/2.0", "HTTP", "HTTP/2", "HTTP")
)

// tokenize splits a message. What varies whatever its neighbours are, such as a
// temporary path, is already a placeholder.
func tokenize(message string) tokens {
	var all tokens
	for field := range strings.FieldsSeq(spellings.Replace(colours().ReplaceAllString(message, ""))) {
		first := len(all)
		for field != "" {
			var chunk string
			chunk, field = nextChunk(field)
			isRoute := methods[all.wordBefore(len(all))]
			all = all.appendChunk(simplify(chunk, isRoute))
		}
		all[first].spaced = true
	}
	return all
}

// nextChunk cuts off a delimiter, or what comes before one: a whole path, URL or address.
func nextChunk(field string) (chunk, rest string) {
	end := strings.IndexFunc(field, isDelimiter)
	switch {
	case end < 0:
		end = len(field)
	case end == 0:
		_, end = utf8.DecodeRuneInString(field)
	}
	chunk, rest = field[:end], field[end:]
	location, query, _ := strings.Cut(chunk, "?")
	if query == "" || !strings.Contains(location, "/") {
		return chunk, rest
	}
	// A query is left out. It may hold delimiters.
	end = strings.IndexAny(field, `"'()<>`)
	if end < 0 {
		end = len(field)
	}
	end = max(len(strings.TrimRight(field[:end], ".,:;")), len(location)+1)
	return location, field[end:]
}

// isDelimiter includes typographic quotes, and scripts that are written with no spaces.
func isDelimiter(r rune) bool { return r >= 0x2000 || strings.ContainsRune("\"'`()[]{}<>,;|=", r) }

// simplify replaces a chunk, or the part of it, that varies as a whole.
func simplify(chunk string, isRoute bool) string {
	body := strings.TrimRight(chunk, ".:!?")
	punctuation := chunk[len(body):]
	switch {
	case strings.Count(body, ":") >= 2 && hasDigit(body) && colonNumber().MatchString(body):
		return varies + punctuation
	case strings.Contains(body, "@") && email().MatchString(body):
		return varies + punctuation
	case strings.Contains(body, "://") && !strings.HasPrefix(body, "file://"):
		return chunk
	case strings.ContainsAny(body, `/\`) && !isRoute:
		return simplifyPath(body) + punctuation
	case temporaryName().MatchString(body):
		return varies + punctuation
	}
	return chunk
}

var (
	temporaryFolder = text.LazyRegexp(`(?i)(^|/)([._]?te?mp([-_.\d][^/]*)?|var/folders|dev/shm|run/user)/`)
	temporaryName   = text.LazyRegexp(`^(\.?tmp\.?\w{6,}(\.\w+)?|.+\.te?mp)$`)
	// wordlessName matches 0007.parquet and b.csv: one of many files that are alike.
	wordlessName = text.LazyRegexp(`^[\d_-]*[A-Za-z]?[\d_-]*\.[A-Za-z]\w*$`)
	wordlessPath = text.LazyRegexp(`^\.*(/\w)+$`)
	homeFolder   = text.LazyRegexp(`^(/home/[^/]+|/Users/[^/]+|/root)/`)
)

// simplifyPath keeps the words of a file's path, unless it is temporary or its name has none.
func simplifyPath(chunk string) string {
	chunk = strings.ReplaceAll(chunk, `\`, "/")
	// A label and a line number may stand around it: "open:/src/a.go:12".
	start := strings.LastIndex(chunk[:strings.Index(chunk, "/")], ":") + 1
	label, path, position := chunk[:start], chunk[start:], ""
	if colon := strings.Index(path, ":"); colon >= 0 {
		path, position = path[:colon], path[colon:]
	}
	if len(label) == len("C:") {
		label = ""
	}
	name := path[strings.LastIndex(path, "/")+1:]
	temporary := temporaryFolder().MatchString(path) || temporaryName().MatchString(name)
	if temporary || wordlessPath().MatchString(path) || (wordlessName().MatchString(name) && name[0] != '.') {
		return label + varies + position
	}
	return label + homeFolder().ReplaceAllString(path, "~/") + position
}

func (all tokens) appendChunk(chunk string) tokens {
	for chunk != "" {
		length := wordLength(chunk)
		word := length > 0 || strings.HasPrefix(chunk, varies)
		if length == 0 {
			_, length = utf8.DecodeRuneInString(chunk)
		}
		all = append(all, token{text: chunk[:length], word: word})
		chunk = chunk[length:]
	}
	return all
}

// wordLength is the length of the word that s starts with, or zero.
func wordLength(s string) int {
	for i := range len(s) {
		inside := i > 0 && i+1 < len(s)
		switch c := s[i]; {
		case isLetter(c) || isDigit(c) || c == '_':
		case c == '-' && inside:
		case c == '.' && inside && isDigit(s[i-1]) && isDigit(s[i+1]):
		default:
			return i
		}
	}
	return len(s)
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isUpper(c byte) bool  { return c >= 'A' && c <= 'Z' }
func isLetter(c byte) bool { return isUpper(c) || (c >= 'a' && c <= 'z') }

const digits = "0123456789"

func hasDigit(s string) bool { return strings.ContainsAny(s, digits) }
func isDigits(s string) bool { return s != "" && strings.Trim(s, digits) == "" }

func isIdeograph(s string) bool {
	r, _ := utf8.DecodeRuneInString(s)
	return r >= 0x3000 && unicode.IsPrint(r)
}
