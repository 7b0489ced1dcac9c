package policy

import (
	"maps"
	"slices"
	"strings"

	"perch/shared/mcp"
)

// CatalogPatterns are patterns for servers' names, in lower case.
type CatalogPatterns []string

// CatalogPatterns returns the patterns by which a filter may restrict a server
// under its name in the catalog. One that fits every server needs no such name.
func (p Policy) CatalogPatterns() (patterns CatalogPatterns) {
	written := slices.Collect(maps.Keys(p.Servers))
	for _, filters := range []map[string]Filter{p.Servers, p.Keys, p.People} {
		for _, f := range filters {
			for _, pattern := range f.restrictions() {
				written = append(written, splitNames(pattern)...)
			}
		}
	}
	for _, pattern := range written {
		server, _, _ := strings.Cut(strings.ToLower(pattern), mcp.Separator)
		if !strings.ContainsAny(server, "/*") || matchesAll(server) || server == wholeCatalog {
			continue
		}
		patterns = append(patterns, server)
		if head, _, wild := strings.Cut(server, "*"); wild && strings.Contains(head, "/") {
			patterns = append(patterns, head+"*") // what follows may be a tool's name
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// Match reports whether one of the patterns fits a name.
func (patterns CatalogPatterns) Match(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(patterns, func(pattern string) bool { return match(pattern, name) })
}
