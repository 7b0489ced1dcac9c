package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"perch/shared/base/urlpath"
	"perch/shared/gateway"
	"perch/shared/gateway/policy"
)

// standing is what one workspace may do with one server, before the gateway's
// filters and the workspace's own servers are taken into account.
type standing struct {
	route
	approved bool
	// listing is the same for the gateway, which makes the decision on a call.
	listing gateway.Listing
}

func (s *Service) standingOf(e Entry, p Policy, g grant, check judge) standing {
	st := standing{route: s.route(e, p, g, check)}
	st.approved = g.Approved && st.remote.origin(g.Secrets) == g.Origin
	st.listing = gateway.Listing{Route: gateway.Route{Name: e.Name}, Aliases: e.Aliases, Approved: st.approved, PackageRefusal: "It lists no package."}
	for _, remote := range e.Remotes {
		st.listing.Addresses = append(st.listing.Addresses, remote.endpoint(st.secrets).URL)
	}

	if len(e.Packages) > 0 {
		refusal, refused := p.refusal(st.approved)
		st.listing.PackageRefusal = s.explain(e.Name, refusal)
		if refused && len(e.Remotes) > 0 && st.nearness() < 0 {
			// Its address is of no use, so what matters is what keeps its package from running.
			st.Verdict = refuse(refusal.Code, "%s", join(st.Reason, "It also has a package.", refusal.Reason))
		}
	}
	if st.Connectable {
		st.listing.Endpoint, st.listing.Secrets = st.endpoint, slices.Collect(maps.Values(st.secrets))
	} else {
		st.listing.Refusal = s.explain(e.Name, st.Verdict)
	}
	if st.Code == NeedsApproval {
		st.listing.Request = new(s.requestFor(e, st.remote))
	}
	return st
}

// explain is a verdict's reason, with the page on which an admin can remove it.
func (s *Service) explain(server string, v Verdict) string {
	if v.Code != NeedsApproval && v.Code != NeedsSecrets {
		return v.Reason
	}
	return fmt.Sprintf("%s Its page is %s", v.Reason, s.pageOf(server))
}

func (s *Service) pageOf(server string) string {
	return s.config.PublicURL + "/catalog/servers/" + urlpath.Segment(server)
}

// standings judges each address as it is written. The entries must be distinct.
func (s *Service) standings(ctx context.Context, workspace string, entries []Entry) ([]standing, error) {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	p, grants, err := s.permissions(ctx, workspace, names...)
	if err != nil {
		return nil, err
	}
	all := make([]standing, len(entries))
	for i, e := range entries {
		all[i] = s.standingOf(e, p, grants[i], s.config.Guard.Glance)
	}
	return all, nil
}

// standingsByName is standings for those of these names that the catalog has,
// by each server's own name.
func (s *Service) standingsByName(ctx context.Context, workspace string, names []string) (map[string]standing, error) {
	entries := map[string]Entry{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		e, _, err := s.entry(ctx, name)
		if err != nil {
			return nil, err
		}
		if e.Name != "" {
			entries[e.Name] = e
		}
	}
	byName := map[string]standing{}
	if len(entries) == 0 {
		return byName, nil
	}
	all, err := s.standings(ctx, workspace, slices.Collect(maps.Values(entries)))
	for _, st := range all {
		byName[st.listing.Name] = st
	}
	return byName, err
}

// verdictFor tells a caller what a call would meet.
func (st standing) verdictFor(view gateway.View) Verdict {
	decision, added := view.Reach(st.listing), view.InGateway(st.listing)
	switch {
	case added && decision.Listed():
		reason := fmt.Sprintf("It is in this workspace's gateway as %s; use that name.", decision.Server)
		return Verdict{Connectable: true, Code: InGateway, Reason: reason}
	case added && decision.Cause == policy.ByCatalog: // the gateway has it under several names
		return Verdict{Code: InGateway, Reason: decision.Reason}
	case decision.Listed() || decision.Cause == policy.ByCatalog:
		return st.Verdict
	}
	return Verdict{Code: Denied, Reason: decision.Reason}
}
