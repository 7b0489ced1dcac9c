//go:build !linux

package coding

import (
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// findProcess asks ps, which tells only whether the process has a terminal at all. On Windows it finds none.
func findProcess(pid int) (Process, bool) {
	if runtime.GOOS == "windows" {
		return Process{}, false
	}
	output, err := exec.Command("ps", "-ww", "-o", "ppid=", "-o", "tty=", "-o", "args=", "-p", strconv.Itoa(pid)).Output()
	columns := strings.Fields(string(output))
	if err != nil || len(columns) < 3 {
		return Process{}, false
	}
	parent, _ := strconv.Atoi(columns[0]) // 0 ends the search for ancestors
	return Process{PID: pid, Args: columns[2:], Terminal: !strings.ContainsAny(columns[1], "?-"), parent: parent}, true
}
