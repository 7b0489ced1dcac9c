// Package face has what the wiring of every face shares. Each face is wired in
// a package of its own below this one, so that a Lambda function links only the one that it serves.
package face

import (
	"net/http"
	"slices"
	"strings"

	"perch/shared/api/oauth"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/base/fault"
	"perch/shared/base/text"
)

// OAuth returns the server of OAuth's endpoints, which also challenges callers without a token.
func OAuth(a *app.App) *oauth.Server {
	return oauth.New(a.Access, a.Authorize, a.Gateway.ClientDocument(), a.Log)
}

// duringRestore is what still answers during a restore, besides its own routes:
// what `perch status` and `perch exit` ask.
var duringRestore = []string{
	"GET " + v1.Prefix + "/health", "GET " + v1.Prefix + "/me", "GET " + v1.Prefix + "/status", "POST " + v1.Prefix + "/exit",
}

// UnlessRestoring refuses requests while a restore is unfinished, so that nobody
// takes a part of the data for the whole, or writes what the restore would replace.
func UnlessRestoring(a *app.App, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, v1.Prefix+"/restores") || slices.Contains(duringRestore, r.Method+" "+r.URL.Path) {
			next.ServeHTTP(w, r)
			return
		}
		restore, err := a.Archive.Unfinished(r.Context())
		switch {
		case err != nil:
			refusal, known := fault.As(err)
			if !known {
				a.Log.ErrorContext(r.Context(), "request failed", "err", err)
				refusal = fault.Internal
			}
			Say(w, r, refusal.Kind.Status(), refusal.Message)
		case restore == nil:
			next.ServeHTTP(w, r)
		case r.URL.Path == "/health" && !restore.Stalled: // a supervisor must not end a restore that is moving
			Say(w, r, http.StatusOK, restore.Explain())
		default:
			Say(w, r, http.StatusServiceUnavailable, restore.Explain())
		}
	})
}

// Say answers a program with the API's error, and a person or a probe with plain text.
func Say(w http.ResponseWriter, r *http.Request, status int, message string) {
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == "/health" || strings.Contains(strings.Join(r.Header.Values("Accept"), ","), "text/html") {
		http.Error(w, message, status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(text.MustJSON(v1.Error{Message: message})) // the writer is a buffer
}
