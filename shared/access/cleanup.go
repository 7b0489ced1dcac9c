package access

import "context"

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
