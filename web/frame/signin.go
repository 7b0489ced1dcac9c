package frame

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"perch/shared/access"
	"perch/shared/base/fault"
)

const (
	signInCookie = "perch_signin"
	noticeCookie = "perch_notice"
	themeCookie  = "perch_theme" // set by perch.js
)

// identify finds who is signed in. It ignores keys in headers, as the other
// faces ignore cookies.
func (r *Request) identify(need access.Permission) (err error) {
	r.token = r.cookie(signInCookie)
	r.Principal, err = r.dashboard.Access.Authenticate(r.Context(), access.Proof{Kind: access.ViaSignIn, Secret: r.token}, need)
	return err
}

type signInView struct {
	// Next is the page to open afterwards, or "".
	Next string
	// SSO is set if there is a provider.
	SSO bool
}

func (d *Dashboard) signInPage(r *Request) (Reply, error) {
	return Page{Template: "login", Title: "Sign in", Data: signInView{Next: r.Field("next"), SSO: d.Provider != nil}}, nil
}

// isOwnPath reports whether no browser can read an address as another site's.
func isOwnPath(address string) bool {
	return len(address) > 1 && address[0] == '/' && !strings.ContainsAny(address[1:2], `/\ `) &&
		!strings.ContainsFunc(address, unicode.IsControl)
}

func (d *Dashboard) signIn(r *Request) (Reply, error) {
	made, err := d.Access.SignInWithKey(r.Context(), r.PostFormValue("api_key"))
	switch {
	case fault.Is(err, fault.KindUnauthenticated):
		return nil, &fault.Error{Kind: fault.KindUnauthenticated, Field: "api_key", Message: "Invalid API key."}
	case fault.Is(err, fault.KindForbidden):
		return nil, &fault.Error{Kind: fault.KindForbidden, Field: "api_key", Message: "This is an agent key. Signing in needs a viewer or admin key."}
	case err != nil:
		return nil, err
	}
	return r.enter(made, r.Field("next"))
}

func (d *Dashboard) signOut(r *Request) (Reply, error) {
	if err := d.Access.SignOut(r.Context(), r.token); err != nil {
		return nil, err
	}
	return leave(r)
}

// leave clears a sign-in that has ended.
func leave(r *Request) (Reply, error) {
	r.setCookie(signInCookie, "", -1)
	return Redirect{To: "/login", Notice: "You are signed out."}, nil
}

// cookie returns what the browser will hold once it has this answer.
func (r *Request) cookie(name string) string {
	for _, line := range slices.Backward(r.writer.Header().Values("Set-Cookie")) {
		if cookie, err := http.ParseSetCookie(line); err == nil && cookie.Name == name {
			return cookie.Value
		}
	}
	if cookie, err := r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie uses SameSite=Lax so that a link in an alert opens its page
// signed in. No GET changes anything.
func (r *Request) setCookie(name, value string, maxAge int) {
	http.SetCookie(r.writer, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.secure(),
	})
}

// secure reports whether the browser came over https. A Perch with a public
// https address may still be opened on plain loopback.
func (r *Request) secure() bool {
	return r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(r.Header.Get("Origin"), "https:")
}

// takeNotice returns what the last Redirect had to say, once.
func (r *Request) takeNotice() string {
	notice, _ := url.QueryUnescape(r.cookie(noticeCookie)) // a mangled cookie says nothing
	if notice != "" {
		r.setCookie(noticeCookie, "", -1)
	}
	return notice
}
