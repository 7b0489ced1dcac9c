// Package cli is the command line: it turns flags into calls of the host, of
// the other packages in localdev, or of a running Perch, and prints the result.
// Each command is a struct with Run, and a Help that gives examples.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"perch/localdev/client"
	"perch/localdev/config"
	"perch/shared/settings"
)

// Env is the process as a command sees it.
type Env struct {
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// commands is the whole command line.
type commands struct {
	Serve serveCommand `cmd:"" help:"Run Perch on this machine."`
	Keys  keysCommand  `cmd:"" help:"List, create and revoke API keys."`
	ClientCommands
	ConnectorCommands
	KnowledgeCommands
	CatalogCommands
	ArchiveCommands

	Version kong.VersionFlag `help:"Print the version."`
}

// exitCode is an error that only sets the exit status.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func newParser(env *Env, exit func(int)) *kong.Kong {
	return kong.Must(&commands{}, kong.Name("perch"), kong.Description("See and control your team's AI agents."),
		kong.Vars{"version": settings.Version}, kong.Writers(env.Stdout, env.Stderr), kong.Exit(exit),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
}

// Main runs a command line, and returns the exit status. A command's Run can
// ask for the *Env, and for a context that an interrupt ends.
func Main(ctx context.Context, args []string, env *Env) int {
	if status, handled := beforeParsing(ctx, args, env); handled {
		return status
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	answered := false // by --help or --version
	parsed, err := newParser(env, func(int) { answered = true }).Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		fmt.Fprintf(env.Stderr, "perch: %v\nRun `perch --help`, or add --help to a command, to see what it takes.\n", err)
		return 2
	}

	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt ends the process at once
	parsed.BindTo(ctx, (*context.Context)(nil))
	err = parsed.Run(env)
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintf(env.Stderr, "perch: %v\n", err)
		return 1
	}
	return 0
}

// client returns a client of the Perch that the environment or the user's
// settings name, else of the local one.
func (e *Env) client(role config.Role) (*client.Client, error) {
	dirs, err := config.Locate(e.Getenv)
	if err != nil {
		return nil, err
	}
	endpoint, err := config.Resolve(e.Getenv, dirs, role)
	if err != nil {
		return nil, err
	}
	return client.New(endpoint.URL, endpoint.Key), nil
}
