package alert

import (
	"context"
	"fmt"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// maxEdits is how many edits fit one write. Each takes two of its operations, and three are shared.
const maxEdits = (table.MaxOps - 3) / 2

// ruleEdit is the making, editing or deletion of one rule.
type ruleEdit struct {
	// action is audited, on the rule that change leaves in subject.
	action  string
	subject *Rule
	change  func(context.Context, ruleList, *room) (ruleList, error)
	// mayGrow says that the list must be within its size afterwards.
	mayGrow bool
	// more is written with the edit.
	more []table.Op
	// follow, unless nil, is called once the edit is stored.
	follow func(context.Context)
}

// rewrite stores what up to maxEdits edits of different rules make of a workspace's rules, in one write.
func (s *Service) rewrite(ctx context.Context, by access.Principal, edits ...ruleEdit) error {
	if err := table.Retry(ctx, func() error { return s.tryRewrite(ctx, by, edits) }); err != nil {
		return err
	}
	for _, edit := range edits {
		if edit.follow != nil {
			edit.follow(ctx)
		}
	}
	return nil
}

func (s *Service) tryRewrite(ctx context.Context, by access.Principal, edits []ruleEdit) error {
	before, item, err := table.Load[ruleList](ctx, s.table, rulesKey(by.Workspace))
	if err != nil {
		return fmt.Errorf("read alert rules: %w", err)
	}
	before.number()
	rules, space := slices.Clone(before), s.roomOf(by.Workspace)
	var ops []table.Op
	var mayGrow, termsChanged bool
	for _, edit := range edits {
		rules, err = edit.change(ctx, rules, space)
		if err != nil {
			return err
		}
		was, existed := before.find(edit.subject.ID)
		r, _ := rules.find(edit.subject.ID)
		mayGrow, termsChanged = mayGrow || edit.mayGrow, termsChanged || was.terms() != r.terms()
		if r.sendsDigests() && !was.sendsDigests() {
			ops = append(ops, s.scheduleDigestOp(by.Workspace, r.ID))
		}
		if !existed {
			was = *edit.subject
		}
		audit, err := by.AuditEdit(s.now(), edit.action, edit.subject.Name, was.Settings(), edit.subject.Settings())
		if err != nil {
			return err
		}
		ops = append(append(ops, edit.more...), audit)
	}
	item = item.With(rules)
	if mayGrow && len(item.Data) > maxRuleListBytes {
		return errRulesTooLarge
	}
	if termsChanged {
		ops = append(ops, s.reviewOp(by.Workspace))
	}
	if !slices.Equal(before.watching(), rules.watching()) {
		ops = append(ops, s.fleet.RecheckOp(by.Workspace))
	}
	return s.table.Write(ctx, append(ops, table.Put(item))...)
}

// adding returns the edit that stores a drafted rule.
func (s *Service) adding(by access.Principal, action string, r Rule) ruleEdit {
	change := func(ctx context.Context, rules ruleList, space *room) (ruleList, error) {
		if rules.index(r.ID) >= 0 {
			return nil, errRuleExists
		}
		if err := s.requireStillHere(ctx, by.Workspace, r); err != nil {
			return nil, err
		}
		place := slices.IndexFunc(rules, func(other Rule) bool { return !other.CreatedAt.After(r.CreatedAt) })
		if place < 0 {
			place = len(rules)
		}
		rules = slices.Insert(rules, place, r)
		rules.number()
		return rules, space.check(ctx, rules, Rule{}, r)
	}
	return ruleEdit{action: action, subject: &r, change: change, mayGrow: true}
}

// updating returns the edit that changes the fields that f sets.
func (s *Service) updating(by access.Principal, id string, f Fields) ruleEdit {
	var was, r Rule
	change := func(ctx context.Context, rules ruleList, space *room) (ruleList, error) {
		i, err := rules.changeable(by, id)
		if err != nil {
			return nil, err
		}
		was = rules[i]
		if f.Channel != nil && *f.Channel != was.Channel {
			return nil, fault.Invalid("channel_type", "channel_type cannot be changed, since open incidents belong to their channel; make a new rule")
		}
		r, err = s.edit(ctx, by, was, f)
		if err != nil {
			return nil, err
		}
		rules[i] = r
		return rules, space.check(ctx, rules, was, r)
	}
	follow := func(ctx context.Context) { s.follow(ctx, by.Workspace, was, r) }
	return ruleEdit{action: f.verb() + " alert rule", subject: &r, change: change, mayGrow: true, follow: follow}
}

// deleting returns the edit that removes a rule, its history and whatever it has yet to send.
func (s *Service) deleting(by access.Principal, id string) ruleEdit {
	var r Rule
	change := func(_ context.Context, rules ruleList, _ *room) (ruleList, error) {
		i, err := rules.changeable(by, id)
		if err != nil {
			return nil, err
		}
		r = rules[i]
		return slices.Delete(rules, i, i+1), nil
	}
	return ruleEdit{action: "deleted alert rule", subject: &r, change: change, more: []table.Op{s.Deliveries.PurgeOp(by.Workspace, id)}}
}
