package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"perch/shared/store/table"
)

const (
	modePrefix = "MODE#"
	modeSK     = "MODE"
	// modeCopies spreads the fences, as DynamoDB lets one transaction at a time
	// check an item. The copies change together, and have one version.
	modeCopies = 16
	// trustFor is the longest that an instance goes by the mode that it last read.
	trustFor = 5 * time.Second
)

func modeKey(n int) table.Key {
	return table.Key{PK: modePrefix + strconv.Itoa(n%modeCopies), SK: modeSK}
}

// mode is what writers must do.
type mode struct {
	Paused bool     `json:"paused,omitempty"`
	Open   []opened `json:"open,omitempty"`
}

// opened is a snapshot. Until it is taken, it only asks that writes be fenced.
type opened struct {
	ID       string    `json:"id"`
	Taken    bool      `json:"taken,omitempty"`
	OpenedAt time.Time `json:"opened_at"`
	ReadAt   time.Time `json:"read_at"`
}

func (m *mode) index(id string) int {
	return slices.IndexFunc(m.Open, func(o opened) bool { return o.ID == id })
}

func (m *mode) update(id string, edit func(*opened)) error {
	i := m.index(id)
	if i < 0 {
		return ErrClosed
	}
	edit(&m.Open[i])
	return nil
}

// Fence makes a write fail once the mode has changed.
type Fence struct{ version string }

// Op is the check to add to a write. Concurrent writes should differ in n.
func (f Fence) Op(n int) table.Op {
	return table.Unchanged(table.Item{Key: modeKey(n), Version: f.version})
}

// Fence returns the fence of the present mode. Each Pause and Resume breaks it.
func (s *Store) Fence(ctx context.Context) (Fence, error) {
	current, err := s.read(ctx)
	if err != nil {
		return Fence{}, err
	}
	return current.fence, nil
}

// reading is the mode as an instance read it.
type reading struct {
	mode
	fence Fence
	// at is a time before the read began.
	at time.Time
}

func (s *Store) read(ctx context.Context) (*reading, error) {
	at := s.now()
	m, item, err := table.Load[mode](ctx, s.config.Table, modeKey(0))
	if err != nil {
		return nil, fmt.Errorf("load the write mode: %w", err)
	}
	current := &reading{mode: m, fence: Fence{item.Version}, at: at}
	s.last.Store(current)
	return current, nil
}

// recent returns a reading that is at most a third of the notice old. A pause
// is always read again, so that it ends everywhere at once.
func (s *Store) recent(ctx context.Context) (*reading, error) {
	trust := trustFor
	if s.config.Notice > 0 {
		trust = min(trust, s.config.Notice/3)
	}
	if last := s.last.Load(); last != nil && !last.Paused && s.now().Sub(last.at).Abs() < trust {
		return last, nil
	}
	return s.read(ctx)
}

// change edits the mode, and writes ops with it. It returns table.ErrConflict
// if the condition of one of those fails.
func (s *Store) change(ctx context.Context, edit func(*mode) error, ops ...table.Op) error {
	defer s.last.Store(nil)
	return s.retry(ctx, ops, func() error {
		m, item, err := table.Load[mode](ctx, s.config.Table, modeKey(0))
		if err != nil {
			return err
		}
		if err := edit(&m); err != nil {
			return err
		}
		first := table.Put(item.With(m))
		all := append(slices.Clip(ops), first)
		for n := 1; n < modeCopies; n++ {
			next := table.Op{Action: table.ActionPut, Item: first.Item}
			next.Item.Key = modeKey(n)
			all = append(all, next)
		}
		return s.config.Table.Write(ctx, all...)
	})
}

var errCondition = errors.New("a caller's condition failed")

// retry repeats a step that writes a caller's ops among others, for as long as
// only the others conflict.
func (s *Store) retry(ctx context.Context, ops []table.Op, step func() error) error {
	err := table.Retry(ctx, func() error {
		err := step()
		if !errors.Is(err, table.ErrConflict) {
			return err
		}
		conditional := slices.DeleteFunc(slices.Clone(ops), func(op table.Op) bool { return op.If == table.Always })
		stored, err := s.config.Table.Get(ctx, keysOf(conditional)...)
		if err != nil {
			return err
		}
		for i, op := range conditional {
			if !op.Holds(stored[i].Version) {
				return errCondition
			}
		}
		s.last.Store(nil)
		return table.ErrConflict
	})
	if errors.Is(err, errCondition) {
		return table.ErrConflict
	}
	return err
}

func keysOf(ops []table.Op) []table.Key {
	keys := make([]table.Key, len(ops))
	for i, op := range ops {
		keys[i] = op.Item.Key
	}
	return keys
}
