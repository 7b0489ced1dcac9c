//go:build unix

package wrap

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// passedOn are the signals that the command gets in the wrapper's place.
var passedOn = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGTSTP}

// group is a command and all that it starts. As a process group of its own it
// is a job to the terminal, so the wrapper does for it what a shell would.
type group struct {
	process *os.Process
	pid     int
	// tty is the controlling terminal, or nil.
	tty *os.File
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	g := &group{}
	g.tty, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0) // there is none under cron
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// In a pipeline, a pager may need the terminal. The command then gets it only when it asks.
	if isTerminal(cmd.Stdin) && isTerminal(cmd.Stdout) && g.terminalIsWith(syscall.Getpgrp()) {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, int(g.tty.Fd())
	}
	err := cmd.Start()
	if g.tty != nil {
		signal.Ignore(unix.SIGTTOU) // or taking the terminal back would suspend the wrapper
	}
	if err != nil {
		if cmd.SysProcAttr.Foreground {
			g.giveTerminal(syscall.Getpgrp())
		}
		return nil, err
	}
	g.process, g.pid = cmd.Process, cmd.Process.Pid
	return g, nil
}

func (g *group) terminalIsWith(pgid int) bool {
	if g.tty == nil {
		return false
	}
	holder, err := unix.IoctlGetInt(int(g.tty.Fd()), unix.TIOCGPGRP)
	return err == nil && holder == pgid
}

func (g *group) giveTerminal(pgid int) {
	_ = unix.IoctlSetPointerInt(int(g.tty.Fd()), unix.TIOCSPGRP, pgid) // fails only once the terminal or the group is gone
}

// wait returns when the command has ended.
func (g *group) wait() (exit, error) {
	defer g.tty.Close()
	defer func() { _ = g.process.Release() }()
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(g.pid, &status, unix.WUNTRACED, nil); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return exit{}, err
		}
		if status.Stopped() {
			g.suspended(status.StopSignal())
			continue
		}
		if g.terminalIsWith(g.pid) {
			g.giveTerminal(syscall.Getpgrp())
		}
		if status.Signaled() {
			return exit{code: 128 + int(status.Signal()), signal: unix.SignalName(status.Signal())}, nil
		}
		return exit{code: status.ExitStatus()}, nil
	}
}

// suspended handles a command that the terminal stopped: for Ctrl-Z, or for using it from the background.
func (g *group) suspended(by syscall.Signal) {
	if g.tty == nil || by == unix.SIGSTOP {
		return
	}
	own, needsTerminal := syscall.Getpgrp(), by != unix.SIGTSTP || g.terminalIsWith(g.pid)
	if by == unix.SIGTSTP || !g.terminalIsWith(own) {
		resumed := make(chan os.Signal, 1)
		signal.Notify(resumed, unix.SIGCONT)
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		<-resumed
		signal.Stop(resumed)
	}
	if needsTerminal && g.terminalIsWith(own) {
		g.giveTerminal(g.pid)
	}
	g.signal(unix.SIGCONT)
}

func (g *group) signal(s os.Signal) {
	_ = unix.Kill(-g.pid, s.(syscall.Signal)) // fails only once the group is gone
}

// terminate asks every process to end, even a suspended one.
func (g *group) terminate() {
	g.signal(unix.SIGTERM)
	g.signal(unix.SIGCONT)
}

func (g *group) kill() { g.signal(unix.SIGKILL) }

// alive reports whether any process is left.
func (g *group) alive() bool { return unix.Kill(-g.pid, 0) == nil }
