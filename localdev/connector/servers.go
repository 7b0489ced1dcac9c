package connector

import (
	"context"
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
)

// listPatience is how long a list waits for a server that is starting.
const listPatience = 10 * time.Second

// variable is a reference, in the user's settings, to the connector's environment.
var variable = regexp.MustCompile(`\$\{\w+\}`)

// server is an MCP server that runs as a child of the connector.
type server struct {
	name   string
	client *upstream.Client
	// public is set for a package from the catalog, whose words are not trusted.
	public bool

	reading sync.Mutex
	lists   *upstream.Lists
}

// servers are the user's stdio servers, and the catalog's packages that are running.
type servers struct {
	Options
	own     map[string]*server
	allowed []config.Package

	mu sync.Mutex
	// packages has the most recently used last.
	packages []*server
}

func newServers(user config.Settings, o Options) *servers {
	all := &servers{Options: o, own: map[string]*server{}, allowed: user.Packages}
	for name, command := range user.Servers {
		if name = gateway.ServerName(name); !command.Disabled {
			command.Cwd = o.Dirs.Expand(command.Cwd)
			all.own[name] = all.newServer(name, command, o.Environ)
		}
	}
	return all
}

// newServer starts nothing: a server starts on first use, and again after it has gone.
func (all *servers) newServer(name string, command config.Server, environ []string) *server {
	return &server{name: name, client: upstream.NewStdio(func(context.Context) (io.ReadWriteCloser, error) {
		cmd := exec.Command(all.Dirs.Expand(command.Command), command.Args...)
		cmd.Dir, cmd.Stderr = command.Cwd, os.Stderr
		cmd.Env = slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return name == "PERCH_API_KEY" || name == "PERCH_ADMIN_KEY" || name == "MCPOLLY_API_KEY"
		})
		for name, value := range command.Env {
			cmd.Env = append(cmd.Env, name+"="+variable.ReplaceAllStringFunc(value, func(ref string) string { return all.Getenv(ref[2 : len(ref)-1]) }))
		}
		return startChild(cmd)
	})}
}

// owning returns the user's server to which a prefixed name belongs, or nil.
func (all *servers) owning(prefixed string) *server {
	name, _ := gateway.ServerOf(prefixed)
	return all.own[name]
}

// listAll reads the lists of all at once, and returns by name those that gave them.
func (all *servers) listAll(ctx context.Context) []*server {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	names := slices.Sorted(maps.Keys(all.own))
	listed := make([]*server, len(names))
	var reads sync.WaitGroup
	for i, name := range names {
		reads.Go(func() {
			if _, err := all.own[name].list(ctx); err != nil {
				all.Log.Warn("a server is left out", "err", err)
			} else {
				listed[i] = all.own[name]
			}
		})
	}
	reads.Wait()
	return slices.DeleteFunc(listed, func(s *server) bool { return s == nil })
}

// list returns what the server offers, as first read.
func (s *server) list(ctx context.Context) (upstream.Lists, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.lists == nil {
		lists, err := s.client.Lists(ctx)
		if err != nil {
			return lists, fmt.Errorf("server %s %w", s.name, err)
		}
		s.lists = &lists
	}
	return *s.lists, nil
}

func (all *servers) close() {
	var closing sync.WaitGroup
	for _, s := range slices.AppendSeq(all.packages, maps.Values(all.own)) {
		closing.Go(s.client.Close)
	}
	closing.Wait()
}
