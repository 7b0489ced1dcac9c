// Package redact takes secrets out of text before it is stored. It goes by the
// shapes of well-known credentials, so it cannot find a secret that looks like
// any other word; text without such a shape comes back byte for byte.
package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

// A rule replaces the last group of its pattern. Its hints, in lower case,
// spare most text the cost of the pattern: one of them is in every match.
type rule struct {
	hints   []string
	pattern *regexp.Regexp
	// unless, if set, keeps a match that is plainly no secret.
	unless func(match string) bool
}

func shape(pattern string, hints ...string) rule {
	return rule{hints: hints, pattern: regexp.MustCompile(pattern)}
}

func (r rule) except(unless func(string) bool) rule {
	r.unless = unless
	return r
}

const secretName = `(?:password|passwd|secret|token|(?:api|access|secret|private|account)[_-]?key)`

var secretHints = []string{"passw", "secret", "token", "key"}

var rules = []rule{
	shape(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))`, "private key"),
	shape(`(?i)\bbearer\s+([\w.~+/-]{8,}=*)`, "bearer").except(word),
	shape(`(?i)\bauthorization\\?["']?\s*[:=]\s*\\?["']?(?:basic|token|bearer)\s+([\w.~+/-]+=*)`, "authorization"),
	shape(`://[^\s:/@]*:([^\s/]+)@`, "://").except(portAndQuery.MatchString),
	shape(`(?i)[?&](?:sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=-]{16,})`, "sig=", "signature="),
	shape(`\bcurl\b.*?\s(?:-u|--user)[ =]["']?[^\s:]*:([^\s"']+)`, "curl"),
	shape(`hooks\.slack\.com/services/([\w/]+)`, "hooks.slack.com"),
	shape(`discord(?:app)?\.com/api/webhooks/\d+/([\w-]+)`, "/api/webhooks/"),
	shape(`api\.telegram\.org/bot(\d+:[\w-]+)`, "api.telegram.org"),
	shape(`\b((?:AKIA|ASIA)[A-Z0-9]{16})\b`, "akia", "asia"),
	shape(`\b(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,})`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"),
	shape(`\b(sk-[\w-]{20,})`, "sk-").except(word),
	shape(`\b([sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{24,})`, "k_live_", "k_test_", "whsec_"),
	shape(`\b(xox[a-z]-[\w-]{10,})`, "xox"),
	shape(`\b(AIza[\w-]{35}|ya29\.[\w-]{20,})`, "aiza", "ya29."),
	shape(`\b((?:hf|npm)_[A-Za-z0-9]{30,})`, "hf_", "npm_"),
	shape(`\b(mcp_[\w-]{43})(?:$|[^\w-])`, "mcp_").except(word),
	shape(`\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)`, "eyj"),
	// password=x, API_KEY="x y", "token": "x", --password x
	shape(`(?i)`+secretName+`(?:\\?["']\s*[:=]\s*|\s*=\s*|:\s*)\\?(?:"([^"\\\n]+)|'([^'\n]+))`, secretHints...),
	shape(`(?i)(?:`+secretName+`=|--`+secretName+`\s+)([^\s"'\\&=-][^\s"'\\&]*)`, secretHints...),
	shape(`(?i)`+secretName+`(?::\s*|\s+=\s*)([\w.~+/@!#$%^*-]{6,}=*)`, secretHints...).except(word),
}

// portAndQuery tells host:3000?to=a@b from user:password@host.
var portAndQuery = regexp.MustCompile(`^\d{2,5}\?\w+=`)

// word reports whether text reads as a word or a name, and not as random characters.
func word(text string) bool {
	return !strings.ContainsAny(text, "0123456789") && text[1:] == strings.ToLower(text[1:])
}

// Text returns text with each secret replaced by Mark.
func Text(text string) string {
	lower := strings.ToLower(text)
	for _, r := range rules {
		if slices.ContainsFunc(r.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			text = r.apply(text)
		}
	}
	return text
}

func (r rule) apply(text string) string {
	var out strings.Builder
	done := 0
	for _, groups := range r.pattern.FindAllStringSubmatchIndex(text, -1) {
		for groups[len(groups)-1] < 0 { // the group of an alternative that did not match
			groups = groups[:len(groups)-2]
		}
		start, end := groups[len(groups)-2], groups[len(groups)-1]
		if r.unless != nil && r.unless(text[start:end]) {
			continue
		}
		out.WriteString(text[done:start] + Mark)
		done = end
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}
