package alert

import (
	"context"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	maxRules = 1000
	// maxRulesPerRun keeps a change's effects, at most two for a rule, within fleet.MaxEffects.
	maxRulesPerRun = 40
	// maxPersonalRules keeps one member from using up either of those.
	maxPersonalRules = 10
	maxRuleListBytes = 350 << 10
)

// checkRoom refuses rules that have grown past a limit by the making or editing
// of r, which was not among them before if was is zero.
func (s *Service) checkRoom(ctx context.Context, workspace string, rules ruleList, was, r Rule) error {
	switch {
	case len(rules) > maxRules || len(table.Encode(rules)) > maxRuleListBytes:
		return fault.Conflict("A workspace holds at most %d rules, and %d KiB of them", maxRules, maxRuleListBytes>>10)
	case r.Personal && len(rules.personalTo(r.Owner.ID)) > maxPersonalRules:
		return fault.Conflict("A person can have at most %d rules of their own", maxPersonalRules)
	case len(rules) <= maxRulesPerRun:
		return nil
	case was.ID != "" && r.AgentID == was.AgentID && r.AgentPattern == was.AgentPattern && r.Owner.ID == was.Owner.ID:
		return nil
	}
	named := slices.Clone(rules)
	if err := s.nameAgents(ctx, workspace, named); err != nil {
		return err
	}
	if mostSharingARun(named[named.index(r.ID)], named) >= maxRulesPerRun {
		return fault.Conflict("At most %d rules may apply to one agent's run, and that many could already apply to a run that this rule covers; "+
			"limit it, or some of them, to other agents or owners", maxRulesPerRun)
	}
	return nil
}
