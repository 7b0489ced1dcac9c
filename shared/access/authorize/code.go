package authorize

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/oauth2"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// CodeLasts is how long an authorization code can be redeemed. Over SSH, a person carries it by hand.
const CodeLasts = 5 * time.Minute

// Request is an authorization request, from a known client with one of its own redirects.
type Request struct {
	Client   Client
	redirect *url.URL

	issuer, state, challenge string
}

var (
	s256Challenge = regexp.MustCompile(`^[\w-]{43}$`)
	codeVerifier  = regexp.MustCompile(`^[\w.~-]+$`)
)

// Read checks the parameters of an authorization request. Beside an error, the
// request is nil if the client or its redirect is at fault, as the browser must then go nowhere.
func (s *Service) Read(ctx context.Context, issuer string, params url.Values) (*Request, error) {
	if err := CheckOnce(params); err != nil {
		return nil, err
	}
	client, err := s.client(ctx, params.Get("client_id"))
	if err != nil {
		return nil, err
	}
	r := &Request{issuer: issuer, state: params.Get("state"), challenge: params.Get("code_challenge")}
	if r.redirect, err = client.redirectFor(params.Get("redirect_uri")); err != nil {
		return nil, err
	}
	r.Client, err = client.onMachine(params.Get("machine"))
	switch {
	case err != nil:
		return r, err
	case params.Get("response_type") != "code":
		return r, Refuse(UnsupportedResponseType, "response_type must be 'code'.")
	case params.Get("code_challenge_method") != "S256" || !s256Challenge.MatchString(r.challenge):
		return r, Refuse(InvalidRequest, "PKCE is required: send a code_challenge, with the code_challenge_method S256.")
	}
	return r, CheckResources(issuer, params["resource"])
}

// Destination is where the code will go: a host, with the scheme if that is an application's.
func (r *Request) Destination() string {
	if r.redirect.Scheme == "https" || r.redirect.Scheme == "http" {
		return r.redirect.Host
	}
	return r.redirect.Scheme + "://" + r.redirect.Host
}

// StaysLocal reports whether the code goes to a program on the browser's own machine.
func (r *Request) StaysLocal() bool { return onLoopback(r.redirect) }

// Refusal returns the address that tells the client of an error.
func (r *Request) Refusal(e *Error) string {
	return r.answer(url.Values{"error": {e.Code}, "error_description": {e.Description}})
}

func (r *Request) answer(params url.Values) string {
	params.Set("iss", r.issuer)
	if r.state != "" {
		params.Set("state", r.state)
	}
	address := *r.redirect
	if address.RawQuery != "" {
		address.RawQuery += "&"
	}
	address.RawQuery += params.Encode()
	return address.String()
}

// code is an authorization code. It is stored under its hash.
type code struct {
	Consent     access.Consent `json:"consent"`
	RedirectURI string         `json:"redirect_uri"`
	Challenge   string         `json:"challenge"`
	Until       time.Time      `json:"until"`
	// GrantID is set once the code is redeemed.
	GrantID string `json:"grant_id,omitempty"`
}

func codeAt(secret string) table.Key { return table.Key{PK: "CODE#" + text.SHA256(secret), SK: "CODE"} }

// Allow records the consent of by, and returns the address that gives the client its code.
func (s *Service) Allow(ctx context.Context, by access.Principal, r *Request) (string, error) {
	consent, err := s.Access.Consent(ctx, by, r.Client.ID, r.Client.Label())
	if err != nil {
		return "", err
	}
	secret := rand.Text() + rand.Text()
	record := code{Consent: consent, RedirectURI: r.redirect.String(), Challenge: r.challenge, Until: s.Now().Add(CodeLasts)}
	item := table.Item{Key: codeAt(secret), Expires: record.Until}
	entry := by.Audit(s.Now(), "allowed client", fmt.Sprintf("%s (%s)", consent.ClientName, r.Destination()))
	err = table.Retry(ctx, func() error {
		return s.Table.Write(ctx, append(r.Client.keep(), table.Put(item.With(record)), entry)...)
	})
	if err != nil {
		return "", fmt.Errorf("store authorization code: %w", err)
	}
	return r.answer(url.Values{"code": {secret}}), nil
}

// Redemption is a request to trade an authorization code for tokens.
type Redemption struct {
	ClientID, Code, Verifier string
	// RedirectURI, unless empty, must be that of the authorization request.
	RedirectURI string
}

// Redeem gives a code's tokens, once. A second use that is otherwise right ends the grant that the first made.
func (s *Service) Redeem(ctx context.Context, r Redemption) (tokens access.Tokens, err error) {
	err = table.Retry(ctx, func() error {
		record, item, err := table.Load[code](ctx, s.Table, codeAt(r.Code))
		if err != nil {
			return fmt.Errorf("load authorization code: %w", err)
		}
		if err := record.check(r, s.Now()); err != nil {
			return err
		}
		if record.GrantID != "" {
			return s.refuseReplay(ctx, record)
		}
		var grant table.Op
		if tokens, grant, err = s.Access.NewGrant(ctx, record.Consent); err != nil {
			return asInvalidGrant(err)
		}
		record.GrantID = tokens.GrantID
		return s.Table.Write(ctx, table.Put(item.With(record)), grant)
	})
	return tokens, err
}

func (c code) check(r Redemption, now time.Time) error {
	redirect, err := url.Parse(r.RedirectURI)
	switch {
	case !now.Before(c.Until):
		return Refuse(InvalidGrant, "This code has expired, or is not one of this Perch's.")
	case r.ClientID != c.Consent.ClientID:
		return Refuse(InvalidGrant, "This code belongs to another client.")
	case r.RedirectURI != "" && (err != nil || redirect.String() != c.RedirectURI):
		return Refuse(InvalidGrant, "redirect_uri is not the one that this code was sent to.")
	case !codeVerifier.MatchString(r.Verifier) || oauth2.S256ChallengeFromVerifier(r.Verifier) != c.Challenge:
		return Refuse(InvalidGrant, "code_verifier does not match the code_challenge.")
	}
	return nil
}

func (s *Service) refuseReplay(ctx context.Context, c code) error {
	err := s.Access.RevokeGrant(ctx, access.System(c.Consent.Workspace, "an authorization code used twice"), c.GrantID)
	if err != nil && !fault.Is(err, fault.KindNotFound) {
		return err
	}
	return Refuse(InvalidGrant, "This code was used before, so Perch has revoked the tokens that it gave.")
}
