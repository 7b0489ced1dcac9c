package frame

import (
	"strings"

	"perch/shared/access"
)

// View is the dot of every page and fragment.
type View struct {
	// Data is the handler's own typed view.
	Data any
	r    *Request
}

func (r *Request) view(data any) View { return View{Data: data, r: r} }

// With returns the view around other data, for a template that needs both.
func (v View) With(data any) View { return View{Data: data, r: v.r} }

// Principal is the person signed in, or zero.
func (v View) Principal() access.Principal { return v.r.Principal }

// Admin reports whether the person may see and use the workspace's controls.
func (v View) Admin() bool { return v.r.Can(access.Manage) }

// Acts reports whether the person may stop runs and do a member's other work.
func (v View) Acts() bool { return v.r.Can(access.Act) }

// Operator reports whether the person may do what spans workspaces.
func (v View) Operator() bool { return v.r.Can(access.Operate) }

// XSRF is the value that every write must carry.
func (v View) XSRF() string { return access.XSRF(v.r.token) }

// BaseURL is where agents reach this Perch, with no slash at the end.
func (v View) BaseURL() string { return v.r.BaseURL() }

// BaseURL is the base of the links that pages offer, with no slash at the end.
func (r *Request) BaseURL() string {
	if public := r.dashboard.PublicURL; public != "" {
		return strings.TrimSuffix(public, "/")
	}
	if r.secure() {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// Query returns a value from the page's address.
func (v View) Query(name string) string { return v.r.URL.Query().Get(name) }

// Link returns a link to this page with some names and values of its query
// replaced; an empty value removes one. Unless it sets a cursor, it leads to
// the start of the list.
func (v View) Link(pairs ...string) string {
	address := *v.r.address()
	query := address.Query()
	query.Del("cursor")
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			query.Del(pairs[i])
		}
	}
	address.RawQuery = query.Encode()
	return address.RequestURI()
}
