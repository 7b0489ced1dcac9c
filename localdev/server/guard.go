package server

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// guard keeps other sites' pages away from a server on this machine. A page
// that points its own name at this address is known by its Host, and one that
// simply calls here by its Origin.
func guard(next http.Handler, publicURL, bound string) http.Handler {
	public, _ := url.Parse(publicURL) // the settings have checked it
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		origin := r.Header.Get("Origin")
		switch {
		// Only a name can be pointed here by a stranger; an address is what it is.
		case net.ParseIP(name) == nil && name != "localhost" && !strings.EqualFold(name, public.Hostname()) && !strings.EqualFold(name, bound):
			refuse(w, "Perch does not answer to this host name. To use it, set PERCH_PUBLIC_URL to the address that people and agents use.")
		case origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host && origin != public.Scheme+"://"+public.Host:
			refuse(w, "Pages of another site may not call Perch.")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func refuse(w http.ResponseWriter, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusForbidden)
	_, _ = w.Write([]byte(`{"error":"` + message + `"}`))
}
