package frame

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
)

const (
	// unsentField carries an unsent form through the sign-in form.
	unsentField = "form_unsent"
	// maxUnsentBytes leaves room in a reply for a form's fields twice over, escaped.
	maxUnsentBytes = 512 << 10
	// maxCarriedBytes leaves room for the sign-in form's own fields.
	maxCarriedBytes = access.MaxOpenBodyBytes - 8<<10
)

var (
	errOtherSignIn = fault.Forbidden("This form is from another sign-in, so nothing was changed.")
	errSignedOut   = fault.Unauthenticated("Your sign-in has ended, so nothing was changed.")
)

// UnsentForm is a form that was turned away for a reason outside it: its
// sign-in has ended, or is in another workspace. The page holds it until the
// person sends it again, so nothing is stored for someone who is not signed in.
type UnsentForm struct {
	Reason string `json:"-"`
	// Action is empty if the form could not be kept.
	Action string `json:"action"`
	// Workspace is the one that the form was filled in for.
	Workspace string `json:"workspace"`
	// Fields is all but the form's token.
	Fields url.Values `json:"fields"`
}

// Carrier gives the hidden field with which the sign-in form carries the form,
// or nothing if the form is too large for that.
func (f *UnsentForm) Carrier() template.HTML {
	packed := base64.RawURLEncoding.EncodeToString(text.MustJSON(f))
	if f.Action == "" || len(packed) > maxCarriedBytes {
		return ""
	}
	return hidden(unsentField, packed)
}

// Unsent is the form that the page holds, or nil.
func (v View) Unsent() *UnsentForm { return v.r.unsent }

// carriedForm returns the form that came with the sign-in form, or nil.
func (r *Request) carriedForm() *UnsentForm {
	var form UnsentForm
	packed, err := base64.RawURLEncoding.DecodeString(r.PostForm.Get(unsentField))
	if err != nil || json.Unmarshal(packed, &form) != nil || !isOwnPath(form.Action) {
		return nil
	}
	form.Reason = errSignedOut.Error()
	return &form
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
	r.unsent = &UnsentForm{Reason: reason.Error(), Workspace: r.PostForm.Get(workspaceField), Fields: maps.Clone(r.PostForm)}
	for _, name := range []string{xsrfField, idField, workspaceField} {
		r.unsent.Fields.Del(name)
	}
	hasFiles := r.MultipartForm != nil && len(r.MultipartForm.File) > 0
	if !hasFiles && len(r.unsent.Fields.Encode()) <= maxUnsentBytes {
		r.unsent.Action = r.URL.RequestURI()
	}
}

// unsentPage may hold any form, so also one that is answered by a redirect to another site.
func (r *Request) unsentPage() Page {
	return Page{Template: "unsent", Title: "Form not sent", Data: r.unsent, LeavesSite: true}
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
