package errorgroup

import (
	"strings"

	"perch/shared/base/text"
)

var (
	uuid = text.LazyRegexp(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// longNumberName matches the names and codes whose digits would pass for an id's.
	longNumberName = text.LazyRegexp(`^(?i:(sha|aes|rsa|iso|rfc|http|err|error)\d{3,5}|x509|ed25519|h26\d|cp125\d|0x(800|c00)[0-9a-f]{5})$`)
	// smallNumber matches what tells us-east-1 from us-east-2, and gpt-4.1 from gpt-4.5.
	smallNumber = text.LazyRegexp(`^0?\d(\.\d)?$`)
	// podSuffix matches the five characters that Kubernetes adds to a name.
	podSuffix = text.LazyRegexp(`^[bcdfghjklmnpqrstvwxz2456789]{5}$`)
)

// mask replaces the parts of a word that are ids or numbers, going by their
// look alone: api-7d9f8b6c5d-xk2zp keeps "api", and s3-sync all of itself.
func mask(word string) string {
	if !strings.ContainsAny(word, "-_") {
		return maskPart(word)
	}
	if strings.Count(word, "-") >= 4 {
		word = uuid().ReplaceAllString(word, "-000-")
	}
	parts := strings.FieldsFunc(word, func(r rune) bool { return r == '-' || r == '_' })
	var kept []string
	afterID := false
	for i, part := range parts {
		before := ""
		if i > 0 && !afterID {
			before = strings.ToLower(parts[i-1])
		}
		text := maskPart(part)
		switch {
		case afterID && !isPlainWord(part):
			text = varies
		case before == "":
		case isDigits(part) && (codeNouns[before] || codeLeads[before]) && len(part) <= longestBareCode:
			text = part
		case idNouns[before] && hasDigit(part) && (len(part) > 3 || isDigits(part)):
			text = varies
		case smallNumber().MatchString(part):
			text = part
		case i == len(parts)-1 && part != "https" && podSuffix().MatchString(part):
			text = varies
		}
		if text == varies && !afterID {
			kept = withoutStartOfID(kept)
		}
		if text != varies || !afterID {
			kept = append(kept, text)
		}
		afterID = text == varies
	}
	if len(kept) == 0 {
		return word
	}
	return strings.Join(kept, "-")
}

// withoutStartOfID drops the parts before an id that belong to it, as an id may
// have hyphens anywhere: the aZ of aZ-9Xk3fj2Lq.
func withoutStartOfID(kept []string) []string {
	for len(kept) > 0 {
		last := kept[len(kept)-1]
		if last == strings.ToLower(last) || last == strings.ToUpper(last) || isPlainWord(last) || len(last) > 7 {
			break
		}
		kept = kept[:len(kept)-1]
	}
	return kept
}

// maskPart is mask for letters and digits alone.
func maskPart(part string) string {
	runs, longest := digitRuns(part)
	stem := strings.TrimRight(part, digits+".")
	switch {
	case stem == "":
		return varies
	case strings.HasSuffix(part, "Error") || strings.HasSuffix(part, "Exception"):
		return part
	case runs == 0:
		if (len(part) >= 7 && isHex(part)) || (len(part) >= 8 && looksRandom(part)) {
			return varies
		}
		return part
	case longNumberName().MatchString(part):
		return part
	case isQuantity(part) || strings.HasPrefix(part, "0x") || (len(part) >= 4 && isHex(part)) || runs > 1:
		return varies
	case !hasDigit(stem) && idNouns[strings.ToLower(stem)]:
		return stem + varies
	case longest >= 3 && len(stem) >= 4 && isPlainWord(stem):
		return stem + varies
	case longest >= 3 || !isName(part):
		return varies
	}
	return part
}

// isName tells s3, k8s and urllib3 from an id. They have one run of one or two digits.
func isName(part string) bool {
	switch {
	case len(part) <= 3:
		return true
	case isDigit(part[0]):
		return isPlainWord(strings.TrimLeft(part, digits)) && len(part) <= 5
	case len(part) <= 5:
		return isOneCase(part[1:]) || strings.HasPrefix(part, "IPv")
	case isDigit(part[len(part)-1]):
		return oddPairs(part) <= 1 && !looksRandom(part)
	}
	return oddPairs(part) == 0 && !looksRandom(part)
}

// looksRandom reports whether letters are hard to say, or change case too often for camelCase.
func looksRandom(part string) bool {
	if odd := oddPairs(part); odd >= 3 && odd*5 >= len(part) {
		return true
	}
	humps, unspeakable := 0, 0
	for rest := part; rest != ""; {
		var hump string
		hump, rest = nextHump(rest)
		humps++
		if isLetter(hump[0]) && (!strings.ContainsFunc(hump, isVowel) || oddPairs(hump) > 0) {
			unspeakable++
		}
	}
	return !isOneCase(part) && unspeakable >= 2 && unspeakable*2 >= humps-1 && len(part)*2 < humps*7
}

// nextHump cuts off the first of "XML", "Http", "2" and "request".
func nextHump(s string) (hump, rest string) {
	for i := 1; i < len(s); i++ {
		startsWord := isUpper(s[i]) && (!isUpper(s[i-1]) || (i+1 < len(s) && isLetter(s[i+1]) && !isUpper(s[i+1])))
		if startsWord || isLetter(s[i]) != isLetter(s[i-1]) {
			return s[:i], s[i:]
		}
	}
	return s, ""
}

// oddPairs counts the neighbouring letters that words seldom have, apart from where a capital starts a word.
func oddPairs(part string) (n int) {
	lower := strings.ToLower(part)
	for i := 1; i < len(part); i++ {
		a, b := lower[i-1], lower[i]
		if !isLetter(a) || !isLetter(b) || (isUpper(part[i]) && !isUpper(part[i-1])) {
			continue
		}
		consonants := !isVowel(rune(a)) && !isVowel(rune(b))
		if (consonants && !consonantPairs[lower[i-1:i+1]]) || (a == 'q' && b != 'u' && b != 'l') {
			n++
		}
	}
	return n
}

// isPlainWord reports whether a part is an ordinary word.
func isPlainWord(part string) bool {
	return len(part) >= 3 && !hasDigit(part) && isOneCase(part[1:]) && strings.ContainsFunc(part, isVowel) &&
		oddPairs(part) == 0 && !isHex(part) && !calendarWords[part]
}

// isQuantity matches numbers with their units: 512MB, 2m10.5s.
func isQuantity(word string) bool {
	for word != "" {
		rest := strings.TrimLeft(word, digits+".")
		end := strings.IndexAny(rest, digits)
		if end < 0 {
			end = len(rest)
		}
		if rest == word || !units[strings.ToLower(rest[:end])] {
			return false
		}
		word = rest[end:]
	}
	return true
}

// digitRuns counts the numbers in a part, and the digits of the longest. A version such as 3.11 is one number.
func digitRuns(part string) (runs, longest int) {
	length := 0
	for i := range len(part) {
		if !isDigit(part[i]) {
			length = 0
			continue
		}
		if length == 0 && (i == 0 || part[i-1] != '.') {
			runs++
		}
		length++
		longest = max(longest, length)
	}
	return runs, longest
}

func isVowel(r rune) bool     { return strings.ContainsRune("aeiouyAEIOUY", r) }
func isHex(s string) bool     { return strings.Trim(s, digits+"abcdefABCDEF") == "" }
func isOneCase(s string) bool { return s == strings.ToLower(s) || s == strings.ToUpper(s) }
