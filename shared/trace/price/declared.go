package price

import (
	"context"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
)

// Plan checks the prices of a configuration, and plans what makes the workspace's match them.
func (s *Service) Plan(ctx context.Context, by access.Principal, wanted []Override, p *plan.Plan) error {
	if wanted == nil {
		return nil
	}
	book, err := s.Book(ctx, by.Workspace)
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for i, o := range wanted {
		o.Model = canonical(o.Model)
		err := o.validate()
		if err == nil && named[o.Model] {
			err = fault.Invalid("model", "%s has a price further up", o.Model)
		}
		if err != nil {
			return plan.At(plan.Item("prices", i), err)
		}
		named[o.Model] = true
	}
	total := len(wanted)
	for _, o := range book.overrides {
		if named[o.Model] {
			continue
		}
		p.Delete("price", o.Model, func(ctx context.Context) error { return s.Remove(ctx, by, o.Model) })
		if !p.Prune {
			total++
		}
	}
	if total > maxOverrides {
		return plan.At("prices", errTooMany)
	}
	for _, o := range wanted {
		name := canonical(o.Model)
		set := func(ctx context.Context) error {
			_, err := s.Set(ctx, by, o)
			return err
		}
		if at, stored := place(book.overrides, name); stored {
			p.Edit("price", name, book.overrides[at].Settings(), o.Settings(), set)
		} else {
			p.Add("price", name, Override{}.Settings(), o.Settings(), set)
		}
	}
	return nil
}
