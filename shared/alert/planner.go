package alert

import (
	"context"
	"slices"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
)

// rulePlanner adds the steps for a workspace's rules to a plan.
type rulePlanner struct {
	*Service
	by   access.Principal
	plan *plan.Plan
	// rules is the workspace's rules as the steps so far will leave them.
	rules   ruleList
	space   *room
	mayGrow bool
	batch   *editBatch
}

// editBatch is consecutive edits, which are written together: each write stores all of the rules again.
type editBatch struct {
	edits   []ruleEdit
	written bool
}

// step makes the plan's last step that of an edit. The first step of a batch writes
// all of it. If that is refused, each writes its own, so that the refusal is that of its step.
func (p *rulePlanner) step(edit ruleEdit) {
	if p.batch == nil || len(p.batch.edits) == maxEdits {
		p.batch = &editBatch{}
	}
	batch, first := p.batch, len(p.batch.edits) == 0
	batch.edits, p.mayGrow = append(batch.edits, edit), p.mayGrow || edit.mayGrow

	step := &p.plan.Steps[len(p.plan.Steps)-1]
	step.Joined = !first
	step.Do = func(ctx context.Context) error {
		if first {
			err := p.rewrite(ctx, p.by, batch.edits...)
			batch.written = err == nil
			if f, refused := fault.As(err); !refused || f.Kind == fault.KindUnavailable {
				return err
			}
		}
		if batch.written {
			return nil
		}
		return p.rewrite(ctx, p.by, edit)
	}
}

func (p *rulePlanner) delete(r Rule) {
	p.plan.Delete("rule", r.Name, nil)
	if p.plan.Prune {
		p.step(p.deleting(p.by, r.ID))
		i := p.rules.index(r.ID)
		p.rules = slices.Delete(p.rules, i, i+1)
	}
}

// match plans what makes a stored rule as it is wanted. was has no id if the rule is new.
func (p *rulePlanner) match(ctx context.Context, was Rule, wanted Fields) error {
	f, err := wanted.replacing(was)
	if err != nil {
		return err
	}
	if was.ID == "" {
		f.Channel = wanted.Channel
		return p.create(ctx, was, f)
	}
	r, err := p.edit(ctx, p.by, was, f)
	if err != nil {
		return err
	}
	if !p.plan.Edit("rule", r.Name, was.Settings(), r.Settings(), nil) {
		return nil
	}
	p.step(p.updating(p.by, r.ID, f))
	p.rules[p.rules.index(r.ID)] = r
	return p.space.check(ctx, p.rules, was, r)
}

func (p *rulePlanner) create(ctx context.Context, blank Rule, f Fields) error {
	r, _, err := p.draft(ctx, p.by, p.newRule(p.by), f)
	if err != nil {
		return err
	}
	before := append(access.Settings{{Name: "channel_type"}}, blank.Settings()...)
	after := append(access.Settings{{Name: "channel_type", Value: r.Channel}}, r.Settings()...)
	p.plan.Add("rule", r.Name, before, after, nil)
	p.step(p.adding(p.by, createdRule, r))
	if r.Kind().Signed {
		p.plan.Note("Rule %q has a new signing secret. To learn it, replace it on the rule's page.", r.Name)
	}
	p.rules = append(p.rules, r)
	return p.space.check(ctx, p.rules, Rule{}, r)
}
