package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// watcher watches each run as a silence rule of an hour does, and notes the changes.
type watcher struct {
	// meanwhile, if set, happens once while a sweep is between its read and its write.
	meanwhile func()
	changes   []ChangeKind
}

func (w *watcher) Effects(_ context.Context, changes []Change) ([]table.Op, error) {
	for _, c := range changes {
		w.changes = append(w.changes, c.Kind)
	}
	return nil, nil
}

func (w *watcher) Watches(_ context.Context, agent Agent, run Run) ([]Watch, error) {
	if happen := w.meanwhile; happen != nil {
		w.meanwhile = nil
		happen()
	}
	return []Watch{{Name: "rule", After: cmp.Or(run.ExpectWithin(agent), time.Hour)}}, nil
}

func TestAnIntervalShortenedDuringASweepIsNotMissed(t *testing.T) {
	now := time.Date(2077, time.March, 1, 9, 0, 0, 0, time.UTC)
	s := New(tabletest.Temp(t), Config{RollEvery: time.Minute}, func() time.Time { return now }, slog.New(slog.DiscardHandler))
	report := func(expectSeconds *int) {
		if _, err := s.Report(t.Context(), access.System("default", "test"), Report{Target: Target{AgentName: "etl", RunID: "run"}, Kind: KindHeartbeat, ExpectSeconds: expectSeconds}); err != nil {
			t.Error(err)
		}
	}
	w := &watcher{}
	report(nil)
	err := s.Drain(t.Context(), nil, w, func([]table.Op) {})
	now = now.Add(time.Minute)
	w.meanwhile = func() {
		report(new(1))
		now = now.Add(2 * time.Second)
	}
	if err = errors.Join(err, s.Sweep(t.Context(), w), s.Sweep(t.Context(), w), s.Drain(t.Context(), nil, w, func([]table.Op) {})); err != nil || !slices.Contains(w.changes, ChangeQuiet) {
		t.Errorf("changes %v, %v", w.changes, err)
	}
}
