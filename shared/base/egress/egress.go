// Package egress is the only way out to addresses that users supply. It allows
// https to public addresses, and whatever the operator lists in
// PERCH_ALLOW_HOSTS. It decides on the address that is about to be dialled, so
// neither a redirect nor a name that changes its answer gets past it. Such URLs
// are often secrets: this package's errors name a host and nothing more.
package egress

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"code.dny.dev/ssrf"

	"perch/shared/base/fault"
)

const (
	maxURLChars = 4096
	lookupWait  = 2 * time.Second
)

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Guard decides where requests may go.
type Guard struct {
	// hosts holds "host" and "host:port" entries, which may have any address.
	hosts    []string
	networks []netip.Prefix
	public   *ssrf.Guardian
	resolver *net.Resolver
	client   *http.Client
}

// New returns a guard that also admits the entries of allow: host names, IP
// addresses, either with a port, or CIDR ranges. A nil resolver is the system's.
func New(allow []string, resolver *net.Resolver) (*Guard, error) {
	g := &Guard{public: ssrf.New(), resolver: resolver}
	for _, entry := range allow {
		entry = strings.TrimSpace(entry)
		if entry != "" && !g.admit(entry) {
			return nil, fmt.Errorf("PERCH_ALLOW_HOSTS: %q is not a host name, an IP address or a CIDR range", Mask(entry))
		}
	}
	g.client = &http.Client{
		Transport:     byScheme{plain: g.transport(true), secure: g.transport(false)},
		CheckRedirect: checkRedirect,
	}
	return g, nil
}

func (g *Guard) admit(entry string) bool {
	if network, err := netip.ParsePrefix(entry); err == nil {
		g.networks = append(g.networks, network)
		return true
	}
	if addr, err := netip.ParseAddr(strings.Trim(entry, "[]")); err == nil {
		g.networks = append(g.networks, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		return true
	}
	host, port, err := net.SplitHostPort(entry)
	if err != nil {
		g.hosts = append(g.hosts, canonical(entry))
		return hostName.MatchString(canonical(entry))
	}
	g.hosts = append(g.hosts, net.JoinHostPort(canonical(host), port))
	_, notAddr := netip.ParseAddr(host)
	return validPort(port) && (notAddr == nil || hostName.MatchString(canonical(host)))
}

func canonical(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

func validPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

// Refusal says that the guard would not connect. Trying again cannot help
// until the operator changes the setting.
type Refusal struct {
	Host string
	// Plain means that the address is public, and only the lack of TLS is at fault.
	Plain bool
}

func (r *Refusal) Error() string {
	if r.Plain {
		return fmt.Sprintf("plain http to %s is not allowed: use https, or add the host to PERCH_ALLOW_HOSTS", r.Host)
	}
	return fmt.Sprintf("%s is not a public address: add it to PERCH_ALLOW_HOSTS to allow it", r.Host)
}

// target is where a URL points, before its name is resolved.
type target struct {
	host, port string
	plain      bool
}

func targetOf(u *url.URL) target {
	if u.Scheme == "http" {
		return target{host: u.Hostname(), port: cmp.Or(u.Port(), "80"), plain: true}
	}
	return target{host: u.Hostname(), port: cmp.Or(u.Port(), "443")}
}

func (g *Guard) listed(t target) bool {
	host := canonical(t.host)
	return slices.Contains(g.hosts, host) || slices.Contains(g.hosts, net.JoinHostPort(host, t.port))
}

// decide returns a *Refusal unless t may be reached at addr.
func (g *Guard) decide(t target, addr netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	switch {
	case g.listed(t), slices.ContainsFunc(g.networks, func(n netip.Prefix) bool { return n.Contains(addr) }):
		return nil
	case g.public.SafeAddr(addr) != nil:
		return &Refusal{Host: t.host}
	case t.plain:
		return &Refusal{Host: t.host, Plain: true}
	}
	return nil
}

// Check is for a URL that is being saved. It returns a fault of field if the
// URL is malformed or is known to be refused. An https name that does not
// resolve just now passes, and is judged when it is dialled.
func (g *Guard) Check(ctx context.Context, field, rawURL string) error {
	if err := fault.MaxChars(field, rawURL, maxURLChars); err != nil {
		return err
	}
	u, err := url.Parse(rawURL)
	switch {
	case strings.ContainsAny(rawURL, " \t\r\n"):
		return fault.Invalid(field, "%s has a space or a line break in it", field)
	case !strings.HasPrefix(strings.ToLower(rawURL), "https://") && !strings.HasPrefix(strings.ToLower(rawURL), "http://"):
		return fault.Invalid(field, "%s must start with https://", field)
	case err != nil:
		return fault.Invalid(field, "%s is not a valid URL: check its host, its port and any %% escapes", field)
	case u.Hostname() == "":
		return fault.Invalid(field, "%s has no host", field)
	case u.Port() != "" && !validPort(u.Port()):
		return fault.Invalid(field, "%s has a port outside 1 to 65535", field)
	}
	if err := g.foresee(ctx, targetOf(u)); err != nil {
		return fault.Invalid(field, "%s is refused: %v", field, err)
	}
	return nil
}

// foresee returns the refusal that dialling t would meet, if that can be known.
func (g *Guard) foresee(ctx context.Context, t target) error {
	if g.listed(t) {
		return nil
	}
	if addr, err := netip.ParseAddr(t.host); err == nil {
		return g.decide(t, addr)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	addrs, _ := g.resolver.LookupNetIP(ctx, "ip", t.host) // a failure leaves no addresses to judge
	var refusal error
	if t.plain {
		refusal = &Refusal{Host: t.host, Plain: true}
	}
	for _, addr := range addrs {
		refusal = g.decide(t, addr)
		if refusal == nil {
			break
		}
	}
	return refusal
}

// Glance returns the refusal that an http or https URL would meet, as far as
// its text shows. It asks no name server, so it suits a list of addresses that
// nobody has chosen yet. A name is taken to be public.
func (g *Guard) Glance(u *url.URL) *Refusal {
	t := targetOf(u)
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
