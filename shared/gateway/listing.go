package gateway

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
)

// Listing is a catalog server as one workspace has it.
type Listing struct {
	// Route has no address if there is a Refusal.
	Route
	// Aliases are its other names in the catalog.
	Aliases []string
	// Addresses are all that it is listed at, by which it is recognised among the workspace's own servers.
	Addresses []string
	// Refusal is why Perch will not connect to it, and PackageRefusal why perch
	// connect may not run a package of it. Each is empty if nothing is in the way.
	Refusal, PackageRefusal string
	// Approved is set if an admin has approved it at this address.
	Approved bool
	// Request is set if what it lacks is that approval, for which a call then asks.
	Request *ServerRequest
	// Tools are the names that it last listed. Only Directory.Known gives them.
	Tools []string
}

func (l Listing) names() []string { return append([]string{l.Name}, l.Aliases...) }

// TakesAccounts reports whether people may connect their accounts to it, should it ask for a sign-in.
func (l Listing) TakesAccounts() bool {
	return l.Approved && l.Refusal == "" && !l.offer().hasFixedToken()
}

// asPackage is the listing for a call that perch connect makes.
func (l Listing) asPackage() Listing {
	l.Refusal = l.PackageRefusal
	return l
}

// usable is the listing by whichever way is open: its address or a package.
func (l Listing) usable() Listing {
	if l.PackageRefusal == "" {
		return l.asPackage()
	}
	return l
}

// offer has no lists, as a catalog server is asked for them each time.
func (l Listing) offer() Offer {
	endpoint := storedEndpoint{ClearURL: l.URL, ClearHeaders: l.Headers}
	return Offer{record: record{Name: l.Name, Endpoint: endpoint}, prepared: &prepared{}, aliases: l.Aliases, public: &l}
}

// targets returns the server as a whole, and then each tool that it is known to have.
func (l Listing) targets() []policy.Target {
	srv := l.usable().offer()
	all := []policy.Target{srv.target("")}
	for _, tool := range l.Tools {
		all = append(all, srv.target(tool))
	}
	return all
}

// knownListings returns the catalog servers that a workspace's admins have
// approved, bound secrets to or named in a filter.
func (s *Service) knownListings(ctx context.Context, workspace string, p policy.Policy, more ...string) ([]Listing, error) {
	if s.catalog == nil {
		return nil, nil
	}
	named := slices.DeleteFunc(append(p.NamedServers(), more...), func(name string) bool { return !strings.Contains(name, "/") })
	return s.catalog.Known(ctx, workspace, named)
}

// copiesOf returns the workspace's own servers that are the listed one: those
// that were added from its entry, and those at one of its addresses. One
// at its origin whose URL cannot be read counts too, so that its filter still holds.
func (v View) copiesOf(l Listing) (copies []Offer) {
	for _, srv := range v.all {
		if isCopy, err := srv.isCopyOf(l, srv.urlOf); isCopy || err != nil {
			copies = append(copies, srv)
		}
	}
	return copies
}

// sameServer overlooks what tells one server's transports apart, and parameters
// that only one address has, such as a key.
func sameServer(a, b string) bool {
	first, errA := url.Parse(a)
	second, errB := url.Parse(b)
	if errA != nil || errB != nil || upstream.Origin(first) != upstream.Origin(second) || basePath(first) != basePath(second) {
		return false
	}
	theirs := second.Query()
	for name, values := range first.Query() {
		if theirs.Has(name) && !slices.Equal(values, theirs[name]) {
			return false
		}
	}
	return true
}

func basePath(address *url.URL) string {
	path := strings.TrimRight(address.Path, "/")
	return strings.TrimSuffix(strings.TrimSuffix(path, "/sse"), "/mcp")
}

// resolve returns the server that a catalog name stands for. Once the gateway
// has that server, the name leads there, and so to its filter, its hold and its
// switch: the catalog is no second way in.
func (v View) resolve(l Listing) Offer {
	copies := v.copiesOf(l)
	if len(copies) == 0 {
		return l.offer()
	}
	var open []string
	chosen := 0
	for i := range copies {
		copies[i].aliases = l.names()
		if v.grant.Reach(copies[i].target("")).Listed() {
			open = append(open, copies[i].Name)
			chosen = i
		}
	}
	if len(open) > 1 {
		l.Request = nil
		l.Refusal = fmt.Sprintf("The gateway has it as %s; use one of those names.", strings.Join(open, " and "))
		return l.offer()
	}
	return copies[chosen]
}

// Reach decides whether the caller could use some tool of a catalog server. If
// the gateway has that server, the decision names it as the gateway does.
func (v View) Reach(l Listing) policy.Decision { return v.grant.Reach(v.resolve(l).target("")) }

// InGateway reports whether a catalog server is one of the workspace's own.
func (v View) InGateway(l Listing) bool { return len(v.copiesOf(l)) > 0 }

// Shows reports whether a tool that a catalog server has listed may be named to
// the caller. The tools of a server that the gateway has are the gateway's to show.
func (v View) Shows(l Listing, tool string) bool {
	return !v.InGateway(l) && v.grant.Decide(l.usable().offer().target(tool)).Listed()
}
