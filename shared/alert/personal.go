package alert

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// A rule that a member makes is personal: it is limited to their runs, only
// they and admins see it, and it is deleted when they leave the workspace.

func (r Rule) visibleTo(p access.Principal) bool { return r.forDelivery().VisibleTo(p) }

// ChangeableBy reports whether a principal may edit, test or delete the rule.
func (r Rule) ChangeableBy(p access.Principal) bool { return r.forDelivery().RequireControl(p) == nil }

// changeable returns the index of a rule that a principal may change.
func (rules ruleList) changeable(by access.Principal, id string) (int, error) {
	i := rules.index(id)
	if i < 0 || !rules[i].visibleTo(by) {
		return 0, errNoRule
	}
	return i, rules[i].forDelivery().RequireControl(by)
}

func (rules ruleList) personalTo(personID string) ruleList {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return !r.Personal || r.Owner.ID != personID })
}

// reviseOwner returns the owner that an edit leaves a rule with. A member who names
// none means themselves, as their rules can have no other.
func (s *Service) reviseOwner(ctx context.Context, by access.Principal, was Rule, email *string) (owner access.Owner, err error) {
	if email == nil {
		return was.Owner, nil
	}
	address := strings.TrimSpace(*email)
	if address == "" && !by.Can(access.Manage) {
		return was.Owner, nil
	}
	if address != "" {
		owner, err = s.people.OwnerByEmail(ctx, by.Workspace, address)
		if fault.Is(err, fault.KindNotFound) {
			return owner, fault.Invalid("owner", "Nobody in this workspace has the address '%.254s'", address)
		}
	}
	if err == nil && was.Personal && owner.ID != was.Owner.ID {
		return owner, fault.Invalid("owner", "This rule belongs to %s, and covers only their runs", was.Owner.Email)
	}
	return owner, err
}

// addressToSelf keeps a member from having Perch mail anyone else.
func addressToSelf(by access.Principal, was Rule, r *Rule) error {
	switch {
	case by.Can(access.Manage) || !r.Kind().Mails:
	case r.Target.Recipient == "":
		r.Target.Recipient = by.Owner.Email
	case r.Target.Recipient != was.Target.Recipient && !strings.EqualFold(r.Target.Recipient, by.Owner.Email):
		return fault.Invalid("recipient", "Your own rule can send e-mail only to you, at %s", by.Owner.Email)
	}
	return nil
}

// requireStillHere refuses a personal rule of someone who has just been
// removed, whose credential may work for a few seconds more.
func (s *Service) requireStillHere(ctx context.Context, workspace string, r Rule) error {
	if !r.Personal {
		return nil
	}
	m, err := s.people.Membership(ctx, workspace, r.Owner.ID)
	if err == nil && m.State == access.Removed {
		return fault.Forbidden("You have been removed from workspace %s", workspace)
	}
	return err
}

// EndRulesOf is an access.Farewell: it deletes a person's own rules. It rewrites
// the list even if they have none, so that one which they are making conflicts.
func (s *Service) EndRulesOf(ctx context.Context, by access.Principal, personID string) ([]table.Op, error) {
	rules, item, err := table.Load[ruleList](ctx, s.table, rulesKey(by.Workspace))
	if err != nil {
		return nil, fmt.Errorf("read alert rules: %w", err)
	}
	rules.number()
	var ops []table.Op
	hadBudget := false
	for _, r := range rules.personalTo(personID) {
		hadBudget = hadBudget || r.Condition == OnBudget
		i := rules.index(r.ID)
		rules = slices.Delete(rules, i, i+1)
		ops = append(ops, s.Deliveries.PurgeOp(by.Workspace, r.ID), by.Audit(s.now(), "deleted alert rule", r.Name))
	}
	if hadBudget {
		ops = append(ops, s.reviewOp(by.Workspace))
	}
	return append(ops, table.Put(item.With(rules))), nil
}
