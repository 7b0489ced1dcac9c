package web

import (
	"context"

	"perch/shared/access"
)

// Operator is the page of the local daemon, which supplies what it shows.
func Operator(describe func(context.Context) (any, error)) Section {
	return Section{
		Nav: []NavLink{{Label: "Daemon", Path: "/daemon", Icon: "terminal", Order: 85, Need: access.Operate}},
		Routes: []Route{{Pattern: "GET /daemon", Need: access.Operate, Handle: func(r *Request) (Reply, error) {
			data, err := describe(r.Context())
			return Page{Template: "operator", Title: "Daemon", Data: data, Live: true}, err
		}}},
	}
}
