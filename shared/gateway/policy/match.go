package policy

import (
	"slices"
	"strings"
	"unicode"

	"perch/shared/mcp"
)

// wholeCatalog stands for every server that is reached through the catalog. It
// leaves out one that an admin has added to the gateway.
const wholeCatalog = "*/*"

// names are the spellings of one target that patterns are matched against, in lower case.
type names struct {
	// allow is part of deny: in doubt, a pattern denies more and allows less.
	allow, deny []string
	inCatalog   bool
}

// namesForCaller is for the filter of a key or a person. A tool's bare name
// counts for a deny only: else allowing a server would also allow each tool of
// that name on any other.
func (t Target) namesForCaller() names {
	n := names{allow: append(t.qualified(t.Server), strings.ToLower(t.Server)), inCatalog: t.inCatalog()}
	n.deny = slices.Clone(n.allow)
	for _, alias := range t.Aliases {
		n.deny = append(append(n.deny, t.qualified(alias)...), strings.ToLower(alias))
	}
	if t.Tool != "" {
		n.deny = append(n.deny, t.bareTool())
	}
	return n
}

// namesForServer is for a server's filter, which can only narrow what a caller has.
func (t Target) namesForServer() names {
	all := append(t.qualified(t.Server), t.bareTool())
	for _, alias := range t.Aliases {
		all = append(all, t.qualified(alias)...)
	}
	return names{allow: all, deny: all, inCatalog: t.inCatalog()}
}

// bareTool is trimmed, as some servers trim the name that they are called with.
func (t Target) bareTool() string { return strings.ToLower(strings.TrimSpace(t.Tool)) }

// qualified returns server__tool, and the name that clients see if that differs.
func (t Target) qualified(server string) []string {
	whole := strings.ToLower(server) + mcp.Separator + t.bareTool()
	if t.Tool == "" {
		return []string{whole}
	}
	return slices.Compact([]string{whole, strings.ToLower(mcp.Prefixed(server, t.Tool))})
}

func (t Target) inCatalog() bool { return strings.Contains(t.Server, "/") }

// IsServer reports whether a name or pattern stands for the target's server.
func (t Target) IsServer(pattern string) bool {
	if pattern == wholeCatalog {
		return t.inCatalog()
	}
	pattern = strings.ToLower(pattern)
	matches := func(name string) bool { return match(pattern, strings.ToLower(name)) }
	return matches(t.Server) || slices.ContainsFunc(t.Aliases, matches)
}

func (n names) firstAllow(patterns []string) (string, bool) {
	for _, pattern := range patterns {
		if n.matches(pattern, n.allow) {
			return pattern, true
		}
	}
	return "", false
}

// firstDeny is for the patterns of a deny or an ask. It reads "a b" both ways: as
// one name with a space in it, and as two names.
func (n names) firstDeny(patterns []string) (string, bool) {
	matchesPart := func(part string) bool { return !matchesAll(part) && n.matches(part, n.deny) }
	for _, pattern := range patterns {
		if n.matches(pattern, n.deny) || hasSeveralNames(pattern) && slices.ContainsFunc(splitNames(pattern), matchesPart) {
			return pattern, true
		}
	}
	return "", false
}

func (n names) matches(pattern string, spellings []string) bool {
	if pattern == wholeCatalog {
		return n.inCatalog
	}
	pattern = strings.ToLower(pattern)
	if server, tool, qualified := strings.Cut(pattern, mcp.Separator); qualified && server != "" && tool == "" {
		pattern += "*" // github__ is the prefix of that server's tools
	}
	return slices.ContainsFunc(spellings, func(name string) bool { return match(pattern, name) })
}

func separatesNames(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }

func hasSeveralNames(pattern string) bool { return strings.ContainsFunc(pattern, separatesNames) }

func splitNames(pattern string) []string { return strings.FieldsFunc(pattern, separatesNames) }

func matchesAll(pattern string) bool { return strings.Trim(pattern, "*") == "" }

// match is a glob in which only * is special: names hold slashes, dots and
// brackets, all of which path.Match would read as syntax.
func match(pattern, name string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		var part string
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
