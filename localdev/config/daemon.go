package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	daemonFile = "daemon.json"
	daemonLock = "daemon.lock"
	// readyLock is held from when daemonFile is that of the running daemon.
	readyLock = "ready.lock"
)

// IsDataDir reports whether a folder is the data of some daemon, given a way to ask what it holds.
func IsDataDir(holds func(name string) bool) bool {
	return holds(daemonLock) && (holds(daemonFile) || holds("perch.db"))
}

// ErrNoDaemon means that no `perch serve` is using the data folder.
var ErrNoDaemon = errors.New("no local Perch is running: start one with `perch serve`, sign in to your team's with `perch login URL`, or set PERCH_URL and PERCH_API_KEY")

// Daemon is what a running `perch serve` tells the commands of the same user.
// Every version reads it, so fields may be added but never changed.
type Daemon struct {
	URL string `json:"url"`
	PID int    `json:"pid"`
	// AdminKey is for the commands that a person types.
	AdminKey string `json:"admin_key"`
	// AgentKey is for connectors and hooks, which act for a model.
	AgentKey string `json:"agent_key"`
}

// RunningError says that another `perch serve` has the data folder.
type RunningError struct {
	DataDir string
	// Daemon is zero while the other one is still starting.
	Daemon Daemon
}

func (e *RunningError) Error() string {
	if e.Daemon.URL == "" {
		return fmt.Sprintf("another Perch is starting on %s; `perch status` will say where", e.DataDir)
	}
	return fmt.Sprintf("Perch is already running on %s, at %s (pid %d); `perch exit` stops it", e.DataDir, e.Daemon.URL, e.Daemon.PID)
}

// Claim is one process's hold on a data folder. The system drops it when the
// process ends, however it ends.
type Claim struct {
	dir         string
	lock, ready *flock.Flock
	// Previous is what the last daemon announced, so that its keys can be used again.
	Previous Daemon
}

// ClaimData takes the data folder, creating it if need be, or returns a *RunningError.
func ClaimData(ctx context.Context, dataDir string) (*Claim, error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dataDir, daemonLock))
	// DataClaimed holds the lock for an instant, which must not look like a daemon.
	wait, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	held, err := lock.TryLock()
	if err == nil && !held {
		_, err = lock.TryLockContext(wait, 10*time.Millisecond)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		other, _ := FindDaemon(dataDir) // zero while it is starting
		return nil, &RunningError{DataDir: dataDir, Daemon: other}
	}
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	c := &Claim{dir: dataDir, lock: lock, ready: flock.New(filepath.Join(dataDir, readyLock))}
	c.Previous, _ = readDaemon(dataDir) // without it, the daemon makes new keys
	return c, nil
}

// Announce tells local commands where the daemon is. Call it once the daemon listens.
func (c *Claim) Announce(d Daemon) error {
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	if err := WritePrivate(filepath.Join(c.dir, daemonFile), data); err != nil {
		return err
	}
	return c.ready.Lock()
}

// Release gives the data folder up.
func (c *Claim) Release() error { return errors.Join(c.ready.Unlock(), c.lock.Unlock()) }

// FindDaemon returns the daemon that holds the data folder, or ErrNoDaemon.
// It trusts the lock, not the file, so no key goes to whatever took over the
// port of a daemon that has ended.
func FindDaemon(dataDir string) (Daemon, error) {
	held, err := isHeld(filepath.Join(dataDir, readyLock))
	if err != nil {
		return Daemon{}, err
	}
	if !held {
		return Daemon{}, ErrNoDaemon
	}
	return readDaemon(dataDir)
}

// DataClaimed reports whether a daemon has the data folder, even one that is starting or stopping.
func DataClaimed(dataDir string) (bool, error) { return isHeld(filepath.Join(dataDir, daemonLock)) }

func isHeld(path string) (bool, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for a local Perch: %w", err)
	}
	return !free, lock.Unlock()
}

func readDaemon(dataDir string) (Daemon, error) {
	path := filepath.Join(dataDir, daemonFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Daemon{}, err
	}
	var d Daemon
	if err := json.Unmarshal(data, &d); err != nil {
		return Daemon{}, fmt.Errorf("read %s: %w", path, err)
	}
	return d, nil
}
