package gateway

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/mcp"
)

// A resource keeps its URI, because results and other resources refer to it by
// that. Only where the URI would lead to another server is it qualified, as
// perch://SERVER/URI.
const qualifier = "perch://"

func qualify(server, uri string) string { return qualifier + server + "/" + uri }

// resourceServers are the servers whose resources a key may read, oldest first, so that
// a newcomer never takes over a URI.
type resourceServers []Offer

func (v View) resourceServers() resourceServers {
	var l resourceServers
	for _, srv := range v.servers {
		if srv.about.Resources && v.grant.Decide(srv.target("")).Listed() {
			l = append(l, srv)
		}
	}
	slices.SortStableFunc(l, func(a, b Offer) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return l
}

func (l resourceServers) list(field string, of func(Offer) entryList) (all []json.RawMessage) {
	for _, srv := range l {
		for _, e := range of(srv).entries {
			if l.leadsTo(e.uri, srv.Name) && (e.matches == nil || !l.shadows(e, srv.Name)) {
				all = append(all, e.listed)
			} else {
				all = append(all, mcp.Encode(e.original.With("name", e.prefixed).With(field, qualify(srv.Name, e.uri))))
			}
		}
	}
	return all
}

// shadows reports whether an older server's template could match what this
// one expands to, as file:///{path} does for file:///{name}.
func (l resourceServers) shadows(template *entry, server string) bool {
	stem, _, _ := strings.Cut(template.uri, "{")
	for _, srv := range l {
		if srv.Name == server {
			break
		}
		for _, e := range srv.templates.entries {
			if other, _, _ := strings.Cut(e.uri, "{"); strings.HasPrefix(stem, other) || strings.HasPrefix(other, stem) {
				return true
			}
		}
	}
	return false
}

func (l resourceServers) leadsTo(uri, server string) bool {
	srv, theirs, err := l.route(uri)
	return err == nil && srv.Name == server && theirs == uri
}

// FindResource returns the server that a URI names or that lists it, and that server's spelling
// of the URI. Both are empty if there is none.
func (v View) FindResource(uri string) (server, theirs string) {
	srv, theirs, _ := v.resourceServers().find(uri)
	return srv.Name, theirs
}

func (l resourceServers) find(uri string) (srv Offer, theirs string, found bool) {
	tests := []func(Offer) bool{
		func(srv Offer) bool { return srv.resources.byKey[uri] != nil || srv.templates.byKey[uri] != nil },
		func(srv Offer) bool {
			return slices.ContainsFunc(srv.templates.entries, func(e *entry) bool { return e.matches != nil && e.matches.MatchString(uri) })
		},
	}
	if rest, ok := strings.CutPrefix(uri, qualifier); ok {
		var name string
		name, uri, _ = strings.Cut(rest, "/")
		tests = []func(Offer) bool{func(srv Offer) bool { return srv.Name == name }}
	}
	for _, test := range tests {
		if i := slices.IndexFunc(l, test); i >= 0 {
			return l[i], uri, true
		}
	}
	return Offer{}, "", false
}

// route is find, with a guess for a resource that no list has yet, as tools
// make them. A URI goes to one server only: it may itself be private.
func (l resourceServers) route(uri string) (Offer, string, error) {
	if srv, theirs, found := l.find(uri); found {
		return srv, theirs, nil
	}
	if len(l) == 0 || strings.HasPrefix(uri, qualifier) {
		return Offer{}, "", fault.NotFound("Resource not found: %.500s", uri)
	}
	scheme, _, _ := strings.Cut(uri, ":")
	likely := slices.DeleteFunc(slices.Clone(l), func(srv Offer) bool {
		uses := func(e *entry) bool { return strings.HasPrefix(e.uri, scheme+":") }
		return len(l) > 1 && !slices.ContainsFunc(srv.resources.entries, uses) && !slices.ContainsFunc(srv.templates.entries, uses)
	})
	if len(likely) != 1 {
		return Offer{}, "", fault.NotFound("Resource not found: no server lists %.500s. To ask one, read %s", uri, qualify("SERVER", "URI"))
	}
	return likely[0], uri, nil
}

// HasLinks is a quick test for whether a tool's result may have links to rewrite.
func HasLinks(result mcp.Object) bool {
	return bytes.Contains(result["content"], []byte(`"resource_link"`))
}

func (l resourceServers) has(server string) bool {
	return slices.ContainsFunc(l, func(srv Offer) bool { return srv.Name == server })
}

// relink makes each link in a tool's result lead back to its server.
func (l resourceServers) relink(server string, result mcp.Object) mcp.Object {
	if !l.has(server) {
		return result
	}
	return qualifyLinks(server, result, func(uri string) bool { return l.leadsTo(uri, server) })
}

// RelinkLocally makes each link in a tool's result lead back to its server through perch connect, which
// reads here what FindResource finds, and leaves the rest to Perch. The server may be one of Perch's.
func (v View) RelinkLocally(server string, result mcp.Object) mcp.Object {
	local := v.resourceServers()
	return qualifyLinks(server, result, func(uri string) bool {
		srv, theirs, found := local.find(uri)
		if !found {
			return !local.has(server)
		}
		return srv.Name == server && theirs == uri
	})
}

// qualifyLinks rewrites the links that would not lead back. A web address is for the client to fetch, and stays.
func qualifyLinks(server string, result mcp.Object, leadsBack func(uri string) bool) mcp.Object {
	blocks, changed := result.Objects("content"), false
	for i, block := range blocks {
		uri := block.Text("uri")
		web := strings.HasPrefix(uri, "https://") || strings.HasPrefix(uri, "http://")
		if block.Text("type") == "resource_link" && !web && !leadsBack(uri) {
			blocks[i], changed = block.With("uri", qualify(server, uri)), true
		}
	}
	if !changed {
		return result
	}
	return result.With("content", blocks)
}

// RestoreURI gives the contents of a read the URI that the client asked for.
func RestoreURI(result mcp.Object, theirs, asked string) mcp.Object {
	contents := result.Objects("contents")
	if theirs == asked || contents == nil {
		return result
	}
	for i, content := range contents {
		if content.Text("uri") == theirs {
			contents[i] = content.With("uri", asked)
		}
	}
	return result.With("contents", contents)
}
