package coding

import (
	"fmt"
	"os"
	"strings"
)

func findProcess(pid int) (Process, bool) {
	dir := fmt.Sprintf("/proc/%d/", pid)
	line, err := os.ReadFile(dir + "cmdline")
	if err != nil {
		return Process{}, false
	}
	isTerminal := func(descriptor string) bool {
		target, _ := os.Readlink(dir + descriptor)
		return strings.HasPrefix(target, "/dev/pts/") || strings.HasPrefix(target, "/dev/tty")
	}
	process := Process{PID: pid, Args: strings.Split(strings.TrimRight(string(line), "\x00"), "\x00"), Terminal: isTerminal("fd/0") && isTerminal("fd/1")}
	status, _ := os.ReadFile(dir + "status") // without it, the search for ancestors ends here
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	_, _ = fmt.Sscan(rest, &process.parent)
	return process, true
}
