package frame

import (
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"

	"perch/shared/access"
	"perch/shared/base/fault"
)

const (
	// unsentField carries an unsent form through the sign-in form.
	unsentField = "form_unsent"
	// maxUnsentBytes leaves room in a reply for a form's fields twice over, escaped.
	maxUnsentBytes = 512 << 10
)

var (
	errOtherSignIn = fault.Forbidden("This form is from another sign-in, so nothing was changed.")
	errSignedOut   = fault.Unauthenticated("Your sign-in has ended, so nothing was changed.")
)

// unsentForm is a form that was turned away for a reason outside it: its
// sign-in has ended, or is in another workspace. The page holds it until the
// person sends it again, so nothing is stored for someone who is not signed in.
type unsentForm struct {
	Reason string
	// Action is empty if the form could not be kept.
	Action string
	// Workspace is the one that the form was filled in for.
	Workspace string
	// Fields is all but the form's token.
	Fields url.Values
}

// Unsent gives the hidden field with which the sign-in form carries an unsent form, if there is one.
func (v View) Unsent() template.HTML {
	form := v.r.unsent
	if form == nil || form.Action == "" {
		return ""
	}
	return hidden(unsentField, url.Values{"action": {form.Action}, "workspace": {form.Workspace}, "fields": {form.Fields.Encode()}}.Encode())
}

// carriedForm returns the form that came with the sign-in form, or nil.
func (r *Request) carriedForm() *unsentForm {
	carried, badForm := url.ParseQuery(r.PostForm.Get(unsentField))
	fields, badFields := url.ParseQuery(carried.Get("fields"))
	if badForm != nil || badFields != nil || !isOwnPath(carried.Get("action")) {
		return nil
	}
	return &unsentForm{Reason: errSignedOut.Error(), Action: carried.Get("action"), Workspace: carried.Get("workspace"), Fields: fields}
}

// turnAway answers a request that guard refuses. A person's form is not lost by that.
func (r *Request) turnAway(refusal error) (Reply, error) {
	if !r.writes() || r.Partial() || r.PostForm.Get(xsrfField) == "" {
		return nil, refusal
	}
	otherWorkspace := r.checkWorkspace()
	switch {
	case fault.Is(refusal, fault.KindUnauthenticated):
		r.holdForm(errSignedOut, http.StatusUnauthorized)
		r.Form.Del("next")
		if from := r.address(); from != r.URL {
			r.Form.Set("next", from.RequestURI())
		}
		r.templates = r.dashboard.templates
		return r.dashboard.signInPage(r)
	case otherWorkspace != nil:
		r.holdForm(otherWorkspace, kindOtherWorkspace.Status())
	case errors.Is(refusal, errOtherSignIn):
		r.holdForm(refusal, http.StatusForbidden)
	default:
		return nil, refusal
	}
	return r.unsentPage(), nil
}

func (r *Request) holdForm(reason error, status int) {
	r.status = status
	r.unsent = &unsentForm{Reason: reason.Error(), Workspace: r.PostForm.Get(workspaceField), Fields: maps.Clone(r.PostForm)}
	for _, name := range []string{xsrfField, idField, workspaceField} {
		r.unsent.Fields.Del(name)
	}
	hasFiles := r.MultipartForm != nil && len(r.MultipartForm.File) > 0
	if !hasFiles && len(r.unsent.Fields.Encode()) <= maxUnsentBytes {
		r.unsent.Action = r.URL.RequestURI()
	}
}

func (r *Request) unsentPage() Page {
	return Page{Template: "unsent", Title: "Form not sent", Data: r.unsent}
}

// resumeUnsent makes signing in lead to the form that the sign-in form carried.
func resumeUnsent(signIn Handler) Handler {
	return func(r *Request) (Reply, error) {
		r.unsent = r.carriedForm()
		reply, err := signIn(r)
		if err != nil || r.unsent == nil {
			return reply, err
		}
		r.unsent.Reason = "You are signed in again."
		return r.unsentPage(), r.identify(access.Read)
	}
}

// ifSignedIn is for signing out, which needs no new sign-in once the old one has ended.
func ifSignedIn(signOut Handler) Handler {
	return func(r *Request) (Reply, error) {
		if fault.Is(r.identify(access.Read), fault.KindUnauthenticated) {
			return Redirect{To: "/login", Notice: "You are signed out."}, nil
		}
		return signOut(r)
	}
}
