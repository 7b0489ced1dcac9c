// Package oidc asks an OpenID Connect provider who someone is, by the code flow
// with PKCE. It keeps nothing: the browser holds an attempt's secrets, and the
// provider's metadata is read for each step. Who gets in is for access to say.
package oidc

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/settings"
)

// stepTimeout bounds all the calls to the provider that one request makes.
const stepTimeout = 10 * time.Second

const googleIssuer = "https://accounts.google.com"

// Provider is the one provider of a Perch. Its address is the operator's own
// setting, so it does not pass the egress guard.
type Provider struct {
	settings settings.OIDC
	now      func() time.Time
	log      *slog.Logger
}

// New returns the provider. It makes no request.
func New(s settings.OIDC, now func() time.Time, log *slog.Logger) *Provider {
	return &Provider{settings: s, now: now, log: log}
}

// Attempt is the secrets of one sign-in, which only its browser may hold.
type Attempt struct {
	State, Nonce, Verifier string
}

// Begin returns a new attempt and the provider's page to send the browser to.
// callback is where it comes back to, and email, unless empty, is who is expected.
func (p *Provider) Begin(ctx context.Context, callback, email string) (Attempt, string, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	_, client, err := p.discover(ctx, callback)
	if err != nil {
		return Attempt{}, "", err
	}
	attempt := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	options := []oauth2.AuthCodeOption{gooidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)}
	if email != "" {
		options = append(options, oauth2.SetAuthURLParam("login_hint", email))
	}
	return attempt, client.AuthCodeURL(attempt.State, options...), nil
}

func (p *Provider) discover(ctx context.Context, callback string) (*gooidc.Provider, oauth2.Config, error) {
	provider, err := gooidc.NewProvider(ctx, p.settings.Issuer)
	if mismatch, ok := errors.AsType[*gooidc.IssuerMismatchError](err); ok {
		return nil, oauth2.Config{}, fault.Unavailable("Single sign-on is set up wrongly: the provider calls itself '%.200s', but PERCH_OIDC_ISSUER is '%s'.",
			mismatch.Discovered, p.settings.Issuer)
	}
	if err != nil {
		return nil, oauth2.Config{}, p.down(err)
	}
	return provider, oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.settings.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: callback, Scopes: []string{gooidc.ScopeOpenID, "email", "profile"},
	}, nil
}

func (p *Provider) down(cause error) error {
	p.log.Warn("reach the sign-in provider", "issuer", p.settings.Issuer, "err", cause)
	return fault.Unavailable("The sign-in provider at %s cannot be reached. Try again in a moment. Keys and existing sign-ins still work.", p.settings.Issuer)
}

// Finish checks the query with which the browser came back, and returns who the provider says they are.
func (p *Provider) Finish(ctx context.Context, callback string, attempt Attempt, query url.Values) (access.Identity, error) {
	if err := p.checkAnswer(attempt, query); err != nil {
		return access.Identity{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	provider, client, err := p.discover(ctx, callback)
	if err != nil {
		return access.Identity{}, err
	}
	tokens, err := client.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response.StatusCode < http.StatusInternalServerError {
		return access.Identity{}, refusedCode(refusal.ErrorCode)
	}
	if err != nil {
		return access.Identity{}, p.down(err)
	}
	signed, _ := tokens.Extra("id_token").(string)
	token, err := provider.VerifierContext(ctx, &gooidc.Config{ClientID: p.settings.ClientID, Now: p.now}).Verify(ctx, signed)
	if err != nil {
		return access.Identity{}, fault.Forbidden("The provider's ID token was refused (%.300v).", err)
	}
	if !equal(token.Nonce, attempt.Nonce) {
		return access.Identity{}, fault.Forbidden("The provider's ID token has the nonce of another sign-in. Start again.")
	}
	return p.identity(ctx, provider, token, tokens)
}

func equal(a, b string) bool { return a != "" && subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (p *Provider) checkAnswer(attempt Attempt, query url.Values) error {
	switch {
	case !equal(attempt.State, query.Get("state")):
		return fault.Forbidden("This sign-in did not begin in this browser, or took too long: its state does not match. Start again.")
	case query.Has("iss") && query.Get("iss") != p.settings.Issuer:
		return fault.Forbidden("This answer is from another issuer than %s.", p.settings.Issuer)
	case query.Has("error"):
		return fault.Forbidden("The provider refused the sign-in: %.300s", strings.TrimSpace(query.Get("error")+". "+query.Get("error_description")))
	}
	return nil
}

func refusedCode(reason string) error {
	if reason == "invalid_client" || reason == "unauthorized_client" {
		return fault.Unavailable("Single sign-on is set up wrongly: the provider does not accept PERCH_OIDC_CLIENT_ID with PERCH_OIDC_CLIENT_SECRET.")
	}
	return fault.Forbidden("The provider refused this sign-in's code (%.100s). It may have been used already. Start again.", reason)
}

// claims is what Perch reads of an ID token or of the userinfo endpoint.
type claims struct {
	Email         string `json:"email"`
	EmailVerified *flag  `json:"email_verified"`
	Name          string `json:"name"`
	// AuthorizedParty is the client that a token with several audiences was issued to.
	AuthorizedParty string `json:"azp"`
	// DomainOwnerVerified is what Entra sends in place of email_verified.
	DomainOwnerVerified *flag `json:"xms_edov"`
	// HostedDomain is set by Google for an account that an organization manages.
	HostedDomain string `json:"hd"`
}

// flag is a boolean claim, which some providers send as a string or a number.
type flag bool

func (f *flag) UnmarshalJSON(data []byte) error {
	value := strings.Trim(string(data), `"`)
	*f = flag(strings.EqualFold(value, "true") || value == "1")
	return nil
}

// verification returns the provider's word on the address, or nil if it gave none.
func (c claims) verification() *flag {
	if c.EmailVerified != nil {
		return c.EmailVerified
	}
	return c.DomainOwnerVerified
}

func (p *Provider) identity(ctx context.Context, provider *gooidc.Provider, token *gooidc.IDToken, tokens *oauth2.Token) (access.Identity, error) {
	var said claims
	if err := token.Claims(&said); err != nil || token.Subject == "" {
		return access.Identity{}, fault.Forbidden("The provider's ID token has no subject, or a claim of the wrong type.")
	}
	if len(token.Audience) > 1 && said.AuthorizedParty != p.settings.ClientID {
		return access.Identity{}, fault.Forbidden("The provider's ID token was issued to another audience.")
	}
	// The standard lets a provider keep these claims for its userinfo endpoint, as Okta does.
	if (said.Email == "" || said.verification() == nil) && provider.UserInfoEndpoint() != "" {
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		if err != nil {
			return access.Identity{}, p.down(fmt.Errorf("read userinfo: %w", err))
		}
		said = claims{} // an address and its verification must come from one source
		if info.Subject != token.Subject || info.Claims(&said) != nil {
			return access.Identity{}, fault.Forbidden("The provider's userinfo is of another subject than its ID token, or cannot be read.")
		}
	}
	verified := said.verification()
	return access.Identity{
		Account: access.Account{Issuer: p.settings.Issuer, Subject: token.Subject},
		Email:   said.Email, Name: said.Name, EmailVerified: verified != nil && bool(*verified),
		Unmanaged: p.settings.Issuer == googleIssuer && said.HostedDomain == "",
	}, nil
}
