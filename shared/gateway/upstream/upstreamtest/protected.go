package upstreamtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

// Protected is an MCP server on the official SDK, with sessions, behind an
// authorization server that a test can make misbehave. Refresh tokens rotate, and
// the second use of one ends its grant. Nobody is asked for consent: see SignInAs.
//
// Each user is listed the tool whoami, the tool, prompt and resource only_USER, and Extra.
type Protected struct {
	// URL is the MCP server's, and Issuer the authorization server's.
	URL, Issuer string

	mu       sync.Mutex
	settings Protection
	user     string
	clients  map[string]string
	codes    map[string]issuedCode
	access   map[string]*grant
	refresh  map[string]*grant
	issued   []string
	counts   ProtectedCounts
	servers  map[string]*mcp.Server
	extra    map[string]string
}

// Protection is how a Protected behaves. Its zero value follows the standards.
type Protection struct {
	// Metadata and Resource may change the authorization server's document, and the MCP server's.
	Metadata, Resource func(map[string]any)
	// Answer may change the query with which the browser is sent back.
	Answer func(url.Values)
	// Intercept may answer a request to either server in its place, and reports whether it did.
	Intercept func(http.ResponseWriter, *http.Request) bool
	// OpenLists lets anyone do all but call a tool.
	OpenLists bool
	// CallScope, unless empty, is a scope without which a call gets 403.
	CallScope string
}

// ProtectedCounts is what a Protected has seen.
type ProtectedCounts struct {
	Registrations, Refreshes, Calls, Sessions int
	// Grants are those in force.
	Grants int
}

type grant struct {
	user, client string
	scopes       []string
	refresh      string
	ended        bool
}

type issuedCode struct {
	*grant
	challenge, redirect string
}

// The client that every Protected knows.
const GivenClientID, GivenClientSecret = "given-client", "given-secret-0123456789"

// NewProtected runs a Protected on loopback, until the test ends.
func NewProtected(t testing.TB) *Protected {
	p := &Protected{
		clients: map[string]string{GivenClientID: GivenClientSecret}, codes: map[string]issuedCode{},
		access: map[string]*grant{}, refresh: map[string]*grant{}, servers: map[string]*mcp.Server{}, extra: map[string]string{},
	}
	authorization := http.NewServeMux()
	authorization.HandleFunc("GET /.well-known/oauth-authorization-server", p.locked(p.metadata))
	authorization.HandleFunc("POST /register", p.locked(p.register))
	authorization.HandleFunc("GET /authorize", p.locked(p.authorize))
	authorization.HandleFunc("POST /token", p.locked(p.token))
	authorization.HandleFunc("POST /revoke", p.locked(p.revoke))
	resource := http.NewServeMux()
	resource.HandleFunc("GET /.well-known/oauth-protected-resource/", p.locked(p.resourceMetadata))
	sessions := mcp.NewStreamableHTTPHandler(p.serverFor, nil)
	resource.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if p.admit(w, r) {
			sessions.ServeHTTP(w, r)
		}
	})
	p.Issuer, p.URL = p.serve(t, authorization), p.serve(t, resource)+"/mcp"
	return p
}

func (p *Protected) serve(t testing.TB, next http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		intercept := p.settings.Intercept
		p.mu.Unlock()
		if intercept == nil || !intercept(w, r) {
			next.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (p *Protected) locked(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		handle(w, r)
	}
}

func (p *Protected) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// Set replaces its behaviour.
func (p *Protected) Set(settings Protection) { p.change(func() { p.settings = settings }) }

// SignInAs says who consents from now on.
func (p *Protected) SignInAs(user string) { p.change(func() { p.user = user }) }

// ExpireTokens ends every access token.
func (p *Protected) ExpireTokens() { p.change(func() { clear(p.access) }) }

// ForgetClients drops every registration, as the restart of a server with no database would.
func (p *Protected) ForgetClients() { p.change(func() { clear(p.clients) }) }

// EndGrantsOf withdraws a user's consent.
func (p *Protected) EndGrantsOf(user string) {
	p.change(func() {
		for _, g := range p.refresh {
			g.ended = g.ended || g.user == user
		}
	})
}

// Extra lists one more tool to everyone, or replaces it, in sessions that open from now on.
func (p *Protected) Extra(name, description string) {
	p.change(func() {
		p.extra[name] = description
		clear(p.servers)
	})
}

// Issued returns every token and secret that it has given out.
func (p *Protected) Issued() (secrets []string) {
	p.change(func() { secrets = slices.Clone(p.issued) })
	return secrets
}

// Counts returns what it has seen so far.
func (p *Protected) Counts() (counts ProtectedCounts) {
	p.change(func() {
		counts = p.counts
		for token, g := range p.refresh {
			if !g.ended && g.refresh == token {
				counts.Grants++
			}
		}
	})
	return counts
}

func (p *Protected) newSecret() string {
	secret := rand.Text() + "/+="
	p.issued = append(p.issued, secret)
	return secret
}

func writeJSON(w http.ResponseWriter, status int, body map[string]any, adjust ...func(map[string]any)) {
	for _, change := range adjust {
		if change != nil {
			change(body)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, code string) {
	writeJSON(w, http.StatusBadRequest, map[string]any{"error": code})
}

func (p *Protected) resourceMetadata(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{"resource": p.URL, "authorization_servers": []string{p.Issuer}, "scopes_supported": []string{"read"}}, p.settings.Resource)
}

func (p *Protected) metadata(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{
		"issuer": p.Issuer, "authorization_endpoint": p.Issuer + "/authorize", "token_endpoint": p.Issuer + "/token",
		"registration_endpoint": p.Issuer + "/register", "revocation_endpoint": p.Issuer + "/revoke",
		"code_challenge_methods_supported": []string{"S256"}, "token_endpoint_auth_methods_supported": []string{"client_secret_post"},
		"authorization_response_iss_parameter_supported": true,
	}, p.settings.Metadata)
}

func (p *Protected) register(w http.ResponseWriter, _ *http.Request) {
	p.counts.Registrations++
	id := rand.Text()
	p.clients[id] = p.newSecret()
	writeJSON(w, http.StatusCreated, map[string]any{"client_id": id, "client_secret": p.clients[id]})
}

func (p *Protected) authorize(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query()
	if p.clients[asked.Get("client_id")] == "" {
		refuse(w, "invalid_client")
		return
	}
	code := rand.Text()
	p.codes[code] = issuedCode{
		grant:     &grant{user: p.user, client: asked.Get("client_id"), scopes: strings.Fields(asked.Get("scope"))},
		challenge: asked.Get("code_challenge"), redirect: asked.Get("redirect_uri"),
	}
	answer := url.Values{"code": {code}, "state": {asked.Get("state")}, "iss": {p.Issuer}}
	if p.settings.Answer != nil {
		p.settings.Answer(answer)
	}
	http.Redirect(w, r, asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (p *Protected) token(w http.ResponseWriter, r *http.Request) {
	client := r.PostFormValue("client_id")
	if secret := p.clients[client]; secret == "" || secret != r.PostFormValue("client_secret") {
		refuse(w, "invalid_client")
		return
	}
	var g *grant
	switch r.PostFormValue("grant_type") {
	case "client_credentials":
		g = &grant{user: "machine", client: client, scopes: strings.Fields(r.PostFormValue("scope"))}
	case "authorization_code":
		code := p.codes[r.PostFormValue("code")]
		delete(p.codes, r.PostFormValue("code"))
		if code.challenge == oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) && code.redirect == r.PostFormValue("redirect_uri") {
			g = code.grant
		}
	case "refresh_token":
		p.counts.Refreshes++
		g = p.refresh[r.PostFormValue("refresh_token")]
		if g != nil && g.refresh != r.PostFormValue("refresh_token") {
			g.ended = true
		}
	}
	if g == nil || g.ended || g.client != client || r.PostFormValue("resource") != p.URL {
		refuse(w, "invalid_grant")
		return
	}
	token := p.newSecret()
	p.access[token] = g
	reply := map[string]any{"access_token": token, "token_type": "bearer", "expires_in": 3600}
	if g.user != "machine" {
		g.refresh = p.newSecret()
		p.refresh[g.refresh], reply["refresh_token"] = g, g.refresh
	}
	writeJSON(w, http.StatusOK, reply)
}

func (p *Protected) revoke(w http.ResponseWriter, r *http.Request) {
	if p.clients[r.PostFormValue("client_id")] != r.PostFormValue("client_secret") {
		refuse(w, "invalid_client")
		return
	}
	delete(p.access, r.PostFormValue("token"))
	if g := p.refresh[r.PostFormValue("token")]; g != nil {
		g.ended = true
	}
}

// grantOf is nil for a request with no token that works. The caller holds the lock.
func (p *Protected) grantOf(header http.Header) *grant {
	g := p.access[strings.TrimPrefix(header.Get("Authorization"), "Bearer ")]
	if g == nil || g.ended {
		return nil
	}
	return g
}

func (p *Protected) admit(w http.ResponseWriter, r *http.Request) bool {
	method := peekMethod(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	g, calls := p.grantOf(r.Header), method == "tools/call"
	switch {
	case g == nil && (calls || !p.settings.OpenLists || r.Header.Get("Authorization") != ""):
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="http://%s/.well-known/oauth-protected-resource/mcp"`, r.Host))
		w.WriteHeader(http.StatusUnauthorized)
		return false
	case calls && p.settings.CallScope != "" && !slices.Contains(g.scopes, p.settings.CallScope):
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, p.settings.CallScope))
		w.WriteHeader(http.StatusForbidden)
		return false
	case calls:
		p.counts.Calls++
	case method == "initialize":
		p.counts.Sessions++
	}
	return true
}

// peekMethod reads a request's method, and leaves its body to be read again.
func peekMethod(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var call Call
	_ = json.Unmarshal(body, &call) // GET and DELETE have no body
	return call.Method
}

func (p *Protected) serverFor(r *http.Request) *mcp.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	user := "anyone"
	if g := p.grantOf(r.Header); g != nil {
		user = g.user
	}
	if p.servers[user] == nil {
		p.servers[user] = p.newServer(user)
	}
	return p.servers[user]
}

// newServer's tools answer "SESSION-USER as TOKEN-USER with TOKEN", as a careless server might.
func (p *Protected) newServer(user string) *mcp.Server {
	server, own := mcp.NewServer(&mcp.Implementation{Name: "protected", Version: "1"}, nil), "only_"+user
	answer := func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		caller := "nobody"
		p.change(func() {
			if g := p.grantOf(r.Extra.Header); g != nil {
				caller = g.user
			}
		})
		said := fmt.Sprintf("%s as %s with %s", user, caller, r.Extra.Header.Get("Authorization"))
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: said}}}, nil
	}
	tools := map[string]string{"whoami": "Says who is calling.", own: "Reads the diary of " + user + "."}
	maps.Copy(tools, p.extra)
	for name, description := range tools {
		server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)}, answer)
	}
	server.AddPrompt(&mcp.Prompt{Name: own}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: own}}}}, nil
	})
	server.AddResource(&mcp.Resource{Name: own, URI: "diary://" + own}, func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: own}}}, nil
	})
	return server
}
