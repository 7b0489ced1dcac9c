package gatewaypages_test

import (
	"encoding/base64"
	"testing"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

// site is a whole Perch, with an admin signed in to its dashboard.
type site struct {
	*apptest.Perch
	admin *webtest.Person
}

func newSite(t *testing.T) *site {
	p := apptest.Start(t)
	return &site{Perch: p, admin: webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)}
}

var badgeURL = "data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString([]byte(webtest.Badge))
