package errorgroup

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/text"
)

// Fingerprint is the same for repeats of one error, and differs between errors.
// It ignores ids, times, durations, counts and temporary paths, and keeps the
// rest: words, codes, short names and the words of a path. Where a number could
// be a code or a count it is kept, since a repeat that is sent does less harm
// than a failure that is hidden. Its time is linear in the message's length.
//
// Fingerprints are stored, so a change to what they ignore needs an upgrade
// like the one from Format1Fingerprint.
func Fingerprint(message string) string {
	// The prefix keeps these apart from the fingerprints of format 1.
	sum := sha256.Sum256([]byte("2 " + template(message)))
	return hex.EncodeToString(sum[:8])
}

// varies stands for what differs between repeats. No token has it as its text.
const varies = "\x00"

// template is a message's tokens with each run of what varies, and the
// punctuation inside that run, as one placeholder. So a date, an address and a
// list of ids each count as one, whatever their length.
func template(message string) string {
	all := tokenize(message)
	kept := make([]string, 0, len(all))
	// wordEnd is where the latest word in kept ends, and sinceNumber counts the words since a placeholder.
	wordEnd, sinceNumber := 0, nounDistance+1
	for i, t := range all {
		if !t.word {
			if !all.isSign(i) {
				kept = append(kept, t.text)
			}
			continue
		}
		text := all.judge(i, sinceNumber == 0)
		if text == varies {
			if sinceNumber == 0 {
				kept = kept[:wordEnd-1]
			}
			sinceNumber = 0
		} else {
			sinceNumber++
			if sinceNumber <= nounDistance {
				text = singular(text)
			}
		}
		kept = append(kept, text)
		wordEnd = len(kept)
	}
	return strings.Join(kept, " ")
}

// nounDistance is how many words after a count may change with it: "1 test file was".
const nounDistance = 3

var singularVerbs = map[string]string{"are": "is", "were": "was", "have": "has", "do": "does"}

// singular gives a word and its plural the same stem.
func singular(word string) string {
	if verb, found := singularVerbs[word]; found {
		word = verb
	}
	if stem, found := strings.CutSuffix(word, "ies"); found {
		return stem + "y"
	}
	if len(word) <= 3 {
		return word
	}
	return strings.TrimRight(word, "es")
}

var (
	// errorCode matches E0308, TS2304 and ORA-00942, but also the order A1234.
	errorCode = text.LazyRegexp(`^[A-Z]{1,5}-?\d{3,5}$`)
	ipv4      = text.LazyRegexp(`^\d+(\.\d+){3}$`)
)

const (
	// longestCode fits a Windows exit code, and longestBareCode one that no word such as "code" announces.
	longestCode, longestBareCode = 10, 5
	// servicePortDigits leaves out the ports that a system hands to clients.
	servicePortDigits = 4
)

// judge returns what of a word goes into the template, going by its neighbours.
func (all tokens) judge(i int, afterNumber bool) string {
	word := all[i].text
	if word == varies {
		return varies
	}
	if !hasDigit(word) {
		unit := afterNumber && all[i-1].word && units[strings.ToLower(word)]
		if unit || (calendarWords[word] && (afterNumber || all.numberFollows(i))) {
			return varies
		}
		return mask(word)
	}

	before := all.wordBefore(i)
	switch {
	case codeNouns[before] && len(word) <= longestCode && !isQuantity(word) && all.at(i+1).text != "of":
		return word
	case strings.HasPrefix(word, "CVE-"):
		return word
	case isDigits(word):
		if all.isBareCode(i, before) || all.isStatus(i, before) || all.isServicePort(i, before) {
			return word
		}
		return varies
	case idNouns[before] && len(word) >= 4 && !strings.ContainsAny(word, "-_"):
		return varies
	case errorCode().MatchString(word) && !idNouns[before]:
		// In the middle of a sentence, INV-2041 is the thing that failed.
		if !strings.Contains(word, "-") || !all.at(i-1).word || codeLeads[before] {
			return word
		}
	}
	return mask(word)
}

// isBareCode finds the code in "error 1045" and "exited with 137".
func (all tokens) isBareCode(i int, before string) bool {
	if all.at(i-1).text == "of" || all.at(i-1).text == "is" || all.at(i-1).text == "was" {
		return codeNouns[all.wordBefore(i-1)] && !all.isCount(i)
	}
	if next := all.at(i + 1); (before == "with" || before == "returned") && next.word && !clauseStarts[next.text] {
		return false // "with 3 open handles"
	}
	return codeLeads[before] && len(all[i].text) <= longestBareCode && !all.isCount(i)
}

// isStatus finds an HTTP status that is not called one: "GET /users: 404", "502 Server Error".
func (all tokens) isStatus(i int, before string) bool {
	if len(all[i].text) != 3 {
		return false
	}
	status, _ := strconv.Atoi(all[i].text) // it is three digits
	reason := strings.ToLower(http.StatusText(status))
	// Proxies and model providers use 499 and the 520s, which have no official text.
	if reason == "" && status != 499 && (status < 520 || status > 530) {
		return false
	}
	previous, next := all.at(i-1), all.at(i+1)
	following := strings.ToLower(next.text)
	switch {
	case idNouns[before] || countLeads[before] || all.isInNumber(i):
		return false
	case previous.word && hasDigit(previous.text) && !next.word:
		return status >= 400 && all.at(i-2).text == "/" // it follows a path that ends in an id
	case next.word && (strings.HasPrefix(reason, following+" ") || reason == following || statusFollowers[following]):
		return status >= 300
	case all.isCount(i):
		return false
	case statusLeads[before] || codeLeads[before]:
		return true
	}
	if !all[i].spaced && i > 0 && !strings.Contains("([\"'", previous.text) && !isIdeograph(previous.text) {
		return false // part of a path or an address
	}
	return status >= 400 && (!next.word || !previous.word)
}

// isServicePort finds the port that tells a database from a cache at the same address.
func (all tokens) isServicePort(i int, before string) bool {
	if len(all[i].text) > servicePortDigits {
		return false
	}
	host := all.at(i - 2).text
	return before == "port" || (all.at(i-1).text == ":" && !all[i].spaced && (host == "localhost" || ipv4().MatchString(host)))
}

// isCount reports whether a number is followed by its unit, or by what it counts.
func (all tokens) isCount(i int) bool {
	next := all.at(i + 1)
	if all.isInNumber(i) || next.text == "%" {
		return true
	}
	if !next.word || all.at(i+2).text == "=" {
		return false
	}
	// One of a thing has no plural to go by, so a word that is known to be counted stands in.
	noun := strings.ToLower(next.text)
	plural := len(noun) > 3 && strings.HasSuffix(noun, "s") && !strings.HasSuffix(noun, "ss") && noun != "status"
	return plural || units[noun] || countFollowers[noun] || idNouns[noun] || (all[i].text == "1" && noun == "error")
}

// isInNumber reports whether punctuation alone joins a number to another: 3/404, or in a list.
func (all tokens) isInNumber(i int) bool {
	joinsNext := !all.at(i+1).spaced && !all.at(i+2).spaced && isDigits(all.at(i+2).text)
	joinsPrevious := !all[i].spaced && !all.at(i-1).spaced && isDigits(all.at(i-2).text)
	listed := (all.at(i+1).text == "," && isDigits(all.at(i+2).text)) || (all.at(i-1).text == "," && isDigits(all.at(i-2).text))
	return joinsNext || joinsPrevious || listed
}

// isSign reports whether a mark is the sign of a number that varies.
func (all tokens) isSign(i int) bool {
	next := all.at(i + 1)
	return (all[i].text == "-" || all[i].text == "+") && !next.spaced && next.word && all.judge(i+1, false) == varies
}

// numberFollows reports whether a number comes soon enough to make a date of a name: "Mon, Jan 4".
func (all tokens) numberFollows(i int) bool {
	return slices.ContainsFunc(all[i+1:min(i+4, len(all))], func(t token) bool { return t.text == varies || hasDigit(t.text) })
}

// wordBefore returns, in lower case, the word that introduces a token, as "code"
// does in `"statusCode": 404`. It is "" if there is none.
func (all tokens) wordBefore(i int) string {
	const mostMarks = 5
	for back := 1; back <= min(i, mostMarks+1); back++ {
		t := all[i-back]
		if t.word {
			return lastWord(t.text)
		}
		if !strings.Contains(`:=#"'([-`, t.text) {
			return ""
		}
	}
	return ""
}

// lastWord is the noun that ends a name such as exit_code or requestId. An
// exception's name is left whole: the number in "KeyError: 12" is no code.
func lastWord(name string) string {
	name = name[strings.LastIndexAny(name, "-_")+1:]
	if strings.HasSuffix(name, "Error") {
		return strings.ToLower(name)
	}
	for i := len(name) - 1; i > 0; i-- {
		if isUpper(name[i]) && !isUpper(name[i-1]) {
			return strings.ToLower(name[i:])
		}
	}
	return strings.ToLower(name)
}
