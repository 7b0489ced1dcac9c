package oauthclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"perch/shared/base/text"
)

// The ways in which a client proves itself at the token endpoint.
const (
	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"
)

// MaxClientBytes bounds a client's id, and its secret.
const MaxClientBytes = 4 << 10

// Client is Perch's identity at one authorization server.
type Client struct {
	ID     string `json:"id"`
	Secret string `json:"secret,omitempty"`
	// AuthMethod is set if the authorization server named it.
	AuthMethod string `json:"auth_method,omitempty"`
	// SecretExpires is in Unix seconds, and zero for never.
	SecretExpires int64 `json:"secret_expires,omitempty"`
}

// authMethods lists the ways that the client may have to use, the likeliest first.
func (c Client) authMethods(a Authority) []string {
	offered := slices.DeleteFunc(slices.Clone(a.AuthMethods), func(method string) bool { return method == authNone })
	switch {
	case c.Secret == "":
		return []string{authNone}
	case c.AuthMethod == authPost || c.AuthMethod == authBasic:
		return []string{c.AuthMethod}
	case len(offered) > 0:
		return offered
	}
	return []string{authBasic, authPost}
}

// Metadata describes Perch to an authorization server, in a registration
// (RFC 7591) or in the document whose address is its client id.
type Metadata struct {
	ClientID        string   `json:"client_id,omitempty"`
	Name            string   `json:"client_name"`
	ApplicationType string   `json:"application_type"`
	RedirectURIs    []string `json:"redirect_uris"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	AuthMethod      string   `json:"token_endpoint_auth_method"`
	Scope           string   `json:"scope,omitempty"`
}

// Describe returns the metadata of a Perch that takes people back at an address.
func Describe(redirectURI string) Metadata {
	m := Metadata{
		Name: "Perch", ApplicationType: "web", RedirectURIs: []string{redirectURI},
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, AuthMethod: authNone,
	}
	if strings.HasPrefix(redirectURI, "http:") { // which OpenID providers allow only to a program on the user's machine
		m.ApplicationType = "native"
	}
	return m
}

// Register makes Perch a client of an authorization server that has a RegisterURL.
func (p *Protocol) Register(ctx context.Context, a Authority, redirectURI string, scopes []string) (Client, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	asked := Describe(redirectURI)
	asked.Scope = strings.Join(scopes, " ")
	if len(a.AuthMethods) > 0 {
		asked.AuthMethod = a.AuthMethods[0]
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.RegisterURL, bytes.NewReader(text.MustJSON(asked)))
	if err != nil {
		return Client{}, unreachable(authorizationServer, err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := p.direct.Do(request)
	if err != nil {
		return Client{}, unreachable(authorizationServer, err)
	}
	defer response.Body.Close()

	var reply struct {
		ID            string `json:"client_id"`
		Secret        string `json:"client_secret"`
		SecretExpires int64  `json:"client_secret_expires_at"`
		AuthMethod    string `json:"token_endpoint_auth_method"`
		Error         string `json:"error"`
		Description   string `json:"error_description"`
	}
	readable := readJSON(response, &reply)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return Client{}, fmt.Errorf("%s would not register Perch: %s", authorizationServer, describeRefusal(response.StatusCode, reply.Error, reply.Description))
	case !readable || reply.ID == "" || max(len(reply.ID), len(reply.Secret)) > MaxClientBytes:
		return Client{}, errors.New(authorizationServer + " answered the registration with no usable client_id")
	case reply.AuthMethod == authNone:
		return Client{ID: reply.ID}, nil
	}
	client := Client{ID: reply.ID, Secret: reply.Secret, SecretExpires: reply.SecretExpires}
	if reply.AuthMethod == authPost || reply.AuthMethod == authBasic {
		client.AuthMethod = reply.AuthMethod
	}
	return client, nil
}

const authorizationServer = "its authorization server"

func describeRefusal(status int, code, description string) string {
	switch {
	case code == "":
		return fmt.Sprintf("HTTP %d", status)
	case description == "":
		return quote(code)
	}
	return fmt.Sprintf("%s (%s)", quote(code), quote(description))
}
