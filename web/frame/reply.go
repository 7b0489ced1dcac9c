package frame

import (
	"bytes"
	"cmp"
	"fmt"
	"html/template"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"perch/shared/base/text"
)

// Reply is what a handler answers: a Page, a Fragment, a Redirect or a File.
type Reply interface {
	send(r *Request) error
}

// Page is a template shown in the layout.
type Page struct {
	Template, Title string
	// Data is the template's .Data.
	Data any
	// Live makes the page fetch itself again every 10 s. It has no effect on
	// the answer to a form, which may hold a mistake or a secret.
	Live bool
	// Under is the path of the navigation entry to mark, where the page's own
	// address is not below it.
	Under string
	// Changing is for a page that shows work under way, which its version would
	// miss. Live then builds it for each poll.
	Changing bool
	// Alone leaves out the navigation, for a page that asks one question.
	Alone bool
	// LeavesSite lets the page's form be answered by a redirect to another site.
	// Browsers apply form-action to that redirect, and to each that follows it.
	LeavesSite bool
	etag       string
}

// Fragment is a template sent alone, for htmx to put in a page.
type Fragment struct {
	Template string
	Data     any
}

// Redirect sends the browser to another page.
type Redirect struct {
	To string
	// Notice is shown there once, to say what was done.
	Notice string
}

// File is something for the browser to save.
type File struct {
	Name, ContentType string
	Data              []byte
}

func (f File) send(r *Request) error {
	r.writer.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": f.Name}))
	writeBody(r.writer, r.Request, http.StatusOK, f.ContentType, f.Data)
	return nil
}

// noContent tells htmx to leave the page as it is.
type noContent struct{}

func (noContent) send(r *Request) error {
	r.writer.WriteHeader(http.StatusNoContent)
	return nil
}

func (f Fragment) send(r *Request) error { return r.render(r.templates(), f.Template, f.Data) }

func (to Redirect) send(r *Request) error {
	if to.Notice != "" {
		r.setCookie(noticeCookie, url.QueryEscape(text.Chars(to.Notice, 250)), 60)
	}
	r.writer.Header().Set("Location", to.To)
	r.writer.WriteHeader(http.StatusSeeOther)
	return nil
}

type layoutView struct {
	Page
	Content     template.HTML
	Nav         []navView
	ETag, Theme string
	// Address replaces a form's own in the browser, so that reloading sends nothing again.
	Address                string
	Notice, Success, Error string
	Unsent                 *UnsentForm
	MaxUploadBytes         int
	ToAnswer               int
}

type navView struct {
	NavLink
	Current bool
}

func (p Page) send(r *Request) error {
	if p.LeavesSite {
		r.writer.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "form-action 'self'; ", "", 1))
	}
	var content strings.Builder
	if err := r.templates().ExecuteTemplate(&content, p.Template, r.view(p.Data)); err != nil {
		return fmt.Errorf("render %s: %w", p.Template, err)
	}
	layout := layoutView{Page: p, Content: template.HTML(content.String()), ETag: p.etag, Unsent: r.unsent, MaxUploadBytes: MaxUploadBytes}
	if !p.Alone {
		layout.ToAnswer = r.countToAnswer()
	}
	if r.polling() {
		return r.render(r.dashboard.templates(), "poll", layout)
	}
	if r.writes() {
		layout.Live = false
		layout.Address = r.address().RequestURI()
	}
	layout.Theme = r.cookie(themeCookie)
	layout.Notice = r.dashboard.Notice
	layout.Success = r.takeNotice()
	if r.returned != nil {
		mended, message, err := r.mend(content.String())
		if err != nil {
			return err
		}
		layout.Content, layout.Error, layout.Success = template.HTML(mended), message, r.returned.notice
		if r.Role == "" && strings.Contains(mended, `id="field-error"`) { // on a page this small, once is enough
			layout.Error = ""
		}
	}
	here := cmp.Or(p.Under, r.URL.Path)
	for _, link := range r.dashboard.navFor(r) {
		layout.Nav = append(layout.Nav, navView{NavLink: link, Current: strings.HasPrefix(here+"/", link.Path+"/")})
	}
	return r.render(r.dashboard.templates(), "layout", layout)
}

// render sends nothing unless the whole template succeeds.
func (r *Request) render(templates *template.Template, name string, data any) error {
	var body bytes.Buffer
	if err := templates.ExecuteTemplate(&body, name, r.view(data)); err != nil {
		return fmt.Errorf("render %s: %w", name, err)
	}
	writeBody(r.writer, r.Request, r.status, "text/html; charset=utf-8", body.Bytes())
	return nil
}

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// writeBody compresses for the browser, since API Gateway's HTTP APIs do not.
// A write fails only when the browser has gone.
func writeBody(w http.ResponseWriter, r *http.Request, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Vary", "Accept-Encoding")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.WriteHeader(status)
		_, _ = w.Write(body)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(status)
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(w)
	_, _ = compressor.Write(body)
	_ = compressor.Close()
}
