// Package hook turns the hook events of coding clients into reports, and holds a
// stopped session back. A hook writes local files, and asks Perch only for the
// run's stop and messages, briefly, so it works while Perch is down. A sender, in a process of
// its own, delivers the reports, and follows busy sessions for what no hook tells.
// If the user has chosen that, a hook that stays relays a client's dialog to Perch.
// All that is particular to a client is left to package coding.
package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"perch/shared/base/text"
)

// keepSessions is how long an unheard session is remembered. Perch gives up its run by then.
const keepSessions = 7 * 24 * time.Hour

// waits keep a hook inside its second.
type waits struct {
	// input and answer are the longest waits for the client's input, and for Perch.
	input, answer time.Duration
	// lock is left for the lock after those, if need be at their expense, and all is the longest of the three together.
	lock, all time.Duration
}

var hookWaits = waits{input: 500 * time.Millisecond, answer: 500 * time.Millisecond, lock: 100 * time.Millisecond, all: 800 * time.Millisecond}

// Store is what the hooks, senders and connectors of one user share on disk.
type Store struct {
	dir   string
	now   func() time.Time
	waits waits
}

// Open returns the store in a state folder. It touches no file.
func Open(stateDir string) *Store {
	return &Store{dir: filepath.Join(stateDir, "hooks"), now: time.Now, waits: hookWaits}
}

// lock shuts out every other writer, waiting for them until ctx ends or for as long as a hook may.
func (s *Store) lock(ctx context.Context) (unlock func() error, err error) {
	if err := os.MkdirAll(filepath.Join(s.dir, "sessions"), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.waits.all)
	defer cancel()
	lock := flock.New(filepath.Join(s.dir, "lock"))
	held, err := lock.TryLock() // one try, however late it is
	if err == nil && !held {
		_, err = lock.TryLockContext(ctx, time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", s.dir, err)
	}
	return lock.Unlock, nil
}

// locked runs change with the lock.
func (s *Store) locked(change func() error) error {
	unlock, err := s.lock(context.Background())
	if err != nil {
		return err
	}
	return errors.Join(change(), unlock())
}

// load gives the zero record for a file that is missing or damaged: all of them can be learned again.
func load[T any](path string) (record T) {
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &record) != nil {
		return *new(T)
	}
	return record
}

// save needs the lock. It does not sync, which would cost a hook more than all else it does.
func save(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return replace(path, data)
}

func replace(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// appendFile adds lines to a file, making it and its folder if need be, and returns its new size.
func appendFile(path string, lines []byte) (size int64, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	// The first line end keeps these lines apart from one that a killed hook left unfinished.
	_, err = file.Write(append([]byte("\n"), lines...))
	info, statErr := file.Stat()
	if err := errors.Join(err, statErr, file.Close()); err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// fileName stands for any text. It is hex, for file systems that ignore case.
func fileName(of string) string { return fmt.Sprintf("%x", text.Hash(of)) }

func (s *Store) sessionPath(id string) string { return filepath.Join(s.dir, "sessions", fileName(id)) }

// eachSession visits the files of sessions, with the time that each was last heard.
func (s *Store) eachSession(visit func(path string, heard time.Time)) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, "sessions")) // without the folder there are none
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			visit(filepath.Join(s.dir, "sessions", entry.Name()), info.ModTime())
		}
	}
}

// spool returns the reports bound for one Perch.
func (s *Store) spool(destination string) spool {
	return spool{filepath.Join(s.dir, "spool", fileName(destination))}
}
