// Package policy decides whether a caller may use a server or call one of its
// tools, and says why. Grant.Decide is the one decision, for the workspace's
// own servers, the catalog's and stdio servers alike. The gateway stores the
// policy, supplies the facts about a server, and enforces the verdict.
package policy

import (
	"maps"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/mcp"
)

// Policy is a workspace's filters as they are stored. A call must pass those of
// its server, its key and its person.
type Policy struct {
	// Servers is by server name, which may itself be a pattern. It can also name
	// servers that Perch does not store: the catalog's, and those of perch connect.
	Servers map[string]Filter `json:"servers"`
	// Keys and People are by id or, while a filter waits for its key or person, ByLabel and ByEmail.
	Keys   map[string]Filter `json:"keys"`
	People map[string]Filter `json:"people,omitempty"`
}

// What comes before a label or an address in Keys and People.
const (
	ByLabel = "label:"
	ByEmail = "email:"
)

// HasWaiting reports whether any filter is not stored by id.
func (p Policy) HasWaiting() bool {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(p.Keys)), maps.Keys(p.People))
	return slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, ByLabel) || strings.HasPrefix(id, ByEmail) })
}

// Grant is the part of a workspace's policy that applies to one caller.
type Grant struct {
	Servers map[string]Filter `json:"servers,omitempty" doc:"By server name."`
	Key     Filter            `json:"key"`
	Person  Filter            `json:"person,omitzero" doc:"The filter of the credential's owner."`
	// Imported keys come from MCPolly, whose clients approve every tool
	// unasked. For them an empty Key.Allow allows nothing.
	Imported bool `json:"imported,omitempty"`
}

// Grant returns the part of the policy that applies to a caller.
func (p Policy) Grant(caller access.Principal) Grant {
	g := Grant{Servers: p.Servers, Key: p.Keys[caller.Via.KeyID], Person: p.People[caller.Owner.ID], Imported: caller.Via.Imported}
	// The label of a person's token is the name of its client.
	if g.Key.Empty() && (caller.Via.Kind != access.ViaToken || caller.Owner.ID == "") {
		g.Key = p.Keys[ByLabel+caller.Via.Label]
	}
	if g.Person.Empty() {
		g.Person = p.People[ByEmail+caller.Owner.Email]
	}
	return g
}

// Closed reports whether the key is imported, and nothing is allowed it yet.
func (g Grant) Closed() bool { return g.Imported && len(g.Key.Allow) == 0 }

// NamedServers returns the servers that the policy names in full, sorted. A bare
// name in a deny or an ask is among them only if it is a catalog's: any other may be a tool's.
func (p Policy) NamedServers() []string {
	named := slices.Collect(maps.Keys(p.Servers))
	for _, callers := range []map[string]Filter{p.Keys, p.People} {
		for _, f := range callers {
			for _, pattern := range slices.Concat(f.Allow, f.restrictions()) {
				server, qualified := mcp.ServerOf(pattern)
				if qualified || strings.Contains(server, "/") || slices.Contains(f.Allow, pattern) {
					named = append(named, server)
				}
			}
		}
	}
	named = slices.DeleteFunc(named, func(name string) bool { return name == "" || strings.Contains(name, "*") || hasSeveralNames(name) })
	slices.Sort(named)
	return slices.Compact(named)
}
