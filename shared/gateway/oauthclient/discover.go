package oauthclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"perch/shared/base/egress"
	"perch/shared/gateway/upstream"
)

// ErrNotOffered means that a server publishes no metadata, and so takes only a token that was made elsewhere.
var ErrNotOffered = errors.New("it offers no OAuth")

const (
	// maxIssuers of the authorization servers that a server names are tried.
	maxIssuers = 3
	// MaxScopeBytes bounds all the scopes of a request, which has to fit in a browser's address.
	MaxScopeBytes = 6 << 10
)

// Authority is a server's authorization server, and what to ask it for.
type Authority struct {
	Issuer string `json:"issuer"`
	// Resource is the audience of the tokens (RFC 8707).
	Resource string `json:"resource"`
	// Scopes are those that the server's challenge names, or else its metadata.
	Scopes []string `json:"scopes,omitempty"`

	AuthorizeURL string `json:"authorize_url,omitempty"`
	TokenURL     string `json:"token_url"`
	RegisterURL  string `json:"register_url,omitempty"`
	RevokeURL    string `json:"revoke_url,omitempty"`

	AuthMethods []string `json:"auth_methods,omitempty"`
	PKCE        bool     `json:"pkce,omitempty"`
	// TakesDocuments is set if a client's id may be the address of its metadata document.
	TakesDocuments bool `json:"takes_documents,omitempty"`
	// NamesItself is set if its redirects carry iss (RFC 9207).
	NamesItself bool `json:"names_itself,omitempty"`
	// OfflineAccess is set if it has that scope, without which it may give no refresh token.
	OfflineAccess bool `json:"offline_access,omitempty"`
}

// Discover finds the authorization server of the MCP server at an address. Of
// several, it prefers the one with this issuer.
func (p *Protocol) Discover(ctx context.Context, serverURL string, challenge Challenge, preferredIssuer string) (Authority, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	server, err := url.Parse(serverURL)
	if err != nil {
		return Authority{}, errors.New("its address is not a URL")
	}
	resource, published, err := p.readResource(ctx, server, challenge)
	if err != nil {
		return Authority{}, err
	}
	issuers := resource.AuthorizationServers
	if i := slices.IndexFunc(issuers, func(issuer string) bool { return sameIssuer(issuer, preferredIssuer) }); i > 0 {
		issuers[0], issuers[i] = issuers[i], issuers[0]
	}

	var first error
	for _, issuer := range issuers[:min(len(issuers), maxIssuers)] {
		authority, err := p.readAuthority(ctx, issuer)
		if errors.Is(err, errNoDocument) && !published {
			return Authority{}, ErrNotOffered
		}
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		authority.Resource, authority.Scopes = resource.Resource, challenge.Scopes
		if len(authority.Scopes) == 0 {
			authority.Scopes = Scopes(resource.ScopesSupported...)
		}
		return authority, nil
	}
	return Authority{}, first
}

// readResource reads a server's protected resource metadata (RFC 9728). A server
// of revision 2025-03-26 has published none, and is its own authorization server.
func (p *Protocol) readResource(ctx context.Context, server *url.URL, challenge Challenge) (_ oauthex.ProtectedResourceMetadata, published bool, _ error) {
	const subject, wellKnown = "its OAuth metadata", "/.well-known/oauth-protected-resource"
	origin := upstream.Origin(server)
	addresses := []string{origin + wellKnown + strings.TrimSuffix(server.EscapedPath(), "/"), origin + wellKnown}
	if challenge.MetadataURL != "" {
		addresses = slices.Insert(addresses, 0, challenge.MetadataURL)
	}
	resource, err := firstDocument(ctx, p, subject, addresses, func(r oauthex.ProtectedResourceMetadata) bool { return r.Resource != "" })
	switch {
	case errors.Is(err, errNoDocument) && challenge.MetadataURL == "":
		return oauthex.ProtectedResourceMetadata{Resource: origin + server.EscapedPath(), AuthorizationServers: []string{origin}}, false, nil
	case err != nil:
	case !covers(resource.Resource, server):
		err = fmt.Errorf("%s is for another resource, %s, whose tokens Perch will not send to it", subject, quote(egress.Mask(resource.Resource)))
	case len(resource.AuthorizationServers) == 0:
		err = fmt.Errorf("%s names no authorization server", subject)
	case len(strings.Join(resource.ScopesSupported, " ")) > MaxScopeBytes:
		err = fmt.Errorf("%s names more than %d KiB of scopes", subject, MaxScopeBytes>>10)
	}
	return resource, true, err
}

// covers reports whether a resource is the server's own address, or one above it at the same origin.
func covers(resource string, server *url.URL) bool {
	named, err := url.Parse(resource)
	if err != nil || upstream.Origin(named) != upstream.Origin(server) || named.User != nil || named.Fragment != "" {
		return false
	}
	if named.RawQuery != "" && named.RawQuery != server.RawQuery {
		return false
	}
	return strings.HasPrefix(server.Path+"/", strings.TrimSuffix(named.Path, "/")+"/")
}

// readAuthority reads an authorization server's metadata, by RFC 8414 or OpenID Connect.
func (p *Protocol) readAuthority(ctx context.Context, issuer string) (Authority, error) {
	const subject, oauthPath, openIDPath = "its authorization server's metadata", "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	address, err := url.Parse(issuer)
	if err != nil || address.Host == "" {
		return Authority{}, errors.New("its OAuth metadata names an authorization server that is not a URL")
	}
	origin, path := upstream.Origin(address), strings.TrimSuffix(address.EscapedPath(), "/")
	addresses := []string{origin + oauthPath + path, origin + openIDPath + path, origin + path + openIDPath}
	meta, err := firstDocument(ctx, p, subject, addresses, func(m oauthex.AuthServerMeta) bool { return m.Issuer != "" })
	switch {
	case err != nil:
		return Authority{}, err
	case !sameIssuer(meta.Issuer, issuer):
		return Authority{}, fmt.Errorf("%s names another issuer, %s, than the one that it was read from", subject, quote(egress.Mask(meta.Issuer)))
	case meta.TokenEndpoint == "":
		return Authority{}, fmt.Errorf("%s has no token_endpoint", subject)
	}
	for _, endpoint := range []struct{ name, address string }{
		{name: "authorization_endpoint", address: meta.AuthorizationEndpoint},
		{name: "token_endpoint", address: meta.TokenEndpoint},
		{name: "registration_endpoint", address: meta.RegistrationEndpoint},
		{name: "revocation_endpoint", address: meta.RevocationEndpoint},
	} {
		if endpoint.address == "" {
			continue
		}
		if err := p.guard.Check(ctx, endpoint.name, endpoint.address); err != nil {
			return Authority{}, fmt.Errorf("in %s, %s", subject, err.Error())
		}
	}
	return Authority{
		Issuer: meta.Issuer, AuthorizeURL: meta.AuthorizationEndpoint, TokenURL: meta.TokenEndpoint,
		RegisterURL: meta.RegistrationEndpoint, RevokeURL: meta.RevocationEndpoint,
		AuthMethods:    slices.DeleteFunc([]string{authNone, authPost, authBasic}, func(m string) bool { return !slices.Contains(meta.TokenEndpointAuthMethodsSupported, m) }),
		PKCE:           slices.Contains(meta.CodeChallengeMethodsSupported, "S256"),
		TakesDocuments: meta.ClientIDMetadataDocumentSupported,
		NamesItself:    meta.AuthorizationResponseIssParameterSupported,
		OfflineAccess:  slices.Contains(meta.ScopesSupported, offlineAccess),
	}, nil
}

// sameIssuer overlooks a slash at the end, which some libraries add to a bare origin.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

var errNoDocument = errors.New("is missing, or is not valid JSON")

// firstDocument returns the first document at some addresses that is of the
// wanted kind. Many servers answer any path with a page, which counts as none.
func firstDocument[T any](ctx context.Context, p *Protocol, subject string, addresses []string, wanted func(T) bool) (none T, _ error) {
	var failure error
	for _, address := range slices.Compact(addresses) {
		if err := p.guard.Check(ctx, "the address of "+subject, address); err != nil {
			return none, errors.New(err.Error()) // it is no fault of an admin's field
		}
		var document T
		found, err := p.fetch(ctx, subject, address, &document)
		if found && wanted(document) {
			return document, nil
		}
		failure = cmp.Or(failure, err)
	}
	return none, cmp.Or(failure, fmt.Errorf("%s %w", subject, errNoDocument))
}

// fetch returns an error only where there may be a document that it could not get.
func (p *Protocol) fetch(ctx context.Context, subject, address string, into any) (found bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false, unreachable(subject, err)
	}
	request.Header.Set("Accept", "application/json")
	response, err := p.guard.Client().Do(request)
	if err != nil {
		return false, unreachable(subject, err)
	}
	defer response.Body.Close()
	if passing(response.StatusCode) {
		return false, fmt.Errorf("%s %w: it answered HTTP %d", subject, ErrUnreachable, response.StatusCode)
	}
	found = response.StatusCode == http.StatusOK && readJSON(response, into)
	if !found && ctx.Err() != nil {
		return false, unreachable(subject, ctx.Err())
	}
	return found, nil
}

// passing reports whether a status says that the same request may succeed later.
func passing(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
