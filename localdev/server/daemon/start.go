// Package daemon is what only the local Perch has: being started on demand, and
// the routes that show how it is doing. Serving is package server's job.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"perch/localdev/config"
	"perch/localdev/server/logfile"
)

const (
	startTimeout = 20 * time.Second
	pollInterval = 10 * time.Millisecond
)

// Ensure is config.Resolve, but if that finds no Perch at all, it starts a
// local one that outlives this process. Of callers that come together, one
// starts it and the others adopt it.
func Ensure(ctx context.Context, getenv func(string) string, dirs config.Dirs, role config.Role) (config.Endpoint, error) {
	endpoint, err := config.Resolve(getenv, dirs, role)
	if !errors.Is(err, config.ErrNoDaemon) {
		return endpoint, err
	}
	settings, loadErr := config.Load(dirs, "")
	if loadErr != nil || !settings.Daemon.AutoStart {
		return config.Endpoint{}, errors.Join(err, loadErr)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := start(ctx, dirs); err != nil {
		return config.Endpoint{}, fmt.Errorf("start the local Perch: %w", err)
	}
	return config.Resolve(getenv, dirs, role)
}

func start(ctx context.Context, dirs config.Dirs) error {
	if err := os.MkdirAll(dirs.State, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dirs.State, "start.lock"))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return err
	}
	defer lock.Close()

	output := filepath.Join(dirs.State, "start.log")
	var ended <-chan error
	for ticker := time.NewTicker(pollInterval); ; {
		if _, err := config.FindDaemon(dirs.Data); !errors.Is(err, config.ErrNoDaemon) {
			return err
		}
		claimed, err := config.DataClaimed(dirs.Data)
		if err == nil && !claimed && ended == nil {
			ended, err = spawn(dirs, output)
		}
		if err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return fmt.Errorf("it is not ready; see %s: %w", output, ctx.Err())
		case exit := <-ended:
			// It also ends when someone's own `perch serve` came first.
			if claimed, _ := config.DataClaimed(dirs.Data); !claimed {
				last, _ := logfile.File(output).Tail(3, nil)
				return fmt.Errorf("it ended (%s): %s", fmt.Sprint(exit), strings.Join(last, " "))
			}
		}
	}
}

func spawn(dirs config.Dirs, output string) (<-chan error, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	stderr, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	serve := exec.Command(program, "serve", "--on-demand", "--data", dirs.Data)
	serve.Dir, serve.Stderr = dirs.State, stderr
	// These come from whichever project is opened first, which must not move the daemon or delete its history.
	serve.Env = append(serve.Environ(), "PORT=", "PERCH_RETENTION_DAYS=")
	Detach(serve)
	if err := serve.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- serve.Wait() }()
	return ended, nil
}
