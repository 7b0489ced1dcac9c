package frame

import (
	"errors"
	"fmt"
	"html/template"
	"net/url"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
)

// versionField is the version of what the form showed, where it edits something.
const versionField = "form_version"

// Again is the reply to a form that did something without being saved. It shows
// the route's Back page with what was typed.
type Again struct{ Notice string }

func (Again) send(r *Request) error { return fmt.Errorf("route %s has no Back page", r.Pattern) }

// returned is why a form is being shown again.
type returned struct {
	// Either refusal or notice is set.
	refusal *fault.Error
	notice  string
	// version is what the form sends next. untouched are the fields that someone
	// else changed meanwhile and this person did not, which show their new values.
	version   access.Version
	untouched map[string]string
}

// withBack shows a form's page again after a fault or an Again.
func withBack(handle, back Handler) Handler {
	return func(r *Request) (Reply, error) {
		reply, err := handle(r)
		refusal, refused := fault.As(err)
		again, asked := reply.(Again)
		switch {
		case back == nil:
			return reply, err
		case refused:
			r.status = refusal.Kind.Status()
			r.returned = &returned{refusal: refusal, version: r.Saw}
		case asked && err == nil:
			r.returned = &returned{notice: again.Notice, version: r.Saw}
		default:
			return reply, err
		}
		if stale, ok := errors.AsType[*access.StaleError](err); ok {
			r.returned.version, r.returned.untouched = stale.Current, stale.Untouched
			for name := range stale.Untouched {
				r.Form.Del(name)
			}
		}
		return back(r)
	}
}

// returnedTo reports whether the form that is sent to action is being shown again.
func (r *Request) returnedTo(action string) bool {
	address, err := url.Parse(action)
	return err == nil && r.returned != nil && r.URL.Path == address.Path
}

// Form returns the state of the form that is sent to action.
func (v View) Form(action string) Form {
	return Form{Action: action, Failed: v.r.returnedTo(action), r: v.r}
}

// Form lets a template show a refused form as it was typed.
type Form struct {
	Action string
	// Failed is set if this form was just sent, and not saved.
	Failed bool
	r      *Request
}

// Edits gives the hidden field by which the domain knows a stale form. settings
// describes what the form shows.
func (f Form) Edits(settings access.Settings) template.HTML {
	if f.Failed {
		return hidden(versionField, string(f.r.returned.version))
	}
	return hidden(versionField, string(settings.Version()))
}

// Value is what was typed into a field if the form failed, and otherwise
// initial, if given.
func (f Form) Value(name string, initial ...any) any {
	switch {
	case f.Failed && f.r.Form.Has(name):
		return f.r.FormValue(name)
	case len(initial) > 0 && initial[0] != "":
		return initial[0]
	case f.Failed: // a form for something new, which has come to exist
		return f.r.returned.untouched[name]
	}
	return ""
}

// Chosen reports whether an option or a box was chosen if the form failed, and
// otherwise returns initial.
func (f Form) Chosen(name string, value any, initial bool) bool {
	if !f.Failed {
		return initial
	}
	if current, untouched := f.r.returned.untouched[name]; untouched {
		return initial || current == fmt.Sprint(value) // a form for something new has no initial
	}
	return slices.Contains(f.r.Form[name], fmt.Sprint(value))
}

func (f Form) atFault(name string) bool { return f.Failed && f.r.returned.blames(name) }

func (form *returned) blames(field string) bool {
	return form.refusal != nil && form.refusal.Field == field
}

// Mark gives the attributes of the field at fault, and nothing for any other.
func (f Form) Mark(name string) template.HTMLAttr {
	if !f.atFault(name) {
		return ""
	}
	return `aria-invalid="true" aria-describedby="field-error" autofocus`
}

// Problem gives the message to show below the field at fault, and nothing for any other.
func (f Form) Problem(name string) template.HTML {
	if !f.atFault(name) {
		return ""
	}
	return template.HTML(`<span class="field-error" id="field-error">` + template.HTMLEscapeString(f.r.returned.refusal.Message) + `</span>`)
}
