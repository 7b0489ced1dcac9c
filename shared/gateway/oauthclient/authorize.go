package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"perch/shared/base/egress"
)

const offlineAccess = "offline_access"

// Consent is a request for a person's consent. It has to be kept, secret, until their browser returns.
type Consent struct {
	Authority   Authority `json:"authority"`
	Client      Client    `json:"client"`
	RedirectURI string    `json:"redirect_uri"`
	Scopes      []string  `json:"scopes,omitempty"`
	Verifier    string    `json:"verifier"`
}

// CheckConsent says why an authorization server cannot ask people for their consent, if it cannot.
func (a Authority) CheckConsent() error {
	switch {
	case a.AuthorizeURL == "":
		return errors.New(authorizationServer + " has no authorization_endpoint, so it takes only client credentials")
	case !a.PKCE:
		return errors.New(authorizationServer + " does not offer PKCE with S256, without which Perch signs nobody in")
	}
	return nil
}

// WithOfflineAccess adds the scope that asks for a refresh token, if the
// authorization server has it. No scopes stay none, which asks for its default ones.
func (a Authority) WithOfflineAccess(scopes []string) []string {
	if !a.OfflineAccess || len(scopes) == 0 {
		return scopes
	}
	return Scopes(append(slices.Clone(scopes), offlineAccess)...)
}

// NewConsent starts a request for consent.
func NewConsent(a Authority, client Client, redirectURI string, scopes []string) Consent {
	return Consent{Authority: a, Client: client, RedirectURI: redirectURI, Scopes: scopes, Verifier: oauth2.GenerateVerifier()}
}

// URL is the page on which the person consents.
func (c Consent) URL(state string) string {
	config := oauth2.Config{ClientID: c.Client.ID, Endpoint: oauth2.Endpoint{AuthURL: c.Authority.AuthorizeURL}, RedirectURL: c.RedirectURI, Scopes: c.Scopes}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(c.Verifier), oauth2.SetAuthURLParam("resource", c.Authority.Resource)}
	if slices.Contains(c.Scopes, offlineAccess) { // which OpenID Connect ignores without this
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	return config.AuthCodeURL(state, options...)
}

// ErrDenied means that the person, or a rule of the service, refused the consent.
var ErrDenied = errors.New("the request for access was denied")

// Exchange checks the query with which the browser came back, but for its state, and trades its code for tokens.
func (p *Protocol) Exchange(ctx context.Context, c Consent, reply url.Values) (Tokens, error) {
	// An answer from another issuer says nothing that can be believed, not even an error.
	switch {
	case reply.Has("iss") && !slices.Equal(reply["iss"], []string{c.Authority.Issuer}):
		return Tokens{}, fmt.Errorf("the answer names another issuer (iss) than %s, %s", authorizationServer, egress.Mask(c.Authority.Issuer))
	case !reply.Has("iss") && c.Authority.NamesItself:
		return Tokens{}, fmt.Errorf("the answer names no issuer (iss), though %s always does", authorizationServer)
	case reply.Get("error") == "access_denied":
		return Tokens{}, ErrDenied
	case reply.Get("error") != "":
		return Tokens{}, &Refusal{Code: reply.Get("error"), said: describeRefusal(0, reply.Get("error"), reply.Get("error_description"))}
	case strings.TrimSpace(reply.Get("code")) == "":
		return Tokens{}, errors.New(authorizationServer + " sent no code")
	}
	return p.requestTokens(ctx, c.Authority, c.Client, url.Values{
		"grant_type": {"authorization_code"}, "code": {reply.Get("code")}, "code_verifier": {c.Verifier}, "redirect_uri": {c.RedirectURI},
	})
}
