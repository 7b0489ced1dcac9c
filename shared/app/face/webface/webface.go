// Package webface wires the domains to the dashboard.
package webface

import (
	"net/http"

	"perch/shared/app"
	"perch/shared/app/face"
	"perch/web/alertpages"
	"perch/web/catalogpages"
	"perch/web/fleetpages"
	"perch/web/frame"
	"perch/web/gatewaypages"
	"perch/web/inboxpages"
	"perch/web/knowledgepages"
	"perch/web/oauthpages"
	"perch/web/settingspages"
)

// Sections returns the sections that both hosts show.
func Sections(a *app.App) []frame.Section {
	return []frame.Section{
		fleetpages.Section(a.Fleet, a.Fixes, a.Traces, a.Access, a.Spend, a.Alerts, a.Sealing),
		inboxpages.Section(a.Ask, a.Fleet),
		alertpages.Section(a.Alerts, a.Fleet, a.Access),
		knowledgepages.Section(a.Knowledge),
		gatewaypages.Section(a.Gateway, a.Access),
		catalogpages.Section(a.Catalog, a.Gateway),
		oauthpages.Section(a.Authorize),
		settingspages.Section(a.Access, a.JobStatus, a.Prices, a.Traces, a.Sealing),
	}
}

// Handler returns the handler of every path that no other face has.
func Handler(a *app.App, sections []frame.Section) (http.Handler, error) {
	pages, err := frame.New(frame.Config{Access: a.Access, Provider: a.Provider, Table: a.Table, PublicURL: a.Settings.PublicURL, Notice: a.Notice, Now: a.Now, Log: a.Log}, sections...)
	if err != nil {
		return nil, err
	}
	return face.UnlessRestoring(a, catchStrays(a, pages)), nil
}
