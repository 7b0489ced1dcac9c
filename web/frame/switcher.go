package frame

import (
	"net/http"
	"slices"

	"perch/shared/access"
)

// OtherWorkspaces lists those that the signed-in person can switch to.
func (v View) OtherWorkspaces() ([]access.Membership, error) {
	all, err := v.r.dashboard.Access.Memberships(v.r.Context(), v.r.Principal)
	return slices.DeleteFunc(all, func(m access.Membership) bool { return m.Workspace == v.r.Workspace }), err
}

// Missing is the address that was asked for if nothing is there, and otherwise
// "". A link in an alert may be to something in another workspace.
func (v View) Missing() string {
	if v.r.status != http.StatusNotFound || v.r.writes() {
		return ""
	}
	return v.r.URL.RequestURI()
}

func (d *Dashboard) switchWorkspace(r *Request) (Reply, error) {
	err := d.Access.Switch(r.Context(), r.Principal, r.Field("workspace"))
	return Redirect{To: ownPathOr(r.Field("next"), "/")}, err
}
