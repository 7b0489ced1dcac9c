package v1

// Where Perch serves OAuth. The first two are pages of the dashboard.
const (
	AuthorizePath        = "/authorize"
	DevicePath           = "/device"
	TokenPath            = "/oauth/token"
	RegisterPath         = "/oauth/register"
	RevokePath           = "/oauth/revoke"
	DeviceCodePath       = "/oauth/device_authorization"
	ServerMetadataPath   = "/.well-known/oauth-authorization-server"
	ResourceMetadataPath = "/.well-known/oauth-protected-resource"
)

// ServerMetadata describes Perch as an authorization server (RFC 8414).
type ServerMetadata struct {
	Issuer                  string   `json:"issuer"`
	AuthorizationEndpoint   string   `json:"authorization_endpoint"`
	TokenEndpoint           string   `json:"token_endpoint"`
	RegistrationEndpoint    string   `json:"registration_endpoint"`
	RevocationEndpoint      string   `json:"revocation_endpoint"`
	DeviceEndpoint          string   `json:"device_authorization_endpoint"`
	Scopes                  []string `json:"scopes_supported"`
	ResponseTypes           []string `json:"response_types_supported"`
	ResponseModes           []string `json:"response_modes_supported"`
	GrantTypes              []string `json:"grant_types_supported"`
	ChallengeMethods        []string `json:"code_challenge_methods_supported"`
	TokenAuthMethods        []string `json:"token_endpoint_auth_methods_supported"`
	RevocationAuthMethods   []string `json:"revocation_endpoint_auth_methods_supported"`
	ClientDocumentSupported bool     `json:"client_id_metadata_document_supported"`
	IssuerInResponse        bool     `json:"authorization_response_iss_parameter_supported"`
}

// Tokens is the token endpoint's answer.
type Tokens struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
	RefreshToken string `json:"refresh_token"`
	Scope        string `json:"scope"`
	// LapsesIn is the seconds until the person must have signed in at the
	// provider again. It is left out where there is no provider.
	LapsesIn int `json:"authorization_expires_in,omitempty"`
}

// OAuthError is the body of an OAuth endpoint's refusal.
type OAuthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}
