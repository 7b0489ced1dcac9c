package gateway

import (
	"slices"

	"perch/shared/gateway/policy"
	"perch/shared/mcp"
)

// target is one of the server's tools or, for "", the server as a whole.
func (srv Offer) target(tool string) policy.Target {
	t := policy.Target{Server: srv.Name, Aliases: slices.Concat(srv.aliases, srv.ListedAs), Tool: tool, ReadOnly: srv.ReadOnly(tool), Disabled: srv.Disabled}
	if srv.public != nil {
		t.CatalogRefusal = srv.public.Refusal
	}
	if srv.CatalogName != "" {
		t.Aliases = append(t.Aliases, srv.CatalogName)
	}
	t.Held = tool != "" && srv.held[listedName{List: Tools, Name: tool}]
	return t
}

// targets returns the server as a whole, and then each of its tools, held ones too.
func (srv Offer) targets() []policy.Target {
	all := []policy.Target{srv.target("")}
	for _, e := range srv.tools.entries {
		all = append(all, srv.target(e.name))
	}
	for _, change := range srv.changes {
		if change.List == Tools && srv.held[change.listedName] {
			all = append(all, srv.target(change.Name))
		}
	}
	return all
}

// heldName returns the server's own name for a held tool or prompt that is given by either of its names.
func (srv Offer) heldName(list ListKind, name string) (own string, found bool) {
	for held := range srv.held {
		if held.List == list && (name == held.Name || name == mcp.Prefixed(srv.Name, held.Name)) {
			return held.Name, true
		}
	}
	return "", false
}
