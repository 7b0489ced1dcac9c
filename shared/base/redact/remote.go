package redact

import "strings"

// Remote returns the address of a repository without what could be a credential.
// A token may stand alone as the user's name, and may hold a "/" or an "@", so
// all before the host goes, and so do a query and a fragment. Only the user
// "git" stays, which is no secret. A plain name or path is left as it is.
func Remote(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if isURL {
		scheme += "://"
	} else {
		scheme, rest = "", address
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, after := rest[:at], rest[at+1:]
		// Without a scheme, "user@host:path", "user@host/path" and "user:password@host" are addresses.
		isAddress := isURL || strings.Contains(user, ":") || (!strings.Contains(user, "/") && user != "" && strings.ContainsAny(after, ":/"))
		if isAddress && user != "git" {
			rest = after
		}
	}
	if end := strings.IndexAny(rest, "?#"); end >= 0 && (isURL || strings.Contains(rest[end:], "=")) {
		rest = rest[:end]
	}
	return Text(scheme + rest)
}
