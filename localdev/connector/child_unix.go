//go:build unix

package connector

import (
	"errors"
	"os/exec"
	"syscall"
)

// watchScript ends its own process group once its input ends, which it does
// when the connector dies. Clients often kill a server outright.
const watchScript = `trap '' TERM; read -r _; sleep 1; kill -TERM 0; sleep 1; kill -KILL 0`

// group is a process group, led by a shell that runs watchScript.
type group struct{ watcher *exec.Cmd }

func startGroup(cmd *exec.Cmd) (group, error) {
	g := group{exec.Command("/bin/sh", "-c", watchScript)}
	g.watcher.Dir, g.watcher.SysProcAttr = "/", &syscall.SysProcAttr{Setpgid: true}
	if _, err := g.watcher.StdinPipe(); err != nil { // open until Wait
		return g, err
	}
	if err := g.watcher.Start(); err != nil {
		return g, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.watcher.Process.Pid}
	if err := cmd.Start(); err != nil {
		return g, errors.Join(err, g.kill())
	}
	return g, nil
}

func (g group) terminate() error { return syscall.Kill(-g.watcher.Process.Pid, syscall.SIGTERM) }

func (g group) kill() error {
	err := syscall.Kill(-g.watcher.Process.Pid, syscall.SIGKILL)
	_ = g.watcher.Wait() // which says that it was killed
	return err
}
