// Package oidctest is an OpenID Connect provider that a test can make misbehave.
// It asks nobody for a password: whoever comes is the account that the test set.
// The dashboard's integration tests use a real provider as well.
package oidctest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	signing "github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"perch/shared/base/settings"
)

// The one client that the provider knows.
const (
	ClientID     = "perch"
	ClientSecret = "a-client-secret"
)

// Claims are those of a token or of the userinfo endpoint. A nil value leaves a claim out.
type Claims map[string]any

// Provider is a running provider.
type Provider struct {
	*httptest.Server
	key *ecdsa.PrivateKey

	mu       sync.Mutex
	claims   Claims
	userInfo Claims
	signer   *ecdsa.PrivateKey
	// codes has the query of each authorization whose code is unused.
	codes map[string]url.Values
}

// New starts a provider.
func New(t testing.TB) *Provider {
	p := &Provider{key: newKey(), codes: map[string]url.Values{}}
	keys := &signing.Server{PublicKeys: []signing.PublicKey{{PublicKey: p.key.Public(), KeyID: "key", Algorithm: oidc.ES256}}}
	mux := http.NewServeMux()
	mux.Handle("GET /keys", keys)
	mux.HandleFunc("GET /.well-known/openid-configuration", p.metadata)
	mux.HandleFunc("GET /authorize", p.authorize)
	mux.HandleFunc("POST /token", p.token)
	mux.HandleFunc("GET /userinfo", func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, p.userInfo) })
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(p.Close)
	return p
}

func newKey() *ecdsa.PrivateKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // never fails for this curve
	return key
}

// Settings are those of a Perch that uses the provider.
func (p *Provider) Settings(domains ...string) settings.OIDC {
	return settings.OIDC{Issuer: p.URL, ClientID: ClientID, ClientSecret: ClientSecret, Domains: domains}
}

// Be makes the next visitors an account with a verified address. Each of changes is laid over its ID token.
func (p *Provider) Be(subject, email string, changes ...Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signer = p.key
	p.userInfo = Claims{"sub": subject, "email": email, "email_verified": true}
	p.claims = maps.Clone(p.userInfo)
	for _, change := range changes {
		maps.Copy(p.claims, change)
	}
}

// SetUserInfo replaces what the userinfo endpoint says, until the next Be.
func (p *Provider) SetUserInfo(claims Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.userInfo = claims
}

// Forge signs tokens with a key that the provider does not publish, until the next Be.
func (p *Provider) Forge() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signer = newKey()
}

func send(w http.ResponseWriter, status int, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

func (p *Provider) metadata(w http.ResponseWriter, _ *http.Request) {
	send(w, http.StatusOK, Claims{
		"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
		"userinfo_endpoint": p.URL + "/userinfo", "jwks_uri": p.URL + "/keys", "id_token_signing_alg_values_supported": []string{oidc.ES256},
	})
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	code, query := rand.Text(), r.URL.Query()
	p.codes[code] = query
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode(), http.StatusFound)
}

func (p *Provider) token(w http.ResponseWriter, r *http.Request) {
	id, secret, _ := r.BasicAuth()
	if id == "" {
		id, secret = r.FormValue("client_id"), r.FormValue("client_secret")
	}
	if id != ClientID || secret != ClientSecret {
		send(w, http.StatusUnauthorized, Claims{"error": "invalid_client"})
		return
	}
	asked := p.codes[r.FormValue("code")]
	delete(p.codes, r.FormValue("code"))
	if asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) || asked.Get("redirect_uri") != r.FormValue("redirect_uri") {
		send(w, http.StatusBadRequest, Claims{"error": "invalid_grant"})
		return
	}
	// Tests' clocks run decades ahead.
	claims := Claims{"iss": p.URL, "aud": ClientID, "nonce": asked.Get("nonce"), "exp": time.Now().AddDate(100, 0, 0).Unix()}
	maps.Copy(claims, p.claims)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	payload, _ := json.Marshal(claims) // tests give only plain values
	send(w, http.StatusOK, Claims{"access_token": "token", "token_type": "Bearer", "id_token": signing.SignIDToken(p.signer, "key", oidc.ES256, string(payload))})
}
