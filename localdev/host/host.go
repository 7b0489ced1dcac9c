// Package host runs Perch on one machine: the handlers and jobs that Lambda
// runs, on SQLite and a folder, behind a listener and a ticker.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"perch/localdev/config"
	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/blob/dir"
	"perch/shared/fault"
	"perch/shared/settings"
	"perch/shared/table/sqlite"
)

// Options says where and how to serve.
type Options struct {
	Settings settings.Settings
	Host     string
	DataDir  string
	Tick     time.Duration
	Log      *slog.Logger
	// Notice, unless empty, is shown above every page.
	Notice string
	// Ready is called once requests are answered. firstKey is the admin key, on
	// the one start that makes it.
	Ready func(a *app.App, daemon config.Daemon, firstKey string) error
}

// drainFor is how long requests under way have to finish at shutdown.
const drainFor = 10 * time.Second

// Serve runs Perch until ctx ends, then lets requests and jobs finish.
func Serve(ctx context.Context, o Options) (err error) {
	claim, err := config.ClaimData(ctx, o.DataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim.Release()) }()

	listener, err := net.Listen("tcp", net.JoinHostPort(o.Host, strconv.Itoa(o.Settings.Port)))
	if err != nil {
		return fmt.Errorf("%w; choose another port with --port", err)
	}
	defer listener.Close()
	url := localURL(listener.Addr().(*net.TCPAddr))
	if o.Settings.PublicURL == "" {
		o.Settings.PublicURL = url
	}

	records, err := sqlite.Open(filepath.Join(o.DataDir, "perch.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	blobs, err := dir.Open(filepath.Join(o.DataDir, "blobs"))
	if err != nil {
		return err
	}
	jobs := &scheduler{Table: records, tick: o.Tick, log: o.Log}
	perch, err := app.New(app.Options{
		Settings: o.Settings, Table: jobs, Blobs: blobs, Now: time.Now, Log: o.Log,
		Tick: o.Tick, Local: true, CacheDir: filepath.Join(o.DataDir, "cache"), Notice: o.Notice,
	})
	if err != nil {
		return err
	}
	defer perch.Close()
	perch.Health.Size = records.Size
	handler, err := perch.Handler()
	if err != nil {
		return err
	}

	first, err := perch.Access.FirstKey(ctx)
	if err != nil {
		return err
	}
	daemon, err := localKeys(ctx, perch.Access, claim.Previous, cmp.Or(first.Secret, o.Settings.AdminKey))
	if err != nil {
		return err
	}
	defer jobs.start(perch.Jobs())()

	server := &http.Server{Handler: guard(handler, o.Settings.PublicURL, o.Host), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
		defer cancel()
		if server.Shutdown(grace) != nil {
			err = errors.Join(err, server.Close())
		}
	}()

	daemon.URL, daemon.PID = url, os.Getpid()
	if err := errors.Join(claim.Announce(daemon), o.Ready(perch, daemon, first.Secret)); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

// localURL is where this machine reaches a listener.
func localURL(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: addr.Port}
	}
	return "http://" + addr.String()
}

// localKeys returns the keys with which this user's commands reach the daemon.
// Each is kept from the last start if it still works, and made anew if not.
func localKeys(ctx context.Context, keys *access.Service, last config.Daemon, adminKey string) (config.Daemon, error) {
	working := func(label string, role access.Role, candidates ...string) (string, error) {
		for _, key := range candidates {
			if _, err := keys.Authenticate(ctx, key); !fault.Is(err, fault.KindUnauthenticated) {
				return key, err
			}
		}
		key, err := keys.CreateKey(ctx, access.System("perch serve"), label, role)
		return key.Secret, err
	}
	admin, err := working("local commands", access.Admin, adminKey, last.AdminKey)
	if err != nil {
		return config.Daemon{}, err
	}
	agent, err := working("local agents", access.Agent, last.AgentKey)
	return config.Daemon{AdminKey: admin, AgentKey: agent}, err
}
