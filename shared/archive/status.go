package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"perch/shared/store/table"
)

// stallAfter is longer than any step of a restore takes.
const stallAfter = time.Minute

// Unfinished is a restore that has begun and not ended. Until it ends, the
// stored data is not whole, and nothing but the restore may use it.
type Unfinished struct {
	BackupAt time.Time `json:"backup_created_at"`
	Stored   int       `json:"stored" doc:"The records and documents that have been restored"`
	Total    int       `json:"total,omitempty" doc:"Those in the backup, if the restore was told"`
	Stalled  bool      `json:"stalled" doc:"It has made no progress for a minute"`
}

// Explain says what is the matter, and what to do.
func (u Unfinished) Explain() string {
	done := fmt.Sprint(u.Stored)
	if u.Total > 0 {
		done += fmt.Sprint(" of ", u.Total)
	}
	state, advice := "is under way", "If it was interrupted, run"
	if u.Stalled {
		state, advice = "was interrupted", "Run"
	}
	return fmt.Sprintf("Perch's data is incomplete: a restore of the backup of %s %s, with %s records and documents stored. %s `perch restore` with the same file to finish it",
		u.BackupAt.UTC().Format(time.RFC3339), state, done, advice)
}

// Unfinished returns the restore that is unfinished, or nil. It calls off one
// that stalled before it changed anything.
func (s *Service) Unfinished(ctx context.Context) (*Unfinished, error) {
	if paused, err := s.snapshots.Paused(ctx); err != nil || !paused {
		return nil, err
	}
	r, item, err := table.Load[restore](ctx, s.table, restoreKey)
	if err != nil || !item.Exists() {
		return nil, err
	}
	stalled := s.now().Sub(r.Active) >= stallAfter
	if stalled && !r.Touched {
		if err := s.callOff(ctx, item); !errors.Is(err, table.ErrConflict) {
			return nil, err
		}
	}
	return &Unfinished{BackupAt: r.BackupAt, Stored: r.Stored, Total: r.Total, Stalled: stalled}, nil
}

// callOff ends a restore that has changed nothing, unless it has moved since item was read.
func (s *Service) callOff(ctx context.Context, item table.Item) error {
	return s.snapshots.Resume(ctx, table.Delete(item))
}
