package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"perch/localdev/config"
	"perch/localdev/host"
	"perch/shared/app"
	"perch/shared/settings"
)

type serveCommand struct {
	Port *int          `placeholder:"N" help:"The port to listen on (default: PORT, else 3000; 0 picks a free one)."`
	Host string        `placeholder:"ADDR" default:"127.0.0.1" help:"The address to listen on (default: ${default})."`
	Data string        `placeholder:"DIR" type:"path" help:"Where to keep the data (default: ~/.local/share/perch)."`
	Tick time.Duration `default:"1s" help:"How often to look for silent runs and alerts to send."`
}

func (serveCommand) Help() string {
	return `Examples:

  perch serve
  perch serve --port 4000 --data ./perch-data`
}

func (c serveCommand) Run(ctx context.Context, env *Env) error {
	loaded, err := settings.Load(env.Getenv)
	if err != nil {
		return err
	}
	if c.Tick <= 0 {
		return errors.New("--tick must be a positive duration, such as 1s")
	}
	if loaded.Port = *cmp.Or(c.Port, &loaded.Port); c.Data == "" {
		dirs, err := config.Locate(env.Getenv)
		if err != nil {
			return err
		}
		c.Data = dirs.Data
	}
	return host.Serve(ctx, host.Options{
		Settings: loaded, Host: c.Host, DataDir: c.Data, Tick: c.Tick,
		Log: slog.New(slog.NewTextHandler(env.Stderr, &slog.HandlerOptions{Level: loaded.LogLevel})),
		Ready: func(a *app.App, daemon config.Daemon, firstKey string) error {
			c.greet(env, a.Settings.PublicURL, daemon, firstKey)
			return nil
		},
	})
}

// greet says where Perch is. Keys are printed only on the start that makes the first.
func (c serveCommand) greet(env *Env, url string, daemon config.Daemon, firstKey string) {
	fmt.Fprintf(env.Stdout, "Perch is running at %s\nIts data is in %s\n\n", url, c.Data)
	agentKey := "$(perch keys create --quiet)"
	if firstKey != "" {
		agentKey = daemon.AgentKey
		fmt.Fprintf(env.Stdout, "Sign in with this admin key. It is shown only once:\n\n  %s\n\n", firstKey)
	}
	fmt.Fprintf(env.Stdout, "Connect Claude Code:\n\n  claude mcp add --transport http perch %s/mcp --header \"Authorization: Bearer %s\"\n\n", url, agentKey)
}
