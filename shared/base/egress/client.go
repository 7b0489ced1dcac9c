package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	dialWait     = 10 * time.Second
	maxRedirects = 5
)

// Client returns the guarded client, which is shared and has no timeout of its
// own: give each request a deadline. It ignores proxy variables, since a proxy
// would dial in its place. net/http puts the URL into every error that a client
// returns, so pass each through Scrub.
func (g *Guard) Client() *http.Client { return g.client }

// byScheme lets the dialler know whether TLS will follow.
type byScheme struct{ plain, secure *http.Transport }

func (s byScheme) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == "https" {
		return s.secure.RoundTrip(req)
	}
	return s.plain.RoundTrip(req)
}

func (s byScheme) CloseIdleConnections() {
	s.plain.CloseIdleConnections()
	s.secure.CloseIdleConnections()
}

func (g *Guard) transport(plain bool) *http.Transport {
	return &http.Transport{
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        90 * time.Second,
		TLSHandshakeTimeout:    dialWait,
		MaxResponseHeaderBytes: 256 << 10,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			host, port, err := net.SplitHostPort(address)
			if err != nil {
				return nil, err
			}
			dialer := net.Dialer{
				Timeout:  dialWait,
				Resolver: g.resolver,
				Control: func(_, resolved string, _ syscall.RawConn) error {
					addr, err := netip.ParseAddrPort(resolved)
					if err != nil {
						return err
					}
					return g.decide(target{host, port, plain}, addr.Addr())
				},
			}
			conn, err := dialer.DialContext(ctx, network, address)
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				return nil, refusal // without the address that the name resolved to
			}
			return conn, err
		},
	}
}

// checkRedirect keeps secrets with the origin that they were meant for.
// net/http would pass on the first URL as Referer, and any custom header.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	req.Header.Del("Referer")
	if first := via[0].URL; req.URL.Scheme != first.Scheme || req.URL.Host != first.Host {
		for name := range req.Header {
			if !slices.Contains([]string{"Accept", "Content-Type", "User-Agent"}, name) {
				req.Header.Del(name)
			}
		}
	}
	return nil
}

// Scrub returns err without the URL that net/http put in its text, however it
// has been wrapped since. errors.Is and errors.As still find the cause.
func Scrub(err error) error {
	failed, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	cause := Scrub(failed.Err)
	text := strings.ReplaceAll(err.Error(), failed.Error(), cause.Error())
	if before, _, found := strings.Cut(text, "failed to parse Location header"); found {
		text = before + "redirected to a malformed URL" // which may repeat the one requested
	}
	return &scrubbed{text, cause}
}

type scrubbed struct {
	text  string
	cause error
}

func (e *scrubbed) Error() string { return e.text }
func (e *scrubbed) Unwrap() error { return e.cause }

// Mask returns what may be shown of a URL: its scheme and host, and "/…" if it
// has more. Text with no scheme is cut at its first slash.
func Mask(rawURL string) string {
	if !strings.Contains(rawURL, "://") {
		if before, _, found := strings.Cut(rawURL, "/"); found {
			return before + "/…"
		}
		return rawURL
	}
	u, err := url.Parse(rawURL)
	if err != nil {
		return "…"
	}
	origin := u.Scheme + "://" + u.Host
	if strings.TrimSuffix(rawURL, "/") == origin {
		return rawURL
	}
	return origin + "/…"
}
