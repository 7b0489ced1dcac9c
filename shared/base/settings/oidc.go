package settings

import (
	"net/netip"
	"net/url"
	"strings"
)

// OIDC is the provider at which people sign in. There is none if Issuer is empty.
type OIDC struct {
	// Issuer is exactly as the provider writes it, with or without a trailing slash.
	Issuer                 string
	ClientID, ClientSecret string
	// Domains, in lower case, are those whose people may join with no invitation.
	Domains []string
}

func (r *reader) oidc() OIDC {
	o := OIDC{
		Issuer:       r.text("PERCH_OIDC_ISSUER", ""),
		ClientID:     r.text("PERCH_OIDC_CLIENT_ID", ""),
		ClientSecret: r.text("PERCH_OIDC_CLIENT_SECRET", ""),
	}
	for _, entry := range strings.Fields(strings.ReplaceAll(r.text("PERCH_OIDC_DOMAINS", ""), ",", " ")) {
		domain := strings.ToLower(strings.TrimPrefix(entry, "@"))
		if domain == "" || strings.ContainsAny(domain, "@*/:;") {
			r.refuse("PERCH_OIDC_DOMAINS holds %q; it must list whole domains, such as example.com, with commas between", entry)
		}
		o.Domains = append(o.Domains, domain)
	}
	switch {
	case o.Issuer == "" && (o.ClientID != "" || o.ClientSecret != "" || len(o.Domains) > 0):
		r.refuse("PERCH_OIDC_ISSUER must be set if PERCH_OIDC_CLIENT_ID, PERCH_OIDC_CLIENT_SECRET or PERCH_OIDC_DOMAINS is")
	case o.Issuer == "":
	case !secureURL(o.Issuer):
		r.refuse("PERCH_OIDC_ISSUER must be a URL that starts with https://, unless it is on this machine")
	case o.ClientID == "":
		r.refuse("PERCH_OIDC_CLIENT_ID must be set with PERCH_OIDC_ISSUER")
	}
	return o
}

// secureURL reports whether nobody on the network can answer for an address.
func secureURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname()) // a name is no loopback address
	return u.Scheme == "https" || (u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost"))
}
