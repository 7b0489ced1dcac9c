// Package webtest uses the dashboard as a person without JavaScript would: it
// signs in, opens pages and sends their forms. Every page that it opens must
// also keep the rules that hold for all pages.
package webtest

import (
	"bytes"
	"io"
	"log/slog"
	"maps"
	"mime/multipart"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"perch/shared/api/lambdahttp"
	"perch/web/frame"
)

// Markup is text that fails the test wherever a page takes it for HTML.
const Markup = `"'><x-injected onfocus=1>&amp;</textarea></pre></title>`

const origin = "http://localhost"

// Person holds one browser's cookies.
type Person struct {
	t      testing.TB
	client *http.Client
	// base is where paths lead.
	base string
}

// Stranger returns a person who is not signed in. Their requests pass through API Gateway's events.
func Stranger(t testing.TB, dashboard http.Handler) *Person {
	jar, _ := cookiejar.New(nil) // never fails without options
	function := lambdahttp.Handle(dashboard, slog.New(slog.NewTextHandler(t.Output(), nil)))
	hosted := frame.RefuseLargeForms(dashboard, lambdahttp.Serve(function, t.TempDir()))
	return &Person{t: t, base: origin, client: &http.Client{Jar: jar, Transport: direct{hosted}}}
}

// SignIn returns a person who has signed in with a key.
func SignIn(t testing.TB, dashboard http.Handler, key string) *Person {
	t.Helper()
	return Stranger(t, dashboard).SignIn(key)
}

// SignIn signs the person in with a key.
func (p *Person) SignIn(key string) *Person {
	p.t.Helper()
	if page := p.Open("/login").Submit("/login", "api_key", key); page.URL.Path == "/login" {
		p.t.Fatalf("cannot sign in: %s", page.Says("main"))
	}
	return p
}

// As returns a person who holds a sign-in, such as that of an apptest.Person.
func As(t testing.TB, dashboard http.Handler, signIn string) *Person {
	return Stranger(t, dashboard).Holding(signIn)
}

type direct struct{ handler http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	received := httptest.NewRequestWithContext(r.Context(), r.Method, r.URL.RequestURI(), r.Body)
	received.Host, received.Header, received.ContentLength = r.URL.Host, r.Header, r.ContentLength
	reply := httptest.NewRecorder()
	d.handler.ServeHTTP(reply, received)
	response := reply.Result()
	response.Request = r
	return response, nil
}

// Page is where a request ended, after any redirects.
type Page struct {
	*goquery.Document
	Status int
	URL    *url.URL
	Header http.Header
	Source string
	person *Person
}

// Open gets a page, with any headers given as names and values.
func (p *Person) Open(path string, headers ...string) Page {
	p.t.Helper()
	return p.Send(http.MethodGet, path, nil, headers...)
}

// Send makes a request with exactly these fields, so with no token unless they hold one.
func (p *Person) Send(method, path string, fields url.Values, headers ...string) Page {
	p.t.Helper()
	return p.send(method, path, strings.NewReader(fields.Encode()), headers...)
}

func (p *Person) send(method, path string, body io.Reader, headers ...string) Page {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.base+strings.TrimPrefix(path, p.base), body)
	p.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "text/html")
	maps.Copy(request.Header, http.Header(pairs(headers, http.CanonicalHeaderKey)))
	response, err := p.client.Do(request)
	p.must(err)
	defer response.Body.Close()
	source, err := io.ReadAll(response.Body)
	p.must(err)
	page := Page{Status: response.StatusCode, URL: response.Request.URL, Header: response.Header, Source: string(source), person: p}
	page.Document, err = goquery.NewDocumentFromReader(strings.NewReader(page.Source))
	p.must(err)
	if strings.HasPrefix(page.URL.String(), p.base+"/") && page.Header.Get("Content-Disposition") == "" {
		page.checkRules()
	}
	return page
}

func (p *Person) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func pairs(list []string, name func(string) string) url.Values {
	values := url.Values{}
	for i := 0; i < len(list); i += 2 {
		values.Add(name(list[i]), list[i+1])
	}
	return values
}

func (p Page) checkRules() {
	t := p.person.t
	t.Helper()
	for selector, problem := range map[string]string{
		"x-injected": "text became markup",
		"[style], style, script:not([src]), [onclick], [onfocus]": "inline script or style",
		`form[method=post]:not(:has(input[name=form_id]))`:        "a form has no token",
	} {
		if p.Find(selector).Length() > 0 {
			t.Errorf("%s: %s", p.URL.Path, problem)
		}
	}
	if p.Status == http.StatusInternalServerError || strings.Contains(p.Source, "ZgotmplZ") {
		t.Errorf("%s: the page failed to render (status %d)", p.URL.Path, p.Status)
	}
}

// Submit sends the page's POST form for action as it stands, but for the
// fields given as names and values.
func (p Page) Submit(action string, fields ...string) Page {
	p.person.t.Helper()
	values := p.filled(action)
	maps.Copy(values, pairs(fields, strings.Clone))
	return p.person.Send(http.MethodPost, action, values)
}

// Upload sends the page's POST form for action as it stands, with files in a
// field, given as names and contents.
func (p Page) Upload(action, field string, files ...string) Page {
	p.person.t.Helper()
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for name, values := range p.filled(action) {
		p.person.must(parts.WriteField(name, values[0]))
	}
	for file := range slices.Chunk(files, 2) {
		part, err := parts.CreateFormFile(field, file[0])
		p.person.must(err)
		_, err = io.WriteString(part, file[1])
		p.person.must(err)
	}
	p.person.must(parts.Close())
	return p.person.send(http.MethodPost, action, &body, "Content-Type", parts.FormDataContentType())
}

// filled returns what a browser would send of a form.
func (p Page) filled(action string) url.Values {
	p.person.t.Helper()
	form := p.Form(action)
	if form.Length() == 0 {
		p.person.t.Fatalf("%s has no form for %s", p.URL.Path, action)
	}
	values := url.Values{}
	for _, field := range form.Find("input[name], textarea[name], select[name]").EachIter() {
		if !field.Is("[type=checkbox]:not([checked]), [type=radio]:not([checked]), [type=file], [disabled]") {
			values.Add(field.AttrOr("name", ""), valueOf(field))
		}
	}
	return values
}

// Form finds the first POST form for action.
func (p Page) Form(action string) *goquery.Selection {
	return p.Find("form[method=post]").FilterFunction(func(_ int, form *goquery.Selection) bool {
		return form.AttrOr("action", "") == action
	}).First()
}

// Value returns what the first field that matches a selector holds.
func (p Page) Value(selector string) string { return valueOf(p.Find(selector).First()) }

func valueOf(field *goquery.Selection) string {
	switch goquery.NodeName(field) {
	case "textarea":
		return field.Text()
	case "select":
		option := field.Find("option").First().AddSelection(field.Find("option[selected]")).Last()
		return option.AttrOr("value", option.Text())
	}
	if field.Is("[type=checkbox]") {
		return field.AttrOr("value", "on")
	}
	return field.AttrOr("value", "")
}

// Says returns the text of what matches a selector, with single spaces.
func (p Page) Says(selector string) string {
	return strings.Join(p.Each(selector), " ")
}

// Each returns the text of each match, with single spaces.
func (p Page) Each(selector string) []string {
	return p.Find(selector).Map(func(_ int, s *goquery.Selection) string { return strings.Join(strings.Fields(s.Text()), " ") })
}

// Expect fails the test unless what matches a selector says each of texts.
func (p Page) Expect(selector string, texts ...string) Page {
	p.person.t.Helper()
	for _, text := range texts {
		if got := p.Says(selector); !strings.Contains(got, text) {
			p.person.t.Errorf("%s (%d): %s says %q, want %q in it", p.URL.RequestURI(), p.Status, selector, got, text)
		}
	}
	return p
}

// ExpectEach fails the test unless the matches of a selector say exactly texts.
func (p Page) ExpectEach(selector string, texts ...string) {
	p.person.t.Helper()
	if got := p.Each(selector); !slices.Equal(got, texts) {
		p.person.t.Errorf("%s: %s says %q, want %q", p.URL.RequestURI(), selector, got, texts)
	}
}

// ExpectMistake checks that a refused form marks a field, says why, and still holds what was typed.
func (p Page) ExpectMistake(field, typed, why string) {
	p.person.t.Helper()
	marked := `[name="` + field + `"][aria-invalid]`
	p.Expect(marked+" ~ .field-error", why)
	folded := p.Find("details:not([open]) "+marked).Length() > 0
	if p.Value(marked) != typed || p.Status/100 != 4 || folded {
		p.person.t.Errorf("%s holds %q, want %q (status %d, folded away: %t)", field, p.Value(marked), typed, p.Status, folded)
	}
}

// Poll asks for the page again, as a live page does.
func (p Page) Poll() Page {
	return p.person.Open(p.URL.RequestURI(), "HX-Request", "true", "HX-Target", "main", "X-Perch-ETag", p.Value("#etag"))
}

// Follow opens the first link that matches a selector.
func (p Page) Follow(selector string) Page {
	p.person.t.Helper()
	href, ok := p.Find(selector).Attr("href")
	if !ok {
		p.person.t.Fatalf("%s has no link %s", p.URL.Path, selector)
	}
	target, err := p.URL.Parse(href)
	p.person.must(err)
	return p.person.Open(target.RequestURI())
}
