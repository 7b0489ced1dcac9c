package hook

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"perch/localdev/coding"
)

// A client fires no hook when its person interrupts it, and none between an
// approval and the command. So the sender follows each busy session: it reads
// the client's files and, while a command waits for approval, asks for the stop.

const (
	followedDir = "followed"
	followEvery = 100 * time.Millisecond
	// afterglow is how long a client may still write to its files after its last hook.
	afterglow = 3 * time.Second
	// A session is given up once it has been unheard for maxFollow, or for
	// maxBlindFollow if there is no telling whether its client still runs.
	maxFollow      = 12 * time.Hour
	maxBlindFollow = 20 * time.Minute
	// maxAskPause is the pause between questions to a distant Perch. Once a
	// person has not come for personAway, the pauses are five times as long.
	maxAskPause = time.Second
	personAway  = 15 * time.Minute
)

// worthFollowing reports whether the session's client has files to read, or can be interrupted.
func (s *session) worthFollowing() bool {
	return len(s.Transcripts) > 0 || s.Instance != coding.Instance{}
}

// needsFollowing reports whether anything may yet happen in the session without a hook.
func (s *session) needsFollowing(now time.Time) bool {
	unheard := now.Sub(s.Heard).Abs()
	switch {
	case unheard < afterglow:
		return true
	case !s.busy():
		return false
	case s.Instance.PID == 0:
		return unheard < maxBlindFollow
	}
	return unheard < maxFollow && s.Instance.Runs()
}

// follow marks a session as one to follow. It needs the lock.
func (s spool) follow(sessionID string) error {
	path := filepath.Join(s.dir, followedDir, fileName(sessionID))
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600))
}

// followed names the files of the sessions to follow.
func (s spool) followed() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, followedDir)) // without the folder there are none
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// follower follows the sessions of one destination.
type follower struct {
	*Store
	destination string
	perch       Perch
	pause       func(context.Context, time.Duration) bool
	// asking has the sessions about which a question is out, or was a moment ago.
	asking    sync.Map
	questions sync.WaitGroup
}

func (f *follower) run(ctx context.Context) {
	defer f.questions.Wait()
	for sleep(ctx, followEvery) {
		_ = f.visitAll(ctx) // the next round tries again
	}
}

func (f *follower) visitAll(ctx context.Context) error {
	var errs []error
	for _, name := range f.spool(f.destination).followed() {
		errs = append(errs, f.visit(ctx, name))
	}
	return errors.Join(errs...)
}

func (f *follower) visit(ctx context.Context, name string) error {
	path := filepath.Join(f.dir, "sessions", name)
	known := load[session](path)
	// A process is looked at before its files, so that its last lines are read.
	needed := known.needsFollowing(f.now())
	news := known.readNews(coding.Named(known.Sender))
	if needed {
		f.askInBackground(ctx, known)
	}

	if len(news.readings) > 0 || known.tells(news.status) || len(known.overdueCalls(f.now())) > 0 || needed && known.interruptionDue(f.now()) {
		return f.change(ctx, f.destination, known, func(s *step) {
			s.takeNews(news)
			s.expireCalls()
		})
	}
	if needed {
		return nil
	}
	return f.locked(func() error {
		if current := load[session](path); current.Heard.After(known.Heard) {
			return nil
		}
		return os.Remove(filepath.Join(f.spool(f.destination).dir, followedDir, name))
	})
}

// change updates a session between its hooks, and interrupts its client if that has become due.
func (s *Store) change(ctx context.Context, destination string, known session, change func(*step)) error {
	due, err := s.update(ctx, destination, known, change)
	due.carryOut(ctx)
	return err
}

// askInBackground asks for a session's stop where no hook will: while a command
// waits for approval, and while hooks leave a slow Perch alone.
func (f *follower) askInBackground(ctx context.Context, of session) {
	canAct := of.Instance != coding.Instance{}
	awaitsApproval := of.awaitsApproval() && canAct
	hooksPaused := f.now().Sub(f.spool(f.destination).outage()) < outagePause
	if !of.busy() || !awaitsApproval && !hooksPaused {
		return
	}
	if _, out := f.asking.LoadOrStore(of.ID, true); out {
		return
	}
	f.questions.Go(func() {
		defer f.asking.Delete(of.ID)
		began, asked := time.Now(), f.now()
		signal, err := f.perch.Ask(ctx, of.Agent, of.RunID)
		answer := stopAnswer{Signal: signal, asked: asked}
		if err == nil && of.changes(answer) {
			_ = f.change(ctx, f.destination, of, func(s *step) { s.hear(answer) }) // the next answer says the same
		}
		// A Perch on this machine is asked in every round.
		pause := min(15*time.Since(began), maxAskPause)
		if err != nil {
			pause = maxAskPause
		}
		if f.now().Sub(of.Heard) > personAway {
			pause *= 5
		}
		f.pause(ctx, pause)
	})
}
