package alert

import (
	"context"

	"golang.org/x/sync/errgroup"

	"perch/shared/access"
	"perch/shared/base/fault"
)

// Rules lists the rules that a principal may see, newest first.
func (s *Service) Rules(ctx context.Context, by access.Principal) ([]Rule, error) {
	rules, _, err := s.read(ctx, by.Workspace)
	if err != nil {
		return nil, err
	}
	shown := []Rule{}
	for _, r := range rules {
		if r.visibleTo(by) {
			shown = append(shown, s.forShowing(ctx, by.Workspace, r))
		}
	}
	return shown, s.describe(ctx, by.Workspace, shown)
}

// Rule returns one rule.
func (s *Service) Rule(ctx context.Context, by access.Principal, id string) (Rule, error) {
	rules, _, err := s.read(ctx, by.Workspace)
	if err != nil {
		return Rule{}, err
	}
	r, found := rules.find(id)
	if !found || !r.visibleTo(by) {
		return Rule{}, errNoRule
	}
	return s.show(ctx, by.Workspace, r)
}

// show returns a rule as it leaves this package.
func (s *Service) show(ctx context.Context, workspace string, r Rule) (Rule, error) {
	shown := []Rule{s.forShowing(ctx, workspace, r)}
	err := s.describe(ctx, workspace, shown)
	return shown[0], err
}

// describe fills in what has become of the agents and the owners of rules.
func (s *Service) describe(ctx context.Context, workspace string, rules []Rule) error {
	return fault.First(s.nameAgents(ctx, workspace, rules), s.nameOwners(ctx, workspace, rules))
}

func (s *Service) nameAgents(ctx context.Context, workspace string, rules []Rule) error {
	return lookUp(rules, func(r Rule) string { return r.AgentID }, func(id string, of []*Rule) error {
		agent, err := s.fleet.Profile(ctx, workspace, id)
		deleted := fault.Is(err, fault.KindNotFound)
		if err != nil && !deleted {
			return err
		}
		for _, r := range of {
			r.AgentName, r.AgentDeleted = agent.Name, deleted
		}
		return nil
	})
}

func (s *Service) nameOwners(ctx context.Context, workspace string, rules []Rule) error {
	return lookUp(rules, func(r Rule) string { return r.Owner.ID }, func(id string, of []*Rule) error {
		m, err := s.people.Membership(ctx, workspace, id)
		if err != nil {
			return err
		}
		for _, r := range of {
			r.Owner, r.OwnerRemoved = m.Owner(), m.State == access.Removed
		}
		return nil
	})
}

// lookUp calls fill once for each id that rules have, with the rules that have it.
func lookUp(rules []Rule, idOf func(Rule) string, fill func(id string, of []*Rule) error) error {
	byID := map[string][]*Rule{}
	for i, r := range rules {
		if id := idOf(r); id != "" {
			byID[id] = append(byID[id], &rules[i])
		}
	}
	var reads errgroup.Group
	reads.SetLimit(25)
	for id, of := range byID {
		reads.Go(func() error { return fill(id, of) })
	}
	return reads.Wait()
}
