package urlpath

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Mux is an http.ServeMux whose wildcards hold names. A name may arrive as
// Segment wrote it, percent-encoded, or already decoded by the host.
//
// A decoded name's slashes look like the path's own. The wildcard {name}, and
// one that ends in "...", therefore take as many segments as are needed for a
// route to match, and the route that needs the fewest wins. The wildcard {n}
// takes only digits, so that "docs/chunks/a.md" is read as one name.
//
// A handler sees its request's URL with each name as Segment writes it, so a
// link that is made from that URL is right too.
type Mux struct {
	mux    *http.ServeMux
	routes []route
}

// NewMux returns a Mux with no routes.
func NewMux() *Mux { return &Mux{mux: http.NewServeMux()} }

// Handle registers a handler for a pattern of http.ServeMux that names no host.
func (m *Mux) Handle(pattern string, handler http.Handler) {
	parsed := parseRoute(pattern)
	m.routes = append(m.routes, parsed)
	m.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		for _, part := range parsed.parts {
			if part.wildcard != "" {
				r.SetPathValue(part.wildcard, Name(r.PathValue(part.wildcard)))
			}
		}
		handler.ServeHTTP(w, r)
	})
}

// HandleFunc is Handle for a function.
func (m *Mux) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	m.Handle(pattern, http.HandlerFunc(handler))
}

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, m.normalize(r)) }

// Pattern returns the pattern of the route that would serve a request.
func (m *Mux) Pattern(r *http.Request) string {
	_, pattern := m.mux.Handler(m.normalize(r))
	return pattern
}

// normalize returns the request with each name in its path as Segment writes it.
func (m *Mux) normalize(r *http.Request) *http.Request {
	segments := strings.Split(r.URL.EscapedPath(), "/")
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // EscapedPath is always valid
	}
	var best []string
	for _, candidate := range m.routes {
		if matched := candidate.match(r.Method, segments); len(matched) > len(best) {
			best = matched
		}
	}
	path := strings.Join(best, "/")
	if best == nil || path == r.URL.EscapedPath() {
		return r
	}
	normal := r.Clone(r.Context())
	normal.URL.Path, normal.URL.RawPath = path, ""
	return normal
}

type route struct {
	// method is empty for a route that takes any.
	method string
	parts  []part
	// spanning is the index of the part that may take several segments, or -1.
	spanning int
}

// part is one segment of a pattern: a wildcard, or else a literal.
type part struct{ wildcard, literal string }

func parseRoute(pattern string) route {
	method, path, hasMethod := strings.Cut(pattern, " ")
	if !hasMethod {
		method, path = "", pattern
	}
	parsed := route{method: method, spanning: -1}
	for i, segment := range strings.Split(strings.TrimSuffix(path, "{$}"), "/") {
		if !strings.HasPrefix(segment, "{") {
			parsed.parts = append(parsed.parts, part{literal: segment})
			continue
		}
		wildcard, takesRest := strings.CutSuffix(strings.Trim(segment, "{}"), "...")
		parsed.parts = append(parsed.parts, part{wildcard: wildcard})
		if takesRest || wildcard == "name" {
			parsed.spanning = i
		}
	}
	return parsed
}

func (r route) takes(method string) bool {
	return r.method == "" || r.method == method || (r.method == http.MethodGet && method == http.MethodHead)
}

// match returns a segment for each part of the route, or nil if the route does not match.
func (r route) match(method string, segments []string) []string {
	extra := len(segments) - len(r.parts)
	if !r.takes(method) || extra < 0 || (extra > 0 && r.spanning < 0) {
		return nil
	}
	if extra > 0 {
		end := r.spanning + extra + 1
		name := strings.Join(segments[r.spanning:end], "/")
		segments = slices.Concat(segments[:r.spanning], []string{name}, segments[end:])
	}
	for i, part := range r.parts {
		if !part.accepts(segments[i]) {
			return nil
		}
	}
	matched := slices.Clone(segments)
	for i, part := range r.parts {
		if part.wildcard != "" {
			matched[i] = Segment(Name(segments[i]))
		}
	}
	return matched
}

func (p part) accepts(segment string) bool {
	switch p.wildcard {
	case "":
		return segment == p.literal
	case "n":
		return segment != "" && strings.Trim(segment, "0123456789") == ""
	}
	return segment != ""
}
