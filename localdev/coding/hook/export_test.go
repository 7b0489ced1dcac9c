package hook

import (
	"context"
	"time"
)

// OpenAt is Open with the test's clock.
func OpenAt(stateDir string, now func() time.Time) *Store {
	s := Open(stateDir)
	s.now = now
	return s
}

// Flush is one round of a sender.
func (s *Store) Flush(ctx context.Context, destination string, deliver Deliver) error {
	return s.flush(ctx, s.spool(destination), deliver)
}

// SpoolDir is where a destination's reports wait.
func (s *Store) SpoolDir(destination string) string { return s.spool(destination).dir }
