//go:build integration

package sdktest_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"perch/shared/gateway/upstream/sdktest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Perch's tests would pass for nothing against servers that let anything through,
// so a client that is not Perch's shows what they refuse.
func TestIntegrationTheServersAreStrict(t *testing.T) {
	for _, sdk := range sdktest.SDKs {
		t.Run(string(sdk), func(t *testing.T) {
			t.Parallel()
			ctx, server := t.Context(), sdktest.Start(t, sdk, time.Hour)
			origin := strings.TrimSuffix(server.URL, "/mcp")
			const callback = "http://127.0.0.1/callback"
			client := must(oauthex.RegisterClient(ctx, origin+"/register", &oauthex.ClientRegistrationMetadata{
				RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "client_secret_post", GrantTypes: []string{"authorization_code", "refresh_token"},
			}, http.DefaultClient))
			config := oauth2.Config{
				ClientID: client.ClientID, ClientSecret: client.ClientSecret, RedirectURL: callback, Scopes: []string{"tools"},
				Endpoint: oauth2.Endpoint{AuthURL: origin + "/authorize", TokenURL: origin + "/token", AuthStyle: oauth2.AuthStyleInParams},
			}
			resource, verifier := oauth2.SetAuthURLParam("resource", server.URL), oauth2.GenerateVerifier()
			address := config.AuthCodeURL("state", resource, oauth2.S256ChallengeOption(verifier))
			signIn := func(user string) *oauth2.Token {
				code := must(url.Parse(server.Allow(address, user))).Query().Get("code")
				return must(config.Exchange(ctx, code, resource, oauth2.VerifierOption(verifier)))
			}
			refresh := func(token *oauth2.Token) (*oauth2.Token, error) {
				return config.Exchange(ctx, "", resource, oauth2.SetAuthURLParam("grant_type", "refresh_token"), oauth2.SetAuthURLParam("refresh_token", token.RefreshToken))
			}
			expect := func(token *oauth2.Token, want string) {
				t.Helper()
				got := "refused"
				transport := &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: oauth2.NewClient(ctx, oauth2.StaticTokenSource(token))}
				if session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(ctx, transport, nil); err == nil {
					defer session.Close()
					got = must(session.CallTool(ctx, &mcp.CallToolParams{Name: "whoami"})).Content[0].(*mcp.TextContent).Text
				}
				if got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}

			if back := server.Deny(address); !strings.Contains(back, "error=access_denied") {
				t.Errorf("a refusal leads to %s", back)
			}
			ada, bo := signIn("ada"), signIn("bo")
			expect(ada, "ada")
			expect(bo, "bo")
			server.EndGrantsOf("bo")
			expect(bo, "refused")
			server.ExpireTokens()
			expect(ada, "refused")
			renewed := must(refresh(ada))
			expect(renewed, "ada")
			if _, err := refresh(ada); err == nil {
				t.Error("a refresh token worked twice")
			}
			expect(renewed, "refused")
			if seen := server.Seen(); seen.Registrations != 1 || seen.Refreshes != 1 || seen.Calls != 3 || seen.Grants != 0 || len(seen.Issued) != 7 {
				t.Errorf("the server saw %+v", seen)
			}
		})
	}
}
