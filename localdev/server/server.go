// Package server runs Perch on one machine: the handlers and jobs that Lambda
// runs, on SQLite and a folder, behind a listener and a ticker.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"perch/localdev/config"
	"perch/localdev/server/daemon"
	"perch/localdev/server/demo"
	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/site"
	"perch/shared/base/fault"
	"perch/shared/base/settings"
	"perch/shared/knowledge"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table/sqlite"
	"perch/shared/store/vault/keyfile"
)

// Options says where and how to serve.
type Options struct {
	Settings settings.Settings
	Host     string
	// AnyPort takes a free port if the one in Settings is in use.
	AnyPort bool
	DataDir string
	Tick    time.Duration
	// Stderr gets the log, as does a file in DataDir.
	Stderr io.Writer
	// Demo adds sample agents. DataDir must be a throwaway folder.
	Demo bool
	// Extract is that of app.Options.
	Extract knowledge.ExtractFunc
	// Ready is called once requests are answered. firstKey is the admin key, on
	// the one start that makes it.
	Ready func(publicURL string, announced config.Daemon, firstKey string)
}

const (
	// drainFor is how long requests under way have to finish at shutdown.
	drainFor = 10 * time.Second
	// These bound what connections hold before a handler sees them. Handlers refuse headers from 10 KiB, and say why.
	maxHeaderBytes     = 16 << 10
	maxIdleConnections = 2000
)

// heapFloor is allocated and never touched. The collector counts it, and so does
// not run many times a second for a busy server whose live heap is small.
const heapFloor = 24 << 20

// Serve runs Perch until ctx ends, then lets requests and jobs finish.
func Serve(ctx context.Context, o Options) (err error) {
	claim, err := config.ClaimData(ctx, o.DataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim.Release()) }()

	defer runtime.KeepAlive(make([]byte, heapFloor))

	listener, err := net.Listen("tcp", net.JoinHostPort(o.Host, strconv.Itoa(o.Settings.Port)))
	if err != nil && o.AnyPort {
		listener, err = net.Listen("tcp", net.JoinHostPort(o.Host, "0"))
	}
	if err != nil {
		return fmt.Errorf("%w; choose another port with --port", err)
	}
	defer listener.Close()
	url := localURL(listener.Addr().(*net.TCPAddr))
	o.Settings.PublicURL = cmp.Or(o.Settings.PublicURL, url)

	records, err := sqlite.Open(filepath.Join(o.DataDir, "perch.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	blobs, err := dir.Open(filepath.Join(o.DataDir, "blobs"))
	if err != nil {
		return err
	}
	monitor := daemon.NewMonitor()
	log := slog.New(slog.NewTextHandler(io.MultiWriter(monitor, o.Stderr, daemon.Log(o.DataDir)), &slog.HandlerOptions{Level: o.Settings.LogLevel}))
	notice := ""
	if o.Demo {
		notice = demo.Notice
		if err := demo.Fill(ctx, records, time.Now(), log); err != nil {
			return err
		}
	}
	jobs := &scheduler{Table: records, tick: o.Tick, log: log}
	perch, err := app.New(app.Options{
		Settings: o.Settings, Table: jobs, Blobs: blobs, Scrub: records.Scrub, KeyStore: keyfile.In(o.DataDir), Now: time.Now, Log: log,
		Tick: o.Tick, Local: true, CacheDir: filepath.Join(o.DataDir, "cache"), Notice: notice, Extract: o.Extract,
	})
	if err != nil {
		return err
	}
	defer perch.Close()
	if o.Demo {
		if err := demo.Finish(ctx, perch); err != nil {
			return err
		}
	}
	perch.JobStatus.Size = records.Size
	ctx, exit := context.WithCancel(ctx)
	defer exit()
	handler, err := handlerOf(ctx, daemon.Operator{Monitor: monitor, Site: site.New(perch), DataDir: o.DataDir, Exit: exit})
	if err != nil {
		return err
	}

	first, err := perch.Access.FirstKey(ctx)
	if err != nil {
		return err
	}
	announced, err := localKeys(ctx, perch.Access, claim.Previous)
	if err != nil {
		return err
	}
	if err := perch.ClearLeases(ctx); err != nil { // the claim on the data folder shows that their holders are gone
		return err
	}
	defer jobs.start(perch.Jobs())()
	defer startUpkeep(records, o.Tick, log)()

	server := &http.Server{
		Handler:           guard(handler, o.Settings.PublicURL, o.Host),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnState:         limitIdle(maxIdleConnections),
	}
	server.RegisterOnShutdown(perch.Ask.EndWaits)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
		defer cancel()
		if server.Shutdown(grace) != nil {
			err = errors.Join(err, server.Close())
		}
	}()

	announced.URL, announced.PID = url, os.Getpid()
	if err := claim.Announce(announced); err != nil {
		return err
	}
	o.Ready(o.Settings.PublicURL, announced, first.Secret)
	if o.Demo {
		go demo.Play(ctx, perch.Fleet, log)
	}
	log.Info("started", "version", settings.Version, "url", url)
	select {
	case <-ctx.Done():
		log.Info("stopping")
		return nil
	case err := <-failed:
		return err
	}
}

// handlerOf serves the app with what only a daemon has.
func handlerOf(ctx context.Context, operator daemon.Operator) (http.Handler, error) {
	operator.Install()
	handler, err := operator.Site.Handler()
	watched, events := operator.Watch(handler), operator.Events(ctx)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == v1.Prefix+"/events" {
			events.ServeHTTP(w, r)
		} else {
			watched.ServeHTTP(w, r)
		}
	}), err
}

// localURL is where this machine reaches a listener.
func localURL(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: addr.Port}
	}
	return "http://" + addr.String()
}

// localKeys returns the keys with which this user's commands reach the daemon.
// Each is kept from the last start if it still works, and made anew if not. The
// admin key is never one that a person signs in with: agents can read it, so it answers no question.
func localKeys(ctx context.Context, keys *access.Service, last config.Daemon) (config.Daemon, error) {
	by := access.System(access.DefaultWorkspace, "perch serve")
	next := config.Daemon{AdminKey: last.AdminKey, AgentKey: last.AgentKey}
	admin, err := keys.Authenticate(ctx, access.KeyProof(last.AdminKey), access.Read)
	if fault.Is(err, fault.KindUnauthenticated) || (err == nil && !admin.Via.Local) {
		var key access.NewKey
		key, err = keys.CreateLocalKey(ctx, by)
		next.AdminKey = key.Secret
	}
	if err != nil {
		return config.Daemon{}, err
	}
	_, err = keys.Authenticate(ctx, access.KeyProof(last.AgentKey), access.Read)
	if fault.Is(err, fault.KindUnauthenticated) {
		var key access.NewKey
		key, err = keys.CreateKey(ctx, by, "local agents", access.Agent)
		next.AgentKey = key.Secret
	}
	return next, err
}
