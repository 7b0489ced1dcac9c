package frame

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"html/template"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
)

// The hidden fields of every POST form.
const (
	xsrfField = "xsrf"
	// idField is random for each form of each page. With the other fields it
	// tells a repeat from a new submission.
	idField = "form_id"
	// workspaceField is the workspace that the form's page showed.
	workspaceField = "form_workspace"
)

// Token is the hidden fields that every POST form needs, whether or not anyone is signed in.
func (v View) Token() template.HTML {
	return v.TokenFor(v.r.Workspace)
}

// TokenFor is Token for a form that was filled in for some workspace.
func (v View) TokenFor(workspace string) template.HTML {
	v.r.markBrowser()
	return hidden(xsrfField, v.XSRF()) + hidden(idField, rand.Text()) + hidden(workspaceField, workspace)
}

// browserCookie tells strangers' browsers apart, as the XSRF value does sign-ins.
// The answer to a stranger's form may be a sign-in, which no other browser should get.
const browserCookie = "perch_browser"

func (r *Request) unmarked() bool { return r.Role == "" && r.cookie(browserCookie) == "" }

func (r *Request) markBrowser() {
	if r.unmarked() {
		r.setCookie(browserCookie, rand.Text(), 0)
	}
}

func hidden(name, value string) template.HTML {
	return template.HTML(`<input type="hidden" name="` + template.HTMLEscapeString(name) + `" value="` + template.HTMLEscapeString(value) + `">`)
}

// handler is what answers a route once its caller has been let in. A form runs
// once, in the workspace that its page showed, and a fault leads back to it.
func (route Route) handler() Handler {
	handle := withBack(func(r *Request) (Reply, error) {
		r.Saw = access.Version(r.PostForm.Get(versionField))
		if err := r.restoreSecrets(); err != nil {
			return nil, err
		}
		return route.Handle(r)
	}, route.Back)
	return answerOnce(func(r *Request) (Reply, error) {
		if err := r.checkWorkspace(); err != nil && !route.AnyWorkspace {
			return r.turnAway(err)
		}
		return handle(r)
	})
}

// checkWorkspace refuses what a page sends after its sign-in has moved to
// another workspace, as it does by a switch in another tab.
func (r *Request) checkWorkspace() error {
	shown := r.Header.Get("X-Perch-Workspace")
	if shown == "" {
		shown = r.PostFormValue(workspaceField)
	}
	if shown == "" || r.Workspace == "" || shown == r.Workspace {
		return nil
	}
	return &fault.Error{Kind: kindOtherWorkspace, Message: fmt.Sprintf(
		"That page showed the workspace “%.63s”, but you are now in “%s”, so nothing was changed.", shown, r.Workspace)}
}

// kindOtherWorkspace has a status of its own, by which perch.js knows it.
const kindOtherWorkspace = fault.Kind(http.StatusPreconditionFailed)

// answerOnce gives a repeated submission the first one's answer. A request
// with no form id, which no page sends, is never taken for a repeat. Nor is that
// of a stranger with no browser cookie, who could be anyone.
func answerOnce(handle Handler) Handler {
	return func(r *Request) (Reply, error) {
		if !r.writes() || r.PostFormValue(idField) == "" || r.unmarked() {
			return handle(r)
		}
		submission, err := r.digest()
		if err != nil {
			return nil, err
		}
		return r.dashboard.answers.Do(r.Context(), submission, func() (*recording, bool) {
			answer := r.record(handle)
			return answer, answer.final(r.Role != "")
		})
	}
}

// digest stands for all that a form sent.
func (r *Request) digest() (string, error) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q", r.cookie(browserCookie), r.Method, r.URL.RequestURI(), r.PostForm.Encode())
	if r.MultipartForm == nil {
		return string(sum.Sum(nil)), nil
	}
	for _, field := range slices.Sorted(maps.Keys(r.MultipartForm.File)) {
		for _, file := range r.MultipartForm.File[field] {
			fmt.Fprintf(sum, "%q %q %d:", field, file.Filename, file.Size)
			if err := copyFile(sum, file); err != nil {
				return "", fmt.Errorf("read upload: %w", err)
			}
		}
	}
	return string(sum.Sum(nil)), nil
}

func copyFile(to io.Writer, file *multipart.FileHeader) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}

// recording is a whole answer, which can be stored and sent any number of times.
type recording struct {
	Status  int         `json:"status"`
	Headers http.Header `json:"headers"`
	Body    string      `json:"body"`
}

// record answers the request into a recording, uncompressed.
func (r *Request) record(handle Handler) *recording {
	answer := &recording{Status: http.StatusOK, Headers: r.writer.Header().Clone()}
	recorded := *r
	recorded.Request = r.Clone(r.Context())
	recorded.Header.Del("Accept-Encoding")
	recorded.writer = answer
	recorded.answer(handle)
	return answer
}

// final reports whether a repeat should get this answer. It should not if the
// answer says that nothing was tried. A stranger's refusal is not kept either,
// so that strangers cannot fill the table.
func (a *recording) final(signedIn bool) bool {
	switch a.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, kindOtherWorkspace.Status():
		return false
	}
	return signedIn || a.Status < http.StatusBadRequest
}

func (a *recording) Header() http.Header { return a.Headers }

func (a *recording) WriteHeader(status int) { a.Status = status }

func (a *recording) Write(body []byte) (int, error) {
	a.Body += string(body)
	return len(body), nil
}

func (a *recording) send(r *Request) error {
	maps.Copy(r.writer.Header(), a.Headers)
	if a.Body == "" {
		r.writer.WriteHeader(a.Status)
		return nil
	}
	writeBody(r.writer, r.Request, a.Status, a.Headers.Get("Content-Type"), []byte(a.Body))
	return nil
}
