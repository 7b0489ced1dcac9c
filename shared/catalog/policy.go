package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// Policy says which of the catalog's servers a workspace's agents may use.
type Policy string

// The policies.
const (
	AllowRemote   Policy = "remote"    // any remote server at a public https address
	ApprovedOnly  Policy = "approved"  // those that an admin has approved
	DiscoveryOnly Policy = "discovery" // none: agents only search and describe
)

// Policies has the default first.
var Policies = []Policy{ApprovedOnly, AllowRemote, DiscoveryOnly}

const maxSecretBytes = 8 << 10

// grant is what a workspace's admins have decided about one server. All of it
// holds for one origin only, which is empty for a server with no address.
type grant struct {
	Server string
	Origin string
	// Listed is Origin with its slots open, as a secret may fill one.
	Listed   string
	Approved bool
	Secrets  map[string]string

	// unreadable are the secrets whose key is missing. If one is part of the origin, Origin is Listed.
	unreadable       map[string]vault.Secret[string]
	unreadableOrigin vault.Secret[string]
}

// Grant is a grant without its secrets' values.
type Grant struct {
	Server   string   `json:"server"`
	Origin   string   `json:"origin,omitempty" doc:"The approval and the secrets hold only while the server is here."`
	Approved bool     `json:"approved"`
	Secrets  []string `json:"secrets" doc:"The names of the secrets that are bound."`
}

func (g grant) shown() Grant {
	return Grant{Server: g.Server, Origin: g.Listed, Approved: g.Approved, Secrets: namesIn(g.Secrets, g.unreadable)}
}

// GrantChange changes a grant. What is nil stays as it is, unless the server
// has moved: nothing carries over to another origin.
type GrantChange struct {
	Approved *bool             `json:"approved,omitempty"`
	Secrets  map[string]string `json:"secrets,omitempty" doc:"Sets these and keeps the others. An empty value removes one."`
	URL      string            `json:"url,omitempty" doc:"The remote that is meant, as the catalog lists it. Giving it guards against a move since you looked."`
}

const grantKind, grantPrefix = "catalog grant", "GRANT#"

func policyKey(workspace string) table.Key {
	return table.Key{PK: workspace + "#CATALOG", SK: "POLICY"}
}

func grantKey(workspace, server string) table.Key {
	return table.Key{PK: policyKey(workspace).PK, SK: grantPrefix + table.Hash(server)}
}

// permissions reads the policy, and the grants of some distinct servers.
func (s *Service) permissions(ctx context.Context, workspace string, servers ...string) (Policy, []grant, error) {
	keys := []table.Key{policyKey(workspace)}
	for _, server := range servers {
		keys = append(keys, grantKey(workspace, server))
	}
	items, err := s.config.Table.Get(ctx, keys...)
	if err != nil {
		return "", nil, fmt.Errorf("read the catalog policy: %w", err)
	}
	grants := make([]grant, len(servers))
	for i := range grants {
		grants[i], err = openGrant(ctx, s.config.Vault, items[i+1])
		if err != nil {
			return "", nil, err
		}
	}
	policy, err := table.Decode[Policy](items[0])
	return cmp.Or(policy, Policies[0]), grants, err
}

// Policy returns the workspace's policy.
func (s *Service) Policy(ctx context.Context, workspace string) (Policy, error) {
	policy, _, err := s.permissions(ctx, workspace)
	return policy, err
}

// SetPolicy takes effect on the next call.
func (s *Service) SetPolicy(ctx context.Context, by access.Principal, policy Policy) error {
	if !slices.Contains(Policies, policy) {
		return fault.Invalid("policy", "policy must be one of %s", fault.Choices(Policies))
	}
	return table.Retry(ctx, func() error {
		was, item, err := table.Load[Policy](ctx, s.config.Table, policyKey(by.Workspace))
		if err != nil {
			return err
		}
		audit, err := by.AuditEdit(s.now(), "set the catalog policy to", string(policy), cmp.Or(was, Policies[0]).Settings(), policy.Settings())
		if err != nil {
			return err
		}
		return s.config.Table.Write(ctx, table.Put(item.With(policy)), audit)
	})
}

// Grants lists the servers that the workspace has approved or bound secrets to.
func (s *Service) Grants(ctx context.Context, workspace string) ([]Grant, error) {
	stored, err := table.Records[storedGrant](ctx, s.config.Table, table.Query{PK: policyKey(workspace).PK, Prefix: grantPrefix})
	grants := make([]Grant, len(stored))
	for i, g := range stored {
		grants[i] = g.shown()
	}
	slices.SortFunc(grants, func(a, b Grant) int { return cmp.Compare(a.Server, b.Server) })
	return grants, err
}

// Grant approves a server or binds secrets to it, at the origin that it has now.
func (s *Service) Grant(ctx context.Context, by access.Principal, name string, change GrantChange) (Grant, error) {
	e, err := s.find(ctx, name)
	if err != nil {
		return Grant{}, err
	}
	var g grant
	err = table.Retry(ctx, func() error {
		var ops []table.Op
		g, ops, err = s.changeGrant(ctx, by, e, change)
		if err != nil {
			return err
		}
		return s.config.Table.Write(ctx, ops...)
	})
	if err != nil {
		return Grant{}, err
	}
	s.config.Gateway.EndStaleAccounts(ctx, by.Workspace, e.Name)
	if g.Approved {
		s.config.Gateway.CloseRequest(ctx, by, s.requestFor(e, s.route(e, AllowRemote, g, s.config.Guard.Glance).remote))
	}
	return g.shown(), nil
}

// changeGrant returns a server's grant after a change, and the conditional writes that store it.
func (s *Service) changeGrant(ctx context.Context, by access.Principal, e Entry, change GrantChange) (grant, []table.Op, error) {
	items, err := s.config.Table.Get(ctx, grantKey(by.Workspace, e.Name))
	if err != nil {
		return grant{}, nil, err
	}
	old, err := openGrant(ctx, s.config.Vault, items[0])
	if err != nil {
		return grant{}, nil, err
	}
	g, err := s.changed(e, old, change)
	if err != nil {
		return grant{}, nil, err
	}
	audit, err := by.AuditEdit(s.now(), "changed the grant of catalog server", e.Name, old.settings(), g.settings())
	if err != nil {
		return grant{}, nil, err
	}
	if !g.Approved && len(g.shown().Secrets) == 0 {
		return g, []table.Op{table.Delete(items[0]), audit}, nil
	}
	item, err := g.sealInto(ctx, s.config.Vault, items[0])
	return g, []table.Op{table.Put(item), audit}, err
}

func (s *Service) changed(e Entry, old grant, change GrantChange) (grant, error) {
	remote, err := s.meant(e, old, change.URL)
	if err != nil {
		return grant{}, err
	}
	g := grant{Server: e.Name, Secrets: map[string]string{}}
	if remote.origin(old.Secrets) == old.Origin {
		g.Approved = old.Approved
		maps.Copy(g.Secrets, old.Secrets)
		g.unreadable, g.unreadableOrigin = maps.Clone(old.unreadable), old.unreadableOrigin
	}
	for name := range change.Secrets {
		delete(g.unreadable, name)
	}
	if err := remote.bind(g.Secrets, change.Secrets); err != nil {
		return grant{}, err
	}
	if change.Approved != nil {
		g.Approved = *change.Approved
	}
	g.Origin, g.Listed = remote.origin(g.Secrets), remote.origin(nil)
	return g, nil
}

// meant picks the remote that an admin's change is for. It is zero if the server has none.
func (s *Service) meant(e Entry, g grant, url string) (Remote, error) {
	if url == "" {
		return s.route(e, AllowRemote, g, s.config.Guard.Glance).remote, nil
	}
	if at := slices.IndexFunc(e.Remotes, func(r Remote) bool { return r.URL == url }); at >= 0 {
		return e.Remotes[at], nil
	}
	return Remote{}, fault.Conflict("%s is no longer listed at that address. Look at it again before you trust it.", e.Name)
}

// bind applies changes to secrets, if the remote takes them.
func (r Remote) bind(secrets, changes map[string]string) error {
	var names []string
	for _, input := range r.Accepts() {
		names = append(names, input.Name)
	}
	for name, value := range changes {
		field, value := "secrets."+name, strings.TrimSpace(value)
		switch {
		case value == "":
			delete(secrets, name)
			continue
		case r.URL == "":
			return fault.Invalid("secrets", "This server has no address. A package gets its secrets from the settings of perch connect.")
		case !slices.Contains(names, name):
			return fault.Invalid("secrets", "This server takes no secret named %.100q. It takes: %s", name, strings.Join(names, ", "))
		case strings.ContainsFunc(value, unicode.IsControl):
			return fault.Invalid(field, "%s has a line break or another control character in it", field)
		}
		if err := fault.MaxBytes(field, value, maxSecretBytes); err != nil {
			return err
		}
		secrets[name] = value
	}
	return nil
}

// Revoke removes a server's approval, secrets and accounts, even if it has left the catalog.
func (s *Service) Revoke(ctx context.Context, by access.Principal, name string) error {
	e, _, err := s.entry(ctx, name)
	if err != nil {
		return err
	}
	ops := []table.Op{table.Remove(grantKey(by.Workspace, name)), by.Audit(s.now(), "withdrew the grant of catalog server", name)}
	if e.Name != "" && e.Name != name {
		ops = append(ops, table.Remove(grantKey(by.Workspace, e.Name)))
	}
	if err := s.config.Table.Write(ctx, ops...); err != nil {
		return err
	}
	s.config.Gateway.EndStaleAccounts(ctx, by.Workspace, cmp.Or(e.Name, name))
	return nil
}
