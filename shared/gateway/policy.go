package gateway

import (
	"slices"
	"strings"
)

// Filter allows and denies by pattern, in which * stands for any text. A deny
// outranks an allow, and an empty Allow allows all.
type Filter struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Grant is the part of a workspace's policy that binds one key.
type Grant struct {
	// Servers holds, by server, patterns for its tools' own names.
	Servers map[string]Filter `json:"servers,omitempty"`
	// Key holds patterns for server__tool, or for a server as a whole.
	Key Filter `json:"key"`
	// Imported keys come from MCPolly, whose clients approve every tool
	// unasked. For them an empty Key.Allow allows nothing.
	Imported bool `json:"imported,omitempty"`
}

// Allows reports whether the key may call a server's tool, named as the server
// names it. An empty tool stands for the server's resources and prompts, which
// go to the keys that have the server as a whole.
func (g Grant) Allows(server, tool string) bool {
	if g.Imported && len(g.Key.Allow) == 0 {
		return false
	}
	if len(g.Servers)+len(g.Key.Allow)+len(g.Key.Deny) == 0 {
		return true
	}
	whole, prefixed := server+separator+tool, Prefixed(server, tool)
	return g.Key.passes(server, whole, prefixed) && (tool == "" || g.Servers[server].passes(tool, whole, prefixed))
}

// passes judges a thing that goes by several names.
func (f Filter) passes(names ...string) bool {
	matches := func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return match(pattern, name) })
	}
	return !slices.ContainsFunc(f.Deny, matches) && (len(f.Allow) == 0 || slices.ContainsFunc(f.Allow, matches))
}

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
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
