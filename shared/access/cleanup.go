package access

import (
	"context"
	"fmt"

	"perch/shared/store/table"
)

// CleanUp ends what another domain holds outside Perch, such as tokens, for a
// person who has been removed. With no person it does so for a whole workspace,
// before its items are deleted. It must be safe to repeat.
type CleanUp func(ctx context.Context, workspace, personID string) error

// AfterRemoval adds a clean-up. It is for the wiring, before any request.
func (s *Service) AfterRemoval(c CleanUp) { s.cleanUps = append(s.cleanUps, c) }

func (s *Service) cleanUp(ctx context.Context, workspace, personID string) error {
	for _, clean := range s.cleanUps {
		if err := clean(ctx, workspace, personID); err != nil {
			return err
		}
	}
	return nil
}

// RepeatFarewells ends, in t, what a restore has brought back for people who
// stay removed. It is for the time while the restore keeps other writers out.
func (s *Service) RepeatFarewells(ctx context.Context, t table.Table) error {
	return s.eachRemoved(ctx, func(m Membership) error {
		for _, farewell := range s.farewells {
			ops, err := farewell(ctx, System(m.Workspace, "restore"), m.PersonID)
			if err == nil {
				err = t.Write(ctx, ops...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// RepeatCleanUps does the clean-ups of everyone who is removed. It is for after a restore.
func (s *Service) RepeatCleanUps(ctx context.Context) error {
	return s.eachRemoved(ctx, func(m Membership) error { return s.cleanUp(ctx, m.Workspace, m.PersonID) })
}

func (s *Service) eachRemoved(ctx context.Context, visit func(Membership) error) error {
	workspaces, err := s.Workspaces(ctx)
	if err != nil {
		return err
	}
	for _, workspace := range workspaces {
		people, err := s.People(ctx, workspace.Name)
		if err != nil {
			return err
		}
		for _, m := range people {
			if m.State != Removed {
				continue
			}
			if err := visit(m); err != nil {
				return fmt.Errorf("end what is left of a removed person in workspace %q: %w", workspace.Name, err)
			}
		}
	}
	return nil
}
