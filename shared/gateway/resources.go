package gateway

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
)

// A resource keeps its URI, because results and other resources refer to it by
// that. Only where the URI would lead to another server is it qualified, as
// perch://SERVER/URI.
const qualifier = "perch://"

func qualify(server, uri string) string { return qualifier + server + "/" + uri }

// library is the servers whose resources a key may read, oldest first, so that
// a newcomer never takes over a URI.
type library []offered

func (v workspaceView) library(grant policy.Grant) library {
	var l library
	for _, srv := range v.servers {
		if srv.about.Resources && grant.Allows(srv.Name, "") {
			l = append(l, srv)
		}
	}
	slices.SortStableFunc(l, func(a, b offered) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return l
}

func (l library) list(field string, of func(*offer) shelf) (all []json.RawMessage) {
	for _, srv := range l {
		for _, e := range of(srv.offer).entries {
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
func (l library) shadows(template *entry, server string) bool {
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

func (l library) leadsTo(uri, server string) bool {
	srv, theirs, err := l.route(uri)
	return err == nil && srv.Name == server && theirs == uri
}

// route finds the server of a URI or a template, and that server's spelling of
// it. A URI goes to one server only: it may itself be private.
func (l library) route(uri string) (offered, string, error) {
	if rest, ok := strings.CutPrefix(uri, qualifier); ok {
		name, theirs, _ := strings.Cut(rest, "/")
		if i := slices.IndexFunc(l, func(srv offered) bool { return srv.Name == name }); i >= 0 {
			return l[i], theirs, nil
		}
		return offered{}, "", fault.NotFound("Resource not found: %.500s", uri)
	}
	for _, claims := range []func(offered) bool{
		func(srv offered) bool { return srv.resources.byKey[uri] != nil || srv.templates.byKey[uri] != nil },
		func(srv offered) bool {
			return slices.ContainsFunc(srv.templates.entries, func(e *entry) bool { return e.matches != nil && e.matches.MatchString(uri) })
		},
	} {
		if i := slices.IndexFunc(l, claims); i >= 0 {
			return l[i], uri, nil
		}
	}

	// Tools make resources that no list has yet.
	scheme, _, _ := strings.Cut(uri, ":")
	likely := slices.DeleteFunc(slices.Clone(l), func(srv offered) bool {
		uses := func(e *entry) bool { return strings.HasPrefix(e.uri, scheme+":") }
		return len(l) > 1 && !slices.ContainsFunc(srv.resources.entries, uses) && !slices.ContainsFunc(srv.templates.entries, uses)
	})
	switch {
	case len(likely) == 1:
		return likely[0], uri, nil
	case len(l) == 0:
		return offered{}, "", fault.NotFound("Resource not found: %.500s", uri)
	}
	return offered{}, "", fault.NotFound("Resource not found: no server lists %.500s. To ask one, read %s", uri, qualify("SERVER", "URI"))
}

// hasLinks is a quick test for whether a tool's result needs relink.
func hasLinks(result mcp.Object) bool {
	return bytes.Contains(result["content"], []byte(`"resource_link"`))
}

// relink makes each link in a tool's result lead back to its server. A web
// address is for the client to fetch, and stays.
func (l library) relink(server string, result mcp.Object) mcp.Object {
	if !slices.ContainsFunc(l, func(srv offered) bool { return srv.Name == server }) {
		return result
	}
	blocks, changed := result.Objects("content"), false
	for i, block := range blocks {
		uri := block.Text("uri")
		web := strings.HasPrefix(uri, "https://") || strings.HasPrefix(uri, "http://")
		if block.Text("type") == "resource_link" && !web && !l.leadsTo(uri, server) {
			blocks[i], changed = block.With("uri", qualify(server, uri)), true
		}
	}
	if !changed {
		return result
	}
	return result.With("content", blocks)
}

// requalify gives the contents of a read the URI that the client asked for.
func requalify(result mcp.Object, theirs, asked string) mcp.Object {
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
