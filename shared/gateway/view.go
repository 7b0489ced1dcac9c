package gateway

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/gateway/policy"
	"perch/shared/store/table"
)

// View is a set of servers at one moment, as one key sees them. The gateway
// lists the workspace's servers through it, and perch connect the user's.
type View struct {
	// servers are those of all that the caller can reach.
	servers, all []Offer
	grant        policy.Grant
	instructions string
}

// NewView shows the servers of which a grant may allow anything.
func NewView(servers []Offer, grant policy.Grant) View {
	hidden := func(srv Offer) bool { return !grant.Reach(srv.target("")).Listed() }
	return View{servers: slices.DeleteFunc(slices.Clone(servers), hidden), all: servers, grant: grant}
}

// allowedTools returns the server's tools that a grant allows.
func (srv Offer) allowedTools(grant policy.Grant) []*entry {
	return slices.DeleteFunc(slices.Clone(srv.tools.entries), func(e *entry) bool { return !grant.Decide(srv.target(e.name)).Listed() })
}

// ViewOf returns the workspace's servers under a caller's filters, whatever its role.
func (s *Service) ViewOf(ctx context.Context, caller access.Principal) (View, error) {
	servers, c, err := s.offersFor(ctx, caller)
	view := NewView(servers, c.policy.Grant(caller))
	view.instructions = c.instructions
	return view, err
}

// usable returns the workspace's servers that a key may call.
func (s *Service) usable(ctx context.Context, key access.Principal) (View, error) {
	view, err := s.ViewOf(ctx, key)
	if !key.Can(access.Report) {
		view.servers = nil
	}
	return view, err
}

// loadOffers returns all of a workspace's servers with nobody's personal lists, and the settings that they come from.
func (s *Service) loadOffers(ctx context.Context, workspace string) (servers []Offer, c config, err error) {
	err = table.Retry(ctx, func() error {
		if c, err = s.loadConfig(ctx, workspace); err != nil {
			return err
		}
		servers = make([]Offer, len(c.servers))
		urlOf := s.urlOpener(ctx)
		var loads errgroup.Group
		loads.SetLimit(parallelReads)
		for i, r := range c.servers {
			cached, ok := s.offers.Get(r.offerKey())
			servers[i] = Offer{record: r, prepared: cached, urlOf: urlOf}
			if !ok {
				loads.Go(func() (err error) {
					servers[i].prepared, err = s.offerOf(ctx, r)
					return err
				})
			}
		}
		return loads.Wait()
	})
	if err != nil {
		return nil, config{}, err
	}
	return servers, c, nil
}
