package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"perch/localdev/client/retry"
	v1 "perch/shared/api/v1"
)

const (
	senderLock  = "sender"
	failureFile = "failure"
	batchSize   = 50
	// An idle sender stays for linger, so that a busy session starts few of them.
	linger = 5 * time.Second
	poll   = 25 * time.Millisecond
	// An outage is waited out for patience. After that, the next hook starts a new sender.
	patience   = time.Hour
	maxBackoff = 5 * time.Second
)

// Deliver sends reports in order and returns a result for each. After an error they are all sent again.
type Deliver func(context.Context, ...v1.Report) ([]v1.ReportResult, error)

// NeedsSender reports whether reports wait for a destination with no sender at work.
func (s *Store) NeedsSender(destination string) bool {
	sp := s.spool(destination)
	lock := flock.New(filepath.Join(sp.dir, senderLock))
	free, _ := lock.TryLock() // without a spool there is nothing to send
	return free && lock.Unlock() == nil && sp.waiting()
}

// Send delivers a destination's reports until there have been none for a
// while. It returns at once if another sender is at work.
func (s *Store) Send(ctx context.Context, destination string, deliver Deliver) error {
	sp := s.spool(destination)
	// A hook that found the lock held has started no sender, so look again after letting go.
	for sp.waiting() {
		lock := flock.New(filepath.Join(sp.dir, senderLock))
		if held, err := lock.TryLock(); !held {
			return err
		}
		s.forgetOldSessions()
		if err := errors.Join(s.sendWhileBusy(ctx, sp, deliver), lock.Unlock()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) sendWhileBusy(ctx context.Context, sp spool, deliver Deliver) error {
	outage := retry.Policy{For: patience, MaxPause: maxBackoff}
	for busy := time.Now(); time.Since(busy) < linger && !sp.removed(); {
		if sp.waiting() {
			if err := outage.Do(ctx, func(error) bool { return true }, func() error { return s.flush(ctx, sp, deliver) }); err != nil {
				return err
			}
			busy = time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
	return nil
}

// flush delivers all that waits, without waiting out a failure.
func (s *Store) flush(ctx context.Context, sp spool, deliver Deliver) error {
	failure, refusal := filepath.Join(sp.dir, failureFile), filepath.Join(sp.dir, refusalFile)
	for sp.waiting() {
		// The open segment stays open during an outage, so that the spool fills by size and not by attempts.
		sealed, err := sp.sealed()
		if len(sealed) == 0 {
			err = s.locked(func() (err error) { sealed, err = sp.seal(); return err })
		}
		if err == nil && len(sealed) > 0 {
			err = s.sendBatch(ctx, sealed[0], deliver)
		}
		if retry.Unauthorized(err) {
			return errors.Join(err, save(failure, err.Error()), save(refusal, err.Error()))
		}
		if err != nil {
			return errors.Join(err, save(failure, err.Error()))
		}
	}
	return errors.Join(os.RemoveAll(failure), os.RemoveAll(refusal))
}

// sendBatch delivers the first reports of a segment, and only then takes them out of it.
func (s *Store) sendBatch(ctx context.Context, segment string, deliver Deliver) error {
	lines, err := readSegment(segment)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a hook dropped it
	} else if err != nil {
		return err
	}
	taken := min(len(lines), batchSize)
	var batch []spooled
	var reports []v1.Report
	for _, line := range lines[:taken] {
		if one, err := decodeLine(segment, line); err == nil {
			batch, reports = append(batch, one), append(reports, one.Report)
		}
	}
	var outcomes []v1.ReportResult
	if len(reports) > 0 {
		if outcomes, err = deliver(ctx, reports...); err != nil {
			return err
		}
	}
	return s.locked(func() error {
		var errs []error
		if torn := taken - len(batch); torn > 0 {
			errs = append(errs, s.lose("a hook was ended while it wrote", func(l *losses) { l.Unreadable += torn }))
		}
		latest := map[string]int{}
		for i, outcome := range outcomes {
			if outcome.Error != "" {
				errs = append(errs, s.lose(outcome.Error, func(l *losses) { l.Refused++ }))
			} else {
				latest[batch[i].Session] = i
			}
		}
		for _, i := range latest {
			errs = append(errs, s.saveStop(batch[i], outcomes[i].Receipt.Signal))
		}
		if _, err := os.Stat(segment); err != nil || taken == len(lines) {
			return errors.Join(append(errs, os.RemoveAll(segment))...)
		}
		return errors.Join(append(errs, replace(segment, bytes.Join(lines[taken:], []byte("\n"))))...)
	})
}

// saveStop tells a session of its stop, or that the stop was cancelled. It needs the lock.
func (s *Store) saveStop(sent spooled, signal v1.Signal) error {
	path, stop := s.sessionPath(sent.Session), ""
	session := load[session](path)
	if signal.StopInForce {
		stop = fmt.Sprintf("This run was stopped in Perch: %q.", excerpt(signal.Reason))
	}
	// The answer to a report from before the last prompt may speak of the stop that the prompt lifts.
	if session.ID == "" || session.Stop == stop || sent.Report.At.Before(session.Prompted) {
		return nil
	}
	session.Stop = stop
	return save(path, session)
}

func (s *Store) forgetOldSessions() {
	s.eachSession(func(path string, heard time.Time) {
		if s.now().Sub(heard) > keepSessions {
			_ = os.Remove(path) // the next sender tries again
		}
	})
}
