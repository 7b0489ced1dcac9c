package oauth_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"perch/shared/access"
	"perch/shared/access/authorize"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestTheGoSDKSignsInOnBothRevisionsAndAtAnyAddress(t *testing.T) {
	c := newClient(t)
	byName := strings.Replace(c.URL, "127.0.0.1", "localhost", 1)
	for _, how := range []struct{ revision, base, query string }{
		{revision: "2025-11-25", base: c.URL},
		{revision: "2026-07-28", base: c.URL, query: "?tools=search"},
		{revision: "2026-07-28", base: byName},
	} {
		browser := webtest.Visitor(t, how.base).Holding(c.ada.SignIn)
		handler := apptest.Must(auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
			DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{callback}}},
			AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
				answer := answerOf(browser.Allow(args.URL))
				return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
			},
		}))
		transport := &mcp.StreamableClientTransport{Endpoint: how.base + "/mcp" + how.query, OAuthHandler: handler}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: how.revision})
		if err != nil {
			t.Fatalf("%+v: %v", how, err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "register_agent", Arguments: map[string]string{"name": "editor"}})
		if err != nil || result.IsError {
			t.Errorf("%+v: %v, %v", how, result, err)
		}
		_ = session.Close()
	}
}

func TestEveryFaceChallengesWithThePublicAddress(t *testing.T) {
	const public = "https://perch.example.com"
	p := apptest.Start(t, func(o *app.Options) { o.Settings.PublicURL = public })
	for request, resource := range map[string]string{"POST //mcp": "/mcp", "POST //mcp/": "/mcp/", "POST //mcp?tools=search": "/mcp?tools=search", "GET /me": "", "POST //v1/logs": ""} {
		want := `Bearer resource_metadata="` + public + v1.ResourceMetadataPath + resource + `", scope="agent"`
		for key, want := range map[string]string{"": want, "wrong": want + `, error="invalid_token"`} {
			if got := p.Do(key, request, `{}`).Expect(http.StatusUnauthorized, "Authorization: Bearer").Header.Get("WWW-Authenticate"); got != want {
				t.Errorf("%s: got %s, want %s", request, got, want)
			}
		}
		p.Do("", "GET /"+v1.ResourceMetadataPath+resource, nil).Expect(http.StatusOK, `"resource":"`+public+resource+`"`, `"authorization_servers":["`+public+`"]`)
	}
	p.Do("", "GET /"+v1.ServerMetadataPath, nil).Expect(http.StatusOK, `"issuer":"`+public+`"`, `["S256"]`, `"client_id_metadata_document_supported":true`)
	p.Do("", "GET //.well-known/openid-configuration", nil).Expect(http.StatusNotFound, v1.ServerMetadataPath)
}

func TestConsentGivesATokenThatIsItsPersonWithAnAgentsRole(t *testing.T) {
	c := newClient(t)
	c.browser.Open(c.link()).Expect("main", "Editor", "client.example", "default", "ada@example.com")
	allowed := c.browser.Allow(c.link())
	answer := answerOf(allowed)
	if allowed.Status != http.StatusSeeOther || answer.Get("state") != "a state & more" || answer.Get("iss") != c.URL {
		t.Fatalf("Allow answered %d, to %s", allowed.Status, allowed.Header.Get("Location"))
	}
	c.audited(`"by":"ada@example.com"`, "allowed client", "Editor (client.example)")

	reply := c.elsewhere().redeem(answer.Get("code"), "resource", "")
	if got := reply.Header.Get("Cache-Control"); got != "no-store" {
		t.Errorf("tokens may be cached: %q", got)
	}
	tokens := apptest.Decode[v1.Tokens](reply)
	c.Do(tokens.AccessToken, "GET /me", nil).Expect(http.StatusOK, `"owner":"ada@example.com"`, `"role":"agent"`)
	id := apptest.Decode[v1.Receipt](c.Do(tokens.AccessToken, "POST /status", `{"agent":"editor","state":"running"}`)).AgentID
	c.Do(c.Admin, "GET /agents/"+id+"/runs", nil).Expect(http.StatusOK, `"owner":"ada@example.com"`)
	c.Do(tokens.AccessToken, "POST /agents/"+id+"/stop", `{}`).Expect(http.StatusOK)
	c.audited(`"via":"oauth_token"`)

	c.Do(tokens.AccessToken, "GET /keys", nil).Expect(http.StatusForbidden)
	c.dead(tokens.RefreshToken, "Invalid API key")
	if page := webtest.Visitor(t, c.URL).Open("/login").Submit("/login", "api_key", tokens.AccessToken); page.Status != http.StatusForbidden {
		t.Errorf("signing in with a token gave %d", page.Status)
	}
	stored := c.stored()
	for _, secret := range []string{answer.Get("code"), tokens.AccessToken, tokens.RefreshToken} {
		if strings.Contains(stored, secret[strings.LastIndex(secret, ".")+1:]) {
			t.Errorf("the table holds %s", secret)
		}
	}
	c.Do(tokens.AccessToken, "POST /errors", map[string]string{"agent": "editor", "message": "sent " + tokens.AccessToken + " and " + tokens.RefreshToken})
	c.Do(c.Admin, "GET /agents/"+id+"/errors", nil).Expect(http.StatusOK, "sent [redacted] and [redacted]")
}

func TestAStrangerSignsInAndComesBackToTheConsent(t *testing.T) {
	c := newClient(t)
	browser := webtest.Visitor(t, c.URL)
	consent := browser.Open(c.link()).Expect("h1", "Sign in").Submit("/login", "api_key", c.Admin)
	consent.Expect("main", "the key “admin”", "Its runs will have no owner")
	tokens := apptest.Decode[v1.Tokens](c.redeem(answerOf(consent.Submit(v1.AuthorizePath)).Get("code")))

	// The client is that key, narrowed, so the key's gateway policy binds it.
	key := apptest.Decode[v1.Me](c.Do(c.Admin, "GET /me", nil)).KeyID
	c.Do(tokens.AccessToken, "GET /me", nil).Expect(http.StatusOK, `"role":"agent"`, key)
	other := c.elsewhere()
	other.works(tokens.AccessToken)
	c.Do(other.Admin, "DELETE /keys/"+key, nil).Expect(http.StatusNoContent)
	c.dead(tokens.AccessToken, "ended with the key")
	c.refresh(tokens.RefreshToken).Expect(http.StatusBadRequest, "invalid_grant")
	c.Clock.Add(10 * time.Second)
	other.dead(tokens.AccessToken, "ended with the key")
}

func TestABadAuthorizationRequestGivesNoCode(t *testing.T) {
	c := newClient(t)
	for why, link := range map[string]string{
		"does not know this client":     c.link("client_id", "NOBODY"),
		"client_id is required":         c.link("client_id", ""),
		"has registered":                c.link("redirect_uri", "https://evil.example/callback"),
		"that this client has":          c.link("redirect_uri", callback+"/more"),
		"will not send you there":       c.link("redirect_uri", "https://client.example:8443/callback"),
		"'redirect_uri' is given twice": c.link() + "&redirect_uri=https://evil.example/",
		"PKCE is required":              c.link("code_challenge", ""),
		"S256":                          c.link("code_challenge_method", "plain"),
		"response_type":                 c.link("response_type", "token"),
		"is not this Perch":             c.link("resource", "https://other.example/mcp"),
	} {
		_, query, _ := strings.Cut(link, "?")
		for _, page := range []webtest.Page{c.browser.Open(link), c.browser.Open(c.link()).Submit(v1.AuthorizePath, "request", query)} {
			if page.Expect("main", why); page.Status != http.StatusBadRequest {
				t.Errorf("%s: status %d, to %q", why, page.Status, page.Header.Get("Location"))
			}
		}
	}
}

func TestAClientOnLoopbackTakesAnyPortAndHearsOfErrors(t *testing.T) {
	c := newClient(t)
	c.id = c.register("Terminal", "http://127.0.0.1/callback")
	listener := httptest.NewServer(http.NotFoundHandler())
	defer listener.Close()
	local := listener.URL + "/callback"
	c.browser.Open(c.link("redirect_uri", local)).Expect("main", "a program on this computer")
	c.redeem(c.browser.Allow(c.link("redirect_uri", local)).URL.Query().Get("code"), "redirect_uri", local).Expect(http.StatusOK)

	told := c.browser.Open(c.link("redirect_uri", local, "resource", "https://other.example")).URL.Query()
	if told.Get("error") != "invalid_target" || told.Get("iss") != c.URL || told.Get("state") != "a state & more" || told.Has("code") {
		t.Errorf("the client was told %v", told)
	}
	c.browser.Open(c.link("redirect_uri", local+"x")).Expect("main", "will not send you there")
}

func TestConsentIsRefusedFromAnotherSiteInAFrameAndToAViewer(t *testing.T) {
	c := newClient(t)
	page := c.browser.Open(c.link())
	if policy := page.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "form-action") {
		t.Errorf("the page's policy is %s", policy)
	}
	form := url.Values{"xsrf": {page.Value("main [name=xsrf]")}, "form_id": {page.Value("main [name=form_id]")}, "request": {page.Value("[name=request]")}}
	viewer := webtest.Visitor(t, c.URL).Holding(c.Person(access.DefaultWorkspace, "vi@example.com", access.Viewer).SignIn)
	viewed := viewer.Open(c.link()).Expect("main", "a viewer can only read")
	viewed.ExpectEach("main button, main a.button", "Deny")
	for name, refused := range map[string]webtest.Page{
		"another site":     c.browser.Send(http.MethodPost, v1.AuthorizePath, form, "Sec-Fetch-Site", "cross-site"),
		"another origin":   c.browser.Send(http.MethodPost, v1.AuthorizePath, form, "Origin", "https://client.example"),
		"a frame":          c.browser.Send(http.MethodPost, v1.AuthorizePath, form, "Sec-Fetch-Dest", "iframe"),
		"a page in frame":  c.browser.Open(c.link(), "Sec-Fetch-Dest", "iframe"),
		"no form token":    c.browser.Send(http.MethodPost, v1.AuthorizePath, url.Values{"request": form["request"]}),
		"a viewer's press": viewed.Submit(v1.AuthorizePath),
	} {
		if refused.Status != http.StatusForbidden {
			t.Errorf("%s: status %d", name, refused.Status)
		}
	}
	if !answerOf(c.browser.Send(http.MethodPost, v1.AuthorizePath, form)).Has("code") {
		t.Error("the same form, sent plainly, gave no code")
	}
	denial := apptest.Must(url.Parse(page.Find("main a.button").AttrOr("href", ""))).Query()
	if denial.Get("error") != "access_denied" || denial.Get("iss") != c.URL {
		t.Errorf("Deny says %v", denial)
	}
}

func TestAClientsNameStaysText(t *testing.T) {
	c := newClient(t)
	const own = "cursor://anysphere.cursor-mcp/oauth/callback"
	c.id = c.register(webtest.Markup, callback, own)
	c.browser.Open(c.link("state", webtest.Markup, "redirect_uri", own)).Expect("main", webtest.Markup, "cursor://anysphere.cursor-mcp")
}

func TestACodeWorksOnceAndOnlyForWhoAskedForIt(t *testing.T) {
	c := newClient(t)
	code := c.code()
	c.redeem(code, "code_verifier", oauth2.GenerateVerifier()).Expect(http.StatusBadRequest, "invalid_grant", "code_verifier")
	c.redeem(code, "code_verifier", oauth2.S256ChallengeFromVerifier(c.verifier)).Expect(http.StatusBadRequest, "invalid_grant")
	c.redeem(code, "code_verifier", "").Expect(http.StatusBadRequest, "invalid_request", "code_verifier")
	c.redeem(code, "client_id", c.register("Other", callback)).Expect(http.StatusBadRequest, "invalid_grant", "another client")
	c.redeem(code, "redirect_uri", callback+"2").Expect(http.StatusBadRequest, "invalid_grant", "redirect_uri")
	c.redeem(code, "resource", "https://other.example/mcp").Expect(http.StatusBadRequest, "invalid_target")
	c.redeem(code, "grant_type", "client_credentials").Expect(http.StatusBadRequest, "unsupported_grant_type")
	c.redeem(code+"A").Expect(http.StatusBadRequest, "invalid_grant")

	tokens := apptest.Decode[v1.Tokens](c.redeem(code))
	c.redeem(code, "code_verifier", oauth2.GenerateVerifier()).Expect(http.StatusBadRequest)
	c.works(tokens.AccessToken) // whoever has only seen the code cannot end the grant
	c.redeem(code).Expect(http.StatusBadRequest, "invalid_grant", "used before")
	c.dead(tokens.AccessToken, "revoked")

	late := c.code()
	c.Clock.Add(authorize.CodeLasts)
	c.redeem(late).Expect(http.StatusBadRequest, "invalid_grant", "expired")

	orphan := c.code()
	c.Do(c.Admin, "DELETE /people/"+c.ada.ID, nil).Expect(http.StatusNoContent)
	c.redeem(orphan).Expect(http.StatusBadRequest, "invalid_grant", "removed")
}

func TestATokenStaysInItsWorkspace(t *testing.T) {
	c := newClient(t)
	home := c.Register("builder")
	labAdmin := c.Workspace("lab")
	invited := apptest.Must(c.Access.Invite(t.Context(), access.System("lab", "test"), "ada@example.com", "", access.Member))
	c.browser.Join(invited.URL(""))
	stale := c.browser.Open(c.link()).Expect("dd", "lab")
	lab := c.connect()

	c.Do(lab.AccessToken, "GET /me", nil).Expect(http.StatusOK, `"workspace":"lab"`)
	c.Do(lab.AccessToken, "GET /agents/"+home, nil).Expect(http.StatusNotFound)
	c.dead(strings.Replace(lab.AccessToken, "lab.", "default.", 1), "not one of this Perch's")
	c.refresh(strings.Replace(lab.RefreshToken, "lab.", "default.", 1)).Expect(http.StatusBadRequest, "invalid_grant")
	apptest.Start(t).Do(lab.AccessToken, "GET /me", nil).Expect(http.StatusUnauthorized)
	grant := apptest.Decode[[]rest.OAuthGrant](c.Do(labAdmin, "GET /grants", nil))[0]
	c.Do(c.Admin, "DELETE /grants/"+grant.ID, nil).Expect(http.StatusNotFound)

	stale.Submit("/workspace", "workspace", "default").Expect("main dd", "Editor", "default")
	if page := stale.Submit(v1.AuthorizePath); page.Status < http.StatusBadRequest {
		t.Errorf("a page that named lab allowed the client into default: %d", page.Status)
	}
	c.Do(c.connect().AccessToken, "GET /agents/"+home, nil).Expect(http.StatusOK)
}

func TestADeviceGetsTokensOnceAfterItsCodeIsAllowed(t *testing.T) {
	c := newClient(t)
	start := func() (oauth2.DeviceAuthResponse, func() apptest.Reply) {
		device := apptest.Decode[oauth2.DeviceAuthResponse](c.post(v1.DeviceCodePath, url.Values{"client_id": {"perch"}, "machine": {"build-7"}}))
		return device, func() apptest.Reply { return c.poll(device.DeviceCode) }
	}
	device, poll := start()
	poll().Expect(http.StatusBadRequest, "authorization_pending")
	typed := strings.ToLower(strings.ReplaceAll(device.UserCode, "-", " "))
	c.browser.Open(device.VerificationURI+"?user_code="+url.QueryEscape(typed)).Expect("main", "perch on build-7", device.UserCode, "default")
	poll().Expect(http.StatusBadRequest, "authorization_pending") // opening the page decides nothing
	c.browser.Allow(device.VerificationURIComplete).Expect("body", "Allowed")
	c.poll(device.UserCode).Expect(http.StatusBadRequest, "invalid_grant") // what is on the screen is not enough
	c.works(apptest.Decode[v1.Tokens](poll()).AccessToken)
	poll().Expect(http.StatusBadRequest, "invalid_grant")
	c.browser.Open(device.VerificationURIComplete).Expect(".field-error", "has been used")

	device, poll = start()
	c.browser.Open(device.VerificationURIComplete).Submit(v1.DevicePath + "/deny")
	poll().Expect(http.StatusBadRequest, "access_denied")

	device, poll = start()
	c.Clock.Add(authorize.DeviceCodeLasts)
	poll().Expect(http.StatusBadRequest, "expired_token")
	for range 30 {
		c.browser.Open(device.VerificationURIComplete).Expect(".field-error", "has expired")
	}
	c.browser.Open(device.VerificationURIComplete).Expect("main", "Too many")
}

func (c *client) poll(deviceCode string) apptest.Reply {
	return c.post(v1.TokenPath, url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:device_code"}, "client_id": {"perch"}, "device_code": {deviceCode}})
}
