package oauth

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/felixge/httpsnoop"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
)

// scope is the only one. A token has it whatever its client asked for.
const scope = string(access.Agent)

// noSecret is how every client authenticates. PKCE and rotation take a secret's place.
const noSecret = "none"

func (s *Server) serverMetadata(w http.ResponseWriter, r *http.Request) {
	issuer := s.authorize.Issuer(r)
	writeJSON(w, http.StatusOK, v1.ServerMetadata{
		Issuer:                  issuer,
		AuthorizationEndpoint:   issuer + v1.AuthorizePath,
		TokenEndpoint:           issuer + v1.TokenPath,
		RegistrationEndpoint:    issuer + v1.RegisterPath,
		RevocationEndpoint:      issuer + v1.RevokePath,
		DeviceEndpoint:          issuer + v1.DeviceCodePath,
		Scopes:                  []string{scope},
		ResponseTypes:           []string{"code"},
		ResponseModes:           []string{"query"},
		GrantTypes:              []string{codeGrant, refreshGrant, deviceGrant},
		ChallengeMethods:        []string{"S256"},
		TokenAuthMethods:        []string{noSecret},
		RevocationAuthMethods:   []string{noSecret},
		ClientDocumentSupported: true,
		IssuerInResponse:        true,
	})
}

// resource describes Perch as a protected resource (RFC 9728).
type resource struct {
	Resource      string   `json:"resource"`
	Name          string   `json:"resource_name"`
	Servers       []string `json:"authorization_servers"`
	Scopes        []string `json:"scopes_supported"`
	BearerMethods []string `json:"bearer_methods_supported"`
}

// resourceMetadata names the address that its own was made from, query
// included, since a client compares that with the one that its person typed.
func (s *Server) resourceMetadata(w http.ResponseWriter, r *http.Request) {
	issuer := s.authorize.Issuer(r)
	writeJSON(w, http.StatusOK, resource{
		Resource: issuer + strings.TrimPrefix(r.URL.RequestURI(), v1.ResourceMetadataPath),
		Name:     "Perch", Servers: []string{issuer}, Scopes: []string{scope}, BearerMethods: []string{"header"},
	})
}

// Challenge adds to each 401 of a face the header that leads a client to the metadata.
func (s *Server) Challenge(face http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		face.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				if status == http.StatusUnauthorized {
					w.Header().Set("WWW-Authenticate", s.challenge(r))
				}
				next(status)
			}
		}}), r)
	})
}

func (s *Server) challenge(r *http.Request) string {
	metadata := s.authorize.Issuer(r) + v1.ResourceMetadataPath
	if r.URL.Path == "/mcp" || r.URL.Path == "/mcp/" {
		metadata += r.URL.RequestURI()
	}
	challenge := fmt.Sprintf("Bearer resource_metadata=%q, scope=%q", metadata, scope)
	if access.HeaderProof(r.Header).Secret != "" {
		challenge += `, error="invalid_token"`
	}
	return challenge
}
