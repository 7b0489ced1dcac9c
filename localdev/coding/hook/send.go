package hook

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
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
	// After that it stays only to follow sessions, and looks for reports less often.
	slowPoll = 100 * time.Millisecond
	// An outage is waited out for patience. After that, the next hook starts a new sender.
	patience   = time.Hour
	maxBackoff = 5 * time.Second
)

// Deliver sends reports in order and returns a result for each. After an error they are all sent again.
type Deliver func(context.Context, ...v1.Report) ([]v1.ReportResult, error)

// Perch is a destination, as its sender reaches it.
type Perch struct {
	Deliver Deliver
	Ask     Ask
	// Inbox is needed only for withdrawing what a killed hook has left there.
	Inbox func() (Inbox, error)
}

// NeedsSender reports whether reports wait for a destination with no sender at work.
func (s *Store) NeedsSender(destination string) bool {
	sp := s.spool(destination)
	lock := flock.New(filepath.Join(sp.dir, senderLock))
	free, _ := lock.TryLock() // without a spool there is nothing to send
	return free && lock.Unlock() == nil && sp.waiting()
}

// Send delivers a destination's reports until there have been none for a
// while, and no session is left to follow. It returns at once if another sender is at work.
func (s *Store) Send(ctx context.Context, destination string, perch Perch) error {
	sp := s.spool(destination)
	// A hook that found the lock held has started no sender, so look again after letting go.
	for sp.waiting() {
		lock := flock.New(filepath.Join(sp.dir, senderLock))
		if held, err := lock.TryLock(); !held {
			return err
		}
		s.forgetOldSessions()
		if err := errors.Join(s.sendWhileBusy(ctx, destination, perch), lock.Unlock()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) sendWhileBusy(ctx context.Context, destination string, perch Perch) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() { (&follower{Store: s, destination: destination, perch: perch, pause: sleep}).run(ctx) })

	sp, outage := s.spool(destination), retry.Policy{For: patience, MaxPause: maxBackoff}
	following.Go(func() {
		for sleep(ctx, orphanEvery) {
			sp.withdrawOrphans(ctx, perch.Inbox)
		}
	})
	for busy := time.Now(); !sp.removed(); {
		if sp.waiting() {
			err := outage.Do(ctx, func(error) bool { return true }, func() error { return s.flush(ctx, destination, perch) })
			if err != nil {
				return err
			}
			busy = time.Now()
		}
		pause := poll
		if time.Since(busy) >= linger {
			pause = slowPoll
			if len(sp.followed()) == 0 {
				break
			}
		}
		if !sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return nil
}

// flush delivers all that waits, without waiting out a failure.
func (s *Store) flush(ctx context.Context, destination string, perch Perch) error {
	sp := s.spool(destination)
	failure, refusal := filepath.Join(sp.dir, failureFile), filepath.Join(sp.dir, refusalFile)
	for sp.waiting() {
		// The open segment stays open during an outage, so that the spool fills by size and not by attempts.
		sealed, err := sp.sealed()
		if len(sealed) == 0 {
			err = s.locked(func() (err error) { sealed, err = sp.seal(); return err })
		}
		if err == nil && len(sealed) > 0 {
			err = s.sendBatch(ctx, destination, sealed[0], perch)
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
func (s *Store) sendBatch(ctx context.Context, destination, segment string, perch Perch) error {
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
	sent := s.now()
	if len(reports) > 0 {
		outcomes, err = perch.Deliver(ctx, reports...)
		if err != nil {
			return err
		}
	}

	var errs []error
	if torn := taken - len(batch); torn > 0 {
		errs = append(errs, s.lose(losses{Unreadable: torn}, "a hook was ended while it wrote"))
	}
	answers := map[string]stopAnswer{}
	for i, outcome := range outcomes {
		id := batch[i].Session
		if outcome.Error != "" {
			errs = append(errs, s.lose(losses{Refused: 1}, outcome.Error))
		} else if id != "" {
			answers[id] = stopAnswer{Signal: outcome.Receipt.Signal, asked: sent, reported: batch[i].Report.At}
			errs = append(errs, s.passOnFix(ctx, destination, id, outcome.Receipt.KnownFix))
		}
	}
	for id, answer := range answers {
		errs = append(errs, s.passOn(ctx, destination, id, answer), s.fetchMessages(ctx, destination, id, answer, perch.Ask))
	}
	return errors.Join(append(errs, s.locked(func() error {
		if _, err := os.Stat(segment); err != nil || taken == len(lines) {
			return os.RemoveAll(segment)
		}
		return replace(segment, bytes.Join(lines[taken:], []byte("\n")))
	}))...)
}

// fetchMessages gets a session the messages that a receipt counts, for the hooks that do not ask Perch or cannot wait for it.
func (s *Store) fetchMessages(ctx context.Context, destination, sessionID string, receipt stopAnswer, ask Ask) error {
	if receipt.MessagesWaiting == 0 {
		return nil
	}
	known, asked := load[session](s.sessionPath(sessionID)), s.now()
	if !known.ShowsMessages || len(known.Unshown) >= receipt.MessagesWaiting {
		return nil
	}
	signal, err := ask(ctx, known.Agent, known.RunID)
	if err != nil {
		return nil //nolint:nilerr // the next receipt counts them again
	}
	return s.passOn(ctx, destination, sessionID, stopAnswer{Signal: signal, asked: asked})
}

// passOnFix keeps the known fix of a session's error for its next hook.
func (s *Store) passOnFix(ctx context.Context, destination, sessionID, fix string) error {
	if fix == "" {
		return nil
	}
	known := load[session](s.sessionPath(sessionID))
	if !known.ShowsMessages {
		return nil
	}
	return s.change(ctx, destination, known, func(step *step) { step.KnownFix = fix })
}

// passOn tells a session what Perch has said of its run.
func (s *Store) passOn(ctx context.Context, destination, sessionID string, answer stopAnswer) error {
	known := load[session](s.sessionPath(sessionID))
	if known.ID == "" || !known.changes(answer) {
		return nil
	}
	return s.change(ctx, destination, known, func(step *step) {
		step.hear(answer)
		if step.Stop != "" && !step.busy() {
			step.rest()
		}
	})
}

func (s *Store) forgetOldSessions() {
	s.eachSession(func(path string, heard time.Time) {
		if s.now().Sub(heard) > keepSessions {
			_ = os.Remove(path) // the next sender tries again
		}
	})
}
