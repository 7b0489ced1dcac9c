package webtest

import (
	"net/http"
	"net/url"
	"testing"

	"perch/shared/base/urlpath"
)

// Visitor returns a person, not signed in, whose browser reaches the Perch at
// base over loopback. It follows a redirect to another port there, as to a
// provider or an OAuth client. A redirect to any other host is where its page ends.
func Visitor(t testing.TB, base string) *Person {
	p := Stranger(t, nil)
	p.base, p.client.Transport = base, http.DefaultTransport
	p.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if host := next.URL.Hostname(); next.URL.Scheme != "http" || (host != "127.0.0.1" && host != "localhost") {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return p
}

// StopBefore makes the person follow no redirect to a path.
func (p *Person) StopBefore(path string) {
	p.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path == path {
			return http.ErrUseLastResponse
		}
		return nil
	}
}

// Holding gives the person a sign-in, such as that of an apptest.Person.
func (p *Person) Holding(signIn string) *Person {
	p.t.Helper()
	origin, err := url.Parse(p.base)
	p.must(err)
	p.client.Jar.SetCookies(origin, []*http.Cookie{{Name: "perch_signin", Value: signIn, Path: "/"}})
	return p
}

// Join accepts an invitation, where there is no provider.
func (p *Person) Join(invitationURL string) *Person {
	p.t.Helper()
	if page := p.Open(invitationURL).Submit("/invitation"); page.Status != http.StatusOK {
		p.t.Fatalf("cannot accept the invitation: %s", page.Says("main"))
	}
	return p
}

// Allow presses the button of the consent or device page at an address, and returns where that leads.
func (p *Person) Allow(address string) Page {
	p.t.Helper()
	page := p.Open(address)
	if page.Find("main button.primary").Text() != "Allow" {
		p.t.Fatalf("%s (%d) has no Allow button: %s", page.URL, page.Status, page.Says("body"))
	}
	return page.Submit(page.URL.Path)
}

// Connect connects a Visitor's account on a server whose authorization server asks nothing.
func (p *Person) Connect(server string) {
	p.t.Helper()
	path := "/accounts/" + urlpath.Segment(server)
	p.Open(path).Submit(path+"/connect").Expect(".notice.ok", "Connected")
}
