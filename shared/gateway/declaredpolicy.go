package gateway

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
	"perch/shared/gateway/policy"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// DeclaredPolicy is the filters in a workspace's configuration. A map that is nil is left alone.
type DeclaredPolicy struct {
	Servers map[string]policy.Filter `json:"servers,omitzero" doc:"By server name."`
	Keys    map[string]policy.Filter `json:"keys,omitzero" doc:"By label, or by id."`
	People  map[string]policy.Filter `json:"people,omitzero" doc:"By e-mail address."`
}

// storedFilters is a workspace's policy, with the keys and people that its ids stand for.
type storedFilters struct {
	policy.Policy
	callers
}

func (s *Service) loadFilters(ctx context.Context, workspace string) (storedFilters, error) {
	p, _, err := s.loadPolicy(ctx, workspace)
	if err != nil {
		return storedFilters{}, err
	}
	c, err := s.loadCallers(ctx, workspace)
	c.bind(p)
	return storedFilters{Policy: p, callers: c}, err
}

// declared names each filter that is in force, or that waits for its key or person.
func (s storedFilters) declared() DeclaredPolicy {
	d := DeclaredPolicy{Servers: s.Servers, Keys: map[string]policy.Filter{}, People: map[string]policy.Filter{}}
	for id, f := range s.Keys {
		if label, waits := strings.CutPrefix(id, policy.ByLabel); waits {
			d.Keys[label] = f
		}
	}
	for id, f := range s.People {
		if email, waits := strings.CutPrefix(id, policy.ByEmail); waits {
			d.People[email] = f
		}
	}
	for label, ids := range s.keysByLabel {
		differ := slices.ContainsFunc(ids, func(id string) bool { return !reflect.DeepEqual(s.Keys[id], s.Keys[ids[0]]) })
		for _, id := range ids {
			switch f, filtered := s.Keys[id]; {
			case filtered && differ:
				d.Keys[id] = f
			case filtered:
				d.Keys[label] = f
			}
		}
	}
	for email, id := range s.personByEmail {
		if f, filtered := s.People[id]; filtered {
			d.People[email] = f
		}
	}
	return d
}

// ExportPolicy returns the workspace's filters.
func (s *Service) ExportPolicy(ctx context.Context, by access.Principal) (DeclaredPolicy, error) {
	stored, err := s.loadFilters(ctx, by.Workspace)
	return stored.declared(), err
}

// declaredFilter is a filter of a configuration, at one of the places that its name stands for.
type declaredFilter struct {
	filterSlot
	policy.Filter
	path string
}

// place lists the filters of a configuration. A label stands for each key that has it, and is not named by its id.
func (s storedFilters) place(d DeclaredPolicy) (all []declaredFilter) {
	for _, name := range slices.Sorted(maps.Keys(d.Servers)) {
		all = append(all, declaredFilter{filterSlot: serverSlot(strings.TrimSpace(name)), Filter: d.Servers[name], path: "policy.servers." + name})
	}
	for _, name := range slices.Sorted(maps.Keys(d.Keys)) {
		for _, id := range s.keysNamed(name) {
			if _, byID := d.Keys[id]; !byID || id == name {
				all = append(all, declaredFilter{filterSlot: keySlot(id, s.labelOf(id)), Filter: d.Keys[name], path: "policy.keys." + name})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.People)) {
		email := strings.ToLower(strings.TrimSpace(name))
		all = append(all, declaredFilter{filterSlot: personSlot(s.personNamed(email), email), Filter: d.People[name], path: "policy.people." + name})
	}
	return all
}

func (f declaredFilter) label() string { return "filter of " + f.kind }

// PlanFilters checks the filters of a configuration that also has some servers,
// and plans those that are to be added or edited.
func (s *Service) PlanFilters(ctx context.Context, by access.Principal, wanted DeclaredPolicy, servers []NewServer, p *plan.Plan) error {
	stored, err := s.loadFilters(ctx, by.Workspace)
	if err != nil {
		return err
	}
	known, _, err := s.knownTargets(ctx, by)
	if err != nil {
		return err
	}
	c, err := s.loadConfig(ctx, by.Workspace)
	if err != nil {
		return err
	}
	if err := stored.checkFilteredServers(wanted.Servers, c.servers, servers); err != nil {
		return err
	}
	steps, placed := len(p.Steps), map[[2]string]bool{}
	for _, f := range stored.place(wanted) {
		err := s.planFilter(by, stored, f, known, servers, p)
		if err == nil && placed[[2]string{f.kind, f.id}] {
			err = fault.Invalid("", "The %s %s has two filters", f.kind, f.title)
		}
		if err != nil {
			return plan.At(f.path, err)
		}
		placed[[2]string{f.kind, f.id}] = true
	}
	if _, err := putPolicy(table.Item{}, stored.Policy); err != nil {
		return plan.At("policy", err)
	}
	if len(p.Steps) > steps {
		p.FollowUps = append(p.FollowUps, func(ctx context.Context) error { return s.recognise(ctx, by.Workspace) })
	}
	return nil
}

// planFilter also puts the filter among those that are stored.
func (s *Service) planFilter(by access.Principal, stored storedFilters, wanted declaredFilter, known []policy.Target, servers []NewServer, p *plan.Plan) error {
	f, err := wanted.Clean()
	if err != nil || f.Empty() {
		return err
	}
	if err := stored.checkName(wanted.filterSlot, f, p); err != nil {
		return err
	}
	filters := wanted.filters(stored.Policy)
	before, exists := filters[wanted.id]
	if reflect.DeepEqual(before, f) {
		return nil
	}
	// The tools of a new server are not known yet, so none may be taken for a typo of another's.
	unknown := patternsOfNew(servers, known, f)
	passed := policy.Filter{Allow: slices.Concat(before.Allow, unknown.Allow), Deny: slices.Concat(before.Deny, unknown.Deny), Ask: slices.Concat(before.Ask, unknown.Ask)}
	if err := fault.First(wanted.vocabulary(known).Check(f, passed), wanted.vocabulary(nil).Check(unknown, before)); err != nil {
		return err
	}
	filters[wanted.id] = f
	store := func(ctx context.Context) error { return s.storeChecked(ctx, by, wanted.filterSlot, f) }
	if exists {
		p.Edit(wanted.label(), wanted.title, before.Settings(), f.Settings(), store)
	} else {
		p.Add(wanted.label(), wanted.title, before.Settings(), f.Settings(), store)
	}
	return nil
}

// patternsOfNew returns the patterns of f that name a server which is about to be added.
func patternsOfNew(servers []NewServer, known []policy.Target, f policy.Filter) policy.Filter {
	isOld := func(pattern string) bool {
		return !slices.ContainsFunc(servers, func(in NewServer) bool {
			server, _, _ := strings.Cut(pattern, mcp.Separator)
			return strings.EqualFold(server, in.Name) && !slices.ContainsFunc(known, func(t policy.Target) bool { return t.Server == in.Name })
		})
	}
	only := func(patterns []string) []string { return slices.DeleteFunc(slices.Clone(patterns), isOld) }
	return policy.Filter{Allow: only(f.Allow), Deny: only(f.Deny), Ask: only(f.Ask)}
}

// PlanFilterRemovals plans the deletion of the filters that a configuration lacks, or gives no pattern.
func (s *Service) PlanFilterRemovals(ctx context.Context, by access.Principal, wanted DeclaredPolicy, p *plan.Plan) error {
	stored, err := s.loadFilters(ctx, by.Workspace)
	if err != nil {
		return err
	}
	stays := map[[2]string]bool{}
	for _, f := range stored.place(wanted) {
		clean, _ := f.Clean() // PlanFilters has checked it
		stays[[2]string{f.kind, f.id}] = !clean.Empty()
	}
	present := stored.declared()
	if wanted.Servers == nil {
		present.Servers = nil
	}
	if wanted.Keys == nil {
		present.Keys = nil
	}
	if wanted.People == nil {
		present.People = nil
	}
	for _, f := range stored.place(present) {
		if !stays[[2]string{f.kind, f.id}] {
			p.Delete(f.label(), f.title, func(ctx context.Context) error { return s.storeChecked(ctx, by, f.filterSlot, policy.Filter{}) })
		}
	}
	return nil
}
