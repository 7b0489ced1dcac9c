package redact

import "strings"

// maxAddress is how far the @ after a password is looked for. A token may stand as the password.
const maxAddress = 8 << 10

// findInURL finds the secret in an address of which the word is the scheme or the host.
func (s *scanner) findInURL() {
	rest := s.text[s.word.end:]
	switch {
	case strings.HasPrefix(rest, "://"):
		s.findUserInfo(s.word.end + len("://"))
	case strings.HasPrefix(rest, `:\/\/`):
		s.findUserInfo(s.word.end + len(`:\/\/`))
	case strings.HasPrefix(rest, "/"):
		s.findInPath(s.at(s.word), s.ahead(s.word.end))
	case strings.HasPrefix(rest, "(") && s.byteAt(s.word.start-1) == '@' && s.at(s.word) == "tcp":
		s.findInGoDSN()
	}
}

// findUserInfo finds the password in user:password@host, though it has
// characters that should have been escaped, or a token in the user's place.
func (s *scanner) findUserInfo(start int) {
	address, _, _ := strings.Cut(s.text[start:min(start+maxAddress, len(s.text))], "://")
	address = address[:skip(address, 0, func(b byte) bool { return !isSpace(b) && b != '"' })]
	colon := strings.IndexAny(address, ":/?#[")
	if user, _, ok := strings.Cut(address[:max(colon, 0)], "@"); (ok || colon < 0) && len(user) >= 20 && long(user) {
		s.found(start, start+len(user))
	}
	if colon < 0 || address[colon] != ':' {
		return
	}
	rest := address[colon+1:]
	end := passwordLength(rest)
	drive := colon == 1 && end > 0 && oneOf(rest[0], `/\`)
	if end > 0 && !drive && !placeholder(rest[:end]) && !s.beginsWithPort(rest[:end]) {
		s.found(start+colon+1, start+colon+1+end)
	}
}

// passwordLength is the place of the @ that a host follows, or -1.
func passwordLength(text string) int {
	end := -1
	for i := range len(text) {
		switch {
		case text[i] == '@':
			end = i
		case end >= 0 && oneOf(text[i], "/?#,") && strings.ContainsAny(text[end:i], ".:"):
			return end
		}
	}
	return end
}

// beginsWithPort tells host:8443/a@b from user:8443/a@host.
func (s *scanner) beginsWithPort(text string) bool {
	digits := skip(text, 0, isDigit)
	if digits == 0 || digits > 5 || digits == len(text) || !oneOf(text[digits], "/?#,;)'\\") {
		return false
	}
	scheme := s.at(s.word)
	database := listed(scheme, " amqp amqps mariadb mongodb mssql mysql postgres postgresql redis rediss srv ")
	return !database || strings.ContainsAny(text, "=,")
}

// findInPath finds the secret path of a webhook, a bot or a link that signs in.
func (s *scanner) findInPath(host, path string) {
	var prefixes []string
	switch {
	case host == "hooks.slack.com":
		prefixes = []string{"/services/", "/workflows/", "/triggers/"}
	case host == "api.telegram.org":
		if token, ok := strings.CutPrefix(path, "/bot"); ok && skip(token, 0, isDigit) > 0 {
			s.foundRun(s.word.end+len("/bot"), func(b byte) bool { return isURLSafe(b) || b == ':' })
		}
	case strings.HasSuffix(host, "discord.com") || strings.HasSuffix(host, "discordapp.com"):
		if _, id, ok := strings.Cut(path[:min(len(path), 60)], "/webhooks/"); ok && skip(id, 0, isDigit) > 0 {
			prefixes = []string{path[:strings.Index(path, id)+skip(id, 0, isDigit)] + "/"}
		}
	case strings.HasSuffix(host, ".webhook.office.com"):
		prefixes = []string{"/webhookb2/"}
	case host == "invitations" || (host == "link" && s.at(s.previous) == "login"): // Perch's own
		if token := path[1:skip(path, 1, isURLSafe)]; len(token) >= 40 && mixedKey(token) {
			prefixes = []string{"/"}
		}
	case host == "hooks.zapier.com":
		prefixes = []string{"/hooks/catch/"}
	}
	for _, prefix := range prefixes {
		if strings.HasPrefix(path, prefix) {
			s.foundRun(s.word.end+len(prefix), func(b byte) bool { return isURLSafe(b) || oneOf(b, "/@+") })
		}
	}
}

// findInGoDSN finds the password in user:password@tcp(host), which has no scheme.
func (s *scanner) findInGoDSN() {
	end := s.word.start - 1
	before := s.text[max(end-lookAhead, 0):end]
	before = before[strings.LastIndexAny(before, " \t\n\"'")+1:]
	if _, secret, ok := strings.Cut(before, ":"); ok && !placeholder(secret) && !strings.HasPrefix(secret, "//") {
		s.found(end-len(secret), end)
	}
}
