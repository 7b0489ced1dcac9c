package alert

import (
	"context"
	"time"

	"perch/shared/fleet"
	"perch/shared/store/table"
)

// runTimer does what time has made due for one run's incidents, and hands what
// it wrote to follow. It returns when to come back, which is zero if never.
func (s *Service) runTimer(ctx context.Context, workspace string, key table.Key, follow func([]table.Op)) (next time.Time, err error) {
	if key.SK == deletedSK {
		return s.closeDeleted(ctx, workspace, key, follow)
	}
	if key.SK == eraseSK {
		return s.erase(ctx, workspace, key)
	}
	l, err := s.loadIncidents(ctx, workspace, key)
	if err != nil {
		return next, err
	}
	now := s.now().UTC()
	if due := l.item.Due.At; due.IsZero() || due.After(now) {
		return due, nil
	}
	// The outbox may hold the change that cancels the timer. If it changes the
	// incidents, the write below conflicts and this step is taken again.
	if err := s.fleet.DrainRun(ctx, workspace, l.AgentID, l.RunID, s, follow); err != nil {
		return next, err
	}
	if err := l.release(ctx, now); err != nil {
		return next, err
	}
	next, _ = l.timer()
	l.changed = true // its due time moves in any case
	if err := s.table.Write(ctx, l.finish()...); err != nil {
		return next, err
	}
	follow(l.ops)
	return next, nil
}

// noteDeleted leaves a deleted agent's incidents for the job, since they may be
// more than one write can close.
func (s *Service) noteDeleted(ctx context.Context, c fleet.Change) ([]table.Op, error) {
	pk := incidentsPK(c.Workspace, c.AgentID)
	found, err := s.table.Query(ctx, table.Query{PK: pk, Prefix: runPrefix, Limit: 1})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return []table.Op{table.Overwrite(table.Item{Key: table.Key{PK: pk, SK: deletedSK}, Due: s.Deliveries.Wake()}.With(c.At))}, nil
}

// closeDeleted closes the incidents of one of a deleted agent's runs or, when
// none is left, removes the note.
func (s *Service) closeDeleted(ctx context.Context, workspace string, note table.Key, follow func([]table.Op)) (next time.Time, err error) {
	found, err := s.table.Query(ctx, table.Query{PK: note.PK, Prefix: runPrefix, Limit: 1})
	if err != nil {
		return next, err
	}
	if len(found.Items) == 0 {
		return next, s.table.Write(ctx, table.Remove(note))
	}
	l, err := s.loadIncidents(ctx, workspace, found.Items[0].Key)
	if err != nil {
		return next, err
	}
	l.agentDeleted, l.Origin = true, fleet.Origin{}
	for _, in := range l.Open {
		l.announceEnd(in, closed("the agent was deleted"), s.now().UTC())
	}
	if err := s.table.Write(ctx, append(l.ops, table.Delete(l.item))...); err != nil {
		return next, err
	}
	follow(l.ops)
	return s.now(), nil
}

// releaseMuted has the job look again at the incidents that a mute holds back.
func (s *Service) releaseMuted(ctx context.Context, workspace string) error {
	return s.Deliveries.BringForward(ctx, table.Query{Index: table.ByB, PK: mutedPK(workspace)}, func(it table.Item) (table.Item, bool, error) {
		return it, true, nil
	})
}
