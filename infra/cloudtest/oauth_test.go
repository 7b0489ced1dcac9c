//go:build integration

package cloudtest

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// oauth takes a newcomer from an invitation to owned runs with no key, and ends her tokens again.
func (s *story) oauth(t *testing.T) {
	p, browser := s.client(t), s.member(t, "noor@example.com")

	laptop := perchtest.New(t)
	for _, how := range []string{"BROWSER=true", "SSH_CONNECTION=1"} {
		login := laptop.Command("login", s.URL)
		login.Env = append(login.Env, how)
		dialog := perchtest.Begin(t, login)
		browser.Allow(dialog.Link(s.URL + "/"))
		dialog.Wait().Expect(0, "as noor@example.com")
	}
	laptop.Run("setup", "claude").Expect(0, "Connected")
	laptop.Run("run", "--name", "noors-job", "--", "true").Expect(0)

	tokens := s.signInAsClient(t, browser)
	refresh := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {tokens.RefreshToken}}.Encode()
	tokens = apptest.Decode[v1.Tokens](p.Do("", "POST /"+v1.TokenPath, refresh, "Content-Type", "application/x-www-form-urlencoded"))
	p.Do(tokens.AccessToken, "POST /status", `{"agent":"noors-editor","state":"running"}`).Expect(http.StatusOK)
	s.await(t, "/runs?owner=noor@example.com", `"state":"running"`, `"state":"completed"`)
	browser.Open("/").Follow("#mine").Expect("main", "noors-editor")

	s.secrets = append(s.secrets, tokens.AccessToken, tokens.RefreshToken)
	laptop.Run("logout").Expect(0, "Signed out")
	if listed := string(p.Do(p.Admin, "GET /grants", nil).Body); strings.Count(listed, "client_name") != 1 {
		t.Errorf("after the logout, these are left: %s", listed)
	}
	revoke := url.Values{"token": {tokens.RefreshToken}}.Encode()
	p.Do("", "POST /"+v1.RevokePath, revoke, "Content-Type", "application/x-www-form-urlencoded").Expect(http.StatusOK)
	p.Do(tokens.AccessToken, "GET /me", nil).Expect(http.StatusUnauthorized)
}

// signInAsClient has the official SDK find the metadata, register and sign in, and returns its tokens.
func (s *story) signInAsClient(t *testing.T, browser *webtest.Person) v1.Tokens {
	metadata := &oauthex.ClientRegistrationMetadata{ClientName: "Editor", RedirectURIs: []string{"https://editor.example/callback"}}
	handler := apptest.Must(auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: metadata},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			answer := apptest.Must(url.Parse(browser.Allow(args.URL).Header.Get("Location"))).Query()
			return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
		},
	}))
	transport := &mcp.StreamableClientTransport{Endpoint: s.URL + "/mcp", OAuthHandler: handler}
	session := apptest.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))
	defer session.Close()
	if result := apptest.Must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_agents"})); result.IsError {
		t.Fatalf("list_agents: %v", result.Content[0])
	}
	token := apptest.Must(apptest.Must(handler.TokenSource(t.Context())).Token())
	return v1.Tokens{AccessToken: token.AccessToken, RefreshToken: token.RefreshToken}
}
