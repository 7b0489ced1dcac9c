package redact

import "strings"

// Remote returns the address of a repository without what could be a
// credential: a token may stand alone as the user's name. Only the user "git"
// stays, which is no secret. A plain name or path is left as it is.
func Remote(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if isURL {
		scheme += "://"
	} else {
		scheme, rest = "", address
	}
	if isURL || hasUserOrQuery(rest) {
		if after, isGit := strings.CutPrefix(rest, "git@"); isGit && !strings.Contains(after, "@") {
			scheme += "git@"
		}
		rest = HostAndPath(rest)
	}
	return Text(scheme + rest)
}

// hasUserOrQuery tells "user@host:path", "user:password@host" and "host/path?a=b" from a name such as "@acme/shop".
func hasUserOrQuery(text string) bool {
	user, after, hasAt := strings.Cut(text, "@")
	hasUser := hasAt && user != "" && (strings.Contains(user, ":") || (!strings.Contains(user, "/") && strings.ContainsAny(after, ":/")))
	_, query, _ := strings.Cut(text, "?")
	return hasUser || strings.Contains(query, "=")
}

// HostAndPath drops the user, password, query and fragment of a URL that has no
// scheme. A password may hold any character, and a query an @.
func HostAndPath(url string) string {
	beforeQuery := func(url string) string { return url[:strings.IndexAny(url+"?", "?#")] }
	authority, _, hasPath := strings.Cut(beforeQuery(url), "/")
	_, port, _ := strings.Cut(authority[strings.LastIndex(authority, "@")+1:], ":")
	if hasPath && strings.Trim(port, "0123456789") == "" { // it has a host and a path, so no password is cut
		url = beforeQuery(url)
	}
	return beforeQuery(url[strings.LastIndex(url, "@")+1:])
}
