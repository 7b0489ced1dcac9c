package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/coding/setup"
	"perch/localdev/config"
	"perch/localdev/server/daemon"
	v1 "perch/shared/api/v1"
)

// hookDeadline keeps a hook under a second, its start included.
const hookDeadline = 800 * time.Millisecond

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

// handleHook returns in time whatever happens, and prints only an answer that the client understands.
func handleHook(args []string, env *Env) {
	answered, done := make(chan []byte, 1), make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("%v", cause)
			}
		}()
		done <- spoolEvent(args, env, answered)
	}()
	var err error
	select {
	case err = <-done:
	case <-time.After(hookDeadline):
		err = errors.New("gave up, so as not to hold up the agent")
	}
	select {
	case answer := <-answered:
		_, _ = env.Stdout.Write(answer)
	default:
	}
	if err != nil {
		fmt.Fprintf(env.Stderr, "perch hook: %v\n", err)
	}
}

func spoolEvent(args []string, env *Env, answered chan<- []byte) error {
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
	answer, err := store.Handle(invocation, env.Stdin)
	answered <- answer
	return errors.Join(err, wakeSender(env, dirs))
}

// wakeSender starts a detached sender, unless one is at work or nothing waits.
func wakeSender(env *Env, dirs config.Dirs) error {
	if !hook.Open(dirs.State).NeedsSender(hook.Destination(env.Getenv)) {
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	sender := exec.Command(program, "hook", "sender")
	sender.Dir, sender.Env = dirs.State, env.Environ
	daemon.Detach(sender)
	if err := sender.Start(); err != nil {
		return err
	}
	return sender.Process.Release()
}

type senderCommand struct{}

func (senderCommand) Run(ctx context.Context, env *Env, dirs config.Dirs) error {
	return hook.Open(dirs.State).Send(ctx, hook.Destination(env.Getenv), func(ctx context.Context, reports ...v1.Report) ([]v1.ReportResult, error) {
		perch, err := env.reporter() // anew each time, since a local Perch may have started or moved
		if err != nil {
			return nil, err
		}
		return perch.Report(ctx, reports...)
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
