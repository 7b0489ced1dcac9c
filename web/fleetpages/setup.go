package fleetpages

import (
	"perch/shared/access"
	"perch/shared/fleet"
	"perch/shared/store/paging"
	"perch/web/frame"
)

// setupPage shows key, the agent key just made, unless it is empty.
func setupPage(key string) frame.Page {
	return frame.Page{Template: "setup", Title: "Connect an agent", Under: "/", Data: key}
}

func (p pages) setup(*frame.Request) (frame.Reply, error) { return setupPage(""), nil }

// setupKey makes an agent key and writes it into the snippets, so that the
// admin's own key never has to be given to an agent. A person owns the key that they make.
func (p pages) setupKey(r *frame.Request) (frame.Reply, error) {
	key, err := p.access.OrderKey(r.Context(), r.Principal, access.KeyOrder{Label: "agents", Owner: r.Owner.Email})
	return setupPage(key.Secret), err
}

// arrival names the agent that was seen last, if there is one.
func (p pages) arrival(r *frame.Request) (frame.Reply, error) {
	agents, err := p.fleet.Agents(r.Context(), r.Workspace, fleet.Filter{}, paging.Request{Limit: 1})
	return frame.Fragment{Template: "setup-arrival", Data: agents.Rows}, err
}
