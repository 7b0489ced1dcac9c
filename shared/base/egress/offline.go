package egress

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"
)

// Glance returns the refusal that an http or https URL would meet, as far as
// its text shows. It asks no name server, so it suits a list of addresses that
// nobody has chosen yet. A name is taken to be public.
func (g *Guard) Glance(u *url.URL) *Refusal {
	t := target{host: u.Hostname(), port: cmp.Or(u.Port(), "443"), plain: u.Scheme == "http"}
	if t.plain {
		t.port = cmp.Or(u.Port(), "80")
	}
	addr, err := netip.ParseAddr(t.host)
	if strings.HasSuffix("."+canonical(t.host), ".localhost") {
		addr, err = netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	if err == nil {
		refusal, _ := g.decide(t, addr).(*Refusal) //nolint:errorlint // decide wraps nothing
		return refusal
	}
	if t.plain && !g.listed(t) {
		return &Refusal{Host: t.host, Plain: true}
	}
	return nil
}
