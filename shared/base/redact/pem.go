package redact

import "strings"

const (
	dashes = "-----"
	// maxGap is how far apart a key's lines may be. Headers, or the prefixes of a log, come between them.
	maxGap = 160
)

// findPrivateKey finds a key whose header begins in the word. A header with no
// key after it is only a mention, and a key that was cut has no footer.
func (s *scanner) findPrivateKey() {
	if !strings.HasSuffix(s.at(s.word), dashes+"BEGIN") {
		return
	}
	label, _, ok := strings.Cut(s.ahead(s.word.end), dashes)
	if !ok || len(label) > 60 || !strings.Contains(label, "PRIVATE KEY") {
		return
	}
	start, body := s.word.end-len(dashes+"BEGIN"), s.word.end+len(label)+len(dashes)
	end := s.keyLinesEnd(body)
	gap, footer, _ := strings.Cut(s.ahead(end), dashes)
	if label, _, ok := strings.Cut(footer, dashes); ok && strings.HasPrefix(label, "END") && len(gap) <= maxGap {
		ownLines := strings.HasPrefix(strings.TrimLeft(gap, "\r"), "\n") || strings.HasPrefix(gap, `\n`)
		if end > body || (has(gap, isAlnum) && (ownLines || all(gap, isBase64))) {
			end += len(gap) + len(dashes) + len(label) + len(dashes)
		}
	}
	if end > body {
		s.found(start, end)
	}
}

// keyLinesEnd returns the end of the last line of base64 that follows a place.
func (s *scanner) keyLinesEnd(from int) (end int) {
	end = from
	for at := from; at < len(s.text) && at-end <= maxGap && !strings.HasPrefix(s.text[at:], dashes); {
		runEnd := skip(s.text, at, isBase64)
		if runEnd == at {
			at += max(escapeLength(s.text[at:]), 1)
			continue
		}
		run, gap := s.text[at:runEnd], s.text[end:at]
		nextLine := gap == "\n" || gap == "\r\n" || gap == `\n`
		lastLine := nextLine && (runEnd == len(s.text) || isSpace(s.text[runEnd]) && !isBlank(s.text[runEnd])) && (end > from || strings.HasPrefix(run, "MI"))
		if (len(run) >= 20 && has(run, isUpper) && (nextLine || generated(run))) || (lastLine && !plainWords(run)) || (nextLine && strings.HasPrefix(run, "MII")) {
			end = runEnd
		}
		at = runEnd
	}
	return end
}
