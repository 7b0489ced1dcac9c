// Package hook turns the hook events of coding clients into reports. A hook
// only reads its input and writes local files, so it costs its agent no
// network time and works while Perch is down; a sender, in a process of its
// own, delivers the reports and brings back stop requests.
package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"perch/shared/base/text"

	"github.com/gofrs/flock"
)

const (
	// lockWait keeps a hook inside its second even if another process is stuck.
	lockWait = 600 * time.Millisecond
	// keepSessions is how long an unheard session is remembered. Perch gives up its run by then.
	keepSessions = 7 * 24 * time.Hour
)

// Store is what the hooks, senders and connectors of one user share on disk.
type Store struct {
	dir string
	now func() time.Time
}

// Open returns the store in a state folder. It touches no file.
func Open(stateDir string) *Store { return &Store{filepath.Join(stateDir, "hooks"), time.Now} }

// locked runs change with every other writer shut out.
func (s *Store) locked(change func() error) error {
	if err := os.MkdirAll(filepath.Join(s.dir, "sessions"), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(filepath.Join(s.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", s.dir, err)
	}
	return errors.Join(change(), lock.Unlock())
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

func (s *Store) sessionPath(id string) string {
	return filepath.Join(s.dir, "sessions", fmt.Sprintf("%x", text.Hash(id))) // hex, for file systems that ignore case
}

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
	return spool{filepath.Join(s.dir, "spool", fmt.Sprintf("%x", text.Hash(destination)))}
}

// losses count the events that never became history.
type losses struct {
	Unreadable int       `json:"unreadable"`
	Dropped    int       `json:"dropped"`
	Refused    int       `json:"refused"`
	Last       string    `json:"last"`
	At         time.Time `json:"at"`
}

// lose needs the lock.
func (s *Store) lose(reason string, count func(*losses)) error {
	path := filepath.Join(s.dir, "losses")
	l := load[losses](path)
	if s.now().Sub(l.At) > keepSessions {
		l = losses{}
	}
	count(&l)
	l.Last, l.At = reason, s.now()
	return save(path, l)
}

// Unreadable counts a hook that ran but could not tell what happened.
func (s *Store) Unreadable(reason error) error {
	return s.locked(func() error { return s.lose(reason.Error(), func(l *losses) { l.Unreadable++ }) })
}

// Summary tells a person of events that are held up, or were lost in the last week. It is "" if there are none.
func (s *Store) Summary() string {
	var lines []string
	spools, _ := fs.Glob(os.DirFS(s.dir), "spool/*")
	for _, name := range spools {
		sp := spool{filepath.Join(s.dir, name)}
		if cause := load[string](filepath.Join(sp.dir, failureFile)); cause != "" {
			lines = append(lines, fmt.Sprintf("Hook events waiting to be sent: %d (%s)", sp.count(), cause))
		}
	}
	if l := load[losses](filepath.Join(s.dir, "losses")); s.now().Sub(l.At) < keepSessions {
		lines = append(lines, fmt.Sprintf("Hook events lost: %d unreadable, %d dropped from a full spool, %d refused by Perch. The last, at %s: %s",
			l.Unreadable, l.Dropped, l.Refused, l.At.Format(time.DateTime), l.Last))
	}
	return strings.Join(lines, "\n")
}
