// Package wrap runs any program as a run of an agent. The program must not be
// able to tell: it gets the input, output and signals that it would have had,
// and runs whether or not Perch answers.
package wrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"perch/localdev/client"
	v1 "perch/shared/api/v1"
	"perch/shared/base/redact"
	"perch/shared/fleet"
)

// Command is a program to run, and what to expect of it.
type Command struct {
	// Name is the agent's.
	Name   string
	Args   []string
	Env    []string
	Stdin  *os.File
	Stdout io.Writer
	Stderr io.Writer

	Heartbeat time.Duration
	// MaxDuration, unless zero, is how long the run may take before it is silent.
	MaxDuration time.Duration
	// KillAfter is how long a stopped command has to end by itself.
	KillAfter time.Duration
	// Expect is the agent's schedule.
	Expect v1.Expectation
	// Origin is where it runs.
	Origin v1.Origin

	// Connect finds the Perch. It is called for each request, since Perch may be down at first.
	Connect func() (*client.Client, error)
}

// Result is how a run ended.
type Result struct {
	// Code is the exit code that a shell would have given.
	Code int
	// Unsent are the reports that Perch did not take in time, and Cause is why.
	Unsent []v1.Report
	Cause  error
}

type exit struct {
	code int
	// signal names the one that ended the command, if one did.
	signal string
}

// Run runs the command to its end. Cancelling ctx only cuts short the wait for Perch to take the last report.
func Run(ctx context.Context, c Command) Result {
	signals := make(chan os.Signal, 16)
	for _, s := range passedOn {
		if !signal.Ignored(s) { // under nohup, the command is to ignore it too
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	brokenPipe := make(chan os.Signal, 1) // a closed stdout must end the command, not the wrapper
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	r := &reporter{command: c, target: fleet.Target{AgentName: c.Name, RunID: fleet.NewRunID()}}
	r.begin(context.WithoutCancel(ctx))
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user's own PATH asks for this folder
	}
	cmd.Stdin, cmd.Env = c.Stdin, environment(c.Env, r.target)
	out, err := attach(cmd, c.Stdout, c.Stderr)
	var g *group
	if err == nil {
		g, err = startGroup(cmd)
	}
	if err != nil {
		out.finish()
		fmt.Fprintf(c.Stderr, "perch: cannot run %s: %v\n", c.Args[0], err)
		code := 126
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			code = 127
		}
		return r.end(ctx, code, failure(fmt.Sprintf("Could not start: %v", err), ""))
	}

	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	stops := make(chan string, 1)
	go func() { defer close(stops); r.watch(watching, stops) }()
	ended, stop := supervise(c, g, signals, stops)
	stopWatching()
	for range stops { // the reporter is the watcher's until it has returned
	}
	signal.Stop(signals)
	return r.end(ctx, ended.code, finalReport(ended, stop, out.finish()))
}

// supervise passes signals on and carries out a stop, until the command has ended.
func supervise(c Command, g *group, signals <-chan os.Signal, stops <-chan string) (ended exit, stop string) {
	exited := make(chan exit, 1)
	go func() {
		ended, err := g.wait()
		if err != nil {
			fmt.Fprintf(c.Stderr, "perch: lost track of %s: %v\n", c.Args[0], err)
			ended.code = 1
		}
		exited <- ended
	}()
	var deadline <-chan time.Time
	for {
		select {
		case s := <-signals:
			g.signal(s)
		case reason := <-stops:
			stop, deadline = fmt.Sprintf("Stopped from Perch: %q", reason), time.After(c.KillAfter)
			fmt.Fprintln(c.Stderr, "perch:", stop)
			g.terminate()
		case <-deadline:
			deadline = nil
			g.kill()
		case ended = <-exited:
			// What a stopped command started has the rest of the time, and no more.
			for deadline != nil && g.alive() {
				select {
				case <-deadline:
					deadline = nil
					g.kill()
				case <-time.After(20 * time.Millisecond):
				}
			}
			return ended, stop
		}
	}
}

func finalReport(ended exit, stop, tail string) v1.Report {
	switch {
	case stop != "":
		return status(fleet.Stopped, stop)
	case ended.code == 0:
		return status(fleet.Completed, "Exited with code 0")
	case ended.signal == "SIGINT":
		return status(fleet.Stopped, "Interrupted")
	case ended.signal != "":
		return failure("Ended by "+ended.signal, tail)
	}
	return failure(fmt.Sprintf("Exited with code %d", ended.code), tail)
}

func status(state fleet.State, message string) v1.Report {
	return v1.Report{Kind: fleet.KindStatus, State: state, Message: message}
}

// failure puts the last line of output in the message, which alerts show and errors are grouped by.
func failure(message, tail string) v1.Report {
	if last := strings.TrimSpace(tail[strings.LastIndexAny(tail, "\r\n")+1:]); last != "" {
		message += ": " + last
	}
	return v1.Report{Kind: fleet.KindError, Message: redact.Text(message), StackTrace: tail}
}

// environment tells the command of its run, in place of any that the wrapper is part of.
func environment(env []string, t fleet.Target) []string {
	const resourceVariable = "OTEL_RESOURCE_ATTRIBUTES"
	var resource []string
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		if name == resourceVariable {
			resource = slices.DeleteFunc(strings.Split(value, ","), func(a string) bool { return a == "" || strings.HasPrefix(a, "perch.") })
		}
		return name == resourceVariable || name == "PERCH_AGENT_ID"
	})
	if t.AgentID != "" {
		env, resource = append(env, "PERCH_AGENT_ID="+t.AgentID), append(resource, "perch.agent.id="+t.AgentID)
	} else {
		resource = append(resource, "perch.agent.name="+strings.ReplaceAll(url.QueryEscape(t.AgentName), "+", "%20"))
	}
	return append(env, "PERCH_AGENT_NAME="+t.AgentName, "PERCH_RUN_ID="+t.RunID,
		resourceVariable+"="+strings.Join(append(resource, "perch.run.id="+t.RunID), ","))
}
