package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"perch/shared/store/table"
)

// Sweep visits what has come due: it marks runs silent, fires watches, expires
// stop requests, abandons runs, checks schedules, rolls events up and carries
// on long tasks. Its cost follows what is due, not the size of the fleet. Any
// number may run at once.
func (s *Service) Sweep(ctx context.Context, o Observer) error {
	down, err := s.noteSweep(ctx, true)
	if err != nil {
		return fmt.Errorf("sweep: %w", err)
	}
	due := newDueRuns()
	err = s.eachDueInSteps(ctx, SweepQueue, s.now(), nil, func(key table.Key) step {
		switch key.SK {
		case runSK:
			return func() (bool, error) { return false, s.visitRun(ctx, key, due, down, o) }
		case scheduleSK:
			return func() (bool, error) { return false, s.checkSchedule(ctx, refOf(key), down) }
		default:
			return func() (bool, error) { return false, s.advance(ctx, key) }
		}
	}, due.add)
	err = errors.Join(err, s.announceRolled(ctx, due))
	// A long sweep is no gap.
	if _, noted := s.noteSweep(ctx, false); err != nil || noted != nil {
		return fmt.Errorf("sweep: %w", errors.Join(err, noted))
	}
	return nil
}

// outage is when sweeps last ran, and the end of the latest gap in them.
type outage struct {
	Swept time.Time `json:"swept"`
	End   time.Time `json:"outage_end,omitzero"`
}

// noteSweep records that sweeps are running, and returns the latest outage.
func (s *Service) noteSweep(ctx context.Context, starting bool) (down outage, err error) {
	if s.config.OutageAfter == 0 {
		return outage{}, nil
	}
	err = table.Retry(ctx, func() (err error) {
		var item table.Item
		down, item, err = table.Load[outage](ctx, s.table, table.Key{PK: "JOB#sweep", SK: "OUTAGE"})
		now := s.now()
		gap := now.Sub(down.Swept)
		if err != nil || gap.Abs() < s.config.OutageAfter/4 {
			return err
		}
		down.Swept = now
		if starting && item.Exists() && gap > s.config.OutageAfter {
			down.End = now
		}
		return s.table.Write(ctx, table.Put(item.With(down)))
	})
	return down, err
}

// visitRun does all that time has made due for one run, in one write.
func (s *Service) visitRun(ctx context.Context, key table.Key, due *dueRuns, down outage, o Observer) error {
	if !due.begin(key) {
		return nil
	}
	run, item, err := table.Load[Run](ctx, s.table, key)
	if err != nil || item.Due.Queue == "" || item.Due.At.After(s.now()) {
		return err // the index was behind
	}
	agent, _, err := s.loadAgent(ctx, refOf(key))
	if errors.Is(err, errNoAgent) {
		if err := s.rollUpRest(ctx, key); err != nil {
			return err
		}
		runs, err := s.getRuns(ctx, []table.Key{key})
		if err != nil || len(runs) == 0 {
			return err
		}
		return s.deleteAll(ctx, nil, runs[0].removal(refOf(key))...)
	} else if err != nil {
		return err
	}
	if stored := (storedRun{Run: run, item: item}); stored.onlyNeedsRolling(s.now()) {
		done, err := s.rollTogether(ctx, agent, stored, due)
		if done || (err != nil && !errors.Is(err, errNoAgent)) {
			return err
		}
	}
	// Reading the events is slow, so it is done before the run is read for the
	// write: a busy run would otherwise always have changed in between.
	unrolled, err := s.readUnrolled(ctx, agent, run)
	if err != nil {
		return err
	}
	copied := run.Internal.Staged
	if copied != nil && !unrolled.hasStaged {
		if missing, err := s.copyIfMissing(ctx, agent, run); missing || err != nil {
			return err // the run stays due, and the next sweep finds the event in the index
		}
	}
	watches, err := o.Watches(ctx, agent, run)
	if err != nil {
		return err
	}
	err = s.update(ctx, agent, run.ID, func(e *edit) error {
		if e.run.Internal.Rolled != run.Internal.Rolled || e.due.IsZero() || e.due.After(e.now) {
			return errUnchanged // another sweep came first
		}
		if e.run.ExpectSeconds != run.ExpectSeconds || e.run.Interactive != run.Interactive {
			return errUnchanged // the watches no longer fit; the run stays due
		}
		if now := e.run.Internal.Staged; now != nil && copied != nil && now.Number == copied.Number {
			e.run.Internal.Staged = nil
		}
		e.due = time.Time{}
		e.passTime(down, watches)
		return s.rollUp(ctx, e, unrolled, due)
	})
	if errors.Is(err, errNoRun) || errors.Is(err, errNoAgent) {
		return nil
	}
	return err
}

// passTime draws the conclusions of a run's quiet.
func (e *edit) passTime(down outage, watches []Watch) {
	run := &e.run
	e.excuse(down)
	e.expireStop()
	e.lapseDismissal()
	if run.open() && !e.now.Before(run.unheardFor(abandonAfter)) {
		e.abandon("Not heard from for 7 days")
	}
	if e.untold() {
		e.announce(Change{Kind: ChangeHealth, Preview: run.Message})
	}
	if run.canFallSilent() {
		e.fireWatches(watches)
	}
	e.supersede(watches)
}

func (e *edit) fireWatches(watches []Watch) {
	run := &e.run
	e.takeBackWatches(watches)
	for _, w := range watches {
		// What does not fit in this write is due at once, for the next.
		if e.passed(w) && !slices.Contains(run.Internal.Quiet, w.Name) && len(e.ops) < table.MaxOps/4 {
			run.Internal.Quiet = append(run.Internal.Quiet, w.Name)
			// A person has seen a dismissed silence, and could not close a new incident of it.
			if run.Dismissal.Of != Attention(Silent) {
				e.announce(Change{Kind: ChangeQuiet, Watch: w, Preview: run.Message})
			}
		}
	}
	e.visitBy(run.nextWatch(watches))
}

// takeBackWatches ends each fired watch that was since lengthened, and so may
// fire again. One that was withdrawn stands for as long as the run is silent.
func (e *edit) takeBackWatches(watches []Watch) {
	run := &e.run
	var standing []string
	for _, name := range run.Internal.Quiet {
		stands := run.Health(e.now) == Silent
		if i := slices.IndexFunc(watches, func(w Watch) bool { return w.Name == name }); i >= 0 {
			stands = e.passed(watches[i])
		}
		switch {
		case stands:
			standing = append(standing, name)
		case len(e.ops) >= table.MaxOps/4: // it is left for the next write
			standing = append(standing, name)
			e.visitBy(e.now)
		default:
			e.announce(Change{Kind: ChangeHeard, Watch: Watch{Name: name}, Preview: run.Message})
		}
	}
	run.Internal.Quiet = standing
}

// passed reports whether the run has been quiet for as long as a watch asks.
// An outage takes back no watch that has fired.
func (e *edit) passed(w Watch) bool {
	run := e.run
	if slices.Contains(run.Internal.Quiet, w.Name) {
		run.Internal.Excused = time.Time{}
	}
	return !e.now.Before(run.quietFor(w.After))
}

// excuse gives a run that was last heard before Perch's own outage one more
// interval, since its reports may have been lost. Only an outage that
// long again earns a second, so restarts cannot put an alert off for ever.
func (e *edit) excuse(down outage) {
	run := &e.run
	if !run.canFallSilent() || !run.LastSeen.Before(down.End) || (!run.Internal.Excused.IsZero() && down.End.Before(run.Deadline)) {
		return
	}
	if run.Internal.Excused.IsZero() || run.Internal.Told != Silent {
		run.Internal.Excused = down.End
	}
	if run.Internal.Told != Silent {
		run.setDeadline(e.agent)
	}
}

// nextWatch is when the first of the watches yet to fire will, or zero.
func (r Run) nextWatch(watches []Watch) (next time.Time) {
	for _, w := range watches {
		if !slices.Contains(r.Internal.Quiet, w.Name) {
			next = earlier(next, r.quietFor(w.After))
		}
	}
	return next
}

// abandon expects nothing more of the run.
func (e *edit) abandon(why string) {
	run := &e.run
	e.endTerm()
	if run.Live() {
		run.EndedAt, run.Internal.Presumed = e.now, true
	}
	if run.Stop.Pending() {
		run.Stop.Status, run.Stop.ResolvedAt = StopExpired, e.now
	}
	run.Abandoned, run.Internal.Quiet, run.Internal.Loop = true, nil, loop{}
	e.announce(Change{Kind: ChangeAbandoned, Preview: Preview{Text: why}})
}
