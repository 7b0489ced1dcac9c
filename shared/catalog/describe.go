package catalog

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/search/index"
)

// Description is all that is known of a server, for one caller.
type Description struct {
	Entry
	Verdict Verdict `json:"verdict"`
	// URL is the one of Remotes that the verdict is about, as listed.
	URL string `json:"url,omitempty"`
	// Secrets are the inputs of that remote. Their values are never shown.
	Secrets  []Secret `json:"secrets,omitempty"`
	Approved bool     `json:"approved"`
	// PackagesAllowed is whether the workspace's policy lets perch connect run the packages.
	PackagesAllowed bool `json:"packages_allowed"`
	// TakesAccounts is whether people may connect their accounts to it, should it ask for a sign-in.
	TakesAccounts bool `json:"-"`
	// Tools are the names of those that the workspace last saw it offer, and the caller may use.
	Tools     []string `json:"tools,omitempty"`
	Untrusted string   `json:"untrusted"`
}

// Secret is an input that an admin can bind.
type Secret struct {
	Input
	Bound bool `json:"bound"`
}

// find returns a server, or a fault that says why the catalog has none of that name.
func (s *Service) find(ctx context.Context, name string) (Entry, error) {
	name = strings.TrimSpace(name)
	if !strings.Contains(name, "/") {
		return Entry{}, fault.NotFound("There is no server named %.200q. A catalog server has a name like io.github.acme/weather, which search_mcp_servers finds.", name)
	}
	e, dropped, err := s.entry(ctx, name)
	switch {
	case err != nil || e.Name != "":
		return e, err
	case dropped != "":
		return e, fault.NotFound("%s is left out of the catalog: %s.", name, dropped)
	}
	// A search for no hits tells whether the index is whole.
	result, err := s.index.Search(ctx, index.Query{})
	if err != nil {
		return e, err
	}
	notice, err := s.use(ctx, result.Partial)
	if err != nil {
		return e, err
	}
	return e, fault.NotFound("%s", join(fmt.Sprintf("The catalog has no server named %.200q; search_mcp_servers finds names.", name), notice))
}

// Describe returns a server by its name, or by that of an entry merged into it.
// It may resolve the server's host name, and connects to nothing.
func (s *Service) Describe(ctx context.Context, caller access.Principal, name string) (Description, error) {
	e, err := s.find(ctx, name)
	if err != nil {
		return Description{}, err
	}
	policy, grants, err := s.permissions(ctx, caller.Workspace, e.Name)
	if err != nil {
		return Description{}, err
	}
	view, err := s.config.Gateway.ViewOf(ctx, caller)
	if err != nil {
		return Description{}, err
	}
	st := s.standingOf(e, policy, grants[0], s.lookUp(ctx))
	d := Description{Entry: e, Verdict: st.verdictFor(view), URL: st.remote.URL, Approved: st.approved, Untrusted: Untrusted}
	d.PackagesAllowed = st.listing.PackageRefusal == "" && d.Verdict.Code != InGateway && d.Verdict.Code != Denied
	d.TakesAccounts = d.Verdict.Code == Ready && st.listing.TakesAccounts()
	for _, input := range st.remote.Accepts() {
		d.Secrets = append(d.Secrets, Secret{input, st.secrets[input.Name] != "" || !grants[0].unreadable[input.Name].IsZero()})
	}
	if chars := utf8.RuneCountInString(e.Description); chars > s.config.MaxChars {
		d.Description = fmt.Sprintf("%s [cut: %d of %d characters are shown]", text.Chars(e.Description, s.config.MaxChars), s.config.MaxChars, chars)
	}
	seen, err := s.seenTools(ctx, caller.Workspace, e.Name)
	for _, tool := range seen {
		if len(d.Tools) < MaxLimit && view.Shows(st.listing, tool) {
			d.Tools = append(d.Tools, tool)
		}
	}
	return d, err
}

// Adoption asks for a catalog server to become one of the workspace's own.
type Adoption struct {
	Name    string            `json:"name,omitempty" doc:"The prefix of its tools' names. By default, made from the server's."`
	Secrets map[string]string `json:"secrets,omitempty" doc:"Added to those that are bound to the server."`
	URL     string            `json:"url,omitempty" doc:"The remote that is meant, as the catalog lists it. Giving it guards against a move since you looked."`
	gateway.SignInSettings
}

// AsOwn returns what the gateway needs to add a server. It is an admin's act,
// so the policy does not apply. From then on the catalog has no say in its address.
func (s *Service) AsOwn(ctx context.Context, workspace, name string, a Adoption) (gateway.NewServer, error) {
	e, err := s.find(ctx, name)
	if err != nil {
		return gateway.NewServer{}, err
	}
	_, grants, err := s.permissions(ctx, workspace, e.Name)
	if err != nil {
		return gateway.NewServer{}, err
	}
	remote, err := s.meant(e, grants[0], a.URL)
	if err != nil {
		return gateway.NewServer{}, err
	}
	if remote.URL == "" {
		return gateway.NewServer{}, fault.Conflict("%s has no address, so the gateway cannot reach it.", e.Name)
	}
	g, err := s.changed(e, grants[0], GrantChange{Secrets: a.Secrets, URL: remote.URL})
	if err != nil {
		return gateway.NewServer{}, err
	}
	if len(g.unreadable) > 0 {
		return gateway.NewServer{}, g.explainUnreadable()
	}
	if required, _ := remote.lacking(g.Secrets); len(required) > 0 {
		return gateway.NewServer{}, fault.Invalid("secrets."+required[0], "%s is required", required[0])
	}
	if a.Name == "" {
		a.Name = gateway.ServerName(ShortName(e.Name))
	}
	to := remote.endpoint(g.Secrets)
	return gateway.NewServer{Name: a.Name, URL: to.URL, Headers: to.Headers, CatalogName: e.Name, SignInSettings: a.SignInSettings}, nil
}
