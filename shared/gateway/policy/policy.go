// Package policy decides whether a key may use a server or call one of its
// tools, and says why not. The gateway stores the policy and enforces it.
package policy

import (
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// Grant is the part of a workspace's policy that applies to one key.
type Grant struct {
	// Servers holds, by server, patterns for its tools' own names.
	Servers map[string]Filter `json:"servers,omitempty"`
	// Key holds patterns for server__tool, or for a server as a whole.
	Key Filter `json:"key"`
	// Imported keys come from MCPolly, whose clients approve every tool
	// unasked. For them an empty Key.Allow allows nothing.
	Imported bool `json:"imported,omitempty"`
}

// Closed reports whether the key is imported, and nothing is allowed it yet.
func (g Grant) Closed() bool { return g.Imported && len(g.Key.Allow) == 0 }

// Allows reports whether the key may call a server's tool, named as the server
// names it. An empty tool stands for the server's resources and prompts, which
// go to the keys that have the server as a whole.
func (g Grant) Allows(server, tool string) bool {
	if g.Closed() {
		return false
	}
	if len(g.Servers)+len(g.Key.Allow)+len(g.Key.Deny) == 0 {
		return true
	}
	whole, prefixed := server+mcp.Separator+tool, mcp.Prefixed(server, tool)
	return g.Key.passes(server, whole, prefixed) && (tool == "" || g.Servers[server].passes(tool, whole, prefixed))
}

// Reaches reports whether some tool of a server could be allowed, which can be
// known before the server is asked for its tools.
func (g Grant) Reaches(server string) bool {
	prefix := server + mcp.Separator
	if g.Closed() || !(Filter{Deny: g.Key.Deny}).passes(server, prefix) {
		return false
	}
	return len(g.Key.Allow) == 0 || slices.ContainsFunc(g.Key.Allow, func(pattern string) bool {
		head, _, wild := strings.Cut(pattern, "*")
		return pattern == server || strings.HasPrefix(head, prefix) || wild && strings.HasPrefix(prefix, head)
	})
}

// CheckServer is Reaches, with the reason for a refusal as a Forbidden fault.
func (g Grant) CheckServer(server string) error {
	if g.Reaches(server) {
		return nil
	}
	return g.Check(server, "")
}

// Check is Allows, with the reason for a refusal as a Forbidden fault.
func (g Grant) Check(server, tool string) error {
	switch {
	case g.Allows(server, tool):
		return nil
	case g.Closed():
		return fault.Forbidden("This key was imported from MCPolly, and may use no other server's tools until an admin allows it on Perch's Policy page")
	case tool == "":
		return fault.Forbidden("The workspace's policy does not allow this key to use server %s", server)
	}
	return fault.Forbidden("The workspace's policy does not allow this key to call %.200s on server %s", tool, server)
}

// Policy says who may call what in a workspace. A call must pass its server's
// filter and its key's.
type Policy struct {
	// Servers can also name those that Perch does not store: the catalog's, and
	// the stdio servers of perch connect.
	Servers map[string]Filter `json:"servers" doc:"By server name. Patterns match a tool's name."`
	Keys    map[string]Filter `json:"keys" doc:"By key id. Patterns match a server's name, or server__tool."`
}

// Grant returns the part of the policy that applies to a key.
func (p Policy) Grant(key access.Principal) Grant {
	return Grant{Servers: p.Servers, Key: p.Keys[key.Via.KeyID], Imported: key.Via.Imported}
}
