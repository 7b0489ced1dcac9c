package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"perch/shared/access/authorize"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestRegistrationTakesRealClientsAndRefusesUnsafeRedirects(t *testing.T) {
	c := newClient(t)
	c.register("Cursor", "http://localhost:8787/callback", "https://www.cursor.com/agents/mcp/oauth/callback", "cursor://anysphere.cursor-mcp/oauth/callback")
	c.register("", "http://127.0.0.1:33418/", "http://[::1]/cb", "com.example.app:/oauth")
	for _, redirect := range []string{
		"http://client.example/cb", "http://localhost.example/cb", "http://localhost@evil.example/", "javascript:alert(1)", "JavaScript://x/%0aalert(1)",
		"data:text/html,x", "file:///etc/passwd", "/relative", "https:///cb", "https://client.example/cb#x", `https://evil.example\@client.example/`,
		"https://clіent.example/", "https://cl%D1%96ent.example/", "https://client.example/" + strings.Repeat("a", 512),
	} {
		c.tryRegister("Editor", callback, redirect).Expect(http.StatusBadRequest, "invalid_redirect_uri")
	}
	c.tryRegister("Editor").Expect(http.StatusBadRequest, "invalid_redirect_uri")
	for _, name := range []string{strings.Repeat("n", 201), "two\nlines", "reversed \u202e"} {
		c.tryRegister(name, callback).Expect(http.StatusBadRequest, "invalid_client_metadata")
	}
	c.Do("", "POST /"+v1.RegisterPath, `{"redirect_uris":"one"}`).Expect(http.StatusBadRequest, "invalid_client_metadata")
}

func TestOnlyARegistrationThatWasAllowedLasts(t *testing.T) {
	c := newClient(t)
	unused := *c
	unused.id = c.register("Unused", callback)
	tokens := c.connect()
	for _, item := range apptest.Must(c.Table.Scan(t.Context(), "")).Items {
		if strings.HasPrefix(item.PK, "CLIENT#") && item.Expires.IsZero() != strings.HasSuffix(item.PK, c.id) {
			t.Errorf("%s expires at %v", item.Data, item.Expires)
		}
	}
	c.Clock.Add(authorize.UnusedClientLasts)
	c.browser.Open(unused.link()).Expect("main", "registration has expired")
	unused.refresh(tokens.RefreshToken).Expect(http.StatusUnauthorized, "invalid_client")
	c.works(c.connect().AccessToken)
}

func TestAStrangerCannotFillTheTable(t *testing.T) {
	c := newClient(t)
	c.Clock.Add(time.Hour)
	for path, send := range map[string]func(headers ...string) apptest.Reply{
		v1.RegisterPath: func(headers ...string) apptest.Reply {
			return c.Do("", "POST /"+v1.RegisterPath, `{"redirect_uris":["`+callback+`"]}`, headers...)
		},
		v1.DeviceCodePath: func(headers ...string) apptest.Reply {
			return c.post(v1.DeviceCodePath, url.Values{"client_id": {"perch"}}, headers...)
		},
	} {
		accepted := func(sender, tries int) (n int) {
			for range tries {
				if send("X-Forwarded-For", fmt.Sprint("192.0.2.", sender)).Status < http.StatusBadRequest {
					n++
				}
			}
			return n
		}
		one, all := accepted(0, 62), 0
		for sender := 1; sender <= 5; sender++ {
			all += accepted(sender, 60)
		}
		if one != 60 || one+all != 300 {
			t.Errorf("%s took %d from one sender, and %d in all", path, one, one+all)
		}
		if send().Expect(http.StatusTooManyRequests, "temporarily_unavailable").Header.Get("Retry-After") == "" {
			t.Errorf("%s does not say when to try again", path)
		}
	}
	c.Clock.Add(10 * time.Minute)
	c.register("Later", callback)

	for _, path := range []string{v1.RegisterPath, v1.DeviceCodePath, v1.TokenPath, v1.RevokePath} {
		c.Do("", "POST /"+path, strings.Repeat("x", 64<<10+1)).Expect(http.StatusRequestEntityTooLarge, "64 KiB")
		c.Do("", "GET /"+path, nil).Expect(http.StatusMethodNotAllowed)
	}
	for range 599 {
		c.refresh("guess").Expect(http.StatusBadRequest)
	}
	c.Do("", "POST /"+v1.TokenPath, `{"grant_type":"refresh_token"}`).Expect(http.StatusBadRequest, "must be a form")
	c.refresh("guess").Expect(http.StatusTooManyRequests)
}

// publisher serves clients' metadata documents over TLS.
type publisher struct {
	*httptest.Server
	fetches atomic.Int32
}

func newPublisher(t *testing.T) *publisher {
	p := &publisher{}
	p.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.fetches.Add(1)
		id, redirect, more := p.URL+r.URL.Path, callback, ""
		switch r.URL.Path {
		case "/cached":
			w.Header().Set("Cache-Control", "public, max-age=300")
			w.Header().Set("Age", "60")
		case "/either":
			more = `,"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":["none","private_key_jwt"]`
		case "/secret":
			more = `,"token_endpoint_auth_method":"client_secret_basic"`
		case "/impostor":
			id = "https://claude.ai/client"
		case "/unsafe":
			redirect = "javascript:alert(1)"
		case "/large":
			more = strings.Repeat(" ", 64<<10)
		case "/page":
			fmt.Fprint(w, "<html>")
		case "/moved":
			http.Redirect(w, r, "/cached", http.StatusFound)
		}
		fmt.Fprintf(w, `{"client_id":%q,"client_name":"Assistant","redirect_uris":[%q]%s}`, id, redirect, more)
	}))
	t.Cleanup(p.Close)
	return p
}

func TestAClientCanBeKnownByItsMetadataDocument(t *testing.T) {
	site, c := newPublisher(t), newClient(t)
	c.Authorize.Egress = site.Client() // which trusts the test's certificate
	for _, path := range []string{"/cached", "/either"} {
		c.id = site.URL + path
		c.browser.Open(c.link()).Expect("main", "Assistant", "published by "+site.Listener.Addr().String())
		c.works(c.refreshed(c.connect().RefreshToken).AccessToken)
	}
	c.browser.Open(c.link("redirect_uri", "https://evil.example/")).Expect("main", "will not send you there")

	for _, step := range []struct {
		path    string
		wait    time.Duration
		fetches int32
	}{{path: "/either", fetches: 1}, {path: "/cached", wait: 239 * time.Second}, {path: "/cached", wait: time.Second, fetches: 1}} {
		c.Clock.Add(step.wait)
		site.fetches.Store(0)
		if c.browser.Open(c.link("client_id", site.URL+step.path)); site.fetches.Load() != step.fetches {
			t.Errorf("%+v: %d fetches", step, site.fetches.Load())
		}
	}

	for id, why := range map[string]string{
		site.URL + "/secret": "'none'", site.URL + "/impostor": "not its own address", site.URL + "/unsafe": "javascript",
		site.URL + "/large": "64 KiB", site.URL + "/page": "not a JSON object", site.URL + "/moved": "answered 302",
		site.URL: "plain path", site.URL + "/a/../cached": "plain path", site.URL + "/cached#x": "fragment", c.URL + "/client": "https",
	} {
		c.browser.Open(c.link("client_id", id)).Expect("main", why)
	}
}

func TestADocumentIsFetchedOnlyThroughTheGuardAndForSomeoneSignedIn(t *testing.T) {
	site := newPublisher(t)
	c := newClient(t, func(o *app.Options) { o.Settings.AllowHosts = nil })
	c.id = site.URL + "/cached"
	c.browser.Open(c.link()).Expect("main", "not a public address")

	c.Authorize.Egress = site.Client()
	webtest.Visitor(t, c.URL).Open(c.link()).Expect("h1", "Sign in")
	c.refresh("guess").Expect(http.StatusBadRequest, "invalid_grant")
	c.post(v1.DeviceCodePath, url.Values{"client_id": {c.id}}).Expect(http.StatusUnauthorized, "invalid_client")
	if n := site.fetches.Load(); n > 0 {
		t.Errorf("%d fetches", n)
	}
}

func TestWithNoWayOutOnlyAKnownDocumentHasAStandInAndOnlyOnLoopback(t *testing.T) {
	c := newClient(t)
	c.Authorize.Egress = &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no route")
	}}}
	const codex, local = "https://chatgpt.com/oauth/codex/client.json", "http://127.0.0.1:1455/callback"
	c.browser.Open(c.link("client_id", codex, "redirect_uri", local)).Expect("h1", "Allow Codex?")
	c.browser.Open(c.link("client_id", codex)).Expect("main", "will not send you there")
	c.browser.Open(c.link("client_id", "https://client.example/metadata", "redirect_uri", local)).Expect("main", "cannot fetch")
}
