// Package snapshot gives a backup the table and the blobs as they were at one
// instant, while writers go on, and gives a restore a table that nobody else
// writes. It needs only the two ports, and knows no record's meaning.
//
// All writes pass through a Store, which follows the mode that is kept in the
// table. While a snapshot is open, a writer saves the original of each item or
// blob before it is first changed. A reader takes that original if there is
// one, and else what is stored.
//
// A snapshot begins with one write of the mode. Writes near that instant are
// fenced: they fail unless the mode is still the one that their writer read. So
// each write is wholly before the snapshot, or has saved its originals.
package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("snapshot", kind.List{
	{Name: "write mode", PK: modePrefix + "{copy}", SK: modeSK, Backup: kind.HostOnly},
	{Name: "snapshot original", PK: originalPrefix + "{id}", SK: "{part}", Backup: kind.HostOnly, Retention: kind.Temporary},
})

const (
	// maxOpen bounds the originals that one write must save. A further snapshot
	// closes the one that has been idle longest.
	maxOpen = 4
	// idleFor is how long a snapshot stays open unread.
	idleFor = 10 * time.Minute
	// maxAge is how long a snapshot can be read. Its originals expire an hour later.
	maxAge = 24 * time.Hour
)

var (
	// ErrPaused refuses a write, or a snapshot, between Pause and Resume.
	ErrPaused = fault.Unavailable("Perch is being restored from a backup; try again when that has finished")
	// ErrClosed means that a snapshot can no longer be read.
	ErrClosed = fault.Conflict("This backup has ended: it was idle or slow for too long, or a restore or several other backups began. Start it again")
)

// Config is what a Store is made of.
type Config struct {
	Table table.Table
	Blobs blob.Store
	// Kinds says which items and blobs a snapshot holds.
	Kinds kind.List
	Now   func() time.Time
	// Notice is how long Take and Pause wait for every instance to learn of them.
	// That lets other writes go without a fence, which doubles the price of a
	// plain write on DynamoDB. With zero, every write is fenced and nothing waits.
	Notice time.Duration
	// Conceal, unless nil, seals the secrets that an item still has in clear, before its original is saved.
	Conceal func(context.Context, table.Item) (table.Item, error)
}

// Store is one instance's way to the table and the blobs.
type Store struct {
	config Config
	last   atomic.Pointer[reading]
}

// New returns a store. It touches neither the table nor the blobs.
func New(config Config) *Store { return &Store{config: config} }

// now has no monotonic reading, which may stand still while Lambda freezes the process.
func (s *Store) now() time.Time { return s.config.Now().Round(0) }

// Take opens a snapshot, and returns its id.
func (s *Store) Take(ctx context.Context) (id string, err error) {
	id = rand.Text()
	err = s.change(ctx, func(m *mode) error {
		if m.Paused {
			return ErrPaused
		}
		slices.SortStableFunc(m.Open, func(a, b opened) int { return a.ReadAt.Compare(b.ReadAt) })
		m.Open = m.Open[max(len(m.Open)+1-maxOpen, 0):]
		m.Open = append(m.Open, opened{ID: id, OpenedAt: s.now(), ReadAt: s.now()})
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("announce snapshot: %w", err)
	}
	if err = s.waitNotice(ctx); err == nil {
		err = s.change(ctx, func(m *mode) error { return m.update(id, func(o *opened) { o.Taken = true }) })
	}
	if err != nil {
		return "", fmt.Errorf("take snapshot: %w", errors.Join(err, s.Release(context.WithoutCancel(ctx), id)))
	}
	return id, nil
}

// Confirm returns ErrClosed unless all that has been read of a snapshot is
// right. It keeps the snapshot open.
func (s *Store) Confirm(ctx context.Context, id string) error {
	current, err := s.read(ctx)
	if err != nil {
		return err
	}
	i := current.index(id)
	if i < 0 || s.now().Sub(current.Open[i].OpenedAt) > maxAge {
		return ErrClosed
	}
	if s.now().Sub(current.Open[i].ReadAt) < idleFor/10 {
		return nil
	}
	return s.change(ctx, func(m *mode) error { return m.update(id, func(o *opened) { o.ReadAt = s.now() }) })
}

// Release closes a snapshot, if it is open. Its originals are left to expire.
func (s *Store) Release(ctx context.Context, id string) error {
	return s.change(ctx, func(m *mode) error {
		m.Open = slices.DeleteFunc(m.Open, func(o opened) bool { return o.ID == id })
		return nil
	})
}

// Pause closes every snapshot, and refuses writes of what a restore replaces
// until Resume. It writes ops in the same step. When it returns, no such write
// is under way.
func (s *Store) Pause(ctx context.Context, ops ...table.Op) error {
	err := s.change(ctx, func(m *mode) error {
		*m = mode{Paused: true}
		return nil
	}, ops...)
	if err != nil {
		return fmt.Errorf("pause writes: %w", err)
	}
	return s.waitNotice(ctx)
}

// Resume ends a pause, and writes ops in the same step.
func (s *Store) Resume(ctx context.Context, ops ...table.Op) error {
	return s.change(ctx, func(m *mode) error {
		m.Paused = false
		return nil
	}, ops...)
}

// Paused reports whether writes are paused. It may miss a pause that is younger than the notice.
func (s *Store) Paused(ctx context.Context) (bool, error) {
	current, err := s.recent(ctx)
	return err == nil && current.Paused, err
}

func (s *Store) waitNotice(ctx context.Context) error {
	select {
	case <-time.After(s.config.Notice):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
