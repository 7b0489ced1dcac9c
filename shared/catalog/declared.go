package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
)

// Declared is the catalog's part of a workspace's configuration.
type Declared struct {
	Policy  Policy          `json:"policy,omitempty" enum:"remote,approved,discovery"`
	Servers []DeclaredGrant `json:"servers,omitzero"`
}

// DeclaredGrant is a server's approval and secrets, in a configuration.
type DeclaredGrant struct {
	Name     string            `json:"name"`
	Origin   string            `json:"origin,omitempty" doc:"Where it must be listed. By default, where it was approved, or else where it is now."`
	Approved bool              `json:"approved,omitempty"`
	Secrets  map[string]string `json:"secrets,omitempty"`
}

// Export returns the workspace's policy and grants.
func (s *Service) Export(ctx context.Context, by access.Principal, export *plan.Export) (Declared, error) {
	policy, policyErr := s.Policy(ctx, by.Workspace)
	grants, grantsErr := s.Grants(ctx, by.Workspace)
	declared := Declared{Policy: policy, Servers: []DeclaredGrant{}}
	for _, g := range grants {
		secrets := map[string]string{}
		for _, name := range g.Secrets {
			export.Secret(func(variable string) { secrets[name] = variable }, "catalog", g.Server, name)
		}
		declared.Servers = append(declared.Servers, DeclaredGrant{Name: g.Server, Origin: g.Origin, Approved: g.Approved, Secrets: secrets})
	}
	return declared, fault.First(policyErr, grantsErr)
}

// Plan checks the catalog's part of a configuration, and plans what makes the workspace match it.
func (s *Service) Plan(ctx context.Context, by access.Principal, wanted Declared, p *plan.Plan) error {
	if wanted.Policy != "" {
		was, err := s.Policy(ctx, by.Workspace)
		if err := fault.First(err, fault.OneOf("policy", wanted.Policy, Policies)); err != nil {
			return plan.At("catalog", err)
		}
		p.Edit("catalog", "", was.Settings(), wanted.Policy.Settings(), func(ctx context.Context) error { return s.SetPolicy(ctx, by, wanted.Policy) })
	}
	if wanted.Servers == nil {
		return nil
	}
	named := map[string]bool{}
	for i, want := range wanted.Servers {
		name, err := s.planGrant(ctx, by, want, p)
		if err == nil && named[name] {
			err = fault.Invalid("name", "%s is further up too", name)
		}
		if err != nil {
			return plan.At(plan.Item("catalog.servers", i), err)
		}
		named[name] = true
	}
	grants, err := s.Grants(ctx, by.Workspace)
	for _, g := range grants {
		if !named[g.Server] {
			p.Delete(grantKind, g.Server, func(ctx context.Context) error { return s.Revoke(ctx, by, g.Server) })
		}
	}
	return err
}

// planGrant returns the name under which the grant is stored.
func (s *Service) planGrant(ctx context.Context, by access.Principal, want DeclaredGrant, p *plan.Plan) (string, error) {
	name := strings.TrimSpace(want.Name)
	if !want.Approved && len(want.Secrets) == 0 {
		return "", fault.Invalid("approved", "%.200s is neither approved nor given a secret; add approved: true, or leave it out", name)
	}
	_, grants, err := s.permissions(ctx, by.Workspace, name)
	if err != nil {
		return "", err
	}
	e, unlisted := s.find(ctx, name)
	if unlisted == nil && grants[0].Server == "" && e.Name != name {
		name = e.Name
		_, grants, err = s.permissions(ctx, by.Workspace, name)
		if err != nil {
			return "", err
		}
	}
	old := grants[0]
	origin := cmp.Or(strings.ToLower(want.Origin), old.Listed)
	change, err := want.changeOf(old, origin, p)
	switch {
	case err != nil:
		return "", err
	case want.Approved == old.Approved && origin == old.Listed && len(change.Secrets) == 0:
		return name, nil // even if the server has since moved, or left the catalog
	case unlisted != nil:
		return "", unlisted
	}
	change.URL, err = s.remoteAt(e, old, origin)
	if err != nil {
		return "", err
	}
	g, err := s.changed(e, old, change)
	if err != nil {
		return "", err
	}
	grant := func(ctx context.Context) error {
		_, err := s.Grant(ctx, by, name, change)
		return err
	}
	if old.Server == "" {
		p.Add(grantKind, name, old.settings(), g.settings(), grant)
	} else {
		p.Edit(grantKind, name, old.settings(), g.settings(), grant)
	}
	return name, nil
}

// changeOf returns the change with only the secrets that differ.
func (want DeclaredGrant) changeOf(old grant, origin string, p *plan.Plan) (GrantChange, error) {
	change := GrantChange{Approved: &want.Approved, Secrets: map[string]string{}}
	var stored []string
	if origin == old.Listed {
		stored = old.shown().Secrets
	}
	for _, name := range slices.Sorted(maps.Keys(want.Secrets)) {
		value, isStored := strings.TrimSpace(want.Secrets[name]), slices.Contains(stored, name)
		switch {
		case value == "":
			return change, fault.Invalid("secrets."+name, "the secret %.100s has no value", name)
		case plan.Unfilled(value) && !isStored:
			return change, plan.NothingStored("secrets."+name, value)
		case !plan.Unfilled(value) && (!isStored || value != old.Secrets[name]):
			change.Secrets[name] = value
		}
	}
	for _, name := range stored {
		if _, named := want.Secrets[name]; named {
			continue
		}
		if p.Prune {
			change.Secrets[name] = ""
		} else {
			p.Keep("secret of "+old.Server, name)
		}
	}
	return change, nil
}

// remoteAt returns the URL of the entry's remote at an origin, or "" for the usual one.
func (s *Service) remoteAt(e Entry, old grant, origin string) (string, error) {
	usual, err := s.meant(e, old, "")
	if err != nil || origin == "" || usual.origin(nil) == origin {
		return usual.URL, err
	}
	at := slices.IndexFunc(e.Remotes, func(r Remote) bool { return r.origin(nil) == origin })
	if at < 0 {
		return "", fault.Invalid("origin", "%s is not listed at %.200s. Look at it again before you trust it, and give its present origin", e.Name, origin)
	}
	return e.Remotes[at].URL, nil
}
