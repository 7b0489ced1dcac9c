package fleetpages

import (
	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/shared/trace"
	"perch/web/frame"
)

type setupView struct {
	// Key is the agent key just made, or empty.
	Key    string
	Unread []trace.Unread
}

func (p pages) setupPage(r *frame.Request, key string) (frame.Page, error) {
	unread, err := p.traces.Unread(r.Context(), r.Workspace)
	return frame.Page{Template: "setup", Title: "Connect an agent", Under: "/", Data: setupView{Key: key, Unread: unread}}, err
}

func (p pages) setup(r *frame.Request) (frame.Reply, error) { return p.setupPage(r, "") }

// setupKey makes an agent key and writes it into the snippets, so that the
// admin's own key never has to be given to an agent. A person owns the key that they make.
func (p pages) setupKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.OrderKey(r.Context(), r.Principal, access.KeyOrder{Label: "agents", Owner: r.Owner.Email})
	if err != nil {
		return nil, err
	}
	return p.setupPage(r, key.Secret)
}

type arrivalView struct {
	// Agents has the one that was seen last, if there is one.
	Agents []fleet.AgentView
	Unread []trace.Unread
}

// arrival says what has come since the page was opened.
func (p pages) arrival(r *frame.Request) (frame.Reply, error) {
	agents, err := p.fleet.Agents(r.Context(), r.Workspace, fleet.Filter{}, paging.Request{Limit: 1})
	if err != nil {
		return nil, err
	}
	unread, err := p.traces.Unread(r.Context(), r.Workspace)
	return frame.Fragment{Template: "setup-arrival", Data: arrivalView{Agents: agents.Rows, Unread: unread}}, err
}
