package fleet

import (
	"context"
	"errors"
	"time"

	"perch/shared/store/table"
)

// recheckedLists hold the live runs that an Observer may have something new to
// say of. A run that moves between them during a recheck does so by a change,
// which the Observer hears anyway.
var recheckedLists = []string{
	listName(Working, false), listName(Waiting, false),
	listName(Working, true), listName(Waiting, true), listName(Looping, true), listName(Silent, true), listName(Failed, true),
}

// recheckSome visits the next few live runs of a workspace, and reports whether none was left.
func (s *Service) recheckSome(ctx context.Context, workspace string, t *task) (done bool, err error) {
	if t.List >= len(recheckedLists) {
		return true, nil
	}
	q := table.Query{Index: table.ByA, PK: runListPK(workspace, "", recheckedLists[t.List]), Limit: 25, Cursor: t.ListCursor}
	found, err := s.table.Query(ctx, q)
	if err != nil {
		return false, err
	}
	err = inParallel(found.Items, func(it table.Item) error { return s.recheck(ctx, it) })
	if err != nil {
		return false, err
	}
	t.ListCursor = found.Next
	if found.Next == "" {
		t.List++
	}
	return false, nil
}

func (s *Service) recheck(ctx context.Context, entryItem table.Item) error {
	n, err := table.Decode[entry](entryItem)
	if err != nil || !n.Class.live() {
		return err
	}
	agent, _, err := s.loadAgent(ctx, refOf(entryItem.Key))
	if errors.Is(err, errNoAgent) {
		return nil
	} else if err != nil {
		return err
	}
	return s.updateIfThere(ctx, agent, n.RunID, func(e *edit) error {
		if !e.run.Live() || e.run.Dismissal.Of != "" {
			return errUnchanged
		}
		if e.run.canFallSilent() {
			e.visitBy(e.now)
		}
		if health := e.run.Health(e.now); health == Waiting || health == Looping || e.run.Usage != (Usage{}) || len(e.run.Asking.Open) > 0 {
			e.announce(Change{Kind: ChangeRecheck, Preview: e.run.Message, Since: e.run.inStateSince()})
		}
		return nil
	})
}

// inStateSince is when the run first said what it says now. A status that
// only says so again moves Latest, but seldom the run's marker.
func (r Run) inStateSince() time.Time {
	if r.Internal.Filed == 0 {
		return r.Internal.Latest
	}
	return earlier(r.Internal.Latest, time.UnixMilli(r.Internal.Filed).UTC())
}
