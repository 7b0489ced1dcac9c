package hook

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
)

const (
	// outageFile holds when a hook last waited for Perch in vain.
	outageFile = "outage"
	// probeLock is held by the one hook that finds out whether an outage is over.
	probeLock = "probe"
	// outagePause is how long hooks then go by what they last heard.
	outagePause = 30 * time.Second
	// A failure that comes within quickFailure, as when no Perch listens, has delayed nobody.
	quickFailure = 100 * time.Millisecond
)

// Ask reads the stop signal of a run, with the messages that wait for it, once.
type Ask func(ctx context.Context, agentName, runID string) (v1.Signal, error)

// outage returns when the last one was met, or the zero time if it is over.
func (s spool) outage() time.Time { return load[time.Time](filepath.Join(s.dir, outageFile)) }

// askBriefly asks Perch about a session's run, unless that would make a second
// call wait on one outage. The answer is zero if there is none.
func (s *Store) askBriefly(ctx context.Context, destination string, of session, ask Ask) stopAnswer {
	sp := s.spool(destination)
	outage := sp.outage()
	if ask == nil || s.now().Sub(outage).Abs() < outagePause {
		return stopAnswer{}
	}
	if !outage.IsZero() {
		probe := flock.New(filepath.Join(sp.dir, probeLock))
		held, _ := probe.TryLock()
		defer probe.Close()
		if !held || sp.outage().After(outage) {
			return stopAnswer{}
		}
	}

	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, min(s.waits.answer, time.Until(deadline)-s.waits.lock))
	defer cancel()
	go sp.cancelAtOutageAfter(ctx, cancel, outage)
	began, asked := time.Now(), s.now()
	signal, err := ask(ctx, of.Agent, of.RunID)
	path := filepath.Join(sp.dir, outageFile)
	switch {
	case err != nil && time.Since(began) > quickFailure && !errors.Is(ctx.Err(), context.Canceled):
		// Hooks that met it together may write at once, so it is not renamed into place. If that fails, the next hook waits too.
		_ = errors.Join(os.MkdirAll(sp.dir, 0o700), os.WriteFile(path, text.MustJSON(s.now()), 0o600))
	case !outage.IsZero() && ctx.Err() == nil:
		_ = os.Remove(path)
	}
	if err != nil {
		return stopAnswer{}
	}
	return stopAnswer{Signal: signal, asked: asked}
}

// cancelAtOutageAfter ends a wait once another hook has given up, so that calls which overlap share one delay.
func (s spool) cancelAtOutageAfter(ctx context.Context, cancel func(), known time.Time) {
	for sleep(ctx, 20*time.Millisecond) {
		if s.outage().After(known) {
			cancel()
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
