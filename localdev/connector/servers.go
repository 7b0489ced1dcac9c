package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"perch/shared/base/text"

	"perch/localdev/config"
	"perch/shared/base/fault"
	"perch/shared/gateway"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
)

// listTimeout is how long lists wait for Perch, and for a server's first start.
const listTimeout = 10 * time.Second

// variable is a reference, in the user's settings, to the connector's environment.
var variable = text.LazyRegexp(`\$\{\w+\}`)

// server is an MCP server that runs as a child of the connector.
type server struct {
	*servers
	name   string
	client *upstream.Client
	// program is a digest of its settings. An approval holds for no other.
	program string
	// public is set for a package from the catalog, whose output is not trusted.
	public bool
	// aliases are its other names in the catalog.
	aliases []string

	reads singleflight.Group

	mu sync.Mutex
	// firstRead is when its lists were first asked for.
	firstRead time.Time
	// offer is what it last listed, or nil, and readErr why the last read failed.
	offer   *gateway.Offer
	readErr error
	// missed is set while the client has a list that went without it.
	missed bool
}

// servers are the user's stdio servers, and the catalog's packages that are running.
type servers struct {
	Options
	own      map[string]*server
	allowed  []config.Package
	packages *lru.Cache[string, *server]
	// changed tells the client to list again.
	changed func()
	life    context.Context
	end     context.CancelFunc
}

func newServers(user config.Settings, o Options, changed func()) (*servers, error) {
	packages, err := lru.NewWithEvict(o.Limits.Sessions, func(_ string, s *server) { s.client.Close() })
	if err != nil {
		return nil, err
	}
	all := &servers{Options: o, own: map[string]*server{}, allowed: user.Packages, packages: packages, changed: changed}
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
	return &server{servers: all, name: name, program: text.Hash(string(mcp.Encode(command))), client: upstream.NewStdio(func(context.Context) (io.ReadWriteCloser, error) {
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
		return variable().ReplaceAllStringFunc(all.Dirs.Expand(text), func(ref string) string {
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

// listBriefly is list, but a slow server holds up only the lists of its first seconds.
func (s *server) listBriefly(ctx context.Context) (gateway.Offer, error) {
	s.mu.Lock()
	if s.firstRead.IsZero() {
		s.firstRead = time.Now()
	}
	ctx, cancel := context.WithDeadline(ctx, s.firstRead.Add(listTimeout))
	defer cancel()
	s.mu.Unlock()
	_, err := s.list(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.missed = s.offer == nil
	if s.missed {
		return gateway.Offer{}, cmp.Or(s.readErr, err) // a failure says more than that it is starting again
	}
	return *s.offer, nil
}

// list returns what the server offers, as last read.
func (s *server) list(ctx context.Context) (gateway.Offer, error) {
	s.mu.Lock()
	offer := s.offer
	s.mu.Unlock()
	if offer != nil {
		return *offer, nil
	}
	return s.reread(ctx)
}

// marksReadOnly reports whether the server's last list, if it has given one, marks a tool so.
func (s *server) marksReadOnly(tool string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offer != nil && s.offer.ReadOnly(tool)
}

func (s *server) closesOutput(tool string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Of a public server's result, only text is passed on.
	return s.offer != nil && !s.public && s.offer.ClosesOutput(tool)
}

// reread asks the server for its lists. The read outlasts ctx, so that a
// server that is slow to start gets to finish.
func (s *server) reread(ctx context.Context) (gateway.Offer, error) {
	if s.public {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Limits.ConnectTimeout)
		defer cancel()
	}
	select {
	case read := <-s.reads.DoChan("", func() (any, error) { return s.read() }):
		return read.Val.(gateway.Offer), read.Err
	case <-ctx.Done():
		return gateway.Offer{}, errors.New("server " + s.name + " is still starting; try again shortly")
	}
}

func (s *server) read() (gateway.Offer, error) {
	ctx, cancel := context.WithTimeout(s.life, gateway.LocalCallTimeout)
	defer cancel()
	lists, err := s.client.Lists(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		// Not %w: a JSON-RPC error here is no answer to the client's own request.
		s.readErr = errors.New("server " + s.name + " " + err.Error())
		return gateway.Offer{}, s.readErr
	}
	if s.missed {
		go s.changed()
	}
	s.offer, s.missed = new(gateway.NewOffer(s.name, lists, s.aliases...)), false
	return *s.offer, nil
}

// do makes one request, once the server has started.
func (s *server) do(ctx context.Context, request upstream.Request) (mcp.Object, error) {
	if _, err := s.list(ctx); err != nil {
		return nil, err
	}
	result, err := s.client.Do(ctx, request)
	if _, answered := mcp.AsError(err); answered {
		return nil, fmt.Errorf("server %s %w", s.name, err)
	} else if err != nil {
		return nil, fault.Unavailable("server %s %s", s.name, err)
	}
	if err := gateway.CheckAnswerable(s.name, request.Params, result); err != nil && !s.public { // which may ask no client
		return nil, err
	}
	return result, nil
}

func (all *servers) close() {
	all.end()
	var closing sync.WaitGroup
	for _, s := range slices.AppendSeq(all.packages.Values(), maps.Values(all.own)) {
		closing.Go(s.client.Close)
	}
	closing.Wait()
}
