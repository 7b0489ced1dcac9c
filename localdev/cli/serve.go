package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"perch/localdev/config"
	"perch/localdev/server"
	"perch/shared/base/settings"
	"perch/shared/knowledge/worker"
)

type serveCommand struct {
	Port *int          `placeholder:"N" help:"The port to listen on (default: PORT, else 3000; 0 picks a free one)."`
	Host string        `placeholder:"ADDR" default:"127.0.0.1" help:"The address to listen on (default: ${default})."`
	Data string        `placeholder:"DIR" type:"path" help:"Where to keep the data (default: ~/.local/share/perch)."`
	Tick time.Duration `default:"1s" help:"How often to look for silent runs and alerts to send."`
	Demo bool          `help:"Serve sample agents from a throwaway store."`
	// OnDemand is how a connector starts the daemon, with nobody at a terminal.
	OnDemand bool `hidden:""`
}

func (serveCommand) Help() string {
	return `Examples:

  perch serve
  perch serve --port 4000 --data ./perch-data
  perch serve --demo`
}

func (c serveCommand) Run(ctx context.Context, env *Env) error {
	loaded, err := settings.Load(env.Getenv)
	if err != nil {
		return err
	}
	if c.Tick <= 0 {
		return errors.New("--tick must be a positive duration, such as 1s")
	}
	loaded.Port = *cmp.Or(c.Port, &loaded.Port)
	workers := worker.NewPool()
	defer workers.Close()
	o := server.Options{Settings: loaded, Host: c.Host, DataDir: c.Data, Tick: c.Tick, Stderr: env.Stderr, Demo: c.Demo, Extract: workers.Extract}
	switch {
	case c.Demo && c.Data != "":
		return errors.New("--demo keeps its sample agents in a throwaway folder, so it takes no --data")
	case c.Demo:
		if o.DataDir, err = os.MkdirTemp("", "perch-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(o.DataDir)
	case c.Data == "" || c.OnDemand:
		dirs, err := config.Locate(env.Getenv)
		if err != nil {
			return err
		}
		o.DataDir = cmp.Or(c.Data, dirs.Data)
		if c.OnDemand { // takes the port in the user's settings, or any if that is in use
			user, err := config.Load(dirs, "")
			if err != nil {
				return err
			}
			o.Settings.Port, o.Stderr, o.AnyPort = user.Daemon.Port, io.Discard, true
		}
	}
	o.Ready = func(url string, daemon config.Daemon, firstKey string) { greet(env, url, o.DataDir, daemon, firstKey) }
	return server.Serve(ctx, o)
}

// greet says where Perch is. Keys are printed only on the start that makes the first.
func greet(env *Env, url, dataDir string, daemon config.Daemon, firstKey string) {
	fmt.Fprintf(env.Stdout, "Perch is running at %s\nIts data is in %s\n\n", url, dataDir)
	agentKey := "$(perch keys create --quiet)"
	if firstKey != "" {
		agentKey = daemon.AgentKey
		fmt.Fprintf(env.Stdout, "Sign in with this admin key. It is shown only once:\n\n  %s\n\n", firstKey)
	}
	fmt.Fprintf(env.Stdout, "Connect Claude Code:\n\n  claude mcp add --transport http perch %s/mcp --header \"Authorization: Bearer %s\"\n\n", url, agentKey)
}
