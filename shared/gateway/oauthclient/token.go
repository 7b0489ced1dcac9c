package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"perch/shared/gateway/upstream"
)

const maxTokenBytes = 32 << 10

// Tokens is an authorization server's answer.
type Tokens struct {
	Access string
	// Refresh is empty if there is none.
	Refresh string
	// Lasts is zero if the authorization server does not say.
	Lasts time.Duration
}

// Refusal is an authorization server's final answer: asking again in the same way will not help.
type Refusal struct {
	// Code is the OAuth error.
	Code string
	said string
}

func (r *Refusal) Error() string { return authorizationServer + " refused: " + r.said }

// RefusesClient reports whether err says that the authorization server does not accept Perch's client.
func RefusesClient(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && (refusal.Code == "invalid_client" || refusal.Code == "unauthorized_client")
}

// Refresh trades a refresh token for new tokens. The answer keeps the refresh token if it has no new one.
func (p *Protocol) Refresh(ctx context.Context, a Authority, client Client, refreshToken string) (Tokens, error) {
	return p.requestTokens(ctx, a, client, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}})
}

// ClientCredentials gets a token for the client itself.
func (p *Protocol) ClientCredentials(ctx context.Context, a Authority, client Client, scopes []string) (Tokens, error) {
	params := url.Values{}
	if len(scopes) > 0 {
		params.Set("scope", strings.Join(scopes, " "))
	}
	return p.requestTokens(ctx, a, client, params)
}

// requestTokens makes every kind of token request by package clientcredentials,
// which lets params name the grant. Package oauth2's own refresh cannot send a resource.
func (p *Protocol) requestTokens(ctx context.Context, a Authority, client Client, params url.Values) (_ Tokens, err error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, p.direct), Timeout)
	defer cancel()
	params.Set("resource", a.Resource)
	config := clientcredentials.Config{ClientID: client.ID, ClientSecret: client.Secret, TokenURL: a.TokenURL, EndpointParams: params}
	// The library's own detection would send a grant twice after any failure, and so spend a rotating token.
	for _, method := range client.authMethods(a) {
		config.AuthStyle = oauth2.AuthStyleInParams
		if method == authBasic {
			config.AuthStyle = oauth2.AuthStyleInHeader
		}
		var token *oauth2.Token
		token, err = config.Token(ctx)
		if err == nil {
			return tokensOf(token)
		}
		err = tokenFailure(ctx, err, client.Secret, params.Get("refresh_token"), params.Get("code"), params.Get("code_verifier"))
		if !RefusesClient(err) {
			break
		}
	}
	return Tokens{}, err
}

func tokensOf(token *oauth2.Token) (Tokens, error) {
	notVisible := func(r rune) bool { return r <= ' ' || r > '~' }
	switch {
	case token.Type() != "Bearer":
		return Tokens{}, fmt.Errorf("%s sent a token of the type %.20q, and Perch uses only Bearer tokens", authorizationServer, token.TokenType)
	case max(len(token.AccessToken), len(token.RefreshToken)) > maxTokenBytes:
		return Tokens{}, fmt.Errorf("%s sent a token of more than %d KiB", authorizationServer, maxTokenBytes>>10)
	case strings.ContainsFunc(token.AccessToken, notVisible):
		return Tokens{}, errors.New(authorizationServer + " sent a token that no header can hold")
	}
	tokens := Tokens{Access: token.AccessToken, Refresh: token.RefreshToken}
	if !token.Expiry.IsZero() {
		tokens.Lasts = max(time.Until(token.Expiry).Round(time.Second), time.Second)
	}
	return tokens, nil
}

// tokenFailure describes a failed token request. It quotes no body, which may hold
// a token, and hides the request's secrets in what the server says.
func tokenFailure(ctx context.Context, err error, secrets ...string) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		if ctx.Err() != nil {
			return unreachable(authorizationServer, ctx.Err())
		}
		if failed, ok := errors.AsType[*url.Error](err); ok {
			return unreachable(authorizationServer, failed)
		}
		return errors.New(authorizationServer + " answered with something that is not a token")
	}
	status, code := answer.Response.StatusCode, answer.ErrorCode
	if code == "" && status == http.StatusUnauthorized {
		code = "invalid_client"
	}
	said := describeRefusal(status, upstream.Hide(code, secrets), upstream.Hide(answer.ErrorDescription, secrets))
	if code == "" || code == "server_error" || code == "temporarily_unavailable" || code == "slow_down" || passing(status) {
		return fmt.Errorf("%s failed: %s", authorizationServer, said)
	}
	return &Refusal{Code: code, said: said}
}

// ErrNoRevocation means that an authorization server has no way to revoke a token.
var ErrNoRevocation = errors.New(authorizationServer + " has no way to revoke a token")

// Revoke ends both tokens (RFC 7009). Not every server ends the one with the other.
func (p *Protocol) Revoke(ctx context.Context, a Authority, client Client, tokens Tokens) error {
	if a.RevokeURL == "" {
		return ErrNoRevocation
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if tokens.Refresh == "" {
		return p.revokeToken(ctx, a, client, "access_token", tokens.Access)
	}
	err := p.revokeToken(ctx, a, client, "refresh_token", tokens.Refresh)
	_ = p.revokeToken(ctx, a, client, "access_token", tokens.Access) // a server need not be able to, and the token soon expires
	return err
}

func (p *Protocol) revokeToken(ctx context.Context, a Authority, client Client, hint, token string) error {
	var status int
	for _, method := range client.authMethods(a) {
		form := url.Values{"token": {token}, "token_type_hint": {hint}}
		if method != authBasic {
			form.Set("client_id", client.ID)
		}
		if method == authPost {
			form.Set("client_secret", client.Secret)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.RevokeURL, strings.NewReader(form.Encode()))
		if err != nil {
			return unreachable(authorizationServer, err)
		}
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if method == authBasic {
			request.SetBasicAuth(url.QueryEscape(client.ID), url.QueryEscape(client.Secret))
		}
		response, err := p.direct.Do(request)
		if err != nil {
			return unreachable(authorizationServer, err)
		}
		response.Body.Close()
		status = response.StatusCode
		if status < http.StatusMultipleChoices {
			return nil
		}
	}
	return fmt.Errorf("%s would not revoke the token: HTTP %d", authorizationServer, status)
}
