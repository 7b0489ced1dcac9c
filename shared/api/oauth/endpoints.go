package oauth

import (
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/url"

	"perch/shared/access"
	"perch/shared/access/authorize"
	v1 "perch/shared/api/v1"
)

const (
	codeGrant    = "authorization_code"
	refreshGrant = "refresh_token"
	deviceGrant  = "urn:ietf:params:oauth:grant-type:device_code"

	// pollSeconds is how long a client waits between requests for a device code's tokens.
	pollSeconds = 2
)

// registered is the answer to a registration. It says what Perch stored, which
// may differ from what the client asked for.
type registered struct {
	authorize.Client
	IssuedAt      int64    `json:"client_id_issued_at"`
	AuthMethod    string   `json:"token_endpoint_auth_method"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
	Scope         string   `json:"scope"`
}

func (s *Server) register(r *http.Request) (any, error) {
	var asked authorize.Client
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &asked) != nil {
		return nil, authorize.Refuse(authorize.InvalidClientMetadata, "The body must be a JSON object with redirect_uris, a list of strings, and perhaps a client_name.")
	}
	client, err := s.authorize.Register(r.Context(), asked.Name, asked.RedirectURIs)
	return registered{
		Client: client, IssuedAt: s.authorize.Now().Unix(), AuthMethod: noSecret,
		GrantTypes: []string{codeGrant, refreshGrant, deviceGrant}, ResponseTypes: []string{"code"}, Scope: scope,
	}, err
}

// withForm reads a request's form, and checks what is common to every endpoint that takes one.
func (s *Server) withForm(handle func(*http.Request, url.Values) (any, error)) handler {
	return func(r *http.Request) (any, error) {
		mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a bad one is not the right one
		if mediaType != "application/x-www-form-urlencoded" || r.ParseForm() != nil {
			return nil, authorize.Refuse(authorize.InvalidRequest, "The body must be a form, of type application/x-www-form-urlencoded.")
		}
		form := r.PostForm
		if err := authorize.CheckOnce(form); err != nil {
			return nil, err
		}
		if err := authorize.CheckResources(s.authorize.Issuer(r), form["resource"]); err != nil {
			return nil, err
		}
		// Some libraries send a public client's id as they would send one with a secret.
		if user, _, ok := r.BasicAuth(); ok && form.Get("client_id") == "" {
			id, _ := url.QueryUnescape(user) // a mangled one is as good as none
			form.Set("client_id", id)
		}
		return handle(r, form)
	}
}

func require(form url.Values, names ...string) error {
	for _, name := range names {
		if form.Get(name) == "" {
			return authorize.Refuse(authorize.InvalidRequest, "%s is required.", name)
		}
	}
	return nil
}

func (s *Server) token(r *http.Request, form url.Values) (any, error) {
	tokens, err := s.issue(r, form)
	return v1.Tokens{
		AccessToken: tokens.Access, TokenType: "Bearer", ExpiresIn: int(access.AccessTokenLasts.Seconds()),
		RefreshToken: tokens.Refresh, Scope: scope, LapsesIn: int(tokens.LapsesIn.Seconds()),
	}, err
}

func (s *Server) issue(r *http.Request, form url.Values) (access.Tokens, error) {
	ctx, clientID := r.Context(), form.Get("client_id")
	switch form.Get("grant_type") {
	case codeGrant:
		if err := require(form, "client_id", "code", "code_verifier"); err != nil {
			return access.Tokens{}, err
		}
		return s.authorize.Redeem(ctx, authorize.Redemption{
			ClientID: clientID, Code: form.Get("code"), Verifier: form.Get("code_verifier"), RedirectURI: form.Get("redirect_uri"),
		})
	case refreshGrant:
		if err := require(form, "refresh_token"); err != nil {
			return access.Tokens{}, err
		}
		return s.authorize.Refresh(ctx, access.Refresh{Token: form.Get("refresh_token"), ClientID: clientID, IdempotencyKey: r.Header.Get("Idempotency-Key")})
	case deviceGrant:
		if err := require(form, "client_id", "device_code"); err != nil {
			return access.Tokens{}, err
		}
		return s.authorize.RedeemDevice(ctx, clientID, form.Get("device_code"))
	case "":
		return access.Tokens{}, require(form, "grant_type")
	}
	return access.Tokens{}, authorize.Refuse(authorize.UnsupportedGrantType, "grant_type must be %s, %s or %s. A program with no person behind it uses an API key.", codeGrant, refreshGrant, deviceGrant)
}

type deviceCodes struct {
	DeviceCode      string `json:"device_code"`
	UserCode        string `json:"user_code"`
	Address         string `json:"verification_uri"`
	AddressWithCode string `json:"verification_uri_complete"`
	ExpiresIn       int    `json:"expires_in"`
	Interval        int    `json:"interval"`
}

func (s *Server) startDevice(r *http.Request, form url.Values) (any, error) {
	userCode, deviceCode, err := s.authorize.StartDevice(r.Context(), form.Get("client_id"), form.Get("machine"))
	page := s.authorize.Issuer(r) + v1.DevicePath
	return deviceCodes{
		DeviceCode: deviceCode, UserCode: userCode, Address: page, AddressWithCode: page + "?user_code=" + userCode,
		ExpiresIn: int(authorize.DeviceCodeLasts.Seconds()), Interval: pollSeconds,
	}, err
}

// revoke answers alike whether or not the token worked, as RFC 7009 asks.
func (s *Server) revoke(r *http.Request, form url.Values) (any, error) {
	if err := require(form, "token"); err != nil {
		return nil, err
	}
	return struct{}{}, s.access.RevokeToken(r.Context(), form.Get("token"))
}
