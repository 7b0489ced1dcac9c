package webface

import (
	"fmt"
	"mime"
	"net/http"
	"path"
	"strings"
	"sync"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/face"
	"perch/shared/app/face/mcpface"
)

// catchStrays answers the programs' requests that reach the dashboard by a slip
// in their address. It stands here because API Gateway sends every path that it
// has no route for to the dashboard, and a route cannot end in a slash.
func catchStrays(a *app.App, pages http.Handler) http.Handler {
	endpoint := sync.OnceValue(func() http.Handler { return mcpface.Handler(a, mcpface.Tools(a)) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		meant := strings.ToLower(path.Clean(r.URL.Path))
		switch {
		case meant == "/mcp": // served and not redirected, as many clients follow no redirect of a POST
			endpoint().ServeHTTP(w, r)
		case meant == "/health":
			http.Redirect(w, r, meant, http.StatusTemporaryRedirect)
		case strings.HasPrefix(r.URL.Path, "//"): // a base URL that ends in a slash; the pages' mux redirects it
			pages.ServeHTTP(w, r)
		case isFromProgram(r):
			face.Say(w, r, http.StatusNotFound, fmt.Sprintf("Nothing is served here. Perch speaks MCP over Streamable HTTP at %[1]s/mcp, and has its API at %[1]s%[2]s", a.Settings.PublicURL, v1.Prefix))
		default:
			pages.ServeHTTP(w, r)
		}
	})
}

// isFromProgram reports whether a request cannot be meant for a page: no page takes JSON or sends events.
func isFromProgram(r *http.Request) bool {
	sent, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a bad one matches nothing
	return (sent == "application/json" && r.ContentLength != 0) || strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}
