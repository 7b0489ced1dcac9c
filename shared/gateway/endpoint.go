package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"perch/shared/base/egress"
	"perch/shared/base/fault"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// storedEndpoint is a server's address and headers in its record. Each secret is
// sealed by itself, so that one can be replaced while another cannot be read.
// Service.endpointOf opens it.
type storedEndpoint struct {
	// ClearURL has the whole URL if there is no SealedURL, and else only its origin.
	ClearURL  string               `json:"url"`
	SealedURL vault.Secret[string] `json:"sealed_url,omitzero"`
	// ClearHeaders are those of format 1, until they are sealed, and those of a server that is not stored.
	ClearHeaders  map[string]string               `json:"headers,omitempty"`
	SealedHeaders map[string]vault.Secret[string] `json:"sealed_headers,omitempty"`
}

const urlField = "url"

func (e storedEndpoint) headerNames() []string {
	names := slices.AppendSeq(slices.AppendSeq([]string{}, maps.Keys(e.ClearHeaders)), maps.Keys(e.SealedHeaders))
	slices.Sort(names)
	return names
}

func (e storedEndpoint) equal(other storedEndpoint) bool {
	return e.ClearURL == other.ClearURL && e.SealedURL == other.SealedURL &&
		maps.Equal(e.ClearHeaders, other.ClearHeaders) && maps.Equal(e.SealedHeaders, other.SealedHeaders)
}

// clone returns a copy whose headers can be changed.
func (e storedEndpoint) clone() storedEndpoint {
	clone := storedEndpoint{ClearURL: e.ClearURL, SealedURL: e.SealedURL, ClearHeaders: map[string]string{}, SealedHeaders: map[string]vault.Secret[string]{}}
	maps.Copy(clone.ClearHeaders, e.ClearHeaders)
	maps.Copy(clone.SealedHeaders, e.SealedHeaders)
	return clone
}

// mayHoldSecret is false for an address that is no more than an origin and a usual path.
func mayHoldSecret(address string) bool {
	parsed, err := url.Parse(address)
	return err != nil || parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "" || basePath(parsed) != ""
}

func (r record) urlPlace() vault.Place {
	return vault.Place{Item: serverKey(r.Workspace, r.Name), Field: urlField}
}

// headerPlace names the origin, which is stored in clear, so that a header can be opened for no other.
func (r record) headerPlace(name string) vault.Place {
	origin := ""
	if address, err := url.Parse(r.Endpoint.ClearURL); err == nil {
		origin = upstream.Origin(address)
	}
	return vault.Place{Item: serverKey(r.Workspace, r.Name), Field: name + " for " + origin}
}

// urlOf returns a server's whole URL.
func (s *Service) urlOf(ctx context.Context, r record) (string, error) {
	if r.Endpoint.SealedURL.IsZero() {
		return r.Endpoint.ClearURL, nil
	}
	address, err := r.Endpoint.SealedURL.Open(ctx, s.Vault, r.urlPlace())
	return address, vault.Explain(err, r.nameOfURL())
}

func (s *Service) headerOf(ctx context.Context, r record, name string) (string, error) {
	sealed, found := r.Endpoint.SealedHeaders[name]
	if !found {
		return r.Endpoint.ClearHeaders[name], nil
	}
	value, err := sealed.Open(ctx, s.Vault, r.headerPlace(name))
	return value, vault.Explain(err, r.nameOfHeader(name))
}

// endpointOf returns the way to a server, with its secrets. If one cannot be
// read, the error names it and is vault.IsUnreadable.
func (s *Service) endpointOf(ctx context.Context, r record) (upstream.Endpoint, error) {
	address, err := s.urlOf(ctx, r)
	if err != nil {
		return upstream.Endpoint{}, err
	}
	endpoint := upstream.Endpoint{URL: address, Headers: map[string]string{}}
	for _, name := range r.Endpoint.headerNames() {
		endpoint.Headers[name], err = s.headerOf(ctx, r, name)
		if err != nil {
			return upstream.Endpoint{}, err
		}
	}
	return endpoint, nil
}

// dropSessions ends the idle sessions with a server. One that cannot be opened has none.
func (s *Service) dropSessions(ctx context.Context, r record) {
	if endpoint, err := s.endpointOf(ctx, r); err == nil {
		s.pool.Drop(sessionOwner(r.Workspace, ""), endpoint)
	}
}

// editEndpoint applies an edit's URL and headers. A secret that the edit
// repeats, or leaves out, stays as it is stored.
func (s *Service) editEndpoint(ctx context.Context, r *record, edit Edit) error {
	before := r.Endpoint
	r.Endpoint = before.clone()
	if edit.URL != nil {
		if err := s.editURL(ctx, r, strings.TrimSpace(*edit.URL)); err != nil {
			return err
		}
	}
	for name, value := range edit.Headers {
		if err := s.editHeader(ctx, r, http.CanonicalHeaderKey(strings.TrimSpace(name)), plainSpaces(value)); err != nil {
			return err
		}
	}
	if n := len(r.Endpoint.headerNames()); n > maxHeaders {
		return fault.Invalid("headers", "there are %d headers; the limit is %d", n, maxHeaders)
	}
	if !r.Endpoint.equal(before) {
		r.EndpointVersion++
	}
	return nil
}

func (s *Service) editURL(ctx context.Context, r *record, address string) error {
	was, err := s.urlOf(ctx, *r)
	switch {
	case err != nil && !errors.Is(err, vault.ErrUnreadable):
		return err
	case was == address:
		return nil
	case !sameOrigin(r.Endpoint.ClearURL, address):
		if r.Endpoint.ClearURL != "" {
			r.CatalogName = "" // it is another server now
		}
		r.Endpoint, r.ListedAs = storedEndpoint{}.clone(), nil
	case err == nil && !sameServer(was, address):
		r.ListedAs = nil
	}
	return r.setURL(ctx, s.Vault, address)
}

func (s *Service) editHeader(ctx context.Context, r *record, name, value string) error {
	if value == "" {
		delete(r.Endpoint.ClearHeaders, name)
		delete(r.Endpoint.SealedHeaders, name)
		return nil
	}
	if was, err := s.headerOf(ctx, *r, name); err == nil && was == value {
		return nil
	}
	return r.setHeader(ctx, s.Vault, name, value)
}

func (r *record) setURL(ctx context.Context, v *vault.Vault, address string) (err error) {
	r.Endpoint.ClearURL, r.Endpoint.SealedURL = address, vault.Secret[string]{}
	if mayHoldSecret(address) {
		r.Endpoint.ClearURL = egress.Mask(address)
		r.Endpoint.SealedURL, err = vault.Seal(ctx, v, r.urlPlace(), address)
	}
	return err
}

func (r *record) setHeader(ctx context.Context, v *vault.Vault, name, value string) (err error) {
	delete(r.Endpoint.ClearHeaders, name)
	r.Endpoint.SealedHeaders[name], err = vault.Seal(ctx, v, r.headerPlace(name), value)
	return err
}

// SealServers seals the URL and the headers of a server of format 1.
var SealServers = vault.UpgradeOf(serverKind, sealServers)

func sealServers(ctx context.Context, v *vault.Vault, it table.Item, r record) (table.Item, error) {
	var err error
	before := r.Endpoint
	r.Endpoint = before.clone()
	if before.SealedURL.IsZero() {
		err = r.setURL(ctx, v, before.ClearURL)
	}
	for name, value := range before.ClearHeaders {
		err = fault.First(err, r.setHeader(ctx, v, name, value))
	}
	if err != nil || r.Endpoint.equal(before) {
		return it, err
	}
	return it.With(r), nil
}

func (r record) nameOfURL() string { return "the URL of server " + r.Name }

func (r record) nameOfHeader(name string) string {
	return "the header " + name + " of server " + r.Name
}

func nameServerSecrets(it table.Item) (map[string]string, error) {
	r, err := table.Decode[record](it)
	names := map[string]string{urlField: r.nameOfURL(), r.clientSecretPlace().Field: r.nameOfClientSecret()}
	for name, sealed := range r.Endpoint.SealedHeaders {
		names[sealed.Field] = r.nameOfHeader(name)
	}
	return names, err
}
