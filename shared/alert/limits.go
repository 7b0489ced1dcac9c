package alert

import (
	"context"
	"slices"

	"perch/shared/base/fault"
)

const (
	maxRules = 1000
	// maxRulesPerRun keeps a change's effects, at most two for a rule, within fleet.MaxEffects.
	maxRulesPerRun = 40
	// maxPersonalRules keeps one member from using up either of those.
	maxPersonalRules = 10
	maxRuleListBytes = 350 << 10
)

var (
	errTooManyRules  = fault.Conflict("A workspace holds at most %d rules", maxRules)
	errRulesTooLarge = fault.Conflict("A workspace's rules may take %d KiB when they are stored, and these would take more. "+
		"Their webhook URLs take most of it: delete rules, or let one with a pattern stand for several", maxRuleListBytes>>10)
)

// room checks a workspace's rules against the limits on their number. It remembers
// their scopes, so that a series of checks reads each pattern and agent once.
type room struct {
	service   *Service
	workspace string
	scopes    map[coverage]*scope
}

// coverage is the fields of a rule that decide its scope.
type coverage struct{ agentID, pattern, ownerID string }

func (r *Rule) coverage() coverage {
	return coverage{agentID: r.AgentID, pattern: r.AgentPattern, ownerID: r.Owner.ID}
}

func (s *Service) roomOf(workspace string) *room {
	return &room{service: s, workspace: workspace, scopes: map[coverage]*scope{}}
}

// check refuses rules that have grown past a limit by the making or editing
// of r, which was not among them before if was is zero.
func (m *room) check(ctx context.Context, rules ruleList, was, r Rule) error {
	switch {
	case len(rules) > maxRules:
		return errTooManyRules
	case r.Personal && len(rules.personalTo(r.Owner.ID)) > maxPersonalRules:
		return fault.Conflict("A person can have at most %d rules of their own", maxPersonalRules)
	case len(rules) <= maxRulesPerRun:
		return nil
	case was.ID != "" && r.coverage() == was.coverage():
		return nil
	}
	scopes, err := m.scopesOf(ctx, rules)
	if err != nil {
		return err
	}
	i := rules.index(r.ID)
	own := scopes[i]
	if mostSharingARun(own, slices.Delete(scopes, i, i+1)) >= maxRulesPerRun {
		return fault.Conflict("At most %d rules may apply to one agent's run, and that many could already apply to a run that this rule covers; "+
			"limit it, or some of them, to other agents or owners", maxRulesPerRun)
	}
	return nil
}

// scopesOf returns the scope of each rule.
func (m *room) scopesOf(ctx context.Context, rules ruleList) ([]*scope, error) {
	scopes := make([]*scope, len(rules))
	var unknown []Rule
	var places []int
	for i := range rules {
		scopes[i] = m.scopes[rules[i].coverage()]
		if scopes[i] == nil {
			unknown, places = append(unknown, rules[i]), append(places, i)
		}
	}
	if err := m.service.nameAgents(ctx, m.workspace, unknown); err != nil {
		return nil, err
	}
	for n, r := range unknown {
		scopes[places[n]] = r.scope()
		m.scopes[r.coverage()] = scopes[places[n]]
	}
	return scopes, nil
}
