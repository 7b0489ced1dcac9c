// Package daemonpages is the dashboard's page about the local daemon.
package daemonpages

import (
	"context"
	"embed"

	"perch/shared/access"
	"perch/web/frame"
)

//go:embed templates
var templates embed.FS

// Section returns the page. The daemon supplies what it shows.
func Section(describe func(context.Context) (any, error)) frame.Section {
	return frame.Section{
		Templates: templates,
		Nav:       []frame.NavLink{{Label: "Daemon", Path: "/daemon", Icon: "terminal", Order: 85, Need: access.Operate}},
		Routes: []frame.Route{{Pattern: "GET /daemon", Need: access.Operate, Handle: func(r *frame.Request) (frame.Reply, error) {
			data, err := describe(r.Context())
			return frame.Page{Template: "operator", Title: "Daemon", Data: data, Live: true}, err
		}}},
	}
}
