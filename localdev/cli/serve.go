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
	o.Ready = func(url string, daemon config.Daemon, firstKey string) {
		c.greet(env, url, o.DataDir, daemon, firstKey)
	}
	return server.Serve(ctx, o)
}

// greet says where Perch is, and how to connect to it. Keys are printed only on the start that makes the first.
func (c serveCommand) greet(env *Env, url, dataDir string, daemon config.Daemon, firstKey string) {
	fmt.Fprintf(env.Stdout, "Perch is running at %s\nIts data is in %s\n\n", url, dataDir)
	header := "" // without which the client signs in by itself
	if firstKey != "" {
		header = fmt.Sprintf(` --header "Authorization: Bearer %s"`, daemon.AgentKey)
		fmt.Fprintf(env.Stdout, "Sign in with this admin key. It is shown only once:\n\n  %s\n\n", firstKey)
	}
	lead := "Connect Claude Code"
	if !c.Demo && c.Data == "" { // the other commands find only this Perch by themselves
		// The program is named as it was started, since in a clone it is not on the PATH.
		fmt.Fprintf(env.Stdout, "Connect a coding client, with hooks that report every session:\n\n  %s setup claude\n\n", os.Args[0])
		lead = "Or give Claude Code only Perch's tools"
	}
	fmt.Fprintf(env.Stdout, "%s:\n\n  claude mcp add --transport http perch %s/mcp%s\n\n", lead, url, header)
}
