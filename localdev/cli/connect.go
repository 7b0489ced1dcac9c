package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"perch/localdev/config"
	"perch/localdev/connector"
	"perch/shared/base/settings"
	"perch/shared/mcp"
)

const connectorMemory = 256 << 20

type connectCommand struct {
	Root []string `placeholder:"DIR" type:"existingdir" sep:"none" help:"The workspace, for a client that names none (default: the current folder)."`
	Lean bool     `help:"List few of Perch's own tools, for a client that has file tools itself."`
}

func (connectCommand) Help() string {
	return `With no PERCH_URL and no saved URL, it starts a local Perch if none is running.

Examples:

  claude mcp add perch -- perch connect
  PERCH_URL=https://perch.example.com PERCH_API_KEY=… perch connect --root ~/src/app`
}

func (c connectCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	user, err := config.Load(dirs, "")
	if err != nil {
		return err
	}
	limits, err := settings.LoadCatalog(env.Getenv)
	if err != nil {
		return err
	}
	// Tools' limits keep what is in use below this, and the collector then keeps their garbage from doubling it.
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), connectorMemory))
	// A client that has died ends the input, and the connector then ends its runs. A
	// broken pipe must not end it sooner, and may only be that of a server.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	log := slog.New(slog.NewTextHandler(env.Stderr, &slog.HandlerOptions{Level: user.Logging.Level}))
	return connector.Serve(ctx, connector.Options{Roots: c.Root, Lean: c.Lean, Default: projectFolder(dirs), Dirs: dirs, Getenv: env.Getenv, Environ: env.Environ, Limits: limits, Log: log}, env.Stdin, env.Stdout)
}

// projectFolder is the current folder, unless that is the home folder or one
// above it, where desktop apps start their servers.
func projectFolder(dirs config.Dirs) []string {
	dir, err := os.Getwd()
	here, statErr := os.Stat(dir)
	if err != nil || statErr != nil || filepath.Dir(dir) == dir {
		return nil
	}
	for above := dirs.Home; filepath.Dir(above) != above; above = filepath.Dir(above) {
		if there, err := os.Stat(above); err == nil && os.SameFile(here, there) {
			return nil
		}
	}
	return []string{dir}
}

type configCommand struct {
	JSON bool `help:"Print JSON."`
}

func (configCommand) Help() string { return "Example, in a project's folder:\n\n  perch config" }

func (c configCommand) Run(env *Env, dirs config.Dirs) error {
	loaded, err := config.Load(dirs, append(projectFolder(dirs), "")[0])
	if err != nil {
		return err
	}
	values, err := loaded.Values()
	if err != nil {
		return err
	}
	for _, warning := range loaded.Warnings {
		fmt.Fprintln(env.Stderr, "warning:", oneLine(warning))
	}
	if c.JSON {
		return printJSON(env.Stdout, values)
	}
	rows := [][]string{{"KEY", "LAYER", "VALUE"}}
	for _, v := range values {
		rows = append(rows, []string{v.Key, string(v.Layer), string(mcp.Encode(v.Value))})
	}
	err = printTable(env.Stdout, rows)
	for _, file := range loaded.Files {
		fmt.Fprintf(env.Stdout, "\n%s: %s", file.Layer, file.Path)
	}
	fmt.Fprintln(env.Stdout)
	return err
}
