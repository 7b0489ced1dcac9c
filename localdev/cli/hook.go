package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"perch/localdev/cli/startup"
	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/coding/setup"
	"perch/localdev/config"
	"perch/localdev/server/daemon"
	v1 "perch/shared/api/v1"
)

// hookDeadline keeps a hook under a second, its start included. It is a backstop: package hook has shorter waits.
const hookDeadline = 880 * time.Millisecond

var errGaveUp = errors.New("gave up, so as not to hold up the agent")

type hookCommand struct {
	Status      hookStatusCommand  `cmd:"" help:"Show what waits to be sent, and what was lost."`
	OtelHeaders otelHeadersCommand `cmd:"" hidden:""`
	Sender      senderCommand      `cmd:"" hidden:""`
}

func (hookCommand) Help() string {
	return `A client runs "perch hook ` + strings.Join(coding.HookNames(), "|") + `" with an event on stdin. perch setup installs that.

Examples:

  echo '{"hook_event_name": "Stop", "session_id": "s1", "cwd": "/src/app"}' | perch hook claude
  perch hook status`
}

// isHookEvent takes in every mistake in a hook's command line, since to a
// client, the status 2 of a usage error means "block the call".
func isHookEvent(args []string) bool {
	return args[0] == "hook" && !slices.ContainsFunc(args[1:], func(arg string) bool {
		return slices.Contains([]string{"status", "otel-headers", "sender", "--help", "-h"}, arg)
	})
}

// handleHook prints only a reply that the client understands, and returns in time whatever happens.
func handleHook(ctx context.Context, args []string, env *Env) error {
	dirs, err := config.Locate(env.Getenv)
	if err != nil {
		return err
	}
	store := hook.Open(dirs.State)
	if len(args) == 0 || !slices.Contains(coding.HookNames(), args[0]) {
		err := fmt.Errorf("it takes one of %v, not %q", coding.HookNames(), args)
		return errors.Join(err, store.Unreadable(err))
	}
	invocation := setup.HookInvocation(args[0], dirs, env.Getenv)
	invocation.Args = args[1:]
	invocation.StartHold = func(input []byte) error { return startHold(env, dirs, args[0], input) }
	if slices.Contains(invocation.Args, coding.HoldArg) {
		startup.Done()
		// A client ends this hook when its person answers, and Perch must then be told.
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		store.Hold(ctx, invocation, env.Stdin, env.Stdout)
		return nil
	}

	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				err := fmt.Errorf("%v", cause)
				done <- errors.Join(err, store.Unreadable(err))
			}
		}()
		err := store.Handle(invocation, env.Stdin, env.Stdout)
		done <- errors.Join(err, wakeSender(env, dirs))
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(hookDeadline):
		return errors.Join(errGaveUp, store.Exceeded(errGaveUp))
	}
}

// wakeSender starts a detached sender, unless one is at work or nothing waits.
func wakeSender(env *Env, dirs config.Dirs) error {
	if !hook.Open(dirs.State).NeedsSender(hook.Destination(env.Getenv)) {
		return nil
	}
	return startDetached(env, dirs, nil, "hook", "sender")
}

// startHold gives its input through a pipe, as that has the whole command, which no file is to hold.
func startHold(env *Env, dirs config.Dirs, client string, input []byte) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	if err := errors.Join(startDetached(env, dirs, reader, "hook", client, coding.HoldArg), reader.Close()); err != nil {
		return err
	}
	_, err = writer.Write(input)
	return err
}

func startDetached(env *Env, dirs config.Dirs, stdin io.Reader, args ...string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.Stdin = dirs.State, env.Environ, stdin
	daemon.Detach(command)
	if err := command.Start(); err != nil {
		return err
	}
	return command.Process.Release()
}

type senderCommand struct{}

func (senderCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	// Perch is looked for anew each time, since a local one may have started or moved.
	return hook.Open(dirs.State).Send(ctx, hook.Destination(env.Getenv), hook.Perch{
		Deliver: func(ctx context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
			perch, err := env.reporter()
			if err != nil {
				return nil, err
			}
			return perch.Report(ctx, reports...)
		},
		Ask: func(ctx context.Context, agentName, runID string) (v1.Signal, error) {
			perch, err := env.reporter()
			if err != nil {
				return v1.Signal{}, err
			}
			return perch.StopSignal(ctx, agentName, runID)
		},
		Inbox: func() (hook.Inbox, error) { return env.reporter() },
	})
}

// reporter is an agent's client for a caller that retries in its own way.
func (e *Env) reporter() (*client.Client, error) {
	perch, err := e.client(config.AsAgent)
	if err == nil {
		perch.NoRetry = true
	}
	return perch, err
}

type hookStatusCommand struct{}

func (hookStatusCommand) Help() string { return "Example:\n\n  perch hook status" }

func (hookStatusCommand) Run(env *Env, dirs config.Dirs) error {
	fmt.Fprintln(env.Stdout, cmp.Or(hook.Open(dirs.State).Summary(), "No hook event is held up, and none was lost in the last week."))
	return nil
}

// otelHeadersCommand gives Claude Code the credential for its telemetry, so that no file of its own holds it.
type otelHeadersCommand struct {
	URL string `arg:""`
}

func (c otelHeadersCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	endpoint, err := daemon.Ensure(ctx, env.Getenv, dirs, config.AsAgent)
	if err != nil {
		return err
	}
	if endpoint.URL != c.URL {
		return fmt.Errorf("telemetry goes to %s, but the Perch in use is %s: run `perch setup claude` again", c.URL, endpoint.URL)
	}
	token, err := client.For(endpoint).Bearer(ctx)
	if err != nil {
		return err
	}
	return printJSON(env.Stdout, map[string]string{"Authorization": "Bearer " + token})
}
