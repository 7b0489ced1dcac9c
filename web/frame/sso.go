package frame

import (
	"net/url"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/access/oidc"
	"perch/shared/base/fault"
)

const (
	// callbackPath is the redirect URI to register at the provider.
	callbackPath = "/login/callback"

	// attemptCookie holds a visit to the provider, so a stranger's visit stores nothing here.
	attemptCookie = "perch_sso"
	attemptLasts  = 15 * time.Minute
	// maxAttemptBytes keeps the cookie within what browsers store.
	maxAttemptBytes = 4000
)

// visit is a browser's trip to the provider.
type visit struct {
	oidc.Attempt
	// next is the page to open afterwards, and invitation the token being accepted. Either can be empty.
	next, invitation string
}

func (v visit) encode() string {
	return url.Values{"state": {v.State}, "nonce": {v.Nonce}, "verifier": {v.Verifier}, "next": {v.next}, "invitation": {v.invitation}}.Encode()
}

func decodeVisit(cookie string) visit {
	values, _ := url.ParseQuery(cookie) // a mangled cookie matches no state
	return visit{
		Attempt: oidc.Attempt{State: values.Get("state"), Nonce: values.Get("nonce"), Verifier: values.Get("verifier")},
		next:    values.Get("next"), invitation: values.Get("invitation"),
	}
}

var errNoProvider = fault.NotFound("This Perch has no single sign-on.")

func (d *Dashboard) startSSO(r *Request) (Reply, error) {
	if d.Provider == nil {
		return nil, errNoProvider
	}
	// The provider sends the browser back to the public address, so the cookie must be set there.
	base := r.BaseURL()
	if public, err := url.Parse(base); err == nil && !strings.EqualFold(public.Host, r.Host) && r.Field("moved") == "" {
		return Redirect{To: base + r.URL.Path + "?" + url.Values{"next": {r.Field("next")}, "moved": {"1"}}.Encode()}, nil
	}
	return d.sendToProvider(r, visit{next: r.Field("next")}, "")
}

func (d *Dashboard) sendToProvider(r *Request, v visit, email string) (Reply, error) {
	attempt, page, err := d.Provider.Begin(r.Context(), r.BaseURL()+callbackPath, email)
	if err != nil {
		return nil, err
	}
	v.Attempt = attempt
	cookie := v.encode()
	if len(cookie) > maxAttemptBytes {
		return nil, fault.TooLarge("", "The address to return to is too long. Sign in first, then open it again.")
	}
	r.setCookie(attemptCookie, cookie, int(attemptLasts.Seconds()))
	return Redirect{To: page}, nil
}

func (d *Dashboard) finishSSO(r *Request) (Reply, error) {
	if d.Provider == nil {
		return nil, errNoProvider
	}
	v := decodeVisit(r.cookie(attemptCookie))
	r.Form.Set("next", v.next) // for the sign-in page, should this fail
	identity, err := d.Provider.Finish(r.Context(), r.BaseURL()+callbackPath, v.Attempt, r.URL.Query())
	if err != nil {
		return nil, err
	}
	r.setCookie(attemptCookie, "", -1)
	made, err := d.Access.SignInWithProvider(r.Context(), access.Arrival{Identity: identity, Invitation: v.invitation, As: r.Principal, Device: r.device()})
	if err != nil {
		return nil, err
	}
	if v.invitation != "" {
		return r.welcome(made)
	}
	return r.enter(made, v.next)
}
