// Package authorize is how an OAuth client comes to hold a grant: who the client
// is, what it asks for, and the authorization code or device code that a
// person's consent gives it. Grants and their tokens belong to package access.
package authorize

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("authorize", kind.List{
	{Name: "OAuth client", PK: "CLIENT#{id}", SK: "CLIENT", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "authorization code", PK: "CODE#{hash}", SK: "CODE", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "device code", PK: "DEVICE#{code}", SK: "DEVICE", Backup: kind.HostOnly, Retention: kind.Temporary},
})

// Config is what the service needs.
type Config struct {
	Access *access.Service
	Table  table.Table
	// Egress fetches clients' metadata documents.
	Egress    *http.Client
	PublicURL string
	Now       func() time.Time
}

// Service keeps clients, authorization codes and device codes.
type Service struct {
	Config
	documents *lru.Cache[string, cachedClient]
}

// New returns the service.
func New(config Config) *Service {
	documents, _ := lru.New[string, cachedClient](256) // fails only for a size below 1
	return &Service{Config: config, documents: documents}
}

// Error is a refusal with one of OAuth's codes. It is also a fault of KindInvalid.
type Error struct {
	Code, Description string
}

// The codes that Perch gives.
const (
	AccessDenied            = "access_denied"
	AuthorizationPending    = "authorization_pending"
	ExpiredToken            = "expired_token"
	InvalidClient           = "invalid_client"
	InvalidClientMetadata   = "invalid_client_metadata"
	InvalidGrant            = "invalid_grant"
	InvalidRedirectURI      = "invalid_redirect_uri"
	InvalidRequest          = "invalid_request"
	InvalidTarget           = "invalid_target"
	UnsupportedGrantType    = "unsupported_grant_type"
	UnsupportedResponseType = "unsupported_response_type"
)

// Refuse returns an *Error.
func Refuse(code, format string, args ...any) error {
	return &Error{Code: code, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Description }

func (e *Error) Unwrap() error { return fault.Invalid("", "%s", e.Description) }

// asInvalidGrant gives the refusals of package access their code.
func asInvalidGrant(err error) error {
	if refusal, ok := fault.As(err); ok && refusal.Kind == fault.KindUnauthenticated {
		return &Error{Code: InvalidGrant, Description: refusal.Message}
	}
	return err
}

// Issuer is Perch's address, for a request. A Perch with no public address goes
// by the one at which it was reached, since a client insists on that one.
func (s *Service) Issuer(r *http.Request) string {
	if public, err := url.Parse(s.PublicURL); err == nil && public.Host != "" && !isLoopback(public.Hostname()) {
		return s.PublicURL
	}
	if r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + strings.ToLower(r.Host)
	}
	return "http://" + strings.ToLower(r.Host)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// CheckResources refuses a request for a token to anything but this Perch (RFC
// 8707). The MCP endpoint and the routes that do the same are one audience.
func CheckResources(issuer string, resources []string) error {
	for _, resource := range resources {
		address, _, _ := strings.Cut(resource, "?")
		base := strings.TrimSuffix(strings.TrimSuffix(address, "/"), "/mcp")
		if resource != "" && (!strings.EqualFold(base, issuer) || strings.Contains(resource, "#")) {
			return Refuse(InvalidTarget, "The resource '%.200s' is not this Perch, whose MCP endpoint is %s/mcp.", resource, issuer)
		}
	}
	return nil
}

// CheckOnce refuses parameters that come twice, which two readers could take differently.
func CheckOnce(params url.Values) error {
	for name, values := range params {
		if len(values) > 1 && name != "resource" {
			return Refuse(InvalidRequest, "The parameter '%.100s' is given twice.", name)
		}
	}
	return nil
}

// Refresh trades a refresh token for the next tokens.
func (s *Service) Refresh(ctx context.Context, r access.Refresh) (access.Tokens, error) {
	tokens, err := s.Access.Refresh(ctx, r)
	if !fault.Is(err, fault.KindUnauthenticated) {
		return tokens, err
	}
	// A client that is told only of its token would come back with an id that Perch has lost.
	if r.ClientID != "" && !isDocumentURL(r.ClientID) {
		if _, err := s.client(ctx, r.ClientID); err != nil {
			return access.Tokens{}, err
		}
	}
	return access.Tokens{}, asInvalidGrant(err)
}
