// These tests use OAuth as a client and its person do: over HTTP, with the consent pages.
package oauth_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

const (
	callback = "https://client.example/callback"
	formType = "application/x-www-form-urlencoded"
)

// client is a registered client, and the member whose browser it opens.
type client struct {
	*apptest.Perch
	id, verifier string
	ada          apptest.Person
	browser      *webtest.Person
}

func newClient(t testing.TB, adjust ...func(*app.Options)) *client {
	c := &client{Perch: apptest.Start(t, adjust...), verifier: oauth2.GenerateVerifier()}
	c.ada = c.Person(access.DefaultWorkspace, "ada@example.com", access.Member)
	c.browser = webtest.Visitor(t, c.URL).Holding(c.ada.SignIn)
	c.id = c.register("Editor", callback)
	return c
}

func (c *client) tryRegister(name string, redirects ...string) apptest.Reply {
	return c.Do("", "POST /"+v1.RegisterPath, map[string]any{"client_name": name, "redirect_uris": redirects, "token_endpoint_auth_method": "client_secret_post"})
}

func (c *client) register(name string, redirects ...string) string {
	c.T.Helper()
	type registered struct {
		ID string `json:"client_id"`
	}
	return apptest.Decode[registered](c.tryRegister(name, redirects...).Expect(http.StatusCreated, `"token_endpoint_auth_method":"none"`)).ID
}

// changed returns params with names and values replaced. An empty value removes one.
func changed(params url.Values, pairs []string) url.Values {
	for i := 0; i < len(pairs); i += 2 {
		params.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			params.Del(pairs[i])
		}
	}
	return params
}

// link is the address of a right authorization request, but for the changes.
func (c *client) link(changes ...string) string {
	return v1.AuthorizePath + "?" + changed(url.Values{
		"response_type": {"code"}, "client_id": {c.id}, "redirect_uri": {callback}, "state": {"a state & more"}, "resource": {c.URL + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(c.verifier)}, "code_challenge_method": {"S256"},
	}, changes).Encode()
}

// answerOf is what a redirect tells the client.
func answerOf(page webtest.Page) url.Values {
	return apptest.Must(url.Parse(page.Header.Get("Location"))).Query()
}

func (c *client) code() string {
	c.T.Helper()
	return answerOf(c.browser.Allow(c.link())).Get("code")
}

func (c *client) post(path string, form url.Values, headers ...string) apptest.Reply {
	c.T.Helper()
	return c.Do("", "POST /"+path, form.Encode(), append([]string{"Content-Type", formType}, headers...)...)
}

func (c *client) redeem(code string, changes ...string) apptest.Reply {
	c.T.Helper()
	return c.post(v1.TokenPath, changed(url.Values{
		"grant_type": {"authorization_code"}, "client_id": {c.id}, "code": {code}, "code_verifier": {c.verifier},
		"redirect_uri": {callback}, "resource": {c.URL + "/mcp"},
	}, changes))
}

func (c *client) connect() v1.Tokens {
	c.T.Helper()
	return apptest.Decode[v1.Tokens](c.redeem(c.code()))
}

func (c *client) refresh(token string, headers ...string) apptest.Reply {
	c.T.Helper()
	return c.post(v1.TokenPath, url.Values{"grant_type": {"refresh_token"}, "client_id": {c.id}, "refresh_token": {token}}, headers...)
}

func (c *client) refreshed(token string, headers ...string) v1.Tokens {
	c.T.Helper()
	return apptest.Decode[v1.Tokens](c.refresh(token, headers...))
}

func (c *client) works(token string) {
	c.T.Helper()
	c.Do(token, "GET /me", nil).Expect(http.StatusOK, `"role":"agent"`)
}

func (c *client) dead(token, why string) {
	c.T.Helper()
	c.Do(token, "GET /me", nil).Expect(http.StatusUnauthorized, why)
}

// elsewhere is the same client talking to another instance.
func (c *client) elsewhere() *client {
	other := *c
	other.Perch = apptest.Start(c.T, c.Beside)
	return &other
}

// audited fails the test unless the newest audit entries hold each text.
func (c *client) audited(texts ...string) {
	c.T.Helper()
	c.Do(c.Admin, "GET /audit?limit=2", nil).Expect(http.StatusOK, texts...)
}

// stored is all that the table holds, as text.
func (c *client) stored() string {
	var all strings.Builder
	for cursor, more := "", true; more; more = cursor != "" {
		page := apptest.Must(c.Table.Scan(c.T.Context(), cursor))
		for _, item := range page.Items {
			all.Write(apptest.Must(json.Marshal(item.Key)))
			all.Write(item.Data)
		}
		cursor = page.Next
	}
	return all.String()
}
