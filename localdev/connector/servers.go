package connector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"perch/localdev/config"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
)

// listPatience is how long lists wait for the Perch, and for a server's first start.
const listPatience = 10 * time.Second

// variable is a reference, in the user's settings, to the connector's environment.
var variable = regexp.MustCompile(`\$\{\w+\}`)

// server is an MCP server that runs as a child of the connector.
type server struct {
	*servers
	name   string
	client *upstream.Client
	// public is set for a package from the catalog, whose words are not trusted.
	public bool

	mu sync.Mutex
	// firstRead is when its lists were first asked for, and reading is the latest try.
	firstRead time.Time
	reading   *reading
	// lists are the last that it gave, or nil.
	lists *upstream.Lists
	// missed is set while the client has a list that went without it.
	missed bool
}

// reading is one try at a server's lists. Its other fields are set once done is closed.
type reading struct {
	done  chan struct{}
	lists upstream.Lists
	err   error
}

// servers are the user's stdio servers, and the catalog's packages that are running.
type servers struct {
	Options
	own     map[string]*server
	allowed []config.Package
	// changed tells the client to list again.
	changed func()
	life    context.Context
	end     context.CancelFunc

	pool sync.Mutex
	// packages has the most recently used last.
	packages []*server
}

func newServers(user config.Settings, o Options, changed func()) (*servers, error) {
	all := &servers{Options: o, own: map[string]*server{}, allowed: user.Packages, changed: changed}
	for given, command := range user.Servers {
		name := gateway.ServerName(given)
		switch {
		case command.Disabled:
		case command.Command == "":
			return nil, fmt.Errorf("%s: server %q needs a command; a server with a URL belongs in Perch's gateway", o.Dirs.SettingsFile(), given)
		case all.own[name] != nil:
			return nil, fmt.Errorf("%s: two servers would both be named %s; rename one", o.Dirs.SettingsFile(), name)
		default:
			all.own[name] = all.newServer(name, command, o.Environ)
		}
	}
	all.life, all.end = context.WithCancel(context.Background())
	return all, nil
}

// newServer starts nothing: a server starts on first use, and again after it has gone.
func (all *servers) newServer(name string, command config.Server, environ []string) *server {
	return &server{servers: all, name: name, client: upstream.NewStdio(func(context.Context) (io.ReadWriteCloser, error) {
		cmd, err := all.command(command, environ)
		if err != nil {
			return nil, err
		}
		return startChild(cmd)
	})}
}

// command fills in each ${VARIABLE} and leading ~, and keeps Perch's keys from the process.
func (all *servers) command(command config.Server, environ []string) (cmd *exec.Cmd, err error) {
	expand := func(text string) string {
		return variable.ReplaceAllStringFunc(all.Dirs.Expand(text), func(ref string) string {
			value := all.Getenv(ref[2 : len(ref)-1])
			if value == "" {
				err = fmt.Errorf("its settings use %s, which the client did not set for perch connect", ref)
			}
			return value
		})
	}
	cmd = exec.Command(expand(command.Command))
	for _, arg := range command.Args {
		cmd.Args = append(cmd.Args, expand(arg))
	}
	cmd.Dir, cmd.Stderr = expand(command.Cwd), os.Stderr
	cmd.Env = slices.DeleteFunc(append([]string{}, environ...), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "PERCH_API_KEY" || name == "PERCH_ADMIN_KEY" || name == "MCPOLLY_API_KEY"
	})
	for name, value := range command.Env {
		cmd.Env = append(cmd.Env, name+"="+expand(value))
	}
	return cmd, err
}

// owning returns the user's server to which a prefixed name belongs, or nil.
func (all *servers) owning(prefixed string) *server {
	if name, found := mcp.ServerOf(prefixed); found {
		return all.own[name]
	}
	return nil
}

// listed is what a server offers, or why that is not known.
type listed struct {
	*server
	upstream.Lists
	err error
}

// listAll returns the user's servers by name. They start at once, and one that
// is slow holds up only the lists of its first seconds.
func (all *servers) listAll(ctx context.Context) []listed {
	names := slices.Sorted(maps.Keys(all.own))
	results := make([]listed, len(names))
	var reads sync.WaitGroup
	for i, name := range names {
		reads.Go(func() { results[i] = all.own[name].listBriefly(ctx) })
	}
	reads.Wait()
	return results
}

func (s *server) listBriefly(ctx context.Context) listed {
	s.mu.Lock()
	if s.firstRead.IsZero() {
		s.firstRead = time.Now()
	}
	last := s.reading
	ctx, cancel := context.WithDeadline(ctx, s.firstRead.Add(listPatience))
	defer cancel()
	s.mu.Unlock()
	_, err := s.list(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.missed = s.lists == nil; !s.missed {
		return listed{s, *s.lists, nil}
	}
	if ctx.Err() != nil && last != nil && last.err != nil { // a better answer than that it is starting again
		err = last.err
	}
	return listed{server: s, err: err}
}

// list returns what the server offers, as last read.
func (s *server) list(ctx context.Context) (upstream.Lists, error) {
	s.mu.Lock()
	lists := s.lists
	s.mu.Unlock()
	if lists != nil {
		return *lists, nil
	}
	return s.reread(ctx)
}

// reread asks the server for its lists. The reading outlasts ctx, so that a
// server that is slow to start gets to finish.
func (s *server) reread(ctx context.Context) (upstream.Lists, error) {
	if s.public {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Limits.ConnectTimeout)
		defer cancel()
	}
	s.mu.Lock()
	if s.reading == nil || s.reading.over() {
		s.reading = &reading{done: make(chan struct{})}
		go s.read(s.reading)
	}
	r := s.reading
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.lists, r.err
	case <-ctx.Done():
		return upstream.Lists{}, errors.New("server " + s.name + " is still starting; try again shortly")
	}
}

func (r *reading) over() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (s *server) read(r *reading) {
	ctx, cancel := context.WithTimeout(s.life, gateway.LocalCallTimeout)
	defer cancel()
	lists, err := s.client.Lists(ctx)
	s.mu.Lock()
	late := s.missed && err == nil
	if err != nil {
		r.err = fmt.Errorf("server %s %w", s.name, err)
	} else {
		r.lists, s.lists, s.missed = lists, &lists, false
	}
	close(r.done)
	s.mu.Unlock()
	if late {
		s.changed()
	}
}

// do makes one request, once the server has started.
func (s *server) do(ctx context.Context, request upstream.Request) (mcp.Object, error) {
	if _, err := s.list(ctx); err != nil {
		return nil, err
	}
	result, err := s.client.Do(ctx, request)
	if _, answered := mcp.AsError(err); err != nil && !answered {
		err = fmt.Errorf("server %s %w", s.name, err)
	}
	return result, err
}

// runningPackages returns the catalog's packages that have been used.
func (all *servers) runningPackages() []*server {
	all.pool.Lock()
	defer all.pool.Unlock()
	return slices.Clone(all.packages)
}

func (all *servers) close() {
	all.end()
	var closing sync.WaitGroup
	for _, s := range slices.AppendSeq(all.runningPackages(), maps.Values(all.own)) {
		closing.Go(s.client.Close)
	}
	closing.Wait()
}
