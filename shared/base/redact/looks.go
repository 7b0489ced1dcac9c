package redact

import "strings"

// followers has, for each letter, those that commonly follow it in English words.
var followers = [26]string{
	"bcdfgiklmnprstuvwxy", "aejlosuy", "acehikloprtuy", "adeimorsuy", "acdefgilmnpqrstuvwxy", "aefilmortu",
	"aeinors", "aeiotu", "acdefglmnoprstvxz", "eos", "aeins", "adeilostuy",
	"abceiopstu", "acdefgiklnostuvy", "abcdfgiklmnoprstuvw", "aeiloprstu", "u", "acdefgiklmnorstuvy",
	"acehiklopstuwy", "acehiloprstuxy", "bcdeilmnprst", "aei", "aehinors", "pt",
	"npst", "e",
}

// generated reports whether text reads as random characters, not as words or a
// number. Of neighbouring characters, about two pairs in three are odd in the
// former, and one in ten in the latter.
func generated(text string) bool {
	if len(text) >= 16 && all(text, func(b byte) bool { return isHex(b) || b == '-' }) {
		return has(text, isLetter)
	}
	odd, pairs := 0.0, 0.0
	for i := 1; i < len(text); i++ {
		a, b := text[i-1], text[i]
		if !isAlnum(a) || !isAlnum(b) || (isDigit(a) && isDigit(b)) {
			continue
		}
		pairs++
		switch {
		case isLower(a) && isUpper(b): // as in camelCase
			odd += 0.5
		case isDigit(a) || isDigit(b) || !oneOf(b|0x20, followers[a|0x20-'a']):
			odd++
		}
	}
	return pairs >= 6 && odd > 0.3*pairs
}

// long reports whether text is generated, and as long as a key.
func long(text string) bool {
	return len(text) >= 16 && all(text, func(b byte) bool { return isTokenByte(b) || oneOf(b, "%:|!@#$^&*") }) && generated(text)
}

// mixedKey reports whether text is long in both cases, which a hash, an id or a file's name is not.
func mixedKey(text string) bool {
	return long(text) && has(text, isUpper) && has(text, isLower) && !strings.ContainsAny(text, ".:")
}

// plainWords reports whether text is only words, as prose or as a name.
func plainWords(text string) bool {
	return all(text, func(b byte) bool { return isLetter(b) || oneOf(b, "_-./:' ") || b >= 0x80 }) && (len(text) < 12 || !generated(text))
}

// variableName reports whether text is like DATABASE_URL.
func variableName(text string) bool {
	return strings.Contains(text, "_") && !generated(text) && all(text, func(b byte) bool { return isUpper(b) || isDigit(b) || b == '_' })
}

// quantity reports whether text is a number too short, or too exact, to be a secret.
func quantity(text string) bool {
	text = strings.TrimLeft(text, "$-~")
	whole := skip(text, 0, isDigit)
	rest := strings.TrimRight(text[whole:], "%kKmMs")
	if rest == "" {
		return whole > 0 && whole < 6
	}
	return whole > 0 && oneOf(rest[0], ".,e") && all(rest, func(b byte) bool { return isDigit(b) || oneOf(b, ".,e-+") })
}

// location reports whether text is a path or a URL, which says where a secret is.
func location(text string) bool {
	for _, start := range [...]string{"/", "./", "../", "~/"} {
		if strings.HasPrefix(text, start) {
			return len(text) < 16 || !generated(text) || !all(text, isBase64)
		}
	}
	scheme := skip(text, 0, isLetter)
	return strings.HasPrefix(text[scheme:], "://") || (scheme == 1 && strings.HasPrefix(text[1:], `:\`)) || strings.HasPrefix(text, "arn:")
}

// placeholder reports whether text stands for a value, or for the lack of one.
func placeholder(text string) bool {
	if all(text, func(b byte) bool { return oneOf(b, "*xX.-_?#…•") }) || listed(text, " null nil none true false undefined redacted ") {
		return true
	}
	for _, start := range [...]string{Mark[:len(Mark)-1], "${", "$(", "{{", "%(", "#{"} {
		if hasPrefixFold(text, start) {
			return true
		}
	}
	name := strings.Trim(text, "$%<>{}")
	switch text[0] {
	case '$':
		return variableName(name) || (all(name, isWordByte) && plainWords(name) && (!has(name, isUpper) || !has(name, isLower))) || (len(name) == 1 && isDigit(name[0]))
	case '%':
		return len(name) <= 1 || (strings.HasSuffix(text, "%") && plainWords(name))
	case '<', '{':
		return plainWords(name) || variableName(name)
	}
	return false
}

// remarks are the words that say something of a secret where its value could stand.
const remarks = " a again an and any are argument as at await bool boolean bytes can cannot changed configured correct denied disabled does empty " +
	"enabled error expired failed field flag for found from has header hidden if in incorrect instead int invalid is mismatch missing " +
	"must needed no not number of off ok on option optional or parameter please provided rejected required reset revoked set should " +
	"str string text that the to token too unbound unknown unset updated valid value variable was when which will with wrong yes "

func remark(text string) bool { return listed(text, remarks) }
