package daemon

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// Detach makes a command outlive its parent, and the parent's console.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}
