package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"perch/shared/base/fault"
)

// hostsOnly resolves from the hosts file, and never asks a server.
var hostsOnly = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("no DNS in tests")
}}

func guard(t testing.TB, allow ...string) *Guard {
	t.Helper()
	g, err := New(allow, hostsOnly)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func get(g *Guard, url string, header http.Header) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := g.Client().Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestOnlyPublicAddressesAreAllowedByDefault(t *testing.T) {
	g := guard(t)
	for addr, want := range map[string]bool{
		"93.184.216.34": true, "2606:4700::1111": true, "::ffff:93.184.216.34": true,
		"127.0.0.1": false, "0.0.0.0": false, "10.1.2.3": false, "172.16.0.1": false, "192.168.1.1": false,
		"169.254.169.254": false, "100.64.0.1": false, "224.0.0.1": false, "::1": false, "::": false,
		"::ffff:127.0.0.1": false, "fe80::1%eth0": false, "fd00:ec2::254": false, "64:ff9b::a00:1": false, "2002:a00:1::": false,
	} {
		if err := g.decide(target{host: "example.com", port: "443"}, netip.MustParseAddr(addr)); (err == nil) != want {
			t.Errorf("%s: got %v, want allowed = %v", addr, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ allow, url, want string }{
		{"", "https://hooks.example.com/SECRET", ""},
		{"", "HTTPS://93.184.216.34:8443/SECRET", ""},
		{"", "http://hooks.example.com/SECRET", "use https, or add the host to PERCH_ALLOW_HOSTS"},
		{"", "http://93.184.216.34/SECRET", "use https"},
		{"", "https://10.0.0.5/SECRET", "10.0.0.5 is not a public address: add it to PERCH_ALLOW_HOSTS"},
		{"", "https://[::ffff:127.0.0.1]/SECRET", "not a public address"},
		{"", "https://localhost/SECRET", "localhost is not a public address"},
		{"", "hooks.example.com/SECRET", "must start with https://"},
		{"", "file:///SECRET", "must start with https://"},
		{"", "https:///SECRET", "has no host"},
		{"", "https://example.com:99999/SECRET", "port"},
		{"", "https://example.com/%zzSECRET", "not a valid URL"},
		{"", "https://example.com/SECRET x", "a space"},
		{"", "https://example.com/SECRET" + strings.Repeat("x", 5000), "the limit is 4096"},
		{"10.0.0.0/8", "http://10.0.0.5/SECRET", ""},
		{"10.0.0.0/8", "http://192.168.0.5/SECRET", "not a public address"},
		{" Chat.Internal ,", "http://chat.internal./SECRET", ""},
		{"chat.internal", "http://evil-chat.internal/SECRET", "use https"},
		{"127.0.0.1", "http://localhost:9/SECRET", ""},
		{"[::1]", "http://[::1]:9/SECRET", ""},
		{"127.0.0.1:80", "http://127.0.0.1/SECRET", ""},
		{"127.0.0.1:80", "http://127.0.0.1:81/SECRET", "not a public address"},
	} {
		err := guard(t, strings.Split(c.allow, ",")...).Check(t.Context(), "url", c.url)
		if c.want == "" && err != nil || c.want != "" && (!fault.Is(err, fault.KindInvalid) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%.60s with %q: got %v, want %q", c.url, c.allow, err, c.want)
		}
		if err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%v holds the URL", err)
		}
	}
}

func TestBadAllowListIsRefusedByName(t *testing.T) {
	for _, entry := range []string{"https://chat.internal/SECRET", "10.0.0.0/40", "*.internal", "a b", "host:port"} {
		if _, err := New([]string{entry}, nil); err == nil || !strings.Contains(err.Error(), "PERCH_ALLOW_HOSTS") || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v", entry, err)
		}
	}
}

func TestClientChecksEachDialAndRedirect(t *testing.T) {
	var reached atomic.Pointer[http.Header]
	inner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { reached.Store(&r.Header) }))
	defer inner.Close()
	outer := httptest.NewServer(http.RedirectHandler(inner.URL+"/SECRET", http.StatusTemporaryRedirect))
	defer outer.Close()

	for _, g := range []*Guard{guard(t), guard(t, outer.Listener.Addr().String())} {
		err := Scrub(fmt.Errorf("call: %w", get(g, outer.URL+"/SECRET", nil)))
		if _, refused := errors.AsType[*Refusal](err); !refused || reached.Load() != nil {
			t.Fatalf("got %v, reached = %v", err, reached.Load())
		}
		if want := "call: 127.0.0.1 is not a public address: add it to PERCH_ALLOW_HOSTS to allow it"; err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}

	if err := get(guard(t, "127.0.0.1"), outer.URL+"/SECRET", http.Header{"X-Api-Key": {"SECRET"}}); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(*reached.Load()); strings.Contains(got, "SECRET") {
		t.Errorf("another origin got %s", got)
	}
}

func TestScrubHidesAMalformedRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/SECRET/%zz")
		w.WriteHeader(http.StatusFound)
	}))
	defer server.Close()
	if err := Scrub(get(guard(t, "127.0.0.1"), server.URL+"/SECRET", nil)); err == nil || err.Error() != "redirected to a malformed URL" {
		t.Errorf("got %v", err)
	}
}

func TestMask(t *testing.T) {
	for url, want := range map[string]string{
		"https://discord.com/api/webhooks/1/SECRET": "https://discord.com/…",
		"https://user:SECRET@example.com":           "https://example.com/…",
		"https://example.com:8443?key=SECRET":       "https://example.com:8443/…",
		"https://example.com/":                      "https://example.com/",
		"https://example.com/%zzSECRET":             "…",
	} {
		if got := Mask(url); got != want {
			t.Errorf("Mask(%q) = %q, want %q", url, got, want)
		}
	}
}

func FuzzCheckNeverRepeatsThePath(f *testing.F) {
	f.Add("https://10.0.0.1")
	f.Add("http://[::1")
	g := guard(f)
	f.Fuzz(func(t *testing.T, start string) {
		if strings.Contains(start, "SECRET") {
			return
		}
		if err := g.Check(t.Context(), "url", start+"/a/SECRET"); err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Fatal(err)
		}
	})
}
