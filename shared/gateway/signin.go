package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"perch/shared/base/fault"
	"perch/shared/gateway/account"
	"perch/shared/gateway/oauthclient"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// SignInSettings say how Perch signs in to a new server that asks for OAuth. Most servers need none.
type SignInSettings struct {
	Account      account.Kind `json:"account,omitempty" enum:"personal,shared,client_credentials" doc:"Whose account its calls use, if it asks for OAuth. By default, each person's own."`
	ClientID     string       `json:"client_id,omitempty" doc:"An OAuth client that you registered, for a service at which Perch cannot register by itself."`
	ClientSecret string       `json:"client_secret,omitempty" doc:"That client's secret. It cannot be read back."`
	Scopes       string       `json:"scopes,omitempty" doc:"Separated by spaces. By default, those that the server names."`
}

// SignInEdit changes SignInSettings. What is nil stays as it is.
type SignInEdit struct {
	Account      *account.Kind `json:"account,omitempty" enum:"personal,shared,client_credentials" doc:"A change disconnects its accounts."`
	ClientID     *string       `json:"client_id,omitempty" doc:"A change disconnects its accounts, and drops the stored secret. Empty lets Perch register by itself."`
	ClientSecret *string       `json:"client_secret,omitempty"`
	Scopes       *string       `json:"scopes,omitempty" doc:"A change disconnects its accounts."`
}

func (in SignInSettings) edit() SignInEdit {
	return SignInEdit{Account: &in.Account, ClientID: &in.ClientID, ClientSecret: &in.ClientSecret, Scopes: &in.Scopes}
}

// storedSignIn is the part of a server's record that is about OAuth.
type storedSignIn struct {
	// Kind is empty for the default.
	Kind         account.Kind         `json:"kind,omitempty"`
	Scopes       string               `json:"scopes,omitempty"`
	ClientID     string               `json:"client_id,omitempty"`
	ClientSecret vault.Secret[string] `json:"client_secret,omitzero"`
	// ClientIssuer is the first authorization server that was found after the client was given.
	ClientIssuer string `json:"client_issuer,omitempty"`
	// Issuer is the authorization server that was found last. Without one, Perch does not sign in.
	Issuer string `json:"issuer,omitempty"`
	// Version counts the edits that have ended the server's accounts.
	Version int `json:"version,omitempty"`
}

// chosen reports whether an admin has said that the server takes OAuth.
func (in storedSignIn) chosen() bool { return in.Kind != "" || in.ClientID != "" }

func (in storedSignIn) kind() account.Kind { return cmp.Or(in.Kind, account.Personal) }

// accountKind is empty for a server that Perch does not sign in to.
func (r record) accountKind() account.Kind {
	if r.SignIn.Issuer == "" {
		return ""
	}
	return r.SignIn.kind()
}

// accountKind is personal for an approved server of the catalog, whether or not it will ask for a sign-in.
func (srv Offer) accountKind() account.Kind {
	if srv.public != nil && srv.public.TakesAccounts() {
		return account.Personal
	}
	return srv.record.accountKind()
}

// takesConnect reports whether someone has to press Connect for the server.
func (srv Offer) takesConnect() bool {
	return srv.accountKind() == account.Personal || srv.accountKind() == account.Shared
}

func (r record) hasFixedToken() bool {
	return slices.ContainsFunc(r.Endpoint.headerNames(), func(name string) bool { return strings.EqualFold(name, "Authorization") })
}

// binding is the account.Server's Binding.
func (srv Offer) binding() string {
	if srv.public != nil {
		return table.Hash(srv.public.URL)
	}
	return strconv.FormatInt(srv.CreatedAt.UnixNano(), 36) + "." + strconv.Itoa(srv.SignIn.Version)
}

// clientSecretPlace names the origin, as a header's does.
func (r record) clientSecretPlace() vault.Place { return r.headerPlace("client secret") }

func (r record) nameOfClientSecret() string { return "the client secret of server " + r.Name }

// signInServer describes a server to package account.
func (s *Service) signInServer(ctx context.Context, srv Offer) (account.Server, error) {
	address, err := s.urlOf(ctx, srv.record)
	if err != nil {
		return account.Server{}, err
	}
	secret, err := srv.SignIn.ClientSecret.Open(ctx, s.Vault, srv.clientSecretPlace())
	return account.Server{
		Workspace: srv.Workspace, Name: srv.Name, URL: address, Binding: srv.binding(), Kind: srv.SignIn.kind(),
		Client: oauthclient.Client{ID: srv.SignIn.ClientID, Secret: secret}, ClientIssuer: srv.SignIn.ClientIssuer,
		Scopes: oauthclient.Scopes(srv.SignIn.Scopes),
	}, vault.Explain(err, srv.nameOfClientSecret())
}

func (e SignInEdit) check() error {
	var errs []error
	if e.Account != nil && *e.Account != "" {
		errs = append(errs, fault.OneOf("account", *e.Account, account.Kinds))
	}
	for _, field := range []struct {
		name  string
		value *string
	}{{name: "client_id", value: e.ClientID}, {name: "client_secret", value: e.ClientSecret}, {name: "scopes", value: e.Scopes}} {
		if field.value == nil {
			continue
		}
		value := plainSpaces(*field.value)
		if control().MatchString(value) {
			errs = append(errs, fault.Invalid(field.name, "%s has a line break or a control character in it", field.name))
		}
		errs = append(errs, fault.MaxBytes(field.name, value, oauthclient.MaxClientBytes), refuseVariable(field.name, field.name, value))
	}
	return fault.First(errs...)
}

// editSignIn applies an edit to r, which has its new URL and headers already. It
// ends the server's accounts unless their tokens are still for the same use.
func (s *Service) editSignIn(ctx context.Context, r *record, before record, edit SignInEdit) error {
	in := before.SignIn
	if !sameOrigin(before.Endpoint.ClearURL, r.Endpoint.ClearURL) {
		in.ClientID, in.ClientSecret, in.ClientIssuer = "", vault.Secret[string]{}, ""
	}
	if edit.Account != nil {
		in.Kind = *edit.Account
	}
	if in.Kind == account.Personal {
		in.Kind = ""
	}
	if edit.Scopes != nil {
		in.Scopes = strings.Join(oauthclient.Scopes(*edit.Scopes), " ")
	}
	if edit.ClientID != nil && plainSpaces(*edit.ClientID) != in.ClientID {
		in.ClientID, in.ClientSecret, in.ClientIssuer = plainSpaces(*edit.ClientID), vault.Secret[string]{}, ""
	}
	if edit.ClientSecret != nil {
		if err := s.editClientSecret(ctx, *r, &in, plainSpaces(*edit.ClientSecret)); err != nil {
			return err
		}
	}

	otherUse := in.Kind != before.SignIn.Kind || in.ClientID != before.SignIn.ClientID || in.Scopes != before.SignIn.Scopes
	switch {
	case in.Kind == account.ClientCredentials && in.ClientID == "":
		return fault.Invalid("client_id", "client_id is required for client credentials, and again when the server's origin changes")
	case in.Kind == account.ClientCredentials && in.ClientSecret.IsZero():
		return fault.Invalid("client_secret", "client_secret is required for client credentials, and again when the client or the server's origin changes")
	case otherUse && in.chosen() && r.hasFixedToken():
		return fault.Invalid("headers", "Perch does not sign in to a server that has an Authorization header; remove the header, by giving it no value")
	}
	moved := r.Endpoint.ClearURL != before.Endpoint.ClearURL || r.Endpoint.SealedURL != before.Endpoint.SealedURL
	if before.SignIn.Issuer != "" && (moved || otherUse || r.hasFixedToken()) {
		in.Issuer = ""
		in.Version++
	}
	if edit.ClientSecret != nil && !in.ClientSecret.IsZero() {
		in.ClientIssuer = in.Issuer // the admin's word that the client is for the one that is there now
	}
	if in != before.SignIn {
		r.EndpointVersion++
	}
	r.SignIn = in
	return nil
}

func (s *Service) editClientSecret(ctx context.Context, r record, in *storedSignIn, secret string) (err error) {
	switch {
	case secret == "":
		in.ClientSecret = vault.Secret[string]{}
		return nil
	case in.ClientID == "":
		return fault.Invalid("client_id", "client_id is required with a client_secret")
	}
	in.ClientSecret, err = vault.Seal(ctx, s.Vault, r.clientSecretPlace(), secret)
	return err
}

// errNeedsAccount is the failure of a request for which nobody has connected an account.
var errNeedsAccount = errors.New("needs an account")

// signInProblem is a 401 from a server whose OAuth Perch cannot use.
type signInProblem struct{ cause error }

func (p signInProblem) Error() string { return p.cause.Error() }

func (p signInProblem) Unwrap() []error { return []error{upstream.ErrNeedsToken, p.cause} }

// maySignIn reports whether a 401 from the server should lead to OAuth. A server
// that rejects the key which an admin gave it needs another key.
func (srv Offer) maySignIn(denial error) bool {
	if srv.hasFixedToken() {
		return false
	}
	return srv.SignIn.chosen() || srv.SignIn.Issuer != "" || !errors.Is(denial, upstream.ErrTokenRejected)
}

// errUnapproved keeps a server that no admin has looked at from sending people to a consent page of its choice.
var errUnapproved = errors.New("people connect accounts only to catalog servers that an admin has approved")

// discover looks for the authorization server of a server that was sent no token,
// and stores what it finds. The failure is errNeedsAccount if Perch can sign in,
// and nil if the server offers no OAuth.
func (s *Service) discover(ctx context.Context, srv Offer, challenge []string) (failure, err error) {
	if srv.public != nil && !srv.public.Approved {
		if oauthclient.ParseChallenge(challenge).MetadataURL == "" {
			return nil, nil
		}
		return signInProblem{cause: errUnapproved}, nil
	}
	server, err := s.signInServer(ctx, srv)
	if err != nil {
		return nil, err
	}
	found, err := s.accounts.Discover(ctx, server, challenge)
	if err != nil {
		return nil, fmt.Errorf("store the sign-in of %s: %w", srv.Name, err)
	}
	unpinned := srv.SignIn.ClientID != "" && srv.SignIn.ClientIssuer == ""
	if srv.public == nil && found.Issuer != "" && (found.Issuer != srv.SignIn.Issuer || unpinned) {
		err = s.update(ctx, srv.Workspace, srv.Name, func(r *record) ([]table.Op, error) {
			if !r.sameEndpoint(srv.record) {
				return nil, nil
			}
			first := r.SignIn.Issuer == ""
			r.SignIn.Issuer = found.Issuer
			if r.SignIn.ClientID != "" {
				r.SignIn.ClientIssuer = cmp.Or(r.SignIn.ClientIssuer, found.Issuer)
			}
			if first && r.accountKind() == account.Personal {
				return s.vetApproved(ctx, *r)
			}
			return nil, nil
		})
	}
	switch {
	case err != nil && !fault.Is(err, fault.KindNotFound):
		return nil, err
	case found.Problem == nil:
		return errNeedsAccount, nil
	case srv.SignIn.Issuer != "" && errors.Is(found.Problem, oauthclient.ErrUnreachable): // which Connect says, if it lasts
		return errNeedsAccount, nil
	case errors.Is(found.Problem, oauthclient.ErrNotOffered) && !srv.SignIn.chosen():
		return nil, nil
	}
	return signInProblem{cause: found.Problem}, nil
}
