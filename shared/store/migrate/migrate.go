// Package migrate brings stored records up to the current format, in a job,
// while Perch serves. The domains supply the steps, and must be able to read a
// record that a step has not reached yet.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/base/deadline"
	"perch/shared/base/fault"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// Queue wakes the migration job.
const Queue = "migration"

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("migrate", kind.List{
	{Name: "migration progress", PK: progressKey.PK, SK: progressKey.SK, Backup: kind.HostOnly, Queue: Queue},
})

var progressKey = table.Key{PK: "MIGRATION", SK: "PROGRESS"}

// Step changes the items of one kind.
type Step struct {
	// Name is stored once the step is done, so it never changes.
	Name string
	// Kind, if it is zero, stands for every item.
	Kind kind.Kind
	// AtOnce is how many items may be changed concurrently. Zero means one.
	AtOnce int
	// Change returns the conditional writes that migrate an item. It must return
	// none for an item that needs none, as every step runs again after a restore.
	Change func(context.Context, table.Item) ([]table.Op, error)
	// Apply, in place of Change, is for a step that must read other items. It makes its own writes.
	Apply func(context.Context, table.Table, table.Item) error
}

type progress struct {
	Done []string `json:"done,omitempty"`
	// Cursors has the place in the scan of each step that is under way.
	Cursors map[string]string `json:"cursors,omitempty"`
}

// Restart returns the write that has every step run again.
func Restart(now time.Time) table.Op {
	return table.Overwrite(table.Item{Key: progressKey, Due: table.Due{Queue: Queue, At: now, Wake: true}})
}

// Wake returns the write that starts the job now, for a step that is new.
func Wake(ctx context.Context, t table.Table, now time.Time) (table.Op, error) {
	_, item, err := table.Load[progress](ctx, t, progressKey)
	item.Due = table.Due{Queue: Queue, At: now, Wake: true}
	return table.Put(item), err
}

// Done reports whether the table has had the step of this name.
func Done(ctx context.Context, t table.Table, name string) (bool, error) {
	p, _, err := table.Load[progress](ctx, t, progressKey)
	return slices.Contains(p.Done, name), err
}

// Run takes, in order, the steps that the table has not had. Near ctx's deadline
// it wakes another run. An item that fails holds up later steps, but no other item.
func Run(ctx context.Context, t table.Table, steps []Step, now time.Time) error {
	p, item, err := table.Load[progress](ctx, t, progressKey)
	if err != nil {
		return fmt.Errorf("load the migration's progress: %w", err)
	}
	for _, step := range steps {
		var failure error
		for cursor := p.Cursors[step.Name]; !slices.Contains(p.Done, step.Name); {
			page, err := t.Scan(ctx, cursor)
			if err != nil {
				return fmt.Errorf("migrate %s: %w", step.Name, err)
			}
			cursor = page.Next
			failure = fault.First(failure, step.apply(ctx, t, page.Items))
			if failure != nil && cursor == "" {
				return failure
			} else if failure != nil {
				continue // without saving, so that the next run meets that item again
			}

			p.Cursors = map[string]string{step.Name: cursor}
			if cursor == "" {
				p.Done, p.Cursors = append(p.Done, step.Name), nil
			}
			late := deadline.Within(ctx, time.Minute)
			item.Due = table.Due{}
			if late {
				item.Due = table.Due{Queue: Queue, At: now, Wake: true}
			}
			save := table.Put(item.With(p))
			err = t.Write(ctx, save)
			if errors.Is(err, table.ErrConflict) {
				return nil // another run, or a restore, has taken over
			} else if err != nil || late {
				return err
			}
			item = save.Item
		}
	}
	return nil
}

// apply migrates the items of the step's kind, and returns the first failure.
func (s Step) apply(ctx context.Context, t table.Table, items []table.Item) error {
	var changes errgroup.Group
	changes.SetLimit(max(s.AtOnce, 1))
	for _, it := range items {
		if s.Kind.PK != "" && !s.Kind.Matches(it.Key) {
			continue
		}
		changes.Go(func() error {
			if err := fault.Catch(func() error { return s.migrate(ctx, t, it) }); err != nil {
				return fmt.Errorf("migrate %s of %v: %w", s.Name, it.Key, err)
			}
			return nil
		})
	}
	return changes.Wait()
}

func (s Step) migrate(ctx context.Context, t table.Table, it table.Item) error {
	if s.Apply != nil {
		return s.Apply(ctx, t, it)
	}
	return table.Retry(ctx, func() error {
		ops, err := s.Change(ctx, it)
		if err != nil || len(ops) == 0 {
			return err
		}
		if err := t.Write(ctx, ops...); !errors.Is(err, table.ErrConflict) {
			return err
		}
		current, err := t.Get(ctx, it.Key)
		if err != nil || !current[0].Exists() {
			return err
		}
		it = current[0]
		return table.ErrConflict
	})
}
