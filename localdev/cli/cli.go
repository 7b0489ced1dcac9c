// Package cli is the command line: it turns flags into calls of the other
// packages in localdev, or of a running Perch, and prints the result.
// Each command is a struct with Run, and a Help that gives examples.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"perch/localdev/cli/startup"
	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/config"
	"perch/localdev/connector/toolkit/jinja"
	"perch/shared/base/settings"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/extract/pdf"
	"perch/shared/knowledge/worker"
)

// Env is the process as a command sees it.
type Env struct {
	Getenv         func(string) string
	Environ        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// commands is the whole command line.
type commands struct {
	Serve      serveCommand      `cmd:"" help:"Run Perch on this machine."`
	Login      loginCommand      `cmd:"" help:"Sign in to your team's Perch."`
	Logout     logoutCommand     `cmd:"" help:"End this machine's sign-in."`
	Setup      setupCommand      `cmd:"" help:"Connect a coding client to Perch."`
	Run        runCommand        `cmd:"" help:"Run any program, and report on it."`
	Ask        askCommand        `cmd:"" help:"Ask a person a question, and print the answer."`
	Agents     agentsCommand     `cmd:"" help:"Show the agents and their health."`
	Usage      usageCommand      `cmd:"" help:"Show who spends what, and how far each budget is used."`
	Keys       keysCommand       `cmd:"" help:"List, create and revoke API keys."`
	People     peopleCommand     `cmd:"" help:"List, invite and remove people."`
	Workspaces workspacesCommand `cmd:"" help:"List, create and delete workspaces."`
	Index      indexCommand      `cmd:"" help:"Add files and folders to the team's knowledge."`
	Search     searchCommand     `cmd:"" help:"Search the team's knowledge."`
	Catalog    catalogCommand    `cmd:"" help:"Sync and search the catalog of public MCP servers."`
	Export     exportCommand     `cmd:"" help:"Print a workspace's rules, servers, policy and instructions as YAML."`
	Apply      applyCommand      `cmd:"" help:"Make a workspace match such a file."`
	Import     importCommand     `cmd:"" help:"Bring in the data of another tool."`
	Backup     backupCommand     `cmd:"" help:"Write a whole Perch to one file."`
	Restore    restoreCommand    `cmd:"" help:"Load a backup."`
	SealingKey sealingKeyCommand `cmd:"" help:"Show or rotate the key that seals stored secrets."`
	Connect    connectCommand    `cmd:"" help:"Serve MCP on stdio, for a client to start."`
	Hook       hookCommand       `cmd:"" help:"Take a coding client's hook event."`
	Config     configCommand     `cmd:"" help:"Show each setting and where it comes from."`
	Status     statusCommand     `cmd:"" help:"Check the Perch in use from end to end, and say what to mend."`
	Log        logCommand        `cmd:"" help:"Show the local daemon's log."`
	Exit       exitCommand       `cmd:"" help:"End the local daemon."`
	Completion completionCommand `cmd:"" help:"Print the line that turns on shell completion."`

	Version kong.VersionFlag `help:"Print the version."`
}

func (commands) Help() string {
	return `Examples:

  perch serve
  perch login https://perch.example.com
  perch setup claude
  perch agents --watch`
}

// gatherExamples gives a command that only groups others the examples of those.
func gatherExamples(k *kong.Kong) error {
	for _, group := range k.Model.Children {
		if group.Detail != "" {
			continue
		}
		group.Detail = "Examples:\n\n"
		for _, command := range group.Children {
			for line := range strings.SplitSeq(command.Detail, "\n") {
				if strings.HasPrefix(line, "  perch ") {
					group.Detail += line + "\n"
				}
			}
		}
	}
	return nil
}

// exitCode is an error that only sets the exit status.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func newParser(env *Env, exit func(int)) *kong.Kong {
	options := append(verbatimArguments(), kong.Name("perch"), kong.Description("See and control your team's AI agents."),
		kong.Vars{"version": settings.Version, "clients": strings.Join(coding.Names(), ",")},
		kong.Writers(env.Stdout, env.Stderr), kong.Exit(exit), kong.PostBuild(gatherExamples),
		kong.BindToProvider(func() (config.Dirs, error) { return config.Locate(env.Getenv) }),
		kong.BindToProvider(func() (*client.Client, error) { return env.client(config.AsAdmin) }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	return kong.Must(&commands{}, options...)
}

// Main runs a command line, and returns the exit status. A command's Run can
// ask for the *Env, the config.Dirs, an admin's *client.Client, and a context that an interrupt ends.
func Main(ctx context.Context, args []string, env *Env) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	if isHookEvent(args) {
		if err := handleHook(ctx, args[1:], env); err != nil {
			fmt.Fprintf(env.Stderr, "perch hook: %v\n", err)
		}
		return 0
	}
	startup.Done()
	if args[0] == jinja.WorkerArg {
		jinja.Serve(env.Stdin, env.Stdout)
		return 0
	}
	if args[0] == worker.Arg {
		worker.Serve(env.Stdin, env.Stdout, extract.Extractor{PDF: pdf.Read})
		return 0
	}
	answered := false // by --help or --version
	parser := newParser(env, func(int) { answered = true })
	if line := env.Getenv("COMP_LINE"); line != "" {
		complete(env, parser.Model.Node, line)
		return 0
	}
	parsed, err := parser.Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		fmt.Fprintf(env.Stderr, "perch: %v\nRun `perch --help`, or add --help to a command, to see what it takes.\n", err)
		return 2
	}

	if parsed.Selected().Name != "run" { // which passes signals on
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // a second interrupt ends the process at once
	}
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

// endpoint is the Perch that the environment or the user's settings name, else the local one.
func (e *Env) endpoint(role config.Role) (config.Endpoint, error) {
	dirs, err := config.Locate(e.Getenv)
	if err != nil {
		return config.Endpoint{}, err
	}
	return config.Resolve(e.Getenv, dirs, role)
}

func (e *Env) client(role config.Role) (*client.Client, error) {
	endpoint, err := e.endpoint(role)
	if err != nil {
		return nil, err
	}
	return client.For(endpoint), nil
}
