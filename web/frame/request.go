package frame

import (
	"cmp"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/paging"
)

const (
	// MaxUploadBytes is the most that a form's files and text may add up to.
	MaxUploadBytes = 4 << 20
	// MaxFormBytes adds room for their names and headers, and still fits in a Lambda event.
	MaxFormBytes = MaxUploadBytes + 128<<10
	pageSize     = 50
)

// Request is a request with the person behind it. Its form is parsed.
type Request struct {
	*http.Request
	access.Principal
	dashboard *Dashboard
	// templates are those of the route's section.
	templates func() *template.Template
	writer    http.ResponseWriter
	token     string
	status    int
	// returned is set while a form's page is being shown again.
	returned *returned
	// unsent is a form that the page holds for sending again.
	unsent *UnsentForm
}

// Field returns a value of the form or the query, without the space around it.
func (r *Request) Field(name string) string { return strings.TrimSpace(r.FormValue(name)) }

// Fields returns the filled fields whose names have a prefix, by the rest of the name.
func (r *Request) Fields(prefix string) map[string]string {
	values := map[string]string{}
	for field := range r.PostForm {
		if name, ok := strings.CutPrefix(field, prefix); ok && r.Field(field) != "" {
			values[name] = r.Field(field)
		}
	}
	return values
}

// Int returns a field as a whole number, or fallback if it is empty.
func (r *Request) Int(name string, fallback int) (int, error) {
	if r.Field(name) == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(r.Field(name))
	if err != nil {
		return 0, fault.Invalid(name, "%s must be a whole number", name)
	}
	return n, nil
}

// Dollars reads an amount, with or without its sign. It is nil if the field is empty.
func (r *Request) Dollars(name string) (*float64, error) {
	if r.Field(name) == "" {
		return nil, nil
	}
	amount, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimPrefix(r.Field(name), "$")), 64)
	if err != nil {
		return nil, fault.Invalid(name, "%s must be a number of dollars, such as 2.50", name)
	}
	return &amount, nil
}

// Paging returns the part of a list that the address asks for, as the "pager"
// template writes it.
func (r *Request) Paging() paging.Request {
	return paging.Request{Limit: pageSize, Cursor: r.URL.Query().Get("cursor")}
}

// Now is the time by Perch's clock.
func (r *Request) Now() time.Time { return r.dashboard.Now() }

// Partial reports whether htmx sent the request, to replace part of a page.
func (r *Request) Partial() bool { return r.Header.Get("HX-Request") == "true" }

// polling reports whether a live page is asking for its own content again.
func (r *Request) polling() bool { return r.Partial() && r.Header.Get("HX-Target") == "main" }

func (r *Request) writes() bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// address is where the page being shown is found. The answer to a form is the
// page that the form was on.
func (r *Request) address() *url.URL {
	if r.writes() {
		if from, err := url.Parse(r.Referer()); err == nil && isOwnPath(from.RequestURI()) {
			return from
		}
	}
	return r.URL
}

// serve runs a handler, whether or not anyone is signed in, and sends what it returns.
func (d *Dashboard) serve(templates func() *template.Template, handle Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, plain *http.Request) {
		r := &Request{Request: plain, dashboard: d, templates: templates, writer: w, status: http.StatusOK}
		if err := r.accept(); err != nil {
			r.fail(err)
			return
		}
		r.answer(handle)
	})
}

// answer sends what a handler returns.
func (r *Request) answer(handle Handler) {
	reply, err := handle(r)
	if err == nil {
		err = reply.send(r)
	}
	if err != nil {
		r.fail(err)
	}
}

var errTooLarge = fault.TooLarge("", "Nothing was saved: the form is past the limit of %d MiB. Go back, and send less at a time.", MaxUploadBytes>>20)

// RefuseLargeForms lets the dashboard answer a form that is too large, which it
// does without reading it. next would refuse it in JSON.
func RefuseLargeForms(dashboard, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fromPage := strings.Contains(r.Header.Get("Accept"), "text/html") || strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data")
		if fromPage && r.ContentLength > MaxFormBytes {
			dashboard.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// accept refuses a write from another site and reads the form.
func (r *Request) accept() error {
	if r.dashboard.origins.Check(r.Request) != nil {
		return fault.Forbidden("This request came from another site, so nothing was changed.")
	}
	if r.ContentLength > MaxFormBytes {
		return errTooLarge
	}
	r.Body = http.MaxBytesReader(r.writer, r.Body, MaxFormBytes)
	err := r.ParseForm()
	if err == nil && strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		err = r.ParseMultipartForm(MaxFormBytes)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return fault.Invalid("", "The URL or the form cannot be read: %v.", err)
	}
	return nil
}

// guard lets through only those who may use the route.
func guard(route Route) Handler {
	handle := route.handler()
	return func(r *Request) (Reply, error) {
		if r.framed() {
			return nil, fault.Forbidden("Perch cannot be used from inside a frame. Open this page in a tab of its own.")
		}
		err := r.identify(route.Need)
		if route.signedOut != nil && fault.Is(err, fault.KindUnauthenticated) {
			return route.signedOut(r)
		}
		if err != nil {
			return r.turnAway(err)
		}
		if r.writes() && !access.ValidXSRF(r.token, cmp.Or(r.PostFormValue(xsrfField), r.Header.Get("X-XSRF-Token"))) {
			return r.turnAway(errOtherSignIn)
		}
		return handle(r)
	}
}

// framed reports whether the request is from inside a frame, where another page could
// hide what is being done. The content security policy already keeps pages out of one.
func (r *Request) framed() bool {
	return slices.Contains([]string{"iframe", "frame", "fencedframe", "embed", "object"}, r.Header.Get("Sec-Fetch-Dest"))
}

func (d *Dashboard) notFound(r *Request) (Reply, error) {
	if err := r.identify(access.Read); err != nil && !fault.Is(err, fault.KindUnauthenticated) {
		return nil, err
	}
	return nil, fault.NotFound("There is no page at this URL.")
}

type failureView struct {
	Heading, Message string
	// From is the page of the form that failed, if known.
	From string
}

// fail answers with a fault's message, or logs any other error and shows none of it.
func (r *Request) fail(err error) {
	status, message := http.StatusInternalServerError, "The request failed. Perch's log has the cause."
	if refusal, ok := fault.As(err); ok {
		status, message = refusal.Kind.Status(), refusal.Message
	} else if r.Context().Err() == nil {
		r.dashboard.Log.Error("serve page", "route", r.Pattern, "err", err)
	}
	r.returned, r.unsent = nil, nil
	r.status = status
	view := failureView{Heading: http.StatusText(status), Message: message}
	if from := r.address(); from != r.URL {
		view.From = from.RequestURI()
	}
	switch {
	case status == http.StatusUnauthorized && !r.Partial():
		err = Redirect{To: signInURL(r)}.send(r)
	case r.Partial():
		err = r.render(r.templates(), "failure-notice", view)
	default:
		err = Page{Template: "failure", Title: view.Heading, Data: view}.send(r)
	}
	if err != nil {
		r.dashboard.Log.Error("render failure", "route", r.Pattern, "err", err)
		http.Error(r.writer, message, status)
	}
}

// signInURL leads to the sign-in form, and from there back to the page asked for.
func signInURL(r *Request) string {
	if r.writes() || r.URL.RequestURI() == "/" {
		return "/login"
	}
	return "/login?next=" + url.QueryEscape(r.URL.RequestURI())
}
