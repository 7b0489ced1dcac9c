package pdf

import (
	"slices"
	"strings"
	"unicode"
)

// vocabulary holds a document's words in lower case. They tell whether the hyphen at the end of a line is part of a word.
type vocabulary struct {
	words map[string]bool
	// hyphenates says that many lines end in a hyphen, and knownBreaks that those often break a word that is whole elsewhere.
	hyphenates, knownBreaks bool
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsMark(r) || r == '-' }

func firstWord(s string) string { return s[:len(s)-len(strings.TrimLeftFunc(s, isInWord))] }
func lastWord(s string) string  { return s[len(strings.TrimRightFunc(s, isInWord)):] }

func readVocabulary(blocks []block) vocabulary {
	const mostWords = 500_000
	v := vocabulary{words: map[string]bool{}}
	var broken []string
	wrapped, hyphens := 0, 0
	for _, b := range blocks {
		head := ""
		wrapped += max(len(b.lines)-1, 0)
		for _, l := range slices.Concat(b.lines, slices.Concat(slices.Concat(b.rows...)...)) {
			words := strings.ToLower(l.text)
			if tail := firstWord(words); head != "" {
				broken, words = append(broken, head+tail), words[len(tail):]
			}
			head = ""
			if strings.HasSuffix(words, "-") {
				head = strings.TrimSuffix(lastWord(words), "-")
				hyphens++
			}
			for word := range strings.FieldsFuncSeq(words, func(r rune) bool { return !isInWord(r) }) {
				if len(v.words) < mostWords {
					v.words[word] = true
				}
			}
		}
	}
	const linesPerHyphen = 40
	v.hyphenates = hyphens*linesPerHyphen > wrapped
	known := slices.DeleteFunc(slices.Clone(broken), func(word string) bool { return !v.words[word] })
	v.knownBreaks = len(known)*5 > len(broken)
	return v
}

// join returns a line as it ends when the next follows it, and what comes between them.
func (v vocabulary) join(l line, next string) (words, between string) {
	const shortestWrapped = 10
	last := lastRune(l.text)
	stem := strings.TrimSuffix(l.text, string(last))
	breaksWord := unicode.IsLetter(lastRune(stem)) && unicode.IsLetter(firstRune(next))
	switch {
	case last == '\u00ad' || last == '-' && lastRune(stem) == '\u00ad':
		return stem, ""
	case last == '-' && breaksWord && !l.monospace && !v.keepsHyphen(lastWord(stem), firstWord(next)):
		return stem, ""
	case last == '-' && stem != "" && lastRune(stem) != ' ' && lastRune(stem) != '-' && !l.endsShort, last == '-' && breaksWord:
		return l.text, ""
	case l.endsShort && (l.monospace || endsSentence(l.text) || l.width() < shortestWrapped*l.size || !unicode.IsLower(firstRune(next))):
		return l.text, "\n"
	case isUnspaced(last) && isUnspaced(firstRune(next)):
		return l.text, ""
	}
	return l.text, " "
}

func (v vocabulary) keepsHyphen(head, tail string) bool {
	const shortestWord = 3
	if unicode.IsUpper(firstRune(tail)) != unicode.IsUpper(lastRune(head)) {
		return true // "non-Latin", "PDF-based"
	}
	head, tail = strings.ToLower(head), strings.ToLower(tail)
	switch {
	case v.words[head+tail]:
		return false
	case v.words[head+"-"+tail] || strings.Contains(head+tail, "-") || len(head) == 1:
		return true
	}
	isWord := func(part string) bool { return len(part) >= shortestWord && v.words[part] }
	return !v.knownBreaks && (!v.hyphenates || isWord(head) && isWord(tail))
}
