package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/oauth2"

	"perch/localdev/client/retry"
	"perch/localdev/config"
	v1 "perch/shared/api/v1"
	"perch/shared/fleet/vocab"
)

const (
	// renewBefore is how much of a token's life must be left. Claude Code keeps
	// the token for its telemetry for 29 minutes before it asks again.
	renewBefore = 35 * time.Minute
	// refreshTimeout bounds how long one process keeps the others waiting.
	refreshTimeout = 10 * time.Second
)

// OAuth returns Perch's OAuth endpoints, as `perch login` uses them.
func (c *Client) OAuth() *oauth2.Config {
	return &oauth2.Config{ClientID: vocab.LoginClientID, Endpoint: oauth2.Endpoint{
		AuthURL: c.URL + v1.AuthorizePath, TokenURL: c.URL + v1.TokenPath, DeviceAuthURL: c.URL + v1.DeviceCodePath,
		AuthStyle: oauth2.AuthStyleInParams,
	}}
}

// LoginOf is what to keep of the token endpoint's answer.
func (c *Client) LoginOf(token *oauth2.Token) config.Login {
	login := config.Login{URL: c.URL, AccessToken: token.AccessToken, RefreshToken: token.RefreshToken, ExpiresAt: token.Expiry}
	if seconds, lapses := token.Extra("authorization_expires_in").(float64); lapses {
		login.LapsesAt = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	return login
}

// Bearer returns the key, or the login's access token, renewed if it is near its end.
func (c *Client) Bearer(ctx context.Context) (string, error) {
	if c.Login == "" {
		return c.Key, nil
	}
	login, err := c.workingLogin()
	if err != nil {
		return "", err
	}
	if time.Until(login.ExpiresAt) > renewBefore {
		return login.AccessToken, nil
	}
	token, err := c.renew(ctx, login.AccessToken)
	if retry.Passing(err) && time.Now().Before(login.ExpiresAt) {
		return login.AccessToken, nil
	}
	return token, err
}

// workingLogin refuses a login that has ended, as Perch would.
func (c *Client) workingLogin() (config.Login, error) {
	login, err := c.Login.Read()
	if ended := login.Ended(); ended != "" {
		return login, &v1.Error{Status: http.StatusUnauthorized, Message: ended}
	}
	return login, err
}

// renew returns an access token other than stale. Of the processes that come
// together, one refreshes and the others read what it saved.
func (c *Client) renew(ctx context.Context, stale string) (token string, err error) {
	err = c.Login.Locked(ctx, func() error {
		login, err := c.workingLogin()
		if err == nil && login.AccessToken == stale {
			if err = c.refresh(ctx, login); err == nil {
				login, err = c.workingLogin()
			}
		}
		token = login.AccessToken
		return err
	})
	return token, err
}

// refresh saves the next tokens, or why there are none. If the answer is lost,
// the saved key lets any later process ask for the same one again.
func (c *Client) refresh(ctx context.Context, login config.Login) error {
	login.RefreshKey = cmp.Or(login.RefreshKey, rand.Text())
	if err := c.Login.Write(login); err != nil {
		return fmt.Errorf("save the sign-in: %w", err)
	}
	keyed := *c.HTTP
	keyed.Timeout = refreshTimeout
	keyed.Transport = withIdempotencyKey{next: cmp.Or(c.HTTP.Transport, http.DefaultTransport), key: login.RefreshKey}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &keyed)
	token, err := c.OAuth().TokenSource(ctx, &oauth2.Token{RefreshToken: login.RefreshToken}).Token()
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		login = c.LoginOf(token)
	case refused && refusal.ErrorCode == "invalid_grant":
		login = config.Login{URL: c.URL, RefreshToken: login.RefreshToken, Refused: cmp.Or(refusal.ErrorDescription, "Perch refused it.")}
	default:
		return c.OAuthFailure(err)
	}
	if err := c.Login.Write(login); err != nil {
		return fmt.Errorf("save the sign-in: %w", err)
	}
	return nil
}

// OAuthFailure explains an error of package oauth2.
func (c *Client) OAuthFailure(err error) error {
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !refused:
		return c.Unreachable(err)
	case refusal.ErrorDescription == "":
		return c.Refusal(Reply{Status: refusal.Response.StatusCode, Body: refusal.Body})
	}
	return &v1.Error{Status: refusal.Response.StatusCode, Message: refusal.ErrorDescription}
}

type withIdempotencyKey struct {
	next http.RoundTripper
	key  string
}

func (w withIdempotencyKey) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Idempotency-Key", w.key)
	return w.next.RoundTrip(r)
}
