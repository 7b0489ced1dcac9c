//go:build unix

package daemon

import (
	"os/exec"
	"syscall"
)

// Detach makes a command outlive its parent, and the parent's terminal.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
