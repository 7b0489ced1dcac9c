package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/shared/base/egress"
)

// serve returns a Protocol, and the address of a server that it may reach.
func serve(t *testing.T, handler http.HandlerFunc) (*Protocol, string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	guard, err := egress.New([]string{"127.0.0.1"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return New(guard), server.URL
}

func TestAResourceCoversOnlyAddressesAtOrBelowIt(t *testing.T) {
	server, _ := url.Parse("https://mcp.example.com/team/mcp?v=1")
	for resource, want := range map[string]bool{
		"https://mcp.example.com/team/mcp": true, "https://MCP.example.com:443/team/mcp/": true, "https://mcp.example.com": true,
		"https://mcp.example.com/team/mcp?v=1": true, "https://mcp.example.com/team/mcp?v=2": false,
		"https://mcp.example.com/te": false, "https://mcp.example.com/other/mcp": false, "https://mcp.example.com/team/mcp/more": false,
		"http://mcp.example.com/team/mcp": false, "https://example.com": false, "https://mcp.example.com:8443": false, "": false,
	} {
		if got := covers(resource, server); got != want {
			t.Errorf("%q covers it: %v, want %v", resource, got, want)
		}
	}
}

func TestMetadataIsFoundAtEachOfItsPlaces(t *testing.T) {
	const resource, oauth, openID = "/.well-known/oauth-protected-resource", "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	for _, c := range []struct{ resourceAt, issuerPath, metadataAt string }{
		{resourceAt: resource + "/mcp", metadataAt: oauth},
		{resourceAt: resource, metadataAt: openID},
		{resourceAt: resource, issuerPath: "/tenant", metadataAt: oauth + "/tenant"},
		{resourceAt: resource, issuerPath: "/tenant", metadataAt: openID + "/tenant"},
		{resourceAt: resource, issuerPath: "/tenant", metadataAt: "/tenant" + openID},
		{metadataAt: oauth},
		{},
	} {
		p, origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch origin := "http://" + r.Host; r.URL.Path {
			case c.resourceAt:
				fmt.Fprintf(w, `{"resource":"%s/mcp","authorization_servers":[%q]}`, origin, origin+c.issuerPath)
			case c.metadataAt:
				fmt.Fprintf(w, `{"issuer":%q,"token_endpoint":"%s/token"}`, origin+c.issuerPath, origin)
			default:
				fmt.Fprint(w, "<html>A page for every path</html>")
			}
		})
		found, err := p.Discover(t.Context(), origin+"/mcp?key=secret", Challenge{}, "")
		if c.metadataAt == "" && errors.Is(err, ErrNotOffered) {
			continue
		}
		if err != nil || found.Issuer != origin+c.issuerPath || found.Resource != origin+"/mcp" {
			t.Errorf("%+v: found %+v, %v", c, found, err)
		}
	}
}

func TestAServerThatHangsIsGivenUpWithAClearMessage(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	p, origin := serve(t, func(http.ResponseWriter, *http.Request) { <-release })
	a := Authority{TokenURL: origin + "/secret-path", RegisterURL: origin, RevokeURL: origin}
	for name, ask := range map[string]func(context.Context) error{
		"discovery": func(ctx context.Context) error {
			_, err := p.Discover(ctx, origin+"/secret-path", Challenge{}, "")
			return err
		},
		"registration": func(ctx context.Context) error {
			_, err := p.Register(ctx, a, origin, nil)
			return err
		},
		"refresh": func(ctx context.Context) error {
			_, err := p.Refresh(ctx, a, Client{ID: "perch"}, "token")
			return err
		},
		"revocation": func(ctx context.Context) error { return p.Revoke(ctx, a, Client{ID: "perch"}, Tokens{Access: "token"}) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		err := ask(ctx)
		cancel()
		if !errors.Is(err, ErrUnreachable) || !strings.HasSuffix(err.Error(), "did not answer in time") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAGrantIsSentAgainOnlyIfTheClientWasRefused(t *testing.T) {
	for code, want := range map[string][]bool{"invalid_client": {false, true}, "invalid_grant": {false}, "server_error": {false}} {
		var basic []bool
		p, origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
			basic = append(basic, r.Header.Get("Authorization") != "")
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":%q,"error_description":"bad %s"}`, code, r.PostFormValue("refresh_token"))
		})
		a := Authority{TokenURL: origin, AuthMethods: []string{authPost, authBasic}}
		_, err := p.Refresh(t.Context(), a, Client{ID: "perch", Secret: "client-secret"}, "refresh-token")
		_, final := errors.AsType[*Refusal](err)
		if !slices.Equal(basic, want) || final == (code == "server_error") || !strings.Contains(err.Error(), "bad [redacted]") {
			t.Errorf("%s: sent with Basic %v, and got %v", code, basic, err)
		}
	}
}

func TestAChallengeIsReadAmongOthers(t *testing.T) {
	got := ParseChallenge([]string{`"broken`, `Basic realm="a, b", Bearer error="insufficient_scope", scope="read write read", resource_metadata="https://example.com/m"`})
	if want := "{https://example.com/m [read write] true}"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
